"""Any function of the observation, such as a PID controller, in the place of a policy."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.errors import EnvError


class Controller:
    """Its actions saturate at the env's bounds. If the function has a `reset` method, each episode starts with that."""

    def __init__(self, function: Callable[[Any], Any], action_space: spaces.Space[Any], n_envs: int) -> None:
        if not isinstance(action_space, spaces.Box):
            raise EnvError(f"The action space is {action_space}; Elevon needs a continuous Box.")
        self._function, self._space = function() if isinstance(function, type) else function, action_space
        self._needs_copies = n_envs > 1 and hasattr(self._function, "reset")

    def step(self, observation: Any, state: Any = None) -> tuple[np.ndarray, Any]:
        """As a policy's. The state is the function that serves the episode."""
        function = state
        if function is None:
            function = deepcopy(self._function) if self._needs_copies else self._function
            if hasattr(function, "reset"):
                function.reset()
        return self._for_env(function(deepcopy(observation))), function  # the env may overwrite what it returned

    def _for_env(self, result: Any) -> np.ndarray:
        space = self._space
        try:
            action = np.asarray(result, np.float64).reshape(space.shape)
        except (TypeError, ValueError):
            action = np.array(np.nan)
        if not np.isfinite(action).all():
            raise EnvError(f"The controller must return finite numbers in the shape {space.shape}, not {result!r}.")
        action = action.clip(space.low, space.high)
        return np.asarray(action if space.low.dtype.kind == "f" else np.rint(action), space.dtype)
