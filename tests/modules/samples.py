"""The example networks, and a task for the one that attends."""

import importlib
import runpy
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from jax.tree_util import Partial


def need_flax():
    pytest.importorskip("flax.nnx", exc_type=ImportError)  # its latest release often fails under JAX's latest


def in_flax(name):
    def factory(*arguments):
        need_flax()
        return getattr(importlib.import_module("modules.in_flax"), name)(*arguments)

    return factory


def example(library, name):
    return runpy.run_path(str(Path(__file__).parents[2] / f"examples/nets_{library}.py"))[name]


class Obstacles(gymnasium.Env):
    """Steer straight away from the nearest of five obstacles, which are new at every step. The best return is 0."""

    observation_space = spaces.Dict(robot=spaces.Box(-1, 1, (2,)), obstacles=spaces.Box(-1, 1, (5, 2)))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._scatter(np.zeros(2)), {}

    def step(self, action):
        nearest = min(self.obstacles, key=np.linalg.norm)
        reward = -np.sum((action + nearest / np.linalg.norm(nearest)) ** 2)
        self.age += 1
        return self._scatter(action), float(reward), False, self.age == 10, {}

    def _scatter(self, velocity):
        self.obstacles = self.np_random.uniform(-1, 1, (5, 2)).astype(np.float32)
        return {"robot": np.float32(velocity), "obstacles": self.obstacles}


def affine(weights, *inputs):
    return jnp.concatenate(inputs) @ weights["kernel"] + weights["bias"]


def linear(*sizes_and_key):
    """An actor or critic as a plain pytree, which NumPy fills."""
    *inputs, outputs, key = sizes_and_key
    generator = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return Partial(affine, {"kernel": generator.normal(size=(sum(inputs), outputs)) / 3, "bias": np.zeros(outputs)})
