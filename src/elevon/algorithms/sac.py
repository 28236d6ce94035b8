"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from elevon.algorithms.action_values import ActionValueAlgorithm
from elevon.algorithms.adam import Adam
from elevon.algorithms.algorithm import SATURATED, Batch, Metrics
from elevon.algorithms.backend import JAX
from elevon.algorithms.state import ParameterLayout, State, move_targets
from elevon.networks.backend import Array
from elevon.networks.encoder import build_encoder
from elevon.networks.heads import build_action_critic, build_actor
from elevon.networks.layers import Activation, Dense, Weights
from elevon.networks.network import Network
from elevon.observations import Leaf
from elevon.settings.algorithms import SAC
from elevon.settings.tables import ObservationSettings

LOG_SIGMA_RANGE = (-20.0, 2.0)


class SACAlgorithm(ActionValueAlgorithm):
    """The actor's output is the Gaussian's means, and then the logarithms of its spreads."""

    settings: SAC
    with_targets = ("encoder", "critic")
    noise_draws = 2

    def __init__(self, settings: SAC, leaves: tuple[Leaf, ...], observation: ObservationSettings, actions: int) -> None:
        self.settings, self._actions = settings, actions
        self.encoder = build_encoder(leaves, observation, settings.scale_inputs)
        self.actor = build_actor(settings, self.encoder.size, 2 * actions)
        self.critics = tuple(
            build_action_critic(settings, self.encoder.size, actions, i) for i in range(settings.critics)
        )
        networks = {"encoder": [self.encoder], "actor": [self.actor], "critic": list(self.critics)}
        self.layout = ParameterLayout(networks, temperature={"log_temperature": ()})
        self.actor_adam, self.critic_adam = self._adams(("actor",), ("encoder", "critic"))
        self.temperature_adam = Adam("temperature", self.layout, ("temperature",), settings.temperature_lr)
        self.optimisers = self.actor_adam, self.critic_adam, self.temperature_adam

    def initial_weights(self, generator: np.random.Generator) -> dict[str, np.ndarray]:
        log_temperature = np.array(math.log(self.settings.temperature), np.float32)
        return super().initial_weights(generator) | {"log_temperature": log_temperature}

    def sample(self, output: Array, noise: Array) -> tuple[Array, Array]:
        """A squashed action and its log-probability."""
        mean, log_sigma = output[:, : self._actions], output[:, self._actions :].clip(*LOG_SIGMA_RANGE)
        raw = mean + jnp.exp(log_sigma) * noise
        log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh(raw) ** 2), without underflow
        return jnp.tanh(raw), jnp.sum(-0.5 * noise**2 - log_sigma - 0.5 * math.log(2 * math.pi) - log_slope, axis=-1)

    def critic_target(self, weights: Weights, targets: Weights, batch: Batch) -> Array:
        """r + discount * (Q'(s', a') - temperature * log pi(a' | s')), with a' from the current actor."""
        features = self.encoder(JAX, targets, batch.next_obs)
        output = self.actor(JAX, weights, {"features": features}, batch_statistics={})
        action, log_probability = self.sample(output, batch.noise[:, 0])
        value = self.clipped_double_q(targets, features, action, by_batch=True)
        return batch.reward + batch.discount * (value - jnp.exp(weights["log_temperature"]) * log_probability)

    def actor_loss(self, weights: Weights, features: Array, noise: Array) -> tuple[Array, tuple[Array, Array, Weights]]:
        """temperature * log pi(a | s) - Q(s, a), with a from the actor."""
        statistics: dict[str, Array] = {}
        action, log_probability = self.sample(self.actor(JAX, weights, {"features": features}, statistics), noise)
        loss = jnp.exp(weights["log_temperature"]) * log_probability - self.clipped_double_q(weights, features, action)
        return loss.mean(), (action, -log_probability.mean(), statistics)

    def update(self, state: State, batch: Batch, scaling: Weights) -> tuple[State, Metrics, Array]:
        """The critics, the actor, the temperature and the targets, in that order."""
        weights = self.layout.weights(state.online, scaling)
        target = self.critic_target(weights, self.layout.weights(state.target, scaling), batch)
        critic_loss, fit, gradients = self.critic_adam.differentiate(self.regress, weights, batch, target)
        state = self.critic_adam.step(state, gradients, fit.statistics)

        weights = self.layout.weights(state.online)
        actor_loss, (action, entropy, statistics), gradients = self.actor_adam.differentiate(
            self.actor_loss, weights, fit.features, batch.noise[:, 1]
        )
        state = self.actor_adam.step(state, gradients, statistics)

        # The gradient of log(temperature) * (entropy - its target).
        surplus = entropy - self.settings.target_entropy * self._actions
        state = self.temperature_adam.step(state, {"log_temperature": surplus})
        metrics = {
            "critic_loss": critic_loss,
            "value": fit.value,
            "actor_loss": actor_loss,
            "saturation": jnp.mean(jnp.abs(action) > SATURATED),
            "entropy": entropy,
            "temperature": jnp.exp(weights["log_temperature"]),
        }
        return move_targets(state, self.settings.tau), metrics, fit.errors

    def explore(self, weights: Weights, output: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.tanh(output[:, : self._actions] + np.exp(output[:, self._actions :].clip(*LOG_SIGMA_RANGE)) * noise)

    def policy(self, weights: Weights) -> tuple[Network, Weights]:
        *body, last = self.acting_network().layers
        assert isinstance(last, Dense)
        means = {key: weights[key][..., : self._actions] for key in (f"{last.name}.kernel", f"{last.name}.bias")}
        return Network((*body, dataclasses.replace(last, size=self._actions), Activation("tanh"))), {**weights, **means}
