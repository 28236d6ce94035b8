"""Envs that each isolate one fault, and small settings that learn them in a second."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import elevon

UNIT = Box(-1, 1, (1,), np.float32)

# Every value that matters is named, so that retuning a default changes no test.
_SHARED = {
    "gamma": 0.9,
    "hidden": (32, 32),
    "batch_size": 64,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "actor_norm": "none",
    "critic_norm": "none",
    "scale_inputs": False,
    "scale_rewards": False,
}
_REPLAY = _SHARED | {"tau": 0.05, "warmup_steps": 200, "random_steps": 200, "update_every": 50}
SMALL = {
    "ddpg": elevon.preset("td3", **_REPLAY, critics=1, target_noise=0, actor_every=1, noise_sigma=0.3),
    "td3": elevon.preset("td3", **_REPLAY, noise_sigma=0.3),
    "sac": elevon.preset("sac", **_REPLAY, temperature=0.01, temperature_lr=1e-3),
    "ppo": elevon.preset(
        "ppo",
        **_SHARED,
        activation="tanh",
        init="orthogonal",
        actor_last_init=0.003,
        critic_last_init=0,
        actor_clip_norm=0.5,
        critic_clip_norm=0,
        rollout_steps=128,
        epochs=10,
        clip=0.2,
        gae_lambda=0.9,
        noise_sigma=0.4,
        learn_sigma=True,
        entropy_weight=0,
        target_kl=0,
        shared_trunk=False,
    ),
}


def train(env, algorithm, steps=2000, **settings):
    config = SMALL.get(algorithm, algorithm) if isinstance(algorithm, str) else algorithm
    return elevon.train(env, config, **{"steps": steps, "eval_every": 0, "progress": False, **settings})


def small_agent(algorithm, observation_space=UNIT, action_space=UNIT, **settings):
    return elevon.Agent(observation_space, action_space, SMALL[algorithm], **settings)


def drive(agent, env, steps, observation=None, **options):
    """The loop that an agent's user writes. Returns the actions, and the observation from which to go on."""
    actions = []
    for _ in range(steps):
        if observation is None:
            observation, _ = env.reset(seed=agent.steps)
        actions.append(agent.act(observation))
        following, reward, terminated, truncated, _ = env.step(actions[-1])
        agent.observe(observation, actions[-1], reward, following, terminated, truncated, **options)
        observation = None if terminated or truncated else following
    return np.array(actions), observation


def networks(holder):
    """The trained and target weights, and the optimisers' moments, of an agent or a run."""
    return holder._learner.state()["networks"]


class Constant(gymnasium.Env):
    """One observation and a reward of 1. Every `length` steps it raises the flags that it was given."""

    observation_space = action_space = UNIT

    def __init__(self, length=5, terminated=False, truncated=True):
        self._length, self._flags = length, (terminated, truncated)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        flags = self._flags if self._steps == self._length else (False, False)
        return np.ones(1, np.float32), 1.0, *flags, {}


class Delayed(gymnasium.Env):
    """From -1 to 1 for nothing, and then to the end for a reward of 1."""

    observation_space = action_space = UNIT

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return -np.ones(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        return np.ones(1, np.float32), float(self._steps == 2), self._steps == 2, False, {}


class Aim(gymnasium.Env):
    """One step. The best action, in [-1, 1] units, is `centre` plus `slope` times the observation's sign."""

    def __init__(self, centre=0.0, slope=0.5, action_space=UNIT, observation_scale=1.0, reward_scale=1.0):
        self.observation_space = Box(-observation_scale, observation_scale, (1,), np.float32)
        self.action_space, self.actions = action_space, []
        self._centre, self._slope, self._scales = np.asarray(centre), slope, (observation_scale, reward_scale)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign = 1.0 if self.np_random.random() < 0.5 else -1.0
        return np.float32([self._sign * self._scales[0]]), {}

    def step(self, action):
        self.actions.append(action.copy())
        low, high = self.action_space.low, self.action_space.high
        free = high > low
        unit = 2 * (action - low)[free] / (high - low)[free] - 1
        miss = np.sum((unit - self._centre - self._slope * self._sign) ** 2)
        return np.float32([self._sign * self._scales[0]]), self._scales[1] * (1 - float(miss)), True, False, {}


class FullThrottle(Constant):
    """The reward is the action."""

    def step(self, action):
        return np.ones(1, np.float32), float(action[0]), True, False, {}


class Recall(gymnasium.Env):
    """Shows a sign, then hides it. On the second step the best action is half that sign."""

    observation_space = action_space = UNIT

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign, self._steps = (1.0 if self.np_random.random() < 0.5 else -1.0), 0
        return np.float32([self._sign]), {}

    def step(self, action):
        self._steps += 1
        last = self._steps == 2
        return np.zeros(1, np.float32), -last * float(action[0] - self._sign / 2) ** 2, last, False, {}


class Counting(gymnasium.Env):
    """Observes 100 times the episode's number plus the step's, and pays the observation that it left."""

    observation_space = Box(0, np.inf, (1,), np.float32)

    def __init__(self, length=3, terminates=False, action_space=UNIT):
        self.action_space, self.actions = action_space, []
        self._length, self._terminates, self._episode = length, terminates, -1

    def reset(self, *, seed=None, options=None):
        self._episode, self._steps = self._episode + 1, 0
        return np.float32([100 * self._episode]), {}

    def step(self, action):
        self.actions.append(action.copy())
        self._steps += 1
        count, over = 100 * self._episode + self._steps, self._steps == self._length
        return np.float32([count]), count - 1.0, over and self._terminates, over and not self._terminates, {}


class Drift(gymnasium.Env):
    """A point that the action pushes and that should stay near 0. Its seed decides all of an episode."""

    observation_space = action_space = UNIT

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._steps = self.np_random.uniform(-1, 1, 1), 0
        return self._place.astype(np.float32), {}

    def step(self, action):
        self._place, self._steps = (self._place + 0.2 * action).clip(-1, 1), self._steps + 1
        return self._place.astype(np.float32), -5 * float(self._place[0] ** 2), False, self._steps == 17, {}
