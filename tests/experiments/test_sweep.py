import csv
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from experiments.project import ENV, TINY, TINY_FLAGS, lingering, press_ctrl_c, same_weights, write_project
from runs.records import checkpoint

import elevon
from elevon.algorithms.ddpg import DDPGAlgorithm
from elevon.cli import main
from elevon.experiments.curves import group_runs
from elevon.experiments.records import claim_folder
from elevon.metrics import read_metrics
from elevon.storage.folders import Folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"))


def sweep(project, out, algorithm="ddpg", **changes):
    options = {"seeds": 1, "first_seed": 5, "score_episodes": 3, "progress": False, **TINY, **changes}
    return elevon.sweep(f"{project}/{ENV}", algorithm, out=out, **options)


@pytest.fixture(scope="module")
def finished(project):
    return sweep(project, project / "finished")


def test_a_seed_gives_the_same_weights_and_score_alone(project, finished, tmp_path):
    (run,) = finished.runs
    alone = elevon.train(f"{project}/{ENV}", "ddpg", seed=5, out=tmp_path, progress=False, **TINY)
    assert same_weights(run.out, tmp_path)
    assert run.evaluation == elevon.evaluate(alone.policy, f"{project}/{ENV}", episodes=3, seed=5)
    with (finished.out / "runs.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["variant"], row["seed"], row["steps"], row["error"]) == ("ddpg", "5", "96", "")
    assert (float(row["score"]), float(row["success_rate"])) == (run.score, run.evaluation.success_rate)
    assert group_runs([finished.out]) == {f"{project}/{ENV}": {"ddpg": [run.out]}}


def test_the_same_call_again_does_only_what_is_missing(project, finished, tmp_path):
    shutil.copytree(finished.out, tmp_path / "copy")
    more = sweep(project, tmp_path / "copy", seeds=2)
    assert [(run.seed, run.steps) for run in more.runs] == [(5, 96), (6, 96)]
    assert (more.runs[0].out / "log.txt").read_text() == (finished.runs[0].out / "log.txt").read_text()
    assert not same_weights(more.runs[0].out, more.runs[1].out)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gamma": 0.5}, "gamma is 0.99, not 0.5"),
        ({"steps": 200}, "steps is 96, not 200"),
        ({"env_kwargs": {"fault": ""}}, "env_kwargs is"),
        ({"score_episodes": 4}, "score_episodes is 3, not 4"),
        ({"algorithm": ["ddpg", "td3"]}, "the list of variants"),
        ({"first_seed": 6}, "not lose any"),
    ],
)
def test_other_settings_are_refused(project, finished, changes, message):
    before = (finished.out / "sweep.toml").read_bytes()
    with pytest.raises(elevon.ElevonError, match=message):
        sweep(project, finished.out, **changes)
    assert (finished.out / "sweep.toml").read_bytes() == before


def test_a_sweep_in_use_is_refused(project, finished):
    with claim_folder(Folder(finished.out), "sweep"), pytest.raises(elevon.ElevonError, match="in use"):
        sweep(project, finished.out)


def test_a_run_whose_result_is_empty_is_scored_again(project, finished, tmp_path):
    shutil.copytree(finished.out, tmp_path / "copy")
    next(tmp_path.rglob("result.toml")).write_text("")
    with pytest.warns(elevon.ElevonWarning, match=r"result\.toml is damaged.*scored again"):
        (run,) = sweep(project, tmp_path / "copy").runs
    assert run.evaluation == finished.runs[0].evaluation


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.toml", "format = 99", "newer"),
        ("sweep.toml", "format = 1", "damaged"),
        ("sweep.toml", "[", "damaged"),
        ("result.toml", "format = 99", "newer"),
    ],
)
def test_a_newer_or_damaged_record_is_named(project, finished, tmp_path, name, text, message):
    shutil.copytree(finished.out, tmp_path / "copy")
    next(tmp_path.rglob(name)).write_text(text)
    with pytest.raises(elevon.ElevonError, match=f"{name}.*{message}"):
        sweep(project, tmp_path / "copy")


