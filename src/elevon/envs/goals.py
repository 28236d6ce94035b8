"""The functions with which a goal env says what a step would have earned under another goal."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from elevon.envs import protocols


def has_goals(env: Any, space: spaces.Space[Any]) -> bool:
    parts = (
        [space.get(name) for name in ("achieved_goal", "desired_goal")] if isinstance(space, spaces.Dict) else [None]
    )
    if not (
        all(isinstance(part, spaces.Box) for part in parts) and len({getattr(part, "shape", 0) for part in parts}) == 1
    ):
        return False
    return _method(env, "compute_reward") is not None


def compute(env: Any, name: str, achieved: np.ndarray, desired: np.ndarray, batched: bool) -> np.ndarray | None:
    """One value for each pair of goals, or None if the env has no such method."""
    if (method := _method(env, name)) is None:
        return None
    try:
        if batched:
            return np.asarray(method(achieved, desired, np.full(len(achieved), {})))
        return np.array([np.asarray(method(*pair, {})).item() for pair in zip(achieved, desired, strict=True)])
    except NotImplementedError:
        return None


def _method(env: Any, name: str) -> Any:
    """The outermost layer's, since a wrapper that changes the reward may change this too."""
    for layer in protocols.layers(env):
        if callable(method := getattr(layer, name, None)):
            return method
        if isinstance(layer, SyncVectorEnv):
            return _method(layer.envs[0], name)
        if isinstance(layer, AsyncVectorEnv) and layer.call("has_wrapper_attr", name)[0]:
            return lambda *arguments, vector=layer: vector.call(name, *arguments)[0]
    return None
