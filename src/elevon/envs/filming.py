"""One env whose pictures are wanted."""

from collections.abc import Callable

import numpy as np

from elevon.envs.adapters.copies import LocalCopies
from elevon.envs.rendering import frame_rate
from elevon.envs.source import Source


class Camera:
    def __init__(self, source: Source) -> None:
        self._single = source.single("rgb_array")
        self.pool = source.pool_of(LocalCopies([lambda: self._single]))
        self.fps = frame_rate(self._single.env)

    def film(self, show: Callable[[np.ndarray], None]) -> None:
        """From now on, show the start of each episode and every step, held ones too."""
        self._single.after_reset = self._single.after_step = lambda: show(self._single.picture())

    def close(self) -> None:
        self.pool.close()
