"""Running statistics of observations and rewards."""

import math
import warnings
from collections.abc import Mapping

import numpy as np

from elevon.errors import ElevonWarning
from elevon.networks.encoder import scaling_name
from elevon.observations import Leaf, Leaves
from elevon.storage import Tree

DENSE_SHARE = 0.9  # an input that is nonzero this often is simply standardised
RAREST_SIZE = 0.25  # of a very rare input's nonzero values, once scaled
ASSUMED_COUNT = 50_000  # frames behind a policy's scaling
OUTLIER, TAMED = 1e4, 10.0  # times the largest reward so far
USUAL_AFTER = 20  # steps, before which too little is known of the rewards' size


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

    def add(self, frames: Leaves) -> None:
        """Frames along the first axis."""
        count = len(next(iter(frames.values())))
        self._count += count
        for name, leaf in self._tracked.items():
            sums, values = self._sums[name], frames[leaf.name].reshape(count, -1)
            terms = np.empty((count + 1, *sums.shape))
            if leaf.axes:
                pixels = values.astype(np.float64)
                terms[1:, 0, 0], terms[1:, 1, 0], terms[1:, 2] = pixels.mean(1), np.square(pixels).mean(1), 1
            else:
                terms[1:, 0], terms[1:, 2] = values, values != 0
                np.square(terms[1:, 0], out=terms[1:, 1])
            terms[0] = sums
            terms.sum(axis=0, out=sums)  # row after row, so that how frames were grouped cannot change a bit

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

    def take_over(self, weights: Mapping[str, np.ndarray]) -> None:
        """Go on from statistics of which only the result is known."""
        self._count = ASSUMED_COUNT
        for name, sums in self._sums.items():
            mean, scale = (weights[f"{name}.{role}"].astype(np.float64) for role in ("mean", "scale"))
            variance = np.divide(1, scale**2, out=np.zeros_like(scale), where=scale > 0)
            sums[...] = ASSUMED_COUNT * np.array([mean, variance + mean**2, scale > 0])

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
        self._returns = np.zeros(n_envs)
        self._count, self._squares, self._largest = 0, 0.0, 0.0

    def add(self, env: np.ndarray, reward: np.ndarray, stepped: np.ndarray) -> np.ndarray:
        """Rows in order of time; one that is not `stepped` starts an episode. Gives the rewards to learn from."""
        reward = self._tame(reward, stepped)
        totals = reward
        if self._gamma and self._enabled:
            totals = np.empty_like(reward)
            # The envs of one step come in ascending order, so between these cuts none comes twice.
            cuts = (np.flatnonzero(env[1:] <= env[:-1]) + 1).tolist()
            decay = self._gamma * stepped
            for rows in map(slice, [0, *cuts], [*cuts, None]):
                self._returns[env[rows]] = totals[rows] = decay[rows] * self._returns[env[rows]] + reward[rows]
        self._count += int(np.count_nonzero(stepped))
        self._squares = float(np.concatenate([[self._squares], totals * totals]).cumsum()[-1])
        return reward

    @property
    def unit(self) -> float:
        """What rewards are divided by."""
        return math.sqrt(self._squares / self._count) if self._enabled and self._squares else 1.0

    def state(self) -> Tree:
        sizes = {"squares": self._squares, "largest": self._largest}
        return {"returns": self._returns.tolist(), "count": self._count, **sizes}

    def load_state(self, state: Tree) -> None:
        self._count, self._squares, self._largest = state["count"], state["squares"], state["largest"]
        self._returns = np.array([*state["returns"], *self._returns][: len(self._returns)])

    def _tame(self, reward: np.ndarray, stepped: np.ndarray) -> np.ndarray:
        """One reward that dwarfs all before it would swamp the critic. A second one that large is part of the task."""
        sizes = np.abs(reward)
        if sizes.max() <= self._largest:
            return reward
        largest = np.maximum.accumulate(np.concatenate([[self._largest], sizes]))
        self._largest, before, steps = float(largest[-1]), largest[:-1], self._count + stepped.cumsum()
        outliers = (sizes > OUTLIER * before) & (before > 0) & (steps > USUAL_AFTER)
        tamed = np.where(outliers & self._enabled, np.sign(reward) * TAMED * before, reward)
        for row in np.flatnonzero(outliers):
            effect = f"It is learnt from as {tamed[row]:.3g}, and any later one in full"
            warnings.warn(
                f"At step {steps[row]:,} the reward is {reward[row]:.3g}, and no earlier one was beyond "
                f"±{before[row]:.3g}. {effect if self._enabled else 'It may swamp the critic'}. If the env is at "
                "fault, mend it or clip its rewards.",
                ElevonWarning,
                stacklevel=2,
            )
        return tamed
