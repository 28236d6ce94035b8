"""The search's logic is tested on runs whose score is a formula; one test at the end trains."""

import csv
import math
from contextlib import nullcontext

import pytest
from experiments.project import ENV, TINY_FLAGS, same_weights, write_project

import elevon
from elevon.cli import main
from elevon.experiments import runner, tuning
from elevon.experiments.jobs import Status
from elevon.experiments.records import write_record
from elevon.experiments.sources import Sources
from elevon.experiments.spaces import read_search_space
from elevon.recipes.presets import preset_descriptions
from elevon.recipes.request import load_config

pytest.importorskip("optuna")
SPACE = {
    "actor_lr": {"low": 1e-6, "high": 1e-1, "log": True},
    "hidden": [[8], [16, 16]],
    "n_step": {"low": 1, "high": 5},
}


class FormulaRun:
    """Shows one more of its five evaluations each time that it is asked."""

    def __init__(self, job, formula):
        self.job, self.score, self.shown, self.over = job, formula(job.config), 0, False

    def status(self):
        if self.score is None:
            return Status(over=True, error="It diverged.")
        if not self.over:
            self.shown += 1
        if self.shown == 5:
            write_record(self.job.folder, "result", {"steps": 1, "seconds": 1, "returns": [self.score], "lengths": [1]})
        return Status(evaluations=[self.score] * self.shown, over=self.over or self.shown == 5)

    def stop(self):
        self.over = True

    def close(self, patience):
        pass


def peaked(config):
    return -abs(math.log10(config.actor_lr) + 4)


@pytest.fixture
def tune(monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "TICK_SECONDS", 0)
    monkeypatch.setattr(runner, "STATUS_SECONDS", 0)

    def tune(formula=peaked, out="study", **options):
        place = runner.Place(1, lambda job, together: FormulaRun(job, formula), Sources(()))
        monkeypatch.setattr(tuning, "open_place", lambda *arguments: nullcontext(place))
        options = {"space": SPACE, "progress": False, "seeds": 2, **options}
        return elevon.tune("Pendulum-v1", "ddpg", out=tmp_path / out, **options)

    return tune


def test_it_finds_the_best_region_and_prunes_the_rest(tune):
    study = tune(trials=30)
    assert 7e-5 < study.config.actor_lr < 1.4e-4
    assert study.config == load_config(study.out / "best.toml")
    assert study.trials[0].values == {}
    assert [trial.state for trial in study.trials[:5]] == ["finished"] * 5
    pruned = [trial for trial in study.trials if trial.state == "pruned"]
    assert len(pruned) > 5
    assert all(len(trial.evaluations) == 2 and trial.evaluations[0] < study.winner.score for trial in pruned)
    with (study.out / "trials.csv").open() as file:
        assert [row["state"] for row in csv.DictReader(file)] == [trial.state for trial in study.trials]
    assert {trial.state for trial in tune(trials=12, prune=False, out="whole").trials} == {"finished"}


def test_a_lucky_trial_loses_on_fresh_seeds(tune):
    study = tune(lambda config: peaked(config) + 100 * (config.seed == 2), trials=5, finalists=4)
    assert max(study.trials, key=lambda trial: trial.score).number == 2
    assert study.winner.score == max(trial.score for trial in study.trials if trial.number != 2)
    assert {run.seed for run in study.check.runs} == {1_000_000, 1_000_001}


def test_the_starting_settings_win_if_nothing_beats_them(tune):
    study = tune(lambda config: (config.hidden == (64, 64)) - 5 * (config.seed == 0), trials=4, finalists=1)
    assert (study.winner.number, study.config.algorithm) == (0, elevon.DDPG())


def test_a_study_that_is_interrupted_and_then_extended_is_the_same_study(tune):
    def interrupted(config):
        if config.seed == 7:
            raise KeyboardInterrupt
        return peaked(config)

    with pytest.raises(KeyboardInterrupt):
        tune(interrupted, trials=9)
    tune(trials=9)
    continued, whole = tune(trials=14), tune(trials=14, out="whole")
    assert (continued.trials, continued.config) == (whole.trials, whole.config)
    for changes, message in (({"gamma": 0.5}, "gamma is 0.99"), ({"space": {"tau": [0.1]}}, "space is")):
        with pytest.raises(elevon.ElevonError, match=message):
            tune(trials=15, **changes)


def test_failed_trials_are_recorded_and_the_search_goes_on(tune):
    space = {"noise_theta": [0.1, 1.5], "noise_dt": [1.0, 1.5]}
    study = tune(lambda config: None if config.seed == 0 else 1.0, trials=12, space=space, exploration="ou")
    errors = {trial.error[:25] for trial in study.trials if trial.state == "failed"}
    assert errors == {"It diverged.", "noise_theta times noise_d"}
    assert study.winner.state == "finished"
    with pytest.raises(elevon.ElevonError, match=r"No trial finished.*It diverged"):
        tune(lambda config: None, trials=2, out="hopeless")


@pytest.mark.parametrize("name", preset_descriptions())
def test_each_preset_has_a_space_without_what_the_user_fixed(name):
    config = elevon.preset(name)
    assert read_search_space(None, config, {"gamma": 0.9}).keys() == config.algorithm.search_space.keys() - {"gamma"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no setting"),
        ("gama = [0.9]", "Did you mean 'gamma'"),
        ("gamma = 0.9", "a list of choices, or a range"),
        ("gamma = {low = 0.5, high = 2}", "gamma must be"),
        ("gamma = {low = 0.9, high = 0.5}", "low below high"),
        ("gamma = {low = 0, high = 0.5, log = true}", "above 0"),
        ("hidden = {low = 8, high = 64}", "not one number"),
        ("noise_sigma = [[0.1, 0.2]]", "noise_sigma"),
        ("steps = [10, 20]", "the same in every trial"),
        ("tau = [0.1]", "both set and searched"),
    ],
)
def test_a_wrong_space_is_refused_before_anything_is_written(tune, tmp_path, text, message):
    (tmp_path / "space.toml").write_text(text)
    with pytest.raises(elevon.ElevonError, match=message):
        tune(trials=1, space=tmp_path / "space.toml", tau=0.5)
    assert not (tmp_path / "study").exists()


def test_the_winners_file_trains_the_winner_again(tmp_path):
    env, out = f"{write_project(tmp_path)}/{ENV}", tmp_path / "study"
    sizes = ["--trials", "2", "--finalists", "1", "--seeds", "1"]
    assert main(["tune", env, *sizes, *TINY_FLAGS, "--out", str(out)]) == 0
    with (out / "check-1/runs.csv").open() as file:
        best = max(csv.DictReader(file), key=lambda row: float(row["score"]))
    elevon.train(env, config=out / "best.toml", seed=best["seed"], out=tmp_path / "again", progress=False)
    assert same_weights(tmp_path / "again", out / "check-1" / best["folder"])
    assert main(["plot", str(out)]) == 0


def test_a_search_from_a_start_tries_only_what_its_networks_allow(tune):
    start = elevon.train("Pendulum-v1", "ddpg", steps=1, eval_every=0, progress=False)
    study = tune(trials=3, space=None, start_from=start)
    assert "gamma" in study.trials[1].values
    assert "scale_inputs" not in study.trials[1].values
    with pytest.raises(elevon.ElevonError, match="start_from has other networks"):
        tune(trials=3, out="refused", start_from=start)
