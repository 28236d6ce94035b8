"""What Elevon knows of an env before it steps it."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorRewardWrapper

from elevon.envs import goals, protocols
from elevon.envs.safe_action import Declared, declared_safe_action
from elevon.envs.stable_baselines import VecEnvAdapter
from elevon.errors import ElevonWarning

# These leave observations and actions as they are. Of a wrapper in another process, only the name is known.
_HARMLESS = (*protocols.BOOKKEEPERS, protocols.OwnVectorWrapper, gymnasium.RewardWrapper, VectorRewardWrapper)
_HARMLESS_NAMES = {"NormalizeReward", "TransformReward", "ClipReward", "DictInfoToList", "Monitor", "VecMonitor"} | {
    wrapper.__name__ for wrapper in protocols.BOOKKEEPERS
}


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


def describe(
    env: Any,
    observation_space: gymnasium.Space[Any],
    action_space: gymnasium.Space[Any],
    limit: int | None,
    *,
    keeps_state: bool = False,
    inner_wrappers: list[str] | None = None,
) -> Description:
    names = (inner_wrappers or []) + _wrapper_names(env)
    scaler = next((name for name in names if name in ("NormalizeReward", "VecNormalize")), "")
    transforming = tuple(name for name in names if name not in _HARMLESS_NAMES)
    has_goals = goals.has_goals(env, observation_space)
    known = observation_space, action_space, limit, transforming, keeps_state, scaler
    return Description(*known, has_goals=has_goals, safe_action=declared_safe_action(env))


def describe_vector(env: VectorEnv) -> Description:
    base, inner, limit = env.unwrapped, [], protocols.own_limit(env)
    if isinstance(base, SyncVectorEnv):
        inner, limit = _wrapper_names(base.envs[0]), protocols.own_limit(base.envs[0])
    elif isinstance(base, AsyncVectorEnv):
        inner = re.findall(r"<(\w+)(?=<)", base.call("__str__")[0])[::-1]  # <Outer<Inner<Env instance>>>
        limit = base.get_attr("_max_episode_steps")[0] if "TimeLimit" in inner else limit
    elif isinstance(base, VecEnvAdapter):
        inner = base.wrapper_names()
    keeps_state = all(
        hasattr(layer, "load_state_dict") or isinstance(layer, (*protocols.BOOKKEEPERS, protocols.OwnVectorWrapper))
        for layer in protocols.layers(env)
    )
    spaces = env.single_observation_space, env.single_action_space
    return describe(env, *spaces, limit, keeps_state=keeps_state, inner_wrappers=inner)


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


def _wrapper_names(env: Any) -> list[str]:
    scalers = wrappers.NormalizeReward, wrappers.vector.NormalizeReward
    return [
        "NormalizeReward" if isinstance(wrapper, scalers) else type(wrapper).__name__
        for wrapper in list(protocols.layers(env))[-2::-1]
        if not isinstance(wrapper, _HARMLESS)
    ]
