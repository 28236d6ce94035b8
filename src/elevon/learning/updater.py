"""The networks' state, and the compiled scan that makes a block of updates."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from elevon.algorithms.algorithm import Metrics
from elevon.algorithms.state import ParameterLayout, State, Values
from elevon.engine.runtime import compiled, naming_lack_of_memory
from elevon.networks.backend import Array
from elevon.networks.layers import Weights

ACTING_GROUPS = ("encoder", "actor")
LARGEST_WEIGHT = 100.0  # root mean square; healthy networks stay near 1
# An absurd rate can also kill every unit at once, and leave the weights finite for ever. Adam moves a weight by about
# its rate in one update, and this bounds that growth; over n updates it is allowed sqrt(n) times as much.
LARGEST_GROWTH = 0.2


class UpdateRule(Protocol):
    """An algorithm, or the imitation that comes before it."""

    layout: ParameterLayout

    def update(self, state: State, batch: Any, scaling: Weights) -> tuple[State, Metrics, Array]: ...


class Block(NamedTuple):
    """What came of a block of updates."""

    losses: dict[str, float]  # the mean of each metric
    errors: np.ndarray  # the critic's, on each sample
    acting: Weights


def _mean_square(state: State) -> Array:
    vectors = [values.parameters for values in state.online.values()]
    return sum(vector @ vector for vector in vectors) / sum(map(len, vectors))


def _with_new_critic(old: Any, new: Any) -> Any:
    return {name: new[name] if name == "critic" else value for name, value in old.items()}


class Updater:
    """`scaling` and `reward_unit` are those that the networks last saw."""

    def __init__(self, algorithm: UpdateRule, state: State, scaling: Weights) -> None:
        self.algorithm = algorithm
        self.scaling = scaling
        self.reward_unit = 1.0
        self.updates = 0
        self.divergence = ""  # its first sign
        self._metric_names: list[str] = []
        self._scan = compiled(self._updates, donate_argnums=0, static_argnums=3)
        self.adopt(state)

    def adopt(self, state: State) -> None:
        self.state = jax.device_put(state)
        self._weight_size = math.sqrt(_mean_square(state))

    def start(self, batches: Any, *, critic_only: bool = False) -> Callable[[], Block]:
        """One update for each batch along the first axis. The function that is returned waits for their end."""
        self.state, results = self._scan(self.state, batches, self.scaling, critic_only)
        self.updates += len(batches.action)
        return cache(partial(self._finish, self.scaling, self.reward_unit, *results))

    def compile(self, batches: Any, *, critic_only: bool = False) -> None:
        """Be ready for batches of these shapes."""
        jax.block_until_ready(
            self._scan(jax.device_put(jax.tree.map(np.array, self.state)), batches, self.scaling, critic_only)
        )

    def weights(self, groups: Iterable[str] | None = None, *, target: bool = False) -> Weights:
        """Copies in NumPy, since the next update overwrites the state's own memory."""
        values = self.state.target if target else self.state.online
        chosen = {group: values[group] for group in groups or values}
        return self.algorithm.layout.weights(jax.tree.map(np.array, chosen), self.scaling)

    def _updates(self, state: State, batches: Any, scaling: Weights, critic_only: bool) -> tuple[State, Any]:
        def step(state: State, batch: Any) -> tuple[State, Any]:
            new, metrics, errors = self.algorithm.update(state, batch, scaling)
            state = State(*map(_with_new_critic, state, new)) if critic_only else new
            self._metric_names = list(metrics)
            return state, (jnp.array(list(metrics.values()), jnp.float32), errors)

        state, (metrics, errors) = jax.lax.scan(step, state, batches)
        # The acting weights come back a second time, so that they outlive the state, which the next block takes over.
        return state, (metrics, errors, _mean_square(state), {group: state.online[group] for group in ACTING_GROUPS})

    @naming_lack_of_memory()
    def _finish(
        self,
        scaling: Weights,
        reward_unit: float,
        metrics: Array,
        errors: Array,
        mean_square: Array,
        acting: Mapping[str, Values],
    ) -> Block:
        rows = np.asarray(metrics).T.tolist()
        measured = {name: [x for x in row if x == x] for name, row in zip(self._metric_names, rows, strict=True)}
        means = {name: sum(row) / len(row) for name, row in measured.items() if row}
        if "value" in measured:
            means["value"] = means.get("value", math.nan) * reward_unit
        before = self._weight_size
        self._weight_size = math.sqrt(np.asarray(mean_square))
        if not self._weight_size < min(LARGEST_WEIGHT, before + LARGEST_GROWTH * math.sqrt(len(metrics))):
            self.divergence = f"the weights have grown from a size of {before:.3g} to {self._weight_size:.3g}"
        elif not all(map(math.isfinite, means.values())):
            self.divergence = "a loss is not finite"
        weights = self.algorithm.layout.weights(jax.tree.map(np.asarray, acting), scaling)
        return Block(means, np.asarray(errors), weights)
