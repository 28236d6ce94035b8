"""Running statistics of observations and rewards."""

import math

import numpy as np

from elevon.networks.encoder import scaling_name
from elevon.observations import Leaf, Leaves
from elevon.storage import Tree

DENSE_SHARE = 0.9  # an input that is nonzero this often is simply standardised
RAREST_SIZE = 0.25  # of a very rare input's nonzero values, once scaled


def _damping(nonzero_share: np.ndarray) -> np.ndarray:
    """A mostly zero input, such as a contact force, has a small spread. Divided by that alone, it drowns the rest."""
    root = np.sqrt(np.minimum(nonzero_share / DENSE_SHARE, 1))
    return root * np.maximum(root, RAREST_SIZE)  # the first factor brings its nonzero values to about 1


class InputScaling:
    """The weights of the encoder's `Standardise` layers. An image has one mean and one spread for all its pixels."""

    def __init__(self, leaves: tuple[Leaf, ...], running: bool) -> None:
        self._leaves = {scaling_name(index): leaf for index, leaf in enumerate(leaves) if not leaf.classes}
        self._tracked = self._leaves if running else {}
        self._count = 0
        self._sums = {name: np.zeros((3, 1 if leaf.axes else leaf.size)) for name, leaf in self._tracked.items()}

    def add(self, frame: Leaves) -> None:
        self._count += 1
        for name, leaf in self._tracked.items():
            values = frame[leaf.name].ravel().astype(np.float64)
            total, squares, nonzero = self._sums[name]
            total += values.mean() if leaf.axes else values
            squares += values.dot(values) / values.size if leaf.axes else values * values
            nonzero += 1 if leaf.axes else values != 0

    def weights(self) -> dict[str, np.ndarray]:
        weights = {}
        for name, leaf in self._leaves.items():
            if name in self._tracked and self._count > 1:
                mean, mean_square, nonzero_share = self._sums[name] / self._count
                # The floor keeps a constant input, and float32's rounding of a large one, from being magnified.
                scale = (np.maximum(mean_square - mean * mean, 0) + 1e-10 * mean_square + 1e-12) ** -0.5
                scale *= _damping(nonzero_share)
            elif name in self._tracked or leaf.axes:
                mean = np.zeros(1 if leaf.axes else leaf.size)
                scale = np.full_like(mean, 1 / leaf.peak)
            else:
                continue
            weights[name + ".mean"], weights[name + ".scale"] = mean.astype(np.float32), scale.astype(np.float32)
        return weights

    def state(self) -> Tree:
        return {"count": self._count, "sums": {name: sums.copy() for name, sums in self._sums.items()}}

    def load_state(self, state: Tree) -> None:
        self._count = state["count"]
        for name, sums in self._sums.items():
            sums[...] = state["sums"][name]


class RewardScaling:
    """The root mean square of the rewards' discounted sum. With a `gamma` of 0, that of the rewards themselves."""

    def __init__(self, n_envs: int, gamma: float, enabled: bool) -> None:
        self._gamma, self._enabled = gamma, enabled
        self._returns = [0.0] * n_envs
        self._count, self._squares = 0, 0.0

    def restart(self, env: int) -> None:
        self._returns[env] = 0.0

    def add(self, env: int, reward: float) -> None:
        self._returns[env] = total = self._gamma * self._returns[env] + reward
        self._count, self._squares = self._count + 1, self._squares + total * total

    @property
    def unit(self) -> float:
        """What rewards are divided by."""
        return math.sqrt(self._squares / self._count) if self._enabled and self._squares else 1.0

    def state(self) -> Tree:
        return {"returns": list(self._returns), "count": self._count, "squares": self._squares}

    def load_state(self, state: Tree) -> None:
        self._count, self._squares = state["count"], state["squares"]
        self._returns = (state["returns"] + self._returns)[: len(self._returns)]
