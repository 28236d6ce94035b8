import csv
from pathlib import Path

import pytest

from elevon import Evaluation, Sweep
from elevon.experiments.records import write_csv
from elevon.experiments.results import SweepRun, summarise
from elevon.experiments.statistics import interquartile_mean, interval


@pytest.mark.parametrize(
    ("values", "expected"),
    [([5], 5), ([1, 2, 6], 3), ([100, 2, 4, -50], 3), ([1, 2, 3, 10, 1000], 5), ([0, 1, 2, 3, 4, 7, 50, 90], 4)],
)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(values, expected):
    assert interquartile_mean(values) == pytest.approx(expected)


def test_intervals_that_can_be_worked_out_on_paper():
    assert interval([3]) is None
    assert interval([2, 2, 2]) == (2, 2)
    # Three draws are all the lowest with chance 1/27, which is more than 2.5%.
    assert interval([0, 3, 9]) == (0, 9)
    # Of eight draws, the middle four hold the 8 only if it is drawn three times or more: 6.7%. Four times is 1.1%.
    assert interval([0] * 7 + [8]) == (0, 2)


def test_an_interval_depends_on_the_values_alone():
    values = [0.3, 1.9, -4.0, 7.5, 2.2, 0.1, 5.0]
    assert interval(values) == interval(values[::-1])


def test_a_summary_counts_failed_runs_and_leaves_them_out():
    def run(seed, **outcome):
        return SweepRun(env="E", variant="v", seed=seed, out=Path(), **outcome)

    runs = [
        run(0, evaluation=Evaluation([10, 30], [1, 1], 0.5), steps=100, seconds=1.0),
        run(1, evaluation=Evaluation([40, 40], [1, 1], None), steps=200, seconds=2.0),
        run(2, error="It diverged."),
    ]
    table = str(Sweep(out=Path(), runs=runs, summaries=summarise(runs))).splitlines()
    assert " ".join(table[0].split()) == "env variant seeds IQM 95% interval success steps seconds"
    assert " ".join(table[1].split()) == "E v 2 of 3 30.0 20.0 to 40.0 25% 150 1.5"


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["=name"], [["=1+1", "+x", "-x", "@x", "\t=x", 'a,"b"\nc', -1.5, None]])
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=name"], ["'=1+1", "'+x", "'-x", "'@x", "'\t=x", 'a,"b"\nc', "-1.5", ""]]
