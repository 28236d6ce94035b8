"""The critics of state and action that DDPG and SAC share."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp

from elevon.algorithms.algorithm import Algorithm, Batch
from elevon.algorithms.backend import JAX
from elevon.networks.backend import Array, Backend
from elevon.networks.layers import Weights
from elevon.settings.algorithms import OffPolicy

SMALLEST_CHANGE = 0.01  # so that a feature that hardly moves is not magnified into noise
MOVING_SHARE = 0.5  # of a batch. A feature that changes less often, such as a contact force, is not predicted


class Fit(NamedTuple):
    """What the critics' regression finds on its way."""

    features: Array
    value: Array
    errors: Array
    statistics: dict[str, Array]


class ActionValueAlgorithm(Algorithm):
    settings: OffPolicy

    def q(self, weights: Weights, features: Array, action: Array) -> Array:
        inputs = {"features": features, "action": action}
        return self._scaled(self.critics[0](JAX, self._without_predictions(weights), inputs))

    def clipped_double_q(self, weights: Weights, features: Array, action: Array, *, by_batch: bool = False) -> Array:
        """The lowest of the critics' values, or with less pessimism something nearer their mean.

        A target needs `by_batch`, which gives batch norm the batch's own statistics, as the regression has them.
        """
        inputs, weights = {"features": features, "action": action}, self._without_predictions(weights)
        values = [self._scaled(critic(JAX, weights, inputs, {} if by_batch else None)) for critic in self.critics]
        lowest, pessimism = reduce(jnp.minimum, values), self.settings.pessimism
        return lowest if pessimism == 1 else pessimism * lowest + (1 - pessimism) * sum(values) / len(values)

    def regress(self, weights: Weights, batch: Batch, target: Array, auxiliary: Array = 1) -> tuple[Array, Fit]:
        """The sum over critics of the mean squared error, or with priorities of the Huber loss that they need."""
        statistics: dict[str, Array] = {}
        features = self.encoder(JAX, weights, batch.obs)
        inputs = {"features": features, "action": batch.action}
        outputs = [critic(JAX, weights, inputs, statistics) for critic in self.critics]
        values = list(map(self._scaled, outputs))
        errors = [jnp.abs(value - target) for value in values]
        if self.settings.priority:
            loss = sum(jnp.where(error < 1, 0.5 * error**2, error - 0.5).mean() for error in errors)
        else:
            loss = sum(jnp.mean((value - target) ** 2) for value in values)
        if self.settings.prediction_weight:
            change = jax.lax.stop_gradient(self.encoder(JAX, weights, batch.next_obs) - features)
            loss += auxiliary * self.settings.prediction_weight * _prediction_error(outputs, change)
        return loss, Fit(features, values[0].mean(), reduce(jnp.maximum, errors), statistics)

    def value(self, backend: Backend, weights: Weights, obs: Mapping[str, Array], action: Array) -> Array:
        inputs = {"features": self.encoder(backend, weights, obs), "action": action}
        return sum(self._scaled(critic(backend, weights, inputs)) for critic in self.critics) / len(self.critics)

    def _without_predictions(self, weights: Weights) -> Weights:
        """The compiler would not drop them, and with a wide observation they cost as much as a hidden layer."""
        last_layers = (key for critic in self.critics for key, _, _ in critic.placed[-1].weights())
        return {**weights, **{key: weights[key][..., :1] for key in last_layers}}

    def _scaled(self, output: Array) -> Array:
        return self.settings.value_scale * output[:, 0]


def _prediction_error(outputs: list[Array], change: Array) -> Array:
    """The sum over critics of their mean squared error on the features that keep moving."""
    moving = (jnp.mean(change != 0, axis=0, keepdims=True, dtype=change.dtype) > MOVING_SHARE).astype(change.dtype)
    weight = moving * moving.size / jnp.maximum(moving.sum(), 1)
    change /= jnp.sqrt(jnp.mean(change**2, axis=0, keepdims=True) + SMALLEST_CHANGE**2)
    return sum(jnp.mean(weight * (output[:, 1:] - change) ** 2) for output in outputs)
