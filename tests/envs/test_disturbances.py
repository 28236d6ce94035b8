"""`action_delay` and `sensor_noise`."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from runs.records import assert_same_run, transitions
from sample_envs import Camera, Counting, Point, Saving, resume, train

import elevon
from elevon.envs.source import Source
from elevon.errors import SettingError
from elevon.settings.tables import EnvSettings, ObservationSettings

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")


def received(present, steps=9, **settings):
    """The actions that an env gets from random exploration, in its first two episodes."""
    env = Point(length=4)
    env.action_space = spaces.Box(np.float32([-1, 2]), np.float32([3, 5]))
    train(present(env), steps=steps, **settings)
    return np.array(env.calls("step"))[:8].reshape(2, 4, 2)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_actions_arrive_late_and_none_crosses_into_the_next_episode(mode):
    def present(env):
        return SyncVectorEnv([lambda: env], autoreset_mode=mode) if mode else env

    prompt, late = received(present), received(present, action_delay=2)
    np.testing.assert_array_equal(late[:, 2:], prompt[:, :2])
    assert (late[:, :2] == [0, 2]).all()


def test_the_delay_counts_the_envs_steps_under_action_repeat():
    prompt, late = (received(lambda env: env, action_repeat=2, action_delay=delay) for delay in (0, 1))
    np.testing.assert_array_equal(late[:, 1:], prompt[:, :3])


def test_each_float_gets_its_own_spread_and_nothing_else_changes():
    def observations(**settings):
        pool = Source(Camera(length=None), EnvSettings(**settings), ObservationSettings()).open()
        return [pool.reset({0: 3})[0], *(pool.step(np.zeros((1, 2), np.float32)).observations[0] for _ in range(999))]

    pairs = list(zip(observations(), observations(sensor_noise=(0.1, 2.0)), strict=True))
    errors = np.array([noisy["state"][0] - clean["state"][0] for clean, noisy in pairs])
    assert errors.std(axis=0) == pytest.approx([0.1, 2.0], rel=0.1) and errors.all()
    assert all(noisy["state"][1] == clean["state"][1] for clean, noisy in pairs)
    assert all(np.array_equal(noisy["image"], clean["image"]) for clean, noisy in pairs)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_envs_first_and_last_observations_are_noisy_too(mode):
    steps = transitions(train(SyncVectorEnv([Counting] * 2, autoreset_mode=mode), steps=12, sensor_noise=0.01))
    seen = np.array([(first, last) for first, _, last, _ in steps])
    assert np.array_equal(seen.round(), [(0, 1), (1, 2), (2, 3)] * 4) and (seen != seen.round()).all()


@pytest.mark.parametrize("env", [Point, Saving], ids=["replayed", "saving"])
def test_a_disturbed_run_resumes_exactly(env, tmp_path):
    settings = {"action_delay": 3, "sensor_noise": 0.1, "n_envs": 2}
    train(env, steps=50, out=tmp_path / "whole", **settings)
    train(env, steps=30, out=tmp_path / "parts", **settings)
    resume(tmp_path / "parts", env=env, steps=50)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_evaluation_keeps_the_runs_disturbances_unless_told_otherwise(tmp_path):
    train("Pendulum-v1", steps=2, max_episode_steps=5, action_delay=1, sensor_noise=0.5, out=tmp_path)
    changes = [{}, {"action_delay": 1, "sensor_noise": 0.5}, {"action_delay": 0}, {"sensor_noise": 0}]
    stored, same, *others = (elevon.evaluate(tmp_path, episodes=1, **change) for change in changes)
    assert stored == same and stored not in others


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"sensor_noise": [1, 2, 3]}, "each of the 2 floats"), ({"sensor_noise": 1, "pixels": True}, "with pixels")],
)
def test_noise_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        train(Point, steps=2, **settings)
