"""DDPG (Lillicrap et al. 2015), with the three additions of TD3 (Fujimoto et al. 2018) as settings."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from elevon.algorithms.action_values import ActionValueAlgorithm, Fit
from elevon.algorithms.backend import JAX
from elevon.algorithms.interface import SATURATED, Batch, Metrics
from elevon.algorithms.state import Groups, State, move_targets
from elevon.networks.backend import Array
from elevon.networks.encoder import build_encoder
from elevon.networks.heads import build_action_critic, build_actor
from elevon.networks.layers import Weights
from elevon.observations import Leaf
from elevon.settings.algorithms import DDPG
from elevon.settings.tables import ObservationSettings


class DDPGAlgorithm(ActionValueAlgorithm):
    settings: DDPG
    with_targets = ("encoder", "actor", "critic")

    def __init__(
        self, settings: DDPG, leaves: tuple[Leaf, ...], observation: ObservationSettings, actions: int
    ) -> None:
        self.settings, self.noise_draws = settings, int(settings.target_noise > 0)
        self.policy_is_target = settings.averaged_policy
        self.encoder = build_encoder(leaves, observation, settings.scale_inputs)
        features, norm = self.encoder.size, settings.input_batch_norm
        self.actor = build_actor(settings, features, actions, norm)
        self.critics = tuple(build_action_critic(settings, features, actions, i, norm) for i in range(settings.critics))
        self.groups = Groups({"encoder": [self.encoder], "actor": [self.actor], "critic": self.critics})
        self.optimisers = self.actor_adam, self.critic_adam = self._adams(("actor",), ("encoder", "critic"))

    def critic_target(self, targets: Weights, batch: Batch) -> Array:
        """r + discount * Q'(s', mu'(s'))."""
        features = self.encoder(JAX, targets, batch.next_obs)
        action = jnp.tanh(self.actor(JAX, targets, {"features": features}))
        if self.settings.target_noise:
            reach = self.settings.target_noise_clip
            action = (action + (self.settings.target_noise * batch.noise[:, 0]).clip(-reach, reach)).clip(-1, 1)
        return batch.reward + batch.discount * self.cautious_q(targets, features, action)

    def critic_loss(self, trained: Weights, weights: Weights, batch: Batch, target: Array) -> tuple[Array, Fit]:
        loss, fit = self.regress({**weights, **trained}, batch, target)
        return loss + _l2(trained, self.settings.critic_l2), fit

    def actor_loss(self, trained: Weights, weights: Weights, features: Array) -> tuple[Array, tuple[Array, Weights]]:
        """-Q(s, mu(s))."""
        statistics: dict[str, Array] = {}
        output = self.actor(JAX, {**weights, **trained}, {"features": features}, statistics)
        action = jnp.tanh(output)
        loss = -self.q(weights, features, action).mean()
        if self.settings.saturation_penalty:
            loss += self.settings.saturation_penalty * jnp.mean(output**2)
        return loss + _l2(trained, self.settings.actor_l2), (action, statistics)

    def update(self, state: State, batch: Batch, scaling: Weights) -> tuple[State, Metrics, Array]:
        settings = self.settings

        def online(state: State) -> Weights:
            return {**self.groups.weights(state.online), **scaling}

        def step_critic(state: State) -> tuple[State, Array, Fit]:
            target = self.critic_target({**self.groups.weights(state.target), **scaling}, batch)
            differentiate = jax.value_and_grad(self.critic_loss, has_aux=True)
            (loss, fit), gradients = differentiate(self.critic_adam.parameters(state), online(state), batch, target)
            return self.critic_adam.step(state, gradients, fit.statistics), loss, fit

        def step_actor(state: State, features: Array) -> tuple[State, Array]:
            differentiate = jax.value_and_grad(self.actor_loss, has_aux=True)
            (loss, (action, moved)), gradients = differentiate(
                self.actor_adam.parameters(state), online(state), features
            )
            saturation = jnp.mean(jnp.abs(action) > SATURATED, dtype=loss.dtype)
            return self.actor_adam.step(state, gradients, moved), jnp.stack([loss, saturation])

        def step_actor_and_targets(state: State, features: Array) -> tuple[State, Array]:
            state, measured = step_actor(state, features)
            return move_targets(state, settings.tau), measured

        def skip(state: State, features: Array) -> tuple[State, Array]:
            return state, jnp.full(2, jnp.nan, jnp.float32)

        due = settings.actor_every == 1 or (state.moments["critic"].steps + 1) % settings.actor_every == 0
        if settings.actor_first:
            state, measured = _choose(due, step_actor, skip, state, self.encoder(JAX, online(state), batch.obs))
            state, critic_loss, fit = step_critic(state)
            state = _choose(due, lambda state: move_targets(state, settings.tau), lambda state: state, state)
        else:
            state, critic_loss, fit = step_critic(state)
            state, measured = _choose(due, step_actor_and_targets, skip, state, fit.features)
        metrics = {"critic_loss": critic_loss, "value": fit.value, "actor_loss": measured[0], "saturation": measured[1]}
        return state, metrics, fit.errors

    def explore(self, weights: Weights, output: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.tanh(output) + noise


def _l2(parameters: Weights, strength: float) -> Array:
    if not strength:
        return 0.0
    return strength / 2 * sum(jnp.sum(array**2) for array in parameters.values() if array.ndim > 1)


def _choose(condition: Array, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    return if_true(*operands) if condition is True else jax.lax.cond(condition, if_true, if_false, *operands)
