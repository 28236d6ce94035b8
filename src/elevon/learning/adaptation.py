"""What DDPG makes of the rewards that a run has seen."""

import numpy as np

from elevon.algorithms.algorithm import Adapted, Batch
from elevon.experience.goal_rewards import ACHIEVED
from elevon.experience.hindsight import has_moved
from elevon.experience.memory import Memory
from elevon.experience.novelty import novelty
from elevon.experience.reward_profile import RewardProfile
from elevon.policy.spec import PolicySpec
from elevon.settings.algorithms import DDPG, OffPolicy
from elevon.settings.schedules import linear_schedule


class Adaptation:
    """`profile` is for the learner's memory to fill."""

    def __init__(self, settings: DDPG, spec: PolicySpec) -> None:
        self._settings = settings
        self._leaves = spec.leaves
        self.profile = RewardProfile()
        self.sets_unit = settings.adapt_to_rewards and settings.scale_rewards

    @classmethod
    def of(cls, settings: OffPolicy, spec: PolicySpec) -> "Adaptation | None":
        if isinstance(settings, DDPG) and (
            settings.adapt_to_rewards or settings.endless_horizon > 1 or settings.novelty or settings.idle_penalty
        ):
            return cls(settings, spec)
        return None

    def apply(self, batches: Batch, memory: Memory, unit: float, *, sparse_goals: bool) -> Batch:
        """`unit` is what the rewards were divided by. Only with `sparse_goals` do they tell which steps idle."""
        settings = self._settings
        reward = batches.reward
        scale = settings.n_step * linear_schedule(memory.steps, 0, settings.bonus_decay_steps)
        if sparse_goals and (weight := scale * settings.idle_penalty):
            reward = reward - np.float32(weight) * _idle(batches)
        if weight := scale * settings.novelty * self.profile.scarcity:
            tame = memory.inputs.tamed({leaf.name: batches.next_obs[leaf.name][:, :, -1] for leaf in self._leaves})
            newest = [frames.reshape(*reward.shape, -1) for frames in tame.values()]
            reward = reward + weight * novelty(np.concatenate(newest, axis=-1, dtype=np.float32))
        factors = np.array(self._factors(unit), np.float32)
        return batches._replace(reward=reward, adapted=np.tile(factors, (len(reward), 1)))

    def _factors(self, unit: float) -> Adapted:
        settings = self._settings
        profile = self.profile
        factors = Adapted()
        if settings.adapt_to_rewards:
            # Pessimism guards against falls. Where nothing can fall, or one fall dwarfs all, it only stops the search.
            pessimism = 0 if profile.endless else profile.evenness
            factors = Adapted(pessimism, auxiliary=profile.evenness, huber_reach=max(profile.usual_gain / unit, 1))
        if profile.endless and settings.gamma:
            longer_gamma = 1 - (1 - settings.gamma) / settings.endless_horizon
            factors = factors._replace(reward_centring=(longer_gamma / settings.gamma) ** settings.n_step - 1)
        return factors


def _idle(batches: Batch) -> np.ndarray:
    """The steps that neither move the achieved goal nor get the best reward."""
    reward = batches.reward
    before, after = (obs[ACHIEVED][:, :, -1].reshape(reward.size, -1) for obs in (batches.obs, batches.next_obs))
    return ~has_moved(before, after).reshape(reward.shape) & (reward < reward.max())
