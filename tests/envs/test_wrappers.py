"""Wrappers that a policy cannot do without, and those whose statistics it could not keep."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from sample_envs import Point, VecEnv, resume, train

import elevon
from elevon.errors import EnvError

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning", "ignore:.*fork")


def rescaled(env, high=0.5):
    return wrappers.RescaleAction(env, np.float32(-high), np.float32(high))


class InCentimetres(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 100 * observation


@pytest.mark.parametrize(("wrap", "name"), [(rescaled, "RescaleAction"), (InCentimetres, "InCentimetres")])
def test_an_env_without_a_wrapper_that_converts_units_is_refused(wrap, name, tmp_path):
    train(wrap(Point()), steps=3, out=tmp_path)
    for use in (elevon.evaluate, resume):
        with pytest.raises(EnvError, match=f"trained under {name}"):
            use(tmp_path, env=Point)
    with pytest.raises(EnvError, match=f"trained under {name}"):
        train(wrap(Point()), steps=3, eval_env=Point, eval_every=3)
    assert elevon.evaluate(tmp_path, SyncVectorEnv([lambda: wrap(Point())]), episodes=1).lengths == [11]


def test_a_start_needs_its_wrappers_too():
    start = train(InCentimetres(Point()), steps=3)
    with pytest.raises(EnvError, match=r"start_from does not fit.*trained under InCentimetres"):
        train(Point, steps=3, start_from=start)
    assert train(InCentimetres(Point()), steps=3, start_from=start).steps == 3
    assert elevon.Agent(Point.observation_space, Point.action_space, start_from=start).steps == 0
    start = train(rescaled(Point()), steps=3)
    assert train(Point, steps=3, start_from=start, action_low=-1, action_high=1).steps == 3


def test_an_env_may_be_rescaled_only_to_the_policys_own_units():
    policy = train(gymnasium.Wrapper(Point()), steps=3).policy
    with pytest.raises(EnvError, match="RescaleAction gives actions other units"):
        elevon.evaluate(policy, rescaled(Point(), 2))
    assert elevon.evaluate(policy, rescaled(Point(), 1), episodes=1).lengths == [11]


class VecNormalize(VecEnv):
    def __init__(self, norm_obs=True, norm_reward=True, training=True):
        super().__init__()
        self.venv, self.norm_obs, self.norm_reward, self.training = VecEnv(), norm_obs, norm_reward, training


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: wrappers.NormalizeReward(Point()), "scale_rewards"),
        (lambda: wrappers.vector.NormalizeReward(SyncVectorEnv([Point])), "scale_rewards"),
        (lambda: SyncVectorEnv([lambda: wrappers.NormalizeReward(Point())]), "scale_rewards"),
        (lambda: wrappers.NormalizeObservation(Point()), "scale_inputs"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Point])), "scale_inputs"),
        (lambda: AsyncVectorEnv([lambda: wrappers.NormalizeObservation(Point())]), "scale_inputs"),
        (VecNormalize, "scale_rewards"),
        (partial(VecNormalize, norm_reward=False), "scale_inputs"),
    ],
)
def test_running_statistics_are_refused(make, cure):
    with pytest.raises(EnvError, match=f"wrapped in .*Normalize.*{cure}"):
        train(make, steps=3)


def test_frozen_statistics_are_a_conversion_like_any_other():
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(Point()))
    env.update_running_mean = False
    assert train(env, steps=3).policy.wrappers == ("NormalizeObservation",)
    assert train(VecNormalize(norm_reward=False, training=False), steps=3).policy.wrappers == ("VecNormalize",)
