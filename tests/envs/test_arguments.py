"""An env's arguments come back as they were given, or are asked for again. Secrets reach the env and nothing else."""

import traceback
from functools import partial

import gymnasium
import numpy as np
import pytest
from runs.records import assert_same_run, contents
from sample_envs import Point, resume, train

import elevon
from elevon.cli import main
from elevon.errors import EnvError, SettingError

SECRET = "made-up-123"


class Rig(Point):
    def __init__(self, password="", **others):
        if password != SECRET:
            raise ValueError(f"{password} is wrong")
        super().__init__()


class Weighted(Point):
    def __init__(self, gain=(0.5, 0.5)):
        super().__init__(gain=gain() if callable(gain) else np.ravel(gain)[:2])


def test_an_array_is_stored(tmp_path):
    given = {"gain": np.float32([0.1, 2])}
    whole = train(Weighted, steps=30, env_kwargs=given, out=tmp_path / "whole")
    train(Weighted, steps=15, env_kwargs=given, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=Weighted, steps=30)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert elevon.evaluate(whole.out, Weighted, episodes=1) == elevon.evaluate(whole.out, Weighted(**given), episodes=1)


class Wearing(Point):
    def reset(self, **options):
        self.gain *= 0.5
        return super().reset(**options)


def test_an_argument_that_the_env_writes_to_is_stored_as_it_was_given(tmp_path):
    train(Wearing, steps=11, env_kwargs={"gain": np.ones(2)}, out=tmp_path)
    for steps in (22, 33):
        resume(tmp_path, env=Wearing, steps=steps)
    assert elevon.evaluate(tmp_path, Wearing, episodes=1) == elevon.evaluate(tmp_path, Wearing(gain=1), episodes=1)


@pytest.mark.parametrize("gain", [lambda: 2.0, np.full(10**6, 2.0)], ids=["object", "large"])
def test_what_cannot_be_stored_must_be_passed_again(gain, tmp_path):
    train(Weighted, steps=30, env_kwargs={"gain": gain}, out=tmp_path / "whole")
    train(Weighted, steps=15, env_kwargs={"gain": gain}, out=tmp_path / "parts")
    for use in (resume, elevon.evaluate):
        with pytest.raises(EnvError, match=r"had gain, which is not stored.*--env-arg gain="):
            use(tmp_path / "parts", env=Weighted)
    resume(tmp_path / "parts", env=Weighted, env_kwargs={"gain": gain}, steps=20)
    resume(tmp_path / "parts", env=partial(Weighted, gain=gain), steps=25)
    resume(tmp_path / "parts", env=lambda: Weighted(gain), steps=30)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.parametrize("changed", [{"g": 3.0}, {"render_mode": "rgb_array"}])
def test_a_resume_changes_no_argument(changed, tmp_path):
    train("Pendulum-v1", steps=3, env_kwargs={"g": 2.0}, out=tmp_path)
    with pytest.raises(SettingError, match="cannot change"):
        resume(tmp_path, env_kwargs=changed)
    assert resume(tmp_path, env_kwargs={"g": 2.0}, steps=4).steps == 4


def test_a_secret_is_in_no_file_and_no_output_and_is_passed_again(tmp_path, capsys):
    others = {"apiKey": SECRET, "link": {"host": "rig", "db_token": SECRET}, "url": f"mqtt://me:{SECRET}@rig"}
    others |= {"feed": f"wss://rig/feed?rate=5&access_token={SECRET}", "database": f"host=rig password={SECRET}"}
    given = {"password": SECRET, "num_tokens": 3, **others}
    run = train(Rig, steps=3, env_kwargs=given, out=tmp_path, progress=True, eval_every=3, eval_episodes=1)
    elevon.export(tmp_path, tmp_path / "policy.c", check=False)
    again = [f"--env-arg={name}={value}" for name, value in given.items()]
    env = ["--env", f"{__file__}:Rig"]
    assert main(["evaluate", str(tmp_path), *again]) != 0  # which repeats the command
    assert main(["evaluate", str(tmp_path), *env]) != 0
    assert main(["evaluate", str(tmp_path), *env, *again, "--episodes", "1", "--json"]) == 0
    varied = ["--vary", "env-arg", f"token={SECRET}", f"token={SECRET}4"]
    assert main(["evaluate", str(tmp_path), *env, *again, "--episodes", "1", *varied]) == 0
    assert main(["resume", str(tmp_path), *env, *again, "--steps", "5"]) == 0
    shown = "".join(capsys.readouterr()) + repr(run.config)
    assert "num_tokens=3" in shown and "token=... (2)" in shown and SECRET not in shown
    assert not [path for path, content in contents(tmp_path).items() if SECRET.encode() in content]


@pytest.mark.parametrize("wrong", [{"password": f"{SECRET}4"}, {"password": SECRET, "self": 1}], ids=["env", "call"])
def test_an_error_does_not_quote_a_secret(wrong, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Rig-v0", gymnasium.envs.registration.EnvSpec("Rig-v0", Rig))
    with pytest.raises(EnvError, match="Cannot build") as caught:
        train("Rig-v0", steps=1, env_kwargs=wrong)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_sweep_keeps_a_secret_out_of_its_files_and_resumes_with_it(tmp_path):
    options = {"seeds": 1, "steps": 3, "eval_every": 0, "score_episodes": 1, "out": tmp_path, "progress": False}
    options["env_kwargs"] = {"password": SECRET, "gains": np.ones(2)}
    with pytest.warns(elevon.ElevonWarning, match="before the first update"):
        (first,) = elevon.sweep(f"{__file__}:Rig", "ddpg", **options).runs
        (first.out / "result.toml").unlink()
        (second,) = elevon.sweep(f"{__file__}:Rig", "ddpg", **options).runs
    assert first.score == second.score is not None
    assert not [path for path, content in contents(tmp_path).items() if SECRET.encode() in content]
