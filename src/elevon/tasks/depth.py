"""A depth camera that casts rays, and so needs no display.

Every shape on the course either stands from floor to ceiling or lies level from wall to wall, and the camera is held
level. So an upright shape has one depth in each column of the image, and a level shape one in each row. One ray for
each row and each column gives the very image that one for each pixel would, for a small part of the work.
"""

import math
from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import NDArray

from elevon.errors import SettingError
from elevon.tasks.airframe import Airframe

RANGE = 33.0
HALF_SPAN_X = math.tan(math.radians(90 / 2))
HALF_SPAN_Z = HALF_SPAN_X * 9 / 16
MAX_SIDE = 1024

# Geom groups. The ground is level too. MuJoCo does not draw group 4, which lets the daylight in.
LEVEL_GROUP, UPRIGHT_GROUP, CEILING_GROUP = 0, 1, 4
_LEVEL = np.isin(range(6), [LEVEL_GROUP, CEILING_GROUP]).astype(np.uint8)
_UPRIGHT = np.isin(range(6), [UPRIGHT_GROUP]).astype(np.uint8)

_PALETTE = np.array([(255, 244, 180), (250, 140, 70), (190, 55, 115), (80, 25, 125), (10, 8, 35)])


class DepthCamera:
    """Looks along +y from the drone's centre, held level as on a gimbal. Every resolution covers the same view."""

    def __init__(self, airframe: Airframe, resolution: Sequence[int]) -> None:
        sides = np.asarray(resolution)
        if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1 or sides.max() > MAX_SIDE:
            raise SettingError(f"resolution must be (rows, columns), each from 1 to {MAX_SIDE}, not {resolution!r}")
        rows, columns = self.shape = tuple(sides.tolist())
        self._airframe = airframe
        # Each ray advances one metre in y, so MuJoCo's distance along it is the depth.
        self._across, self._down = np.tile([0.0, 1.0, 0.0], (columns, 1)), np.tile([0.0, 1.0, 0.0], (rows, 1))
        self._across[:, 0] = HALF_SPAN_X * ((2 * np.arange(columns) + 1) / columns - 1)
        self._down[:, 2] = HALF_SPAN_Z * (1 - (2 * np.arange(rows) + 1) / rows)

    def capture(self) -> NDArray[np.float32]:
        """An image that runs from -1 at the lens to 1 at `RANGE` and beyond."""
        return np.minimum(self._cast(self._down, _LEVEL)[:, None], self._cast(self._across, _UPRIGHT)[None, :])

    def _cast(self, rays: NDArray[np.float64], groups: NDArray[np.uint8]) -> NDArray[np.float32]:
        airframe, depths = self._airframe, np.empty(len(rays))
        mujoco.mj_multiRay(
            airframe.model,
            airframe.data,
            pnt=airframe.position,
            vec=rays.ravel(),
            geomgroup=groups,
            flg_static=True,
            bodyexclude=-1,
            geomid=np.empty(len(rays), np.int32),
            dist=depths,
            normal=None,
            nray=len(rays),
            cutoff=mujoco.mjMAXVAL,
        )
        depths[depths < 0] = RANGE
        return (np.minimum(depths, RANGE) * (2 / RANGE) - 1).astype(np.float32)


def colourise(image: NDArray[np.float32]) -> NDArray[np.uint8]:
    """A depth image as RGB, bright where near."""
    farness, stops = np.sqrt((image + 1) / 2), np.linspace(0, 1, len(_PALETTE))
    return np.stack([np.interp(farness, stops, channel) for channel in _PALETTE.T], axis=-1).astype(np.uint8)
