"""A new kind of batch, or a new column of replay, touches no file of the library."""

import numpy as np
import pytest
from algorithms.harness import intercept_batches
from probe_envs import Aim, drive, small_agent

from elevon.learning.sources import Imitated


def test_a_teacher_is_a_batch_source():
    class Taught:
        def __init__(self, source):
            self.source = source

        def draw(self, request):
            batches, slots = self.source.draw(request)
            return batches._replace(action=-0.7 * batches.obs["obs"][:, :, -1]), slots

    agent = small_agent("ddpg")
    agent._learner.source = Imitated(Taught(agent._learner.source), agent.config.algorithm)
    drive(agent, Aim(), 600)
    assert [agent.policy([sign])[0] for sign in (-1, 1)] == pytest.approx([0.7, -0.7], abs=0.1)  # the task pays ±0.5


@pytest.mark.parametrize("algorithm", ["ddpg", "ppo"])
def test_a_declared_column_reaches_the_update(algorithm, monkeypatch):
    blocks, agent = intercept_batches(monkeypatch), small_agent(algorithm)
    memory, record = agent._learner.memory, agent._learner.memory.record
    memory.buffer.declare("cost")
    memory.record = lambda envs, action, *rest: record(envs, action, *rest[:3], {"cost": action[:, 0].clip(0, 1)})
    drive(agent, Aim(), 250)
    np.testing.assert_array_equal(blocks[0].extras["cost"], blocks[0].action[..., 0].clip(0, 1))
