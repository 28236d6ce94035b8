"""What the tasks share: an airframe, checked actions, and rendering."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from elevon.errors import EnvError, SettingError
from elevon.tasks.airframe import Airframe
from elevon.tasks.view import ChaseView

RENDER_MODES = ["human", "rgb_array"]


class FlightEnv(gymnasium.Env[Any, Any]):
    """An environment around one airframe."""

    def __init__(self, scene: str, low: list[float], high: list[float], render_mode: str | None) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise SettingError(f"render_mode must be 'human', 'rgb_array' or None, not {render_mode!r}")
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.airframe = Airframe(scene, visible=render_mode is not None)
        self._low, self._high = low, high
        self._view: ChaseView | None = None

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn("Nothing is rendered: pass render_mode to gymnasium.make.")
            return None
        if self._view is None:
            self._view = ChaseView(self.airframe, self.metadata["render_fps"], window=self.render_mode == "human")
        return self._draw(self._view)

    def close(self) -> None:
        if self._view is not None:
            self._view.close()
            self._view = None

    def _draw(self, view: ChaseView) -> NDArray[np.uint8] | None:
        raise NotImplementedError

    def _show(self) -> None:
        if self.render_mode == "human":
            self.render()

    def _clipped(self, action: ArrayLike) -> list[float]:
        """The action within its bounds. MuJoCo would answer a NaN by silently stopping the rotors."""
        array = np.asarray(action, float)
        values = array.tolist()
        if array.shape != (len(self._low),) or not all(map(math.isfinite, values)):
            raise EnvError(f"An action must be {len(self._low)} finite numbers, not {values}")
        return list(map(min, map(max, values, self._low), self._high))
