"""What kind of task the rewards so far show: even or spiky, rich or sparse, endless or not."""

import math

import numpy as np

from elevon.storage import Tree

# Shares of the steps that carry the rewards, as (sum of sizes)² / (steps * sum of squares) counts them.
EVEN_REWARDS = 0.3  # MuJoCo's runners have 0.5 to 1, LunarLander 0.1, BipedalWalker 0.01
COMMON_GAINS = 0.15


class RewardProfile:
    """A gain is a positive reward, and a loss a negative one."""

    def __init__(self) -> None:
        self.endless = True  # no episode has terminated
        self._count = 0
        self._sums = np.zeros(4)  # of gains, of losses, and of the squares of each

    def add(self, reward: np.ndarray, terminated: np.ndarray) -> None:
        terms = np.empty((len(reward) + 1, 4))
        terms[0] = self._sums
        terms[1:, 0] = np.maximum(reward, 0)
        terms[1:, 1] = np.maximum(-reward, 0)
        np.square(terms[1:, :2], out=terms[1:, 2:])
        self._sums = terms.sum(axis=0)  # row after row, so that how steps were grouped cannot change a bit
        self._count += len(reward)
        self.endless = self.endless and not terminated.any()

    @property
    def unit(self) -> float:
        """A rare gain is the point of a task and counts by its square. A rare loss, such as a fall's, is an outlier."""
        _, loss, gain_square, _ = self._means()
        return math.sqrt(gain_square + loss**2) or 1.0

    @property
    def usual_gain(self) -> float:
        """The size of the gains that bring in most."""
        gain, _, gain_square, _ = self._means()
        return gain_square / gain if gain else 0.0

    @property
    def evenness(self) -> float:
        """1 where rewards are of like size, and near 0 where a few dwarf the rest."""
        return min(self._carrying_share() / EVEN_REWARDS, 1)

    @property
    def scarcity(self) -> float:
        """1 where nothing has been found, and 0 where there is enough to learn from."""
        gain, loss, gain_square, _ = self._means()
        if not gain + loss:
            return 1.0
        if not self.endless:  # a bonus for each step would teach the actor to put off the end, even a good one
            return 0.0
        if not (gain and loss) and math.isclose(self._carrying_share(), 1):  # every reward has been the same
            return 1.0
        return max(gain_square - gain**2 / COMMON_GAINS, 0) / self.unit**2

    def state(self) -> Tree:
        return {"endless": self.endless, "count": self._count, "sums": self._sums.tolist()}

    def load_state(self, state: Tree) -> None:
        self.endless = state["endless"]
        self._count = state["count"]
        self._sums = np.array(state["sums"], np.float64)

    def _means(self) -> list[float]:
        return (self._sums / max(self._count, 1)).tolist()

    def _carrying_share(self) -> float:
        gain, loss, *squares = self._means()
        return (gain + loss) ** 2 / sum(squares) if any(squares) else 0.0
