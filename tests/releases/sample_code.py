"""The user's side of the stored samples. A run goes on only with the code that it had, so none of this may change."""

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import elevon
from elevon.algorithms.ddpg import DDPGAlgorithm


class Rail(gymnasium.Env):
    """A cart with gears and a brake. It has goals and numbers in its info, and saves itself."""

    observation_space = Dict({name: Box(-9, 9, (1,)) for name in ("achieved_goal", "desired_goal", "slope")})
    action_space = Dict(brake=MultiBinary(1), gear=Discrete(3, start=1), push=Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.slope = self.np_random.uniform(-0.5, 0.5, 3).tolist()
        return self._observe(), {}

    def step(self, action):
        self.place += (
            0.1 * (float(action["push"][0]) * int(action["gear"]) + self.slope) / (1 + int(action["brake"][0]))
        )
        observation = self._observe()
        reward = float(self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {}))
        return observation, reward, False, False, {"error": abs(self.goal - self.place), "is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(np.abs(achieved_goal - desired_goal)[..., 0] > 0.2).astype(np.float32)

    def state_dict(self):
        return {"cart": (self.place, self.goal, self.slope)}

    def load_state_dict(self, state):
        self.place, self.goal, self.slope = state["cart"]

    def _observe(self):
        values = {"achieved_goal": self.place, "desired_goal": self.goal, "slope": self.slope}
        return {name: np.float32([value]) for name, value in values.items()}


class Curriculum(gymnasium.Wrapper):
    """A wrapper that saves itself, on an env that must be replayed."""

    episodes = 0

    def reset(self, **arguments):
        self.episodes += 1
        self.unwrapped.g = float(self.episodes)
        return super().reset(**arguments)

    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]


def pendulum_in_stages():
    return Curriculum(gymnasium.make("Pendulum-v1"))


class Attending(eqx.Module):
    """Its policy needs every general operation."""

    embed: eqx.nn.Linear
    extra_token: jax.Array
    head: eqx.nn.Linear

    def __init__(self, inputs, outputs, key):
        first, second, third = jax.random.split(key, 3)
        self.embed, self.head = eqx.nn.Linear(inputs, 4, key=first), eqx.nn.Linear(2, outputs, key=second)
        self.extra_token = jax.random.normal(third, (1, 2))

    def __call__(self, features):
        tokens = jnp.concatenate([jax.nn.gelu(self.embed(features), approximate=False).reshape(2, 2), self.extra_token])
        mixed = jax.nn.softmax(tokens @ tokens.T) @ tokens
        return self.head(jnp.where(mixed[0] > 0, jnp.sin(mixed[1]), mixed[2]))


class Gentle(DDPGAlgorithm):
    def actor_loss(self, *arguments):
        loss, found = super().actor_loss(*arguments)
        effort = jnp.mean(found.action**2)
        return loss + effort, found._replace(metrics=found.metrics | {"effort": effort})


def drift(last, generator):
    return last / 2 + generator.normal(0, 0.1, last.shape)


def damper(observation):
    return -0.2 * observation[2]


NETWORKS = elevon.Networks(actor=Attending)
