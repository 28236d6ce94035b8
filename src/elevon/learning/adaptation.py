"""What DDPG makes of the rewards that a run has seen."""

import numpy as np

from elevon.algorithms.algorithm import Adapted, Batch
from elevon.experience.hindsight import ACHIEVED, has_moved
from elevon.experience.novelty import novelty
from elevon.experience.reward_profile import RewardProfile
from elevon.policy.spec import PolicySpec
from elevon.settings.algorithms import DDPG, OffPolicy


def adapts(settings: OffPolicy) -> bool:
    return isinstance(settings, DDPG) and bool(
        settings.adapt_to_rewards or settings.endless_horizon > 1 or settings.novelty or settings.idle_penalty
    )


def adapt(batches: Batch, settings: DDPG, spec: PolicySpec, profile: RewardProfile, unit: float, steps: int) -> Batch:
    """`unit` is what the batches' rewards were divided by."""
    factors = Adapted()
    if settings.adapt_to_rewards:
        # Pessimism guards against falls. Where nothing can fall, or one fall dwarfs all, it only stops the search.
        factors = Adapted(profile.evenness * (not profile.endless), profile.evenness, max(profile.usual_gain / unit, 1))
    if profile.endless and settings.gamma:
        longer_gamma = 1 - (1 - settings.gamma) / settings.endless_horizon
        factors = factors._replace(stretch=(longer_gamma / settings.gamma) ** settings.n_step - 1)
    reward, scale = batches.reward, settings.n_step * max(1 - steps / settings.bonus_decay_steps, 0)
    if weight := scale * settings.idle_penalty * bool(settings.hindsight):
        before, after = (obs[ACHIEVED][:, :, -1].reshape(reward.size, -1) for obs in (batches.obs, batches.next_obs))
        idle = ~has_moved(before, after).reshape(reward.shape) & (reward < reward.max())
        reward = reward - np.float32(weight) * idle
    if weight := scale * settings.novelty * profile.scarcity:
        newest = [batches.next_obs[leaf.name][:, :, -1].reshape(*reward.shape, -1) for leaf in spec.leaves]
        reward = reward + weight * novelty(np.concatenate(newest, axis=-1, dtype=np.float32))
    return batches._replace(reward=reward, adapted=np.tile(np.array(factors, np.float32), (len(reward), 1)))
