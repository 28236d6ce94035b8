"""Any function of the observation, such as a PID controller, in the place of a policy."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from elevon.errors import EnvError
from elevon.spaces.actions import Packing


class Controller:
    """Its actions saturate at the env's bounds. If the function has a `reset` method, each episode starts with that."""

    def __init__(self, function: Callable[[Any], Any], packing: Packing, n_envs: int) -> None:
        self._function = function() if isinstance(function, type) else function
        self._packing = packing
        self._needs_copies = n_envs > 1 and hasattr(self._function, "reset")

    def step(self, observation: Any, state: Any = None) -> tuple[Any, Any]:
        """As a policy's. The state is the function that serves the episode."""
        function = state
        if function is None:
            function = deepcopy(self._function) if self._needs_copies else self._function
            if hasattr(function, "reset"):
                function.reset()
        return self._for_env(function(deepcopy(observation))), function  # the env may overwrite what it returned

    def _for_env(self, result: Any) -> Any:
        packing = self._packing
        if (values := packing.read(result)) is None:
            raise EnvError(f"The controller must return {packing.describe()}, not {result!r}.")
        values = values.clip(packing.space.low, packing.space.high)
        return packing.unpack(np.where(packing.whole, np.rint(values), values).astype(packing.space.dtype))
