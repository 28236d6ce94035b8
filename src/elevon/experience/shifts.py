"""Random shifts of sampled images (Kostrikov et al. 2020)."""

import math
from collections.abc import Callable

import numpy as np

from elevon.spaces.observations import Leaf, Leaves

Mover = Callable[[np.ndarray, np.ndarray], None]


def shift_images(
    windows: Leaves, generator: np.random.Generator, leaves: tuple[Leaf, ...], reach: int, mover: Mover
) -> None:
    """Move each (update, sample)'s frames together by up to `reach` pixels, repeating the edge. Works in place."""
    for leaf in filter(lambda leaf: leaf.axes, leaves):
        images = windows[leaf.name]
        for axis in map(leaf.axes.index, "hw"):
            length = leaf.shape[axis]
            inner = math.prod(leaf.shape[axis + 1 :])
            samples = images.reshape(math.prod(images.shape[:2]), -1, length, inner)
            mover(samples, generator.integers(-reach, reach + 1, len(samples)).clip(1 - length, length - 1))


def move(samples: np.ndarray, shifts: np.ndarray) -> None:
    """Move each of (samples, lines, length, a pixel's values) along its lines, by its own shift."""
    for shift in set(shifts.tolist()) - {0}:
        group = np.flatnonzero(shifts == shift)
        samples[group] = _shifted(samples[group], shift)


def _shifted(lines: np.ndarray, shift: int) -> np.ndarray:
    """One move of the whole block. What spills from one line into the next lands on the edge, which is rewritten."""
    moved = np.roll(lines, shift * lines.shape[-1])
    # A pixel's values move as one opaque item, or NumPy would loop over three colours at a time.
    old, new = (block.view(f"V{block.shape[-1] * block.itemsize}")[..., 0] for block in (lines, moved))
    if shift > 0:
        new[..., :shift] = old[..., :1]
    else:
        new[..., shift:] = old[..., -1:]
    return moved
