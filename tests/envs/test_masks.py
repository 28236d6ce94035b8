"""An option that the observation's action_mask rules out is never picked."""

import gymnasium
import numpy as np
import pytest
from exporters.test_safe_action import EXPORTS, start_episode
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import elevon

ACTIONS = Dict(gear=MultiDiscrete([3, 2]), grip=Discrete(4, start=1), move=Box(-1, 1, (1,)))
OBSERVATIONS = Dict(action_mask=MultiBinary(9), demand=Box(0, 1, (4,)))
SETTINGS = {
    "ddpg": {"random_steps": 40, "warmup_steps": 40, "batch_size": 8},
    "ppo": {"rollout_steps": 40, "batch_size": 40},
}


def flags_of(action):
    return [action["gear"][0], 3 + action["gear"][1], 4 + action["grip"]]


class Dispatch(gymnasium.Env):
    """It fails at a masked option. Its last observation allows none."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(3, 9)
        return self.observe(), {}

    def observe(self):
        self.mask = np.int8(self.np_random.random(9) < 0.3)
        self.mask[self.np_random.integers([0, 3, 5], [3, 5, 9])] = 1
        return {"action_mask": self.mask * np.int8(self.left > 0), "demand": self.np_random.random(4, np.float32)}

    def step(self, action):
        assert self.mask[flags_of(action)].all()
        self.left -= 1
        return self.observe(), float(action["grip"]), self.left == 0, False, {}


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_training_and_its_evaluations_keep_to_the_mask(algorithm):
    env = gymnasium.vector.SyncVectorEnv([Dispatch] * 2)
    settings = {"hidden": [8], "steps": 120, "eval_every": 60, "eval_env": Dispatch} | SETTINGS[algorithm]
    run = elevon.train(env, algorithm, progress=False, **settings)
    assert run.updates and run.evaluation


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_an_agent_keeps_to_it_and_stores_scores_that_pick_what_was_sent(algorithm):
    env, agent = Dispatch(), elevon.Agent(OBSERVATIONS, ACTIONS, algorithm, hidden=[8], noise_sigma=3)
    agent._learner.explore = lambda *_, **__: np.float32(env.np_random.normal(0, 3, (1, 9)))
    sent = []
    for episode in range(30):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            action = agent.act(observation)
            following, reward, over, _, _ = env.step(action)
            agent.observe(observation, action, reward, following, over, False, learn=False)
            sent.append(flags_of(action))
            observation = following
    buffer, spec = agent._learner.buffer, agent._learner.spec
    rows = np.flatnonzero(buffer.kind[: buffer.counts.item()])
    stored = spec.mask.restrict(buffer.action[rows], {"action_mask": buffer.frames["action_mask"][rows]})
    assert [flags_of(spec.bounds.to_env(unit)) for unit in stored] == sent


@pytest.mark.parametrize("target", EXPORTS)
def test_a_policy_and_its_exports_pick_the_best_option_that_is_allowed(target, tmp_path):
    policy = elevon.Agent(OBSERVATIONS, ACTIONS, "ddpg", hidden=[8], history=2, action_history=1).policy
    act, env = start_episode(policy, target, tmp_path), Dispatch()
    state = None
    for seed in range(40):
        observation = env.reset(seed=seed)[0]
        action, state = policy.step(observation, state)
        assert action["grip"] == 1 + np.where(env.mask[5:], state.action[0, 4:8], -np.inf).argmax()
        env.step(action)
        values = [*observation["action_mask"], *observation["demand"]]
        assert act(values) == (pytest.approx([*action["gear"], action["grip"], *action["move"]], abs=1e-5), True)
        assert act([1, 1, 1, 0, 0, *values[5:]]) == ([0, 0, 1, 0], False)
    with pytest.raises(elevon.ElevonError, match="every option"):
        policy(observation | {"action_mask": np.zeros(9)})
    assert elevon.export(policy, tmp_path / ("q.onnx" if target == "onnx" else "q.c")).difference < 1e-5


@pytest.mark.parametrize(
    ("size", "settings", "cause"),
    [(8, {}, "9 options"), (9, {"critic_only": ["action_mask"]}, "critic_only"), (9, {"action_repeat": 2}, "later")],
)
def test_a_mask_that_cannot_be_kept_to_is_refused(size, settings, cause):
    with pytest.raises(elevon.ElevonError, match=cause):
        elevon.Agent(Dict(action_mask=MultiBinary(size), demand=Box(0, 1, (4,))), ACTIONS, **settings)


def test_a_demonstration_of_a_masked_option_is_refused():
    observation = {"action_mask": [0, 1, 1, 1, 1, 1, 1, 1, 1], "demand": np.zeros(4)}
    with pytest.raises(elevon.ElevonError, match="rules out"):
        action = {"gear": [0, 0], "grip": 1, "move": [0]}
        elevon.Agent(OBSERVATIONS, ACTIONS, "ddpg").observe(observation, action, 0, observation, False, False)
