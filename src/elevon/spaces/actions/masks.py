"""The options that an observation rules out.

A mask changes only how scores become a choice. The scores themselves are stored as they were drawn, and the mask is
part of the observation, so critics and PPO's probabilities need not know of it.
"""

import numpy as np

from elevon.errors import EnvError
from elevon.spaces.actions.bounds import ActionBounds
from elevon.spaces.actions.choices import Choices
from elevon.spaces.observations import Leaf, Leaves

MASK = "action_mask"
THRESHOLD = 0.5  # an option is allowed above this
RULED_OUT = -1e30  # its score otherwise


def mask_leaves(leaves: tuple[Leaf, ...]) -> tuple[Leaf, ...]:
    return tuple(leaf for leaf in leaves if leaf.path[:1] == (MASK,))


def count_options(bounds: ActionBounds) -> np.ndarray:
    """Of each choice."""
    return (bounds.high - bounds.low + 1)[bounds.chosen].astype(np.int64)


class ActionMask:
    """Its leaves hold a flag for each option, choice after choice. The tables index those flags and a 1 after them."""

    def __init__(self, leaves: tuple[Leaf, ...], bounds: ActionBounds) -> None:
        self.leaves = leaves
        options = count_options(bounds)
        starts = options.cumsum() - options
        # For each choice, its options. A short row repeats its last.
        self.choices = starts[:, None] + np.minimum(np.arange(options.max()), options[:, None] - 1)
        # For each unit, the option that a high score picks, and in a choice of two the one that a low score picks.
        self.high = np.full(bounds.size, options.sum())
        self.low = self.high.copy()
        units = [part.units.start + part.map.firsts for part in bounds.parts if isinstance(part.map, Choices)]
        for unit, start, count in zip(np.concatenate(units), starts, options, strict=True):
            if count > 2:
                self.high[unit : unit + count] = np.arange(start, start + count)
            else:
                self.low[unit] = start
                self.high[unit] = start + count - 1

    def allowed(self, frames: Leaves) -> np.ndarray:
        flags = [frames[leaf.name].reshape(-1, leaf.size) > THRESHOLD for leaf in self.leaves]
        return np.hstack([*flags, np.ones((len(flags[0]), 1), bool)])

    def is_open(self, frames: Leaves) -> np.ndarray:
        """For each env, whether every choice has an option left."""
        return self.allowed(frames)[:, self.choices].max(axis=2).min(axis=1)

    def restrict(self, unit: np.ndarray, frames: Leaves, idle: set[int] | None = None) -> np.ndarray:
        """Units that pick the best option that is allowed. An `idle` env has ended, and may allow none."""
        if not set(np.flatnonzero(~self.is_open(frames)).tolist()) <= (idle or set()):
            raise EnvError(f"The {MASK} rules out every option of a choice, so there is no action to take.")
        allowed = self.allowed(frames)
        return np.where(allowed[:, self.high], np.where(allowed[:, self.low], unit, 1), RULED_OUT)
