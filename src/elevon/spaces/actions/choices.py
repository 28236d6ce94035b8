"""Discrete values as scores, so that networks for continuous actions can choose."""

import numpy as np


def count_scores(options: np.ndarray) -> np.ndarray:
    """A choice between two needs only one score, which is set against zero."""
    return np.where(options > 2, options, 1)


class Choices:
    """Whole numbers from `low` to `high`. Each is the option with the highest score, or the first of equal ones."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.shape = low.shape
        self.dtype = low.dtype
        self.low, self.high = low.astype(np.int64).ravel(), high.astype(np.int64).ravel()
        self.options = self.high - self.low + 1
        widths = count_scores(self.options)
        self.size = int(widths.sum())
        self.firsts = widths.cumsum() - widths
        # Where each option's score is, in the units with a zero after them. A short row repeats its last.
        options = self.options[:, None]
        firsts = self.firsts[:, None]
        option = np.minimum(np.arange(options.max()), options - 1)
        self.table = np.where(options > 2, firsts + option, np.where(option, firsts, self.size))

    def scores(self, unit: np.ndarray) -> np.ndarray:
        """(..., values, options). They are not clipped, which would make high ones equal."""
        return np.concatenate([unit, np.zeros((*unit.shape[:-1], 1), unit.dtype)], axis=-1)[..., self.table]

    def to_packed(self, unit: np.ndarray) -> np.ndarray:
        return (self.low + self.scores(unit).argmax(axis=-1)).astype(self.dtype).reshape(unit.shape[:-1] + self.shape)

    def packed_to_unit(self, values: np.ndarray) -> np.ndarray:
        """The option that was taken scores 1, and the others -1."""
        option = np.rint(values).clip(self.low, self.high).astype(np.int64) - self.low
        unit = np.full((*values.shape[:-1], self.size + 1), -1, np.float32)
        np.put_along_axis(unit, self.table[np.arange(len(self.low)), option], 1, axis=-1)
        return unit[..., :-1]

    def describe(self) -> str:
        spans = [f"{low}..{high}" for low, high in zip(self.low, self.high, strict=True)]
        return f"{len(spans)} of {spans[0] if len(set(spans)) == 1 else ' '.join(spans)}"
