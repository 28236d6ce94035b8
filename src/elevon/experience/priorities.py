"""Sampling in proportion to priority, for a whole block of batches at once."""

import numpy as np


class SumTree:
    """Each node is recomputed from its children, so the tree depends on its leaves alone, not on their history."""

    def __init__(self) -> None:
        self._nodes = np.zeros(2)

    @property
    def leaves(self) -> np.ndarray:
        return self._nodes[len(self._nodes) // 2 :]

    def set(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        if not slots.size:
            return
        if slots.max() >= len(self.leaves):
            self._grow(1 << int(slots.max()).bit_length())
        nodes = self._nodes
        width = len(self.leaves)
        positions = slots.ravel() + width
        nodes[positions] = priorities.ravel()
        pairs = nodes.reshape(-1, 2)
        while (width := width // 2) > len(positions):
            positions >>= 1
            nodes[positions] = pairs[positions, 0] + pairs[positions, 1]
        self._sum_levels(width)

    def sample(self, fractions: np.ndarray) -> np.ndarray:
        """The slots that lie these fractions of the way through the total."""
        nodes = self._nodes
        remaining = fractions * nodes[1]
        positions = np.ones(fractions.shape, np.int64)
        for _ in range(len(self.leaves).bit_length() - 1):
            positions <<= 1
            left = nodes.take(positions)
            go_right = remaining >= left
            remaining -= left * go_right
            positions += go_right
        return positions - len(self.leaves)

    def _grow(self, width: int) -> None:
        leaves = self.leaves
        self._nodes = np.zeros(2 * width)
        self.leaves[: len(leaves)] = leaves
        self._sum_levels(width // 2)

    def _sum_levels(self, width: int) -> None:
        """Recompute the level of this width and all above it."""
        while width:
            children = self._nodes[2 * width : 4 * width]
            self._nodes[width : 2 * width] = children[::2] + children[1::2]
            width //= 2
