"""Keeping actions within an env's bounds when they come from a policy that was made for others."""

import warnings
from typing import Any

from gymnasium.vector import VectorEnv

from elevon.envs.pools import HostPool, Pool
from elevon.envs.protocols import OwnVectorWrapper
from elevon.envs.vector import VectorPool
from elevon.errors import ElevonWarning
from elevon.spaces.actions import ActionBounds, Packing, describe_ranges, read_packing


def limit_actions(pool: Pool, bounds: ActionBounds) -> None:
    """From now on, clip whatever is sent to these envs, if actions within `bounds` could pass their own."""
    packing = read_packing(pool.description.action_space)
    if not bounds.exceeds(space := packing.space):
        return
    warnings.warn(
        f"The policy's actions lie in {describe_ranges(bounds.low, bounds.high)}, but the env's bounds are "
        f"{describe_ranges(space.low, space.high)}, so they are clipped to those.",
        ElevonWarning,
        stacklevel=2,
    )
    if isinstance(pool, HostPool):
        pool.call("clip_actions", dict.fromkeys(range(pool.size), ()))
    elif isinstance(pool, VectorPool) and not isinstance(pool.env, _Clipped):
        pool.env = _Clipped(pool.env, packing)


class _Clipped(OwnVectorWrapper):
    def __init__(self, env: VectorEnv, packing: Packing) -> None:
        super().__init__(env)
        self._packing = packing

    def step(self, actions: Any) -> Any:
        packing, space = self._packing, self._packing.space
        packed = packing.pack(actions, (self.num_envs,)).clip(space.low, space.high)
        return self.env.step(packing.unpack(packed.astype(space.dtype)))
