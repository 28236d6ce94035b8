"""What a run leaves when it fails, and the env that its scores are from."""

import pickle

import gymnasium
import numpy as np
import pytest
from sample_envs import Point, resume, train

import elevon


class Flaky(Point):
    def step(self, action):
        if len(self.calls("step")) == 50:
            raise ConnectionError("the cable came off")
        return super().step(action)


def test_an_error_carries_the_run_that_had_no_folder():
    with pytest.raises(ConnectionError, match="attribute run") as caught:
        train(Flaky(), "ddpg", steps=100)
    run, whole = caught.value.run, train(Point(), "ddpg", steps=50)
    assert (run.steps, run.updates) == (50, whole.updates) != (50, 0)
    elsewhere = pickle.loads(pickle.dumps(caught.value)).run
    tuned = elevon.Agent(Point.observation_space, Point.action_space, start_from=run)
    for policy in (run.policy, elsewhere.policy, tuned.policy):
        np.testing.assert_array_equal(policy([0.5, 0]), whole.policy([0.5, 0]))


class Strict(Point):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1000.0, *rest


@pytest.fixture
def registered(monkeypatch):
    for name in ("Strict-v0", "Other-v0"):
        monkeypatch.setitem(gymnasium.registry, name, gymnasium.envs.registration.EnvSpec(name, Strict))


EVALUATED = {"steps": 20, "eval_every": 20, "eval_episodes": 1}


def test_a_resume_scores_on_the_eval_env_whose_id_it_stored(registered, tmp_path):
    train(Point, "ddpg", eval_env="Strict-v0", out=tmp_path, **EVALUATED)
    assert resume(tmp_path, env=Point, steps=50).evaluation.mean <= -1000
    with pytest.raises(elevon.ElevonError, match="was evaluated on Strict-v0"):
        resume(tmp_path, env=Point, eval_env="Other-v0")


def test_an_eval_env_that_is_code_must_be_passed_again_and_none_may_be_added(tmp_path):
    train(Point, "ddpg", eval_env=Strict, out=tmp_path / "with", **EVALUATED)
    with pytest.raises(elevon.ElevonError, match="Pass eval_env= again"):
        resume(tmp_path / "with", env=Point, steps=50)
    assert resume(tmp_path / "with", env=Point, eval_env=Strict, steps=50).evaluation.mean <= -1000
    train(Point, "ddpg", out=tmp_path / "without", **EVALUATED)
    with pytest.raises(elevon.ElevonError, match="was evaluated on its own env"):
        resume(tmp_path / "without", env=Point, eval_env=Strict)
