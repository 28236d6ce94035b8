"""DDPG (Lillicrap et al. 2015), with the three additions of TD3 (Fujimoto et al. 2018) as settings."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from elevon.algorithms.action_values import ActionValueAlgorithm, Fit
from elevon.algorithms.adam import falling_scale
from elevon.algorithms.algorithm import SATURATED, Batch, Metrics
from elevon.algorithms.backend import JAX
from elevon.algorithms.state import ParameterLayout, State, move_targets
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
        self.layout = ParameterLayout({"encoder": [self.encoder], "actor": [self.actor], "critic": self.critics})
        actor_adam, critic_adam = self._adams(("actor",), ("encoder", "critic"))
        final, updates = settings.lr_final_scale, settings.lr_decay_steps * settings.updates_per_step
        self.actor_adam = replace(actor_adam, final_scale=final, decay_steps=updates / settings.actor_every)
        self.critic_adam = replace(critic_adam, final_scale=final, decay_steps=updates)
        self.optimisers = self.actor_adam, self.critic_adam

    def critic_target(self, targets: Weights, batch: Batch) -> Array:
        """r + discount * Q'(s', mu'(s'))."""
        features = self.encoder(JAX, targets, batch.next_obs)
        action = jnp.tanh(self.actor(JAX, targets, {"features": features}, batch_statistics={}))
        if self.settings.target_noise:
            reach = self.settings.target_noise_clip
            action = (action + (self.settings.target_noise * batch.noise[:, 0]).clip(-reach, reach)).clip(-1, 1)
        return batch.reward + batch.discount * self.clipped_double_q(targets, features, action, by_batch=True)

    def critic_loss(self, weights: Weights, batch: Batch, target: Array, auxiliary: Array) -> tuple[Array, Fit]:
        """(Q(s, a) - target) ** 2."""
        loss, fit = self.regress(weights, batch, target, auxiliary)
        return loss + _l2(self.critic_adam.parameters(weights), self.settings.critic_l2), fit

    def actor_loss(self, weights: Weights, features: Array, auxiliary: Array) -> tuple[Array, tuple[Array, Weights]]:
        """-Q(s, mu(s))."""
        statistics: dict[str, Array] = {}
        output = self.actor(JAX, weights, {"features": features}, statistics)
        action = jnp.tanh(output)
        loss = -self.q(weights, features, action).mean()
        if self.settings.saturation_penalty:
            loss += auxiliary * self.settings.saturation_penalty * jnp.mean(output**2)
        return loss + _l2(self.actor_adam.parameters(weights), self.settings.actor_l2), (action, statistics)

    def auxiliary_scale(self, state: State) -> Array:
        """The factor on the saturation penalty and the prediction's error, after the critic's updates so far."""
        updates = self.settings.auxiliary_decay_steps * self.settings.updates_per_step
        return falling_scale(state.moments["critic"].steps, self.settings.auxiliary_final_scale, updates)

    def step_critic(self, state: State, batch: Batch, scaling: Weights) -> tuple[State, Array, Fit]:
        target = self.critic_target(self.layout.weights(state.target, scaling), batch)
        weights, auxiliary = self.layout.weights(state.online, scaling), self.auxiliary_scale(state)
        loss, fit, gradients = self.critic_adam.differentiate(self.critic_loss, weights, batch, target, auxiliary)
        return self.critic_adam.step(state, gradients, fit.statistics), loss, fit

    def step_actor(self, state: State, features: Array) -> tuple[State, Array]:
        """Also gives the actor's loss and its share of saturated actions."""
        arguments = self.layout.weights(state.online), features, self.auxiliary_scale(state)
        loss, (action, statistics), gradients = self.actor_adam.differentiate(self.actor_loss, *arguments)
        saturation = jnp.mean(jnp.abs(action) > SATURATED, dtype=loss.dtype)
        return self.actor_adam.step(state, gradients, statistics), jnp.stack([loss, saturation])

    def step_actor_and_targets(self, state: State, features: Array) -> tuple[State, Array]:
        state, measured = self.step_actor(state, features)
        return move_targets(state, self.settings.tau), measured

    def update(self, state: State, batch: Batch, scaling: Weights) -> tuple[State, Metrics, Array]:
        """The critic regresses on its target, the actor ascends the critic, and the targets follow them both."""
        settings = self.settings
        due = settings.actor_every == 1 or (state.moments["critic"].steps + 1) % settings.actor_every == 0
        if not settings.actor_first:
            state, critic_loss, fit = self.step_critic(state, batch, scaling)
            state, (actor_loss, saturation) = _when(due, self.step_actor_and_targets, state, fit.features)
        else:
            features = self.encoder(JAX, self.layout.weights(state.online, scaling), batch.obs)
            state, (actor_loss, saturation) = _when(due, self.step_actor, state, features)
            state, critic_loss, fit = self.step_critic(state, batch, scaling)
            state = move_targets(state, settings.tau * due)
        metrics = {"critic_loss": critic_loss, "value": fit.value, "actor_loss": actor_loss, "saturation": saturation}
        return state, metrics, fit.errors

    def explore(self, weights: Weights, output: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.tanh(output) + noise


def _l2(parameters: Weights, strength: float) -> Array:
    if not strength:
        return 0.0
    return strength / 2 * sum(jnp.sum(array**2) for array in parameters.values() if array.ndim > 1)


def _when(
    due: Array, step: Callable[[State, Array], tuple[State, Array]], state: State, features: Array
) -> tuple[State, Array]:
    """Take a step of the actor if it is due. One that is skipped measures nothing."""
    if due is True:
        return step(state, features)
    return jax.lax.cond(due, step, lambda state, _: (state, jnp.full(2, jnp.nan, jnp.float32)), state, features)
