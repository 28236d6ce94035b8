"""The functions with which a goal env says what a step would have earned under another goal."""

from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.envs.interior import Interior


def has_goals(env: Any, space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Dict):
        return False
    achieved, desired = space.get("achieved_goal"), space.get("desired_goal")
    is_pair = isinstance(achieved, spaces.Box) and isinstance(desired, spaces.Box) and achieved.shape == desired.shape
    return is_pair and Interior(env).method("compute_reward") is not None


def compute(env: Any, name: str, achieved: np.ndarray, desired: np.ndarray, batched: bool) -> np.ndarray | None:
    """One value for each pair of goals, or None if the env has no such method."""
    if (method := Interior(env).method(name)) is None:
        return None
    try:
        if batched:
            return np.asarray(method(achieved, desired, np.full(len(achieved), {})))
        return np.array([np.asarray(method(*pair, {})).item() for pair in zip(achieved, desired, strict=True)])
    except NotImplementedError:
        return None
