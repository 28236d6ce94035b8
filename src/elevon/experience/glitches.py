"""Wild readings, where no scaling limits them. Replayed again and again, one would swamp the critic."""

import numpy as np

from elevon.experience.moments import WILD_SHARE
from elevon.storage import Tree

SMALL = 100.0  # no size below this needs watching
LEAP = 100.0  # times the largest size so far


class Glitches:
    """A rare value that leaps beyond all before it is stored as 0. If such values keep coming, they are the task's."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._frames = 0
        self._leaps = 0
        self._largest = np.full(shape, SMALL)

    def without(self, frames: np.ndarray) -> np.ndarray:
        """One leaf's frames, in order of time. How they are grouped changes nothing."""
        self._frames += len(frames)
        if np.vdot(frames, frames) < SMALL**2 / 2:
            return frames
        sizes = np.abs(frames).max(axis=0)
        if (sizes <= LEAP * self._largest).all():
            self._largest = np.maximum(self._largest, sizes)
            return frames
        tame = frames.copy()
        for row, number in enumerate(range(self._frames - len(frames), self._frames)):
            leaps = np.abs(tame[row]) > LEAP * self._largest
            self._leaps += int(leaps.any())
            if self._leaps <= 1 + WILD_SHARE * number:
                tame[row] = np.where(leaps, 0, tame[row])
            self._largest = np.maximum(self._largest, np.abs(tame[row]))
        return tame

    def state(self) -> Tree:
        return {"frames": self._frames, "leaps": self._leaps, "largest": np.ravel(self._largest).tolist()}

    def load_state(self, state: Tree) -> None:
        self._frames = state["frames"]
        self._leaps = state["leaps"]
        self._largest = np.reshape(state["largest"], self._largest.shape)
