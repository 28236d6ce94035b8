"""Shifts of sampled images in one pass. kernels/shifts.h is the other side."""

import numpy as np

from elevon.engine import library


def move_natively(samples: np.ndarray, shifts: np.ndarray) -> None:
    """As `move` in experience/shifts.py."""
    raw = samples.view(np.uint8)
    library.load().elevon_shift(raw, np.array(raw.shape, np.int64), shifts)
