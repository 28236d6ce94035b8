"""Whatever stops a run, it is saved, and what is on disk opens."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import sample_envs
from runs.records import assert_same_run, checkpoint, contents, transitions
from sample_envs import Camera, Point, Troubled, resume, train

import elevon
from elevon import storage
from elevon.errors import DivergenceError, EnvError, SettingError, StorageError
from elevon.metrics import read_metrics

EVALUATED = {"eval_every": 20, "eval_episodes": 1}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    train(Point, "ddpg", steps=60, out=folder, **EVALUATED)
    return folder


def fail(outcome):
    raise OSError("the cable is loose")


def send(*numbers):
    return lambda outcome: [signal.raise_signal(number) for number in numbers] and None


@pytest.mark.parametrize(
    ("trouble", "raised", "saved_at"),
    [
        (send(signal.SIGINT), KeyboardInterrupt, 38),
        (send(signal.SIGTERM), SystemExit, 38),
        (send(signal.SIGHUP, signal.SIGHUP), SystemExit, 38),
        (send(signal.SIGINT, signal.SIGINT), KeyboardInterrupt, 37),
        (fail, OSError, 37),
    ],
    ids=["ctrl-c", "sigterm", "closed-terminal", "ctrl-c-twice", "exception"],
)
def test_a_stopped_run_is_saved_and_resumes_exactly(trouble, raised, saved_at, whole, tmp_path, capsys):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    envs = iter([Troubled(38, trouble), Point()])
    with pytest.raises(raised) as stop:
        train(lambda: next(envs), "ddpg", steps=60, out=tmp_path, **EVALUATED)
    said = capsys.readouterr().err + "".join(getattr(stop.value, "__notes__", ()))
    assert f"saved at step {saved_at}. Continue it with: elevon.resume({str(tmp_path)!r}, env=...)" in said
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    resume(tmp_path, env=Point)
    assert_same_run(tmp_path, whole)


def test_ctrl_c_does_not_wait_for_an_evaluation(whole, tmp_path):
    examiner = Troubled(14, send(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(Point, "ddpg", steps=60, out=tmp_path, eval_env=examiner, **EVALUATED)
    assert examiner.total_steps == 14
    assert checkpoint(tmp_path)["learner"]["steps"] == 44
    resume(tmp_path, env=Point, eval_env=Point)
    assert_same_run(tmp_path, whole)


@pytest.mark.parametrize("failing_write", [9, 10, 11, 12])
def test_after_a_full_disk_the_last_whole_checkpoint_resumes(failing_write, tmp_path, monkeypatch):
    settings = {"steps": 60, "checkpoint_every": 10, "buffer_size": 40, **EVALUATED}
    train(Point, out=tmp_path / "whole", **settings)
    writes, replace = [], Path.replace

    def fill_up(partial, target):
        writes.append(target)
        if len(writes) >= failing_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(partial, target)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"Cannot write .*: No space left"):
        patch.setattr(Path, "replace", fill_up)
        train(Point, out=tmp_path / "full", **settings)
    assert not list(tmp_path.rglob("*.partial"))
    elevon.load_policy(tmp_path / "full")
    resume(tmp_path / "full", env=Point)
    assert_same_run(tmp_path / "full", tmp_path / "whole")


def test_kills_at_random_moments_change_nothing():
    command = [sys.executable, "-m", "benchmarks.checks.kills", "--kills", "3"]
    done = subprocess.run(command, cwd=Path(sample_envs.__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 kills" in done.stdout


def test_a_new_budget_survives_a_kill(tmp_path):
    train(Point, steps=5, out=tmp_path)
    budgets = []
    resume(tmp_path, env=Point, steps=30, callback=lambda _: budgets.append(checkpoint(tmp_path)["config"]["run"]))
    assert budgets[0]["steps"] == 30


def test_a_budget_cannot_shrink_below_what_is_done(tmp_path):
    train(Point, steps=30, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(SettingError, match="already made 30 steps"):
        resume(tmp_path, env=Point, steps=10)
    assert contents(tmp_path) == before
    assert resume(tmp_path, env=Point).steps == 30
    assert len(resume(tmp_path, env=Point, episodes=4).returns) == 4


def test_a_callback_stops_a_run_that_can_go_on(whole, tmp_path):
    stopped = train(Point, "ddpg", steps=60, out=tmp_path, callback=lambda report: report.episodes == 3, **EVALUATED)
    assert stopped.steps == 33
    resume(tmp_path, env=Point)
    assert_same_run(tmp_path, whole)


def test_a_noise_function_is_asked_for_again(tmp_path):
    def noise(last, generator):
        return 0.5 * last + generator.normal(0, 0.1, last.shape)

    train(Point, steps=40, out=tmp_path / "whole", noise=noise)
    train(Point, steps=17, out=tmp_path / "parts", noise=noise)
    with pytest.raises(SettingError, match="Pass noise= again"):
        resume(tmp_path / "parts", env=Point, steps=40)
    resume(tmp_path / "parts", env=Point, steps=40, noise=noise)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_a_nan_reward_is_named_and_kept_out(tmp_path):
    with pytest.raises(EnvError, match=r"At step 7, in env 0, the reward is nan"):
        train(Troubled(7, lambda outcome: (outcome[0], np.nan, *outcome[2:])), steps=20, out=tmp_path)
    train(Point, steps=6, out=tmp_path / "sound")
    for part in ("inputs", "rewards", "steps"):
        np.testing.assert_equal(checkpoint(tmp_path)["learner"][part], checkpoint(tmp_path / "sound")["learner"][part])


def test_an_infinite_leaf_is_named_with_its_step_and_env():
    class Blinded(Camera):
        def observe(self):
            return super().observe() | ({"state": ([0, np.inf], 0)} if self.age == 3 else {})

    envs = iter([Camera(), Blinded()])
    with pytest.raises(EnvError, match=r"At step 6, in env 1, leaf 'state.0' of the observation holds inf"):
        train(lambda: next(envs), steps=20, n_envs=2)


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "ppo"])
def test_an_absurd_learning_rate_is_divergence_and_spoils_no_file(algorithm, tmp_path):
    env = Point()
    with pytest.raises(DivergenceError, match="Lower actor_lr"):
        train(env, algorithm, steps=500, out=tmp_path, checkpoint_every=8, actor_lr=1e9, critic_lr=1e9)
    assert np.isfinite(env.calls("step")).all()
    assert max(abs(value).max() for key, value in elevon.load_policy(tmp_path).weights.items() if "kernel" in key) < 5
    assert checkpoint(tmp_path)["learner"]["updates"] == 0


@pytest.mark.parametrize(
    ("how", "raised", "message"),
    [("die", elevon.ElevonError, "env worker 0 died"), ("raise", Exception, "the sensor is gone")],
)
def test_a_failed_worker_is_reported_and_none_is_left(how, raised, message, tmp_path):
    (pids := tmp_path / "pids").mkdir()
    env, kwargs = f"{sample_envs.__file__}:Crashing", {"how": how, "pids": str(pids)}
    with pytest.raises(raised, match=message):
        train(env, steps=50, n_envs=2, workers=True, env_kwargs=kwargs, out=tmp_path)
    assert [psutil.pid_exists(int(file.name)) for file in pids.iterdir()] == [False, False]
    assert checkpoint(tmp_path)["learner"]["steps"] == 8


def test_a_folder_in_use_is_refused(tmp_path):
    def intrude(report):
        before = contents(tmp_path)
        with pytest.raises(StorageError, match=r"in use by a running job.*elevon resume"):
            resume(tmp_path, env=Point)
        with pytest.raises(StorageError, match=r"already holds a run.*elevon resume"):
            train(Point, steps=5, out=tmp_path)
        assert contents(tmp_path) == before

    assert len(train(Point, steps=11, out=tmp_path, callback=intrude).returns) == 1


def test_an_env_that_fails_at_once_leaves_no_run_in_the_way(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OSError, match="the cable is loose"):
        train(Troubled(1, fail), steps=5, out=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_users_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "config.toml").write_text("# mine")
    with pytest.raises(StorageError, match=r"holds a config.toml, which a run would overwrite"):
        train(Point, steps=5, out=tmp_path)
    with pytest.raises(StorageError, match="holds no run"):
        resume(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["config.toml"]


def test_metrics_that_were_saved_again_on_windows_keep_whole_rows(tmp_path):
    train(Point, steps=33, out=tmp_path)
    file = tmp_path / "metrics.csv"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    resume(tmp_path, env=Point, steps=55)
    assert read_metrics(tmp_path)["steps"].tolist() == [11, 22, 33, 44, 55]


def test_checkpoints_write_only_new_replay_and_drop_the_overwritten(tmp_path, monkeypatch):
    written, on_disk, save = [], [], storage.save

    def rows(piece):
        return len(piece["columns"]["kind"])

    def counting_save(path, kind, tree):
        save(path, kind, tree)
        if kind == "replay":
            written.append(rows(tree))
            on_disk.append(sum(rows(storage.load(file, "replay")) for file in tmp_path.glob("checkpoint/replay-*")))

    monkeypatch.setattr(storage, "save", counting_save)
    train(Point, steps=400, out=tmp_path, buffer_size=100, checkpoint_every=20)
    assert len(written) == 20 and max(written) <= 23  # 20 steps, two resets, and the row that has gained its step
    assert max(on_disk) < 160


def test_frequent_checkpoints_merge_their_pieces(tmp_path):
    run = train(Point, steps=150, out=tmp_path, checkpoint_every=3)
    assert len(list(tmp_path.glob("checkpoint/replay-*"))) <= 6
    assert transitions(resume(tmp_path, env=Point)) == transitions(run)
