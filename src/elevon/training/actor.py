"""Acting in NumPy, from a snapshot of the weights."""

import math

import numpy as np

from elevon.algorithms.algorithm import Algorithm
from elevon.errors import DivergenceError
from elevon.experience.noise import Noise
from elevon.networks.backend import NUMPY
from elevon.networks.layers import Weights
from elevon.observations import Leaves
from elevon.settings.algorithms import OffPolicy


def diverged(steps: int, sign: str) -> DivergenceError:
    return DivergenceError(
        f"Learning diverged by step {steps:,}: {sign}. Lower actor_lr and critic_lr, or turn on scale_inputs "
        "and scale_rewards. Files from before this are untouched."
    )


class Actor:
    """Windows and actions have a row for each env. New `weights` may be put in from another thread."""

    def __init__(self, algorithm: Algorithm, noise: Noise, weights: Weights) -> None:
        self._algorithm, self._network, self.noise = algorithm, algorithm.acting_network(), noise
        self.weights = weights
        self._prepared: tuple[Weights, Weights] = {}, {}  # the latest weights that acted, and the form in which they do
        settings = algorithm.settings
        self._random_steps = settings.random_steps if isinstance(settings, OffPolicy) else 0

    def explore(self, windows: Leaves, steps: int) -> np.ndarray:
        """Actions that may lie outside [-1, 1]."""
        if steps < self._random_steps:
            return self.noise.uniform_actions()
        return self._act(self.weights, windows, self.noise.next(steps), steps)

    def exploit(self, weights: Weights, windows: Leaves, steps: int) -> np.ndarray:
        """The noise-free actions of these weights."""
        return self._act(weights, windows, np.zeros(1, np.float32), steps)

    def _act(self, weights: Weights, windows: Leaves, noise: np.ndarray, steps: int) -> np.ndarray:
        if weights is not self._prepared[0]:
            self._prepared = weights, self._algorithm.acting_weights(weights)
        actions = self._algorithm.explore(weights, self._network(NUMPY, self._prepared[1], windows), noise)
        if not math.isfinite(np.vdot(actions, actions)):
            raise diverged(steps, "the actor's output is not finite")
        return actions
