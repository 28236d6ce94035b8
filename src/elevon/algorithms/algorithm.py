"""What a learner knows of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from elevon.algorithms.adam import Adam
from elevon.algorithms.state import ParameterLayout, State
from elevon.networks.backend import Array, Backend
from elevon.networks.initialisers import initialise
from elevon.networks.layers import Activation, Weights
from elevon.networks.network import Network
from elevon.settings.algorithms import ActorCritic

Metrics = dict[str, Array]  # one number each, and NaN for one that this update did not measure
SATURATED = 0.99


class Batch(NamedTuple):
    """Replayed transitions."""

    obs: dict[str, Array]
    action: Array
    reward: Array
    discount: Array  # includes gamma ** n and termination
    next_obs: dict[str, Array]
    noise: Array  # standard normal, (batch, noise_draws, actions)


class RolloutBatch(NamedTuple):
    """Steps of the current policy."""

    obs: dict[str, Array]
    action: Array  # as sampled, before any clipping
    log_probability: Array
    advantage: Array
    value_target: Array


class Algorithm(ABC):
    """Weights are one flat mapping by name. The input scaling is among them, though no state holds it."""

    settings: ActorCritic
    encoder: Network
    actor: Network
    critics: tuple[Network, ...]
    layout: ParameterLayout
    optimisers: tuple[Adam, ...]
    with_targets: tuple[str, ...] = ()
    policy_is_target = False  # exploring always uses the trained actor
    noise_draws = 0  # action-sized normal draws that each sample of a batch needs

    @abstractmethod
    def update(self, state: State, batch: Any, scaling: Weights) -> tuple[State, Metrics, Array]:
        """One gradient step. The last result is the size of the critic's error on each sample."""

    @abstractmethod
    def explore(self, weights: Weights, output: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The exploring actions for the actor's output. They may lie outside [-1, 1]."""

    @abstractmethod
    def value(self, backend: Backend, weights: Weights, obs: Mapping[str, Array], action: Array) -> Array: ...

    def policy(self, weights: Weights) -> tuple[Network, Weights]:
        """The network from observations to noise-free actions."""
        return Network((*self.acting_network().layers, Activation("tanh"))), weights

    def acting_network(self) -> Network:
        return Network(self.encoder.layers + self.actor.layers[1:])

    def initial_weights(self, generator: np.random.Generator) -> dict[str, np.ndarray]:
        settings = self.settings
        weights = initialise(self.encoder, settings.init, generator)
        weights |= initialise(self.actor, settings.init, generator, settings.actor_last_init)
        for critic in self.critics:
            weights |= initialise(critic, settings.init, generator, settings.critic_last_init)
        return weights

    def initial_state(self, weights: Weights) -> State:
        """Targets start as copies."""
        moments = {optimiser.name: optimiser.initial_moments() for optimiser in self.optimisers}
        return State(
            self.layout.values(weights, self.layout.shapes), self.layout.values(weights, self.with_targets), moments
        )

    def multiplications(self) -> int:
        """In one forward pass of a batch through every network."""
        return self.settings.batch_size * sum(net.multiplications for net in (self.encoder, self.actor, *self.critics))

    def _adams(self, actor_moves: tuple[str, ...], critic_moves: tuple[str, ...]) -> tuple[Adam, Adam]:
        settings = self.settings
        actor = settings.actor_lr, settings.actor_clip_norm, settings.actor_clip_value
        critic = settings.critic_lr, settings.critic_clip_norm, settings.critic_clip_value
        return Adam("actor", self.layout, actor_moves, *actor), Adam("critic", self.layout, critic_moves, *critic)


class OnPolicyAlgorithm(Algorithm):
    @abstractmethod
    def assess(self, state: State, obs: Mapping[str, Array], action: Array, scaling: Weights) -> tuple[Array, Array]:
        """The value of each observation and the log-probability of each action."""
