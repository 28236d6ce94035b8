"""What Elevon knows of an env before it steps it."""

import warnings
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import VectorRewardWrapper

from elevon.envs import goals, protocols
from elevon.envs.interior import Interior
from elevon.envs.safe_action import Declared, declared_safe_action
from elevon.errors import ElevonWarning

_REWARD_SCALERS = (wrappers.NormalizeReward, wrappers.vector.NormalizeReward)
# These leave observations and actions as they are.
_HARMLESS = (*protocols.BOOKKEEPERS, *_REWARD_SCALERS, gymnasium.RewardWrapper, VectorRewardWrapper)
_HARMLESS_NAMES = {"DictInfoToList", "Monitor", "VecMonitor"}


@dataclass(frozen=True)
class Description:
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    episode_limit: int | None  # in the env's own steps
    wrappers: tuple[str, ...]  # those that may change observations or actions, innermost first
    keeps_state: bool = False  # whether it has a state_dict
    reward_scaler: str = ""  # a wrapper that scales rewards by running statistics
    maker: str = ""  # the name of the class or function that built it
    has_goals: bool = False  # whether it has achieved_goal, desired_goal and compute_reward
    safe_action: Declared = ()
    can_draw: bool = False  # whether it can be filmed


def describe(
    env: Any, observation_space: gymnasium.Space[Any], action_space: gymnasium.Space[Any], limit: int | None = None
) -> Description:
    interior = Interior(env)
    found = interior.wrappers()
    scalers = [name for name, kind in found if issubclass(kind, _REWARD_SCALERS) or name == "VecNormalize"]
    return Description(
        observation_space,
        action_space,
        episode_limit=min(filter(None, (limit, interior.time_limit())), default=None),
        wrappers=tuple(name for name, kind in found if not (issubclass(kind, _HARMLESS) or name in _HARMLESS_NAMES)),
        reward_scaler=scalers[0] if scalers else "",
        has_goals=goals.has_goals(env, observation_space),
        safe_action=declared_safe_action(env),
    )


def warn_of_scaled_rewards(description: Description) -> None:
    if "NormalizeObservation" in description.wrappers:
        warnings.warn(
            "The env is wrapped in NormalizeObservation, whose statistics no policy file holds. Remove it and use "
            "Elevon's own scaling, scale_inputs, which travels with the policy.",
            ElevonWarning,
            stacklevel=3,
        )
    if description.reward_scaler:
        warnings.warn(
            f"The env is wrapped in {description.reward_scaler}, whose statistics drift and are not saved. So scores "
            "cannot be compared, the best policy may not be the best, and a resume is not exact. Remove it, and use "
            "Elevon's own scale_rewards and scale_inputs.",
            ElevonWarning,
            stacklevel=3,
        )
