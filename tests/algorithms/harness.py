"""Reaching an algorithm without a learner, and a learner without a compiler."""

import numpy as np

from elevon.observations import read_space
from elevon.training.assembly import IMPLEMENTATIONS
from elevon.training.learner import Learner


def build_algorithm(config, observation_space, actions):
    """The algorithm that a config describes, and its first weights."""
    implementation, _ = IMPLEMENTATIONS[type(config.algorithm)]
    algorithm = implementation(config.algorithm, read_space(observation_space), config.observation, actions)
    return algorithm, algorithm.initial_weights(np.random.default_rng(0))


def intercept_batches(monkeypatch):
    """From now on no learner learns. The list that is returned gains each block of batches instead."""
    blocks = []

    def intercept(learner, batches):
        blocks.append(batches)
        learner.updates += len(batches.action)
        return {"kl": 0.0}, np.zeros(batches.action.shape[:2])

    monkeypatch.setattr(Learner, "_update", intercept)
    return blocks


def column(blocks, field):
    """One field of every sample, flat. Of an observation, its newest frame."""
    arrays = [getattr(block, field) for block in blocks]
    return np.concatenate([(array["obs"][:, :, -1] if isinstance(array, dict) else array).ravel() for array in arrays])
