"""A new input that a policy keeps for itself is one class, and one entry in the spec."""

import numpy as np
import pytest
from gymnasium import spaces
from sample_envs import Point

import elevon
from elevon.policy.spec import PolicySpec
from elevon.spaces.carry import CarriedLeaf, carried_along


class Effort(CarriedLeaf):
    def advance(self, value, action, frames):
        return value + np.abs(action.clip(-1, 1)).sum(axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore:The budget ended")
def test_an_input_is_added_to_the_carry(monkeypatch, tmp_path):
    effort = Effort("effort", (), (1,))
    monkeypatch.setattr(PolicySpec, "carried", (effort,))
    run = elevon.train(Point, "ddpg", steps=30, eval_every=0, progress=False)
    buffer, rows = run._learner.buffer, slice(run._learner.buffer.counts.item())
    goes_on = np.roll(buffer.kind[rows] > 0, 1)
    replayed = carried_along(effort, {}, np.roll(buffer.action[rows], 1, axis=0), goes_on)
    np.testing.assert_array_equal(buffer.frames["effort"][rows], replayed)
    assert replayed.max() > 1

    observation = Point().reset(seed=0)[0]
    first, state = run.policy.step(observation)
    second, state = run.policy.step(observation, state)
    assert state.windows["effort"].item() > 0 and not np.array_equal(first, second)
    with pytest.raises(elevon.ElevonError, match="carries 'effort'"):
        elevon.export(run.policy, tmp_path / "policy.c")


def test_a_batch_of_envs_acts_as_each_would_alone():
    space = spaces.Box(-1, 1, (2,))
    policy = elevon.Agent(space, space, "ddpg", history=3, action_history=2).policy
    observations = np.float32(np.random.default_rng(0).normal(size=(6, 2, 2)))
    carry, states = policy.spec.new_carry(2), [None, None]
    for step, frames in enumerate(observations):
        first = np.array([step == 0, step in (0, 3)])
        actions, carry = policy.act(carry, {"obs": frames}, first)
        for env in range(2):
            alone, states[env] = policy.step(frames[env], None if first[env] else states[env])
            np.testing.assert_allclose(actions[env], alone, rtol=1e-5, atol=1e-8)
