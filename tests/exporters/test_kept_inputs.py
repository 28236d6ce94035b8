"""A policy keeps its own last actions, and does not ask for what only the critic saw."""

import numpy as np
import pytest
from exporters.cases import actions_from, sampled_case
from exporters.needs import TARGETS
from gymnasium import spaces

from elevon.networks.backend import NUMPY

VECTOR = spaces.Box(-1, 1, (3,))
SPACE = spaces.Dict(a_secret=spaces.Dict(wind=VECTOR), action_history=VECTOR)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("preset", "history", "kept"), [("ppo", 1, 1), ("ddpg", 2, 3)])
def test_the_network_sees_the_last_actions_and_no_private_leaf(preset, history, kept, target, tmp_path):
    settings = {"history": history, "action_history": kept, "critic_only": ["a_secret"], "scale_inputs": False}
    case = sampled_case(SPACE, spaces.Box(0, 4, (2,)), preset, **settings)
    policy, expected = case.agent.policy, []
    for episode in case.episodes:
        actions, frames = [np.zeros(2)] * kept, []
        for observation in episode:
            del observation["a_secret"]
            observation["action_history"] *= 5  # so that some of PPO's actions are clipped
            frames.append({"action_history": observation["action_history"], "action_history_": actions[-kept:]})
            window = ([frames[0]] * history + frames)[-history:]
            inputs = {name: np.array([[frame[name] for frame in window]]) for name in frames[0]}
            actions.append(policy.network(NUMPY, policy.weights, inputs)[0].clip(-1, 1))
        expected += [2 + 2 * action for action in actions[kept:]]
    np.testing.assert_allclose(actions_from(target, case, tmp_path), expected, atol=1e-4)
