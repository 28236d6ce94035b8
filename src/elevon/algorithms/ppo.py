"""Proximal policy optimisation (Schulman et al. 2017) with a Gaussian policy."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from elevon.actions import per_dimension
from elevon.algorithms.algorithm import Metrics, OnPolicyAlgorithm, RolloutBatch
from elevon.algorithms.backend import JAX
from elevon.algorithms.state import ParameterLayout, State
from elevon.networks.backend import NUMPY, Array, Backend
from elevon.networks.encoder import build_encoder
from elevon.networks.heads import build_actor, build_state_critic
from elevon.networks.initialisers import initialise
from elevon.networks.layers import Weights
from elevon.networks.network import Network
from elevon.observations import Leaf
from elevon.settings.algorithms import PPO
from elevon.settings.tables import ObservationSettings

# Past the action's own range a wider spread is only clipped away, though an entropy bonus would keep paying for it.
LOG_SIGMA_RANGE = (-7.0, 0.0)


class PPOAlgorithm(OnPolicyAlgorithm):
    """The actor's output is the Gaussian's mean. Only the action that goes to the env is clipped."""

    settings: PPO

    def __init__(self, settings: PPO, leaves: tuple[Leaf, ...], observation: ObservationSettings, actions: int) -> None:
        self.settings = settings
        self._first_log_sigma = np.log(per_dimension("noise_sigma", settings.noise_sigma, actions)).astype(np.float32)
        lowest, highest = LOG_SIGMA_RANGE
        self._log_sigma_range = np.minimum(self._first_log_sigma, lowest), np.maximum(self._first_log_sigma, highest)
        self.encoder = self.critic_encoder = build_encoder(leaves, observation, settings.scale_inputs)
        self.actor = build_actor(settings, self.encoder.size, actions)
        self.critics = (build_state_critic(settings, self.encoder.size),)
        networks = {"encoder": [self.encoder], "actor": [self.actor], "critic": list(self.critics)}
        if not settings.shared_trunk:
            self.critic_encoder = build_encoder(leaves, observation, settings.scale_inputs, "critic_encoder")
            networks["critic"].append(self.critic_encoder)
        self.layout = ParameterLayout(networks, actor={"log_sigma": (actions,)} if settings.learn_sigma else {})
        trunk = ("encoder",) if settings.shared_trunk else ()
        self.optimisers = self.actor_adam, self.critic_adam = self._adams(("encoder", "actor"), (*trunk, "critic"))

    def initial_weights(self, generator: np.random.Generator) -> dict[str, np.ndarray]:
        weights = super().initial_weights(generator) | {"log_sigma": self._first_log_sigma}
        return initialise(self.critic_encoder, self.settings.init, generator) | weights

    def log_sigma(self, backend: Backend, weights: Weights) -> Array:
        if not self.settings.learn_sigma:
            return self._first_log_sigma
        clip = np.clip if backend is NUMPY else _clip_outward
        return clip(weights["log_sigma"], *self._log_sigma_range)

    def log_probability(self, weights: Weights, obs: Mapping[str, Array], action: Array) -> Array:
        """Of the whole action, so that the ratio is the joint one."""
        mean = self.actor(JAX, weights, {"features": self.encoder(JAX, weights, obs)})
        log_sigma = self.log_sigma(JAX, weights)[None]
        deviation = (action - mean) * jnp.exp(-log_sigma)
        return jnp.sum(-0.5 * deviation**2 - log_sigma - 0.5 * math.log(2 * math.pi), axis=-1)

    def value(self, backend: Backend, weights: Weights, obs: Mapping[str, Array], action: Array = None) -> Array:
        return self.critics[0](backend, weights, {"features": self.critic_encoder(backend, weights, obs)})[:, 0]

    def assess(self, state: State, obs: Mapping[str, Array], action: Array, scaling: Weights) -> tuple[Array, Array]:
        weights = self.layout.weights(state.online, scaling)
        return self.value(JAX, weights, obs), self.log_probability(weights, obs, action)

    def actor_loss(self, weights: Weights, batch: RolloutBatch) -> tuple[Array, Metrics]:
        """The clipped surrogate, less the entropy bonus."""
        clip = self.settings.clip
        log_ratio = self.log_probability(weights, batch.obs, batch.action) - batch.log_probability
        ratio = jnp.exp(jnp.minimum(log_ratio, 20))  # an overflow would make even a clipped sample's gradient NaN
        surrogate = jnp.minimum(ratio * batch.advantage, ratio.clip(1 - clip, 1 + clip) * batch.advantage)
        entropy = jnp.sum(self.log_sigma(JAX, weights) + 0.5 * math.log(2 * math.pi * math.e))
        metrics = {
            "entropy": entropy,
            "kl": jnp.mean(ratio - 1 - log_ratio),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > clip),
            "saturation": jnp.mean(jnp.abs(batch.action) > 1),
        }
        return -surrogate.mean() - self.settings.entropy_weight * entropy, metrics

    def critic_loss(self, weights: Weights, batch: RolloutBatch) -> tuple[Array, Array]:
        value = self.value(JAX, weights, batch.obs)
        return jnp.mean((value - batch.value_target) ** 2), value

    def update(self, state: State, batch: RolloutBatch, scaling: Weights) -> tuple[State, Metrics, Array]:
        """Both gradients are taken at the same weights. A shared trunk is moved by both optimisers."""
        weights = self.layout.weights(state.online, scaling)
        actor_loss, metrics, of_actor = self.actor_adam.differentiate(self.actor_loss, weights, batch)
        critic_loss, value, of_critic = self.critic_adam.differentiate(self.critic_loss, weights, batch)
        state = self.critic_adam.step(self.actor_adam.step(state, of_actor), of_critic)
        metrics |= {"actor_loss": actor_loss, "critic_loss": critic_loss, "value": value.mean()}
        return state, metrics, jnp.abs(value - batch.value_target)

    def explore(self, weights: Weights, output: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return output + np.exp(self.log_sigma(NUMPY, weights)) * noise

    def policy(self, weights: Weights) -> tuple[Network, Weights]:
        return self.acting_network(), weights


@jax.custom_vjp
def _clip_outward(x: Array, low: Array, high: Array) -> Array:
    """A clip whose gradient still passes where descending it leads back inside, so that a bound is no trap."""
    return x.clip(low, high)


def _clip_outward_backward(saved: tuple[Array, Array, Array], gradient: Array) -> tuple[Array, None, None]:
    x, low, high = saved
    return jnp.where(((x >= high) & (gradient < 0)) | ((x <= low) & (gradient > 0)), 0, gradient), None, None


_clip_outward.defvjp(lambda *arguments: (_clip_outward(*arguments), arguments), _clip_outward_backward)
