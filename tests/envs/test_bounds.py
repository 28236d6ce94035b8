"""No env gets an action outside its bounds, whatever the policy was made for."""

import re
import shutil
import warnings

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from sample_envs import Point, resume, train

import elevon
from elevon.cli import main

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")

BOTH_RANGES = r"\[-12, 12\].*\[-6, 6\]"


class Motor(Point):
    """Its observation is so large that any policy saturates."""

    def __init__(self, volts=12.0, dtype=np.float32, render_mode=None):
        super().__init__()
        self.action_space = spaces.Box(-volts, volts, (2,), dtype)

    def observe(self):
        return 1e6 * super().observe()

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    @property
    def peak(self):
        return np.abs(self.calls("step")).max()


class Fused(Motor):
    def step(self, action):
        assert action in self.action_space
        return super().step(action)


def saturating(env, **options):
    return train(env, steps=15, scale_inputs=False, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saturating(Motor, out=tmp_path_factory.mktemp("run")).out


@pytest.mark.parametrize("present", [lambda env: env, lambda env: SyncVectorEnv([lambda: env])], ids=["one", "vector"])
def test_evaluate_clips_to_the_envs_bounds(folder, present):
    with pytest.warns(elevon.ElevonWarning, match=BOTH_RANGES):
        elevon.evaluate(folder, present(motor := Fused(6.0)), episodes=2)
    assert motor.peak == 6


def test_play_clips_to_the_envs_bounds(folder, tmp_path):
    env = ["--env", f"{__file__}:Fused", "--env-arg", "volts=6"]
    with warnings.catch_warnings(action="ignore"):
        assert main(["play", str(folder), *env, "--video", str(tmp_path / "motor.gif")]) == 0


def test_resume_clips_the_replayed_actions_too(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "run")
    with pytest.warns(elevon.ElevonWarning) as caught:
        resume(tmp_path / "run", env=(motor := Fused(6.0)), steps=30)
    assert re.search(BOTH_RANGES, str(caught[0].message)) and motor.peak == 6


def test_an_eval_env_is_clipped_to_its_own_bounds():
    with pytest.warns(elevon.ElevonWarning, match=BOTH_RANGES):
        saturating(strong := Motor(), eval_env=(weak := Fused(6.0)), eval_every=15, eval_episodes=1)
    assert (strong.peak, weak.peak) == (12, 6)


def test_wider_bounds_or_another_float_type_change_nothing(folder):
    elevon.evaluate(folder, wide := Motor(24.0), episodes=1)
    assert wide.peak == 12
    elevon.evaluate(saturating(Motor(0.1)).policy, Motor(0.1, np.float64), episodes=1)


def test_the_users_own_bounds_stand_only_while_the_env_declares_what_it_did(tmp_path):
    saturating(Motor(1.0), action_low=-12, action_high=12, out=tmp_path)
    elevon.evaluate(tmp_path, same := Motor(1.0), episodes=1)
    assert same.peak == 12
    with pytest.warns(elevon.ElevonWarning, match=BOTH_RANGES):
        elevon.evaluate(tmp_path, Fused(6.0), episodes=1)


def test_bounds_that_are_likely_to_mean_none_are_warned_of():
    with pytest.warns(elevon.ElevonWarning, match=r"1e\+10.*action_low and action_high"):
        train(Motor(1e10), steps=2)
    train(Motor(1e10), steps=2, action_low=-1e7, action_high=1e7)
