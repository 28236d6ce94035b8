"""The numbers in each step's `info`, for a trace. Pools pass on only each episode's means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elevon.envs.info import InfoMeans, VectorInfo
from elevon.envs.pools import LocalPool, Pool
from elevon.envs.protocols import OwnVectorWrapper
from elevon.envs.vector import VectorPool


def listen_to_info(pool: Pool) -> Callable[[int], dict[str, float]]:
    """A function that gives an env's numbers after each step. Under `action_repeat`, they are the repeats' means."""
    if isinstance(pool, VectorPool):
        pool.env = listener = _Listener(pool.env)
        return lambda env: listener.latest.take(env)
    assert isinstance(pool, LocalPool)
    means = [InfoMeans() for _ in pool.hosts]
    for host, own in zip(pool.hosts, means, strict=True):
        host.after_step = own.add
    return lambda env: means[env].take()


class _Listener(OwnVectorWrapper):
    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        self.latest = VectorInfo(self.num_envs)
        self.latest.add(result[-1], np.ones(self.num_envs, bool))
        return result
