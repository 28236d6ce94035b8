"""A memory that takes one env's step at a time."""

import numpy as np

from elevon.experience.memory import Memory
from elevon.experience.scaling import InputScaling, RewardScaling


class Feeder(Memory):
    def __init__(self, buffer, leaves=(), gamma=0.0):
        rewards = RewardScaling(buffer.n_envs, gamma, enabled=True)
        super().__init__(buffer, InputScaling(leaves, running=True), rewards)

    def begin(self, env, frame):
        super().begin(np.array([env]), as_row(frame))

    def record(self, env, action, reward, frame, terminated):
        super().record(np.array([env]), action[None], np.array([reward]), as_row(frame), np.array([terminated]))


def as_row(frame):
    return {name: value[None] for name, value in frame.items()}
