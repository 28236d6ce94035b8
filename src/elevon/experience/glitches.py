"""Wild readings, where no scaling limits them. Replayed again and again, one would swamp the critic."""

from dataclasses import dataclass

import numpy as np

from elevon.experience.moments import WILD_SHARE

SMALL = 100.0  # no size below this needs watching
LEAP = 100.0  # times the largest size so far


@dataclass
class Glitches:
    """A rare value that leaps beyond all before it is stored as 0. If such values keep coming, they are the task's."""

    frames: int = 0
    leaps: int = 0
    largest: np.ndarray | float = SMALL  # of each value

    def without(self, frames: np.ndarray) -> np.ndarray:
        """One leaf's frames, in order of time. How they are grouped changes nothing."""
        self.frames += len(frames)
        if np.vdot(frames, frames) < SMALL**2 / 2:
            return frames
        sizes = np.abs(frames).max(axis=0)
        if (sizes <= LEAP * self.largest).all():
            self.largest = np.maximum(self.largest, sizes)
            return frames
        tame = frames.copy()
        for row, number in enumerate(range(self.frames - len(frames), self.frames)):
            leaps = np.abs(tame[row]) > LEAP * self.largest
            self.leaps += int(leaps.any())
            if self.leaps <= 1 + WILD_SHARE * number:
                tame[row] = np.where(leaps, 0, tame[row])
            self.largest = np.maximum(self.largest, np.abs(tame[row]))
        return tame
