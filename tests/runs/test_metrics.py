"""`metrics.csv` gains columns as they come, and is read a little at a time."""

import csv
from contextlib import closing

import numpy as np
import pytest
from sample_envs import Point, resume, train

import elevon
from elevon.metrics import COLUMNS, MetricsReader, MetricsWriter, read_metrics, reader, writer


def rows(folder):
    with (folder / "metrics.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_a_column_may_come_late_and_its_name_stays_text(tmp_path):
    names = {"=1+1": "'=1+1", 'info.a,"b"': 'info.a,"b"', "info.é\n": "info.é\\n"}
    with closing(MetricsWriter(tmp_path, 0)) as metrics:
        metrics.write({"steps": 1})
        for step, name in enumerate(names, 2):
            metrics.write({"steps": step, name: -0.5})
    with closing(MetricsWriter(tmp_path, metrics.lines)) as metrics:
        metrics.write({"steps": 5, **dict.fromkeys(names, 7)})
    header, *table = rows(tmp_path)
    assert header == [*COLUMNS, *names.values()]
    assert [row[len(COLUMNS) :] for row in table] == [
        *(["", "", ""], ["-0.5", "", ""], ["", "-0.5", ""], ["", "", "-0.5"], ["7", "7", "7"])
    ]
    np.testing.assert_equal(read_metrics(tmp_path)["info.é\\n"], [np.nan, np.nan, np.nan, -0.5, 7])


def test_columns_past_the_limit_are_left_out_with_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_COLUMNS", len(COLUMNS) + 1)
    with closing(MetricsWriter(tmp_path, 0)) as metrics, pytest.warns(elevon.ElevonWarning, match="so b and") as said:
        for name in "abc":
            metrics.write({"steps": 1, name: 1})
    assert (len(said), rows(tmp_path)[0][-1], len(rows(tmp_path))) == (1, "a", 4)


def test_a_reader_reads_only_what_is_new_until_the_file_is_written_again(tmp_path, monkeypatch):
    def news():
        return [(first, block["steps"].tolist()) for first, block in follower.new_rows() if len(block["steps"])]

    monkeypatch.setattr(reader, "BLOCK_BYTES", 1)
    follower = MetricsReader(tmp_path, ["steps"])
    with closing(MetricsWriter(tmp_path, 0)) as metrics:
        metrics.write({"steps": 1})
        assert (news(), news()) == ([(0, [1])], [])
        metrics.write({"steps": 2})
        assert news() == [(1, [2])]
        metrics.write({"steps": 3, "late": 0})
        assert news() == [(0, [1]), (1, [2]), (2, [3])]
    with closing(MetricsWriter(tmp_path, 2)) as resumed:
        for steps in (4, 5, 6):
            resumed.write({"steps": steps})
    assert news() == [(0, [1]), (1, [4]), (2, [5]), (3, [6])]


def test_numbers_in_info_reach_the_file_also_when_they_first_appear_late(tmp_path):
    class Telling(Point):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"effort": 2.0} | ({"slip": 0.5} if self.total_steps > 22 else {})

    train(Telling, steps=22, eval_every=22, eval_episodes=1, out=tmp_path)
    resume(tmp_path, env=Telling, steps=55)
    columns = read_metrics(tmp_path)
    episodes = ~np.isnan(columns["return"])
    np.testing.assert_equal(columns["info.effort"][episodes], [2] * 5)
    np.testing.assert_equal(columns["info.slip"][episodes], [np.nan] * 4 + [0.5])
    np.testing.assert_equal(columns["eval_info.effort"][~episodes], [2] * 3)


@pytest.mark.parametrize(("row", "cause"), [("2,lost", "'lost'"), ("2", "fewer cells than the header")])
def test_an_edited_row_is_named(row, cause, tmp_path):
    (tmp_path / "metrics.csv").write_text(f"steps,return\n1,5\n{row}\n")
    with pytest.raises(elevon.ElevonError, match=f"metrics.csv is damaged or was edited: .*{cause}"):
        read_metrics(tmp_path)