def test_runs_that_fail_are_reported_and_the_rest_go_on(project, tmp_path, capsys):
    faults = ["--vary", "env-arg", "fault=raise", "fault=crash", "fault=none", "--processes", "1"]
    assert (
        main(
            [
                "sweep",
                f"{project}/{ENV}",
                "--preset",
                "ddpg",
                *TINY_FLAGS,
                *faults,
                "--seeds",
                "1",
                "--out",
                str(tmp_path),
            ]
        )
        == 1
    )
    with (tmp_path / "runs.csv").open() as file:
        raised, crashed, sound = csv.DictReader(file)
    assert raised["error"] == "RuntimeError: the rotor came off"
    assert "Traceback" in (tmp_path / raised["folder"] / "log.txt").read_text()
    assert "exit status 7" in crashed["error"]
    assert (crashed["score"], sound["error"], sound["steps"]) == ("", "", "96")
    assert "2 of 3 runs failed" in capsys.readouterr().err


def test_an_env_that_changes_the_working_folder_leaves_one_whole_sweep(project, monkeypatch):
    monkeypatch.chdir(project)
    options = TINY | {"steps": 20, "eval_every": 0, "env_kwargs": {"fault": "wander"}}
    (run,) = elevon.sweep(ENV, "ddpg", seeds=1, out="wandered", progress=False, **options).runs
    assert (run.steps, run.out.parts[0]) == (20, "wandered")
    assert [file.name for file in (project / "data").iterdir()] == ["goal.json"]


@pytest.mark.parametrize("scheduler", [False, True], ids=["ctrl-c", "sigterm-to-all"])
def test_a_signal_leaves_no_process_and_a_run_that_resumes(scheduler, project, finished, tmp_path):
    (signals := tmp_path / "signals").mkdir()
    script = (
        "import sys, elevon.cli, jax._src.xla_bridge as jax; status = elevon.cli.main();"
        "sys.exit(99 if jax.backends_are_initialized() else status)"
    )
    arguments = ["sweep", f"{project}/{ENV}", "--preset", "ddpg", *TINY_FLAGS, "--out", str(tmp_path / "out")]
    arguments += ["--seeds", "1", "--first-seed", "5", "--score-episodes", "3"]
    command = subprocess.Popen(
        [sys.executable, "-c", script, *arguments], env=os.environ | {"LINGER_IN": str(signals)}, start_new_session=True
    )
    (worker,) = lingering(signals, 1, command)
    if scheduler:
        os.kill(worker, signal.SIGTERM)
        command.terminate()
    else:
        press_ctrl_c(command)
    assert command.wait(120) == (143 if scheduler else 130)
    assert not psutil.pid_exists(worker)
    (folder,) = tmp_path.glob("out/*/*/seed-5")
    assert 70 <= read_metrics(folder)["steps"][-1] < 96
    assert "The run is saved at step 7" in (folder / "log.txt").read_text()
    assert not checkpoint(folder)["collector"]["failed"]
    if not scheduler:
        (run,) = sweep(project, tmp_path / "out").runs
        assert "Resuming at step 7" in (folder / "log.txt").read_text()
        assert same_weights(folder, finished.runs[0].out)
        assert run.evaluation == finished.runs[0].evaluation


def test_every_run_gets_the_start_and_the_users_code_and_the_sweep_asks_for_them_again(project, finished, tmp_path):
    class Mine(DDPGAlgorithm):
        pass

    (source,) = finished.runs
    options = {"algorithm": None, "steps": 10, "eval_every": 0, "start_from": source.out, "implementation": Mine}
    (run,) = sweep(project, tmp_path, **options).runs
    assert same_weights(run.out, source.out)  # it has made no update yet
    assert checkpoint(run.out)["code"]["implementation"] == "Mine"
    assert sweep(project, tmp_path, **options).runs == [run]
    for change, message in (
        ({"implementation": None}, "implementation=Mine"),
        ({"start_from": source.out / "policy.safetensors"}, "from other weights"),
        ({"start_from": None}, "from other weights"),
    ):
        with pytest.raises(elevon.ElevonError, match=message):
            sweep(project, tmp_path, **options | change)
