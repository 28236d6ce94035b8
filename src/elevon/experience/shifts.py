"""Random shifts of sampled images (Kostrikov et al. 2020)."""

import numpy as np

from elevon.observations import Leaf, Leaves


def shift_images(windows: Leaves, leaves: tuple[Leaf, ...], reach: int, generator: np.random.Generator) -> None:
    """Move each (update, sample)'s frames together by up to `reach` pixels, repeating the edge. Works in place."""
    for leaf in filter(lambda leaf: leaf.axes, leaves):
        samples = windows[leaf.name].reshape(-1, *windows[leaf.name].shape[2:])
        for letter in "hw":
            lines = np.moveaxis(samples, 2 + leaf.axes.index(letter), 1)
            shifts = generator.integers(-reach, reach + 1, len(samples)).clip(1 - lines.shape[1], lines.shape[1] - 1)
            for sample, shift in zip(lines, shifts.tolist(), strict=True):
                moving = sample if shift > 0 else sample[::-1]
                if distance := abs(shift):
                    moving[distance:] = moving[:-distance]
                    moving[:distance] = moving[0]
