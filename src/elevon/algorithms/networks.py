"""The networks that an algorithm is given."""

from typing import NamedTuple

from elevon.networks.encoder import build_encoder
from elevon.networks.heads import build_action_critic, build_actor, build_state_critic
from elevon.networks.network import Network
from elevon.observations import Leaf
from elevon.settings.algorithms import PPO, SAC, ActorCritic, OffPolicy
from elevon.settings.tables import ObservationSettings


class NetworkSet(NamedTuple):
    encoder: Network  # observations to features
    actor: Network
    critics: tuple[Network, ...]
    critic_encoder: Network  # the encoder itself, unless the critic has one of its own
    n_actions: int

    @property
    def each(self) -> tuple[Network, ...]:
        own_encoder = () if self.critic_encoder is self.encoder else (self.critic_encoder,)
        return self.encoder, self.actor, *self.critics, *own_encoder


def build_networks(
    settings: ActorCritic, leaves: tuple[Leaf, ...], observation: ObservationSettings, n_actions: int
) -> NetworkSet:
    encoder = critic_encoder = build_encoder(leaves, observation, settings.scale_inputs)
    if isinstance(settings, PPO) and not settings.shared_trunk:
        critic_encoder = build_encoder(leaves, observation, settings.scale_inputs, "critic_encoder")
    actor = build_actor(settings, encoder.size, 2 * n_actions if isinstance(settings, SAC) else n_actions)
    if isinstance(settings, OffPolicy):
        outputs = settings.value_outputs + (encoder.size if settings.prediction_weight else 0)
        critics = tuple(
            build_action_critic(settings, encoder.size, n_actions, outputs, index) for index in range(settings.critics)
        )
    else:
        critics = (build_state_critic(settings, critic_encoder.size),)
    return NetworkSet(encoder, actor, critics, critic_encoder, n_actions)
