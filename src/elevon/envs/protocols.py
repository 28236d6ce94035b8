"""One face for Gymnasium envs, old Gym envs and `Task`s."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.vector import VectorWrapper

from elevon.errors import EnvError

_TASK_ATTRIBUTES = ("state_size", "action_size", "action_low", "action_high")

# Wrappers that change no observation, action or reward.
BOOKKEEPERS = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.RecordVideo, wrappers.HumanRendering, wrappers.vector.RecordEpisodeStatistics),
)


def read_spaces(env: Any) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """The observation space and the action space."""
    if hasattr(base := getattr(env, "unwrapped", env), "num_envs") and hasattr(base, "single_action_space"):
        raise EnvError(
            f"{type(base).__name__} has num_envs, so it steps many envs at once, but it is no gymnasium.vector."
            "VectorEnv. Make it one, which takes and gives NumPy arrays and declares its autoreset_mode."
        )
    if hasattr(env, "reset") and hasattr(env, "step"):
        if hasattr(env, "observation_space") and hasattr(env, "action_space"):
            return as_gymnasium_space(env.observation_space), as_gymnasium_space(env.action_space)
        if is_task(env):
            low, high = (np.full(env.action_size, bound, np.float64) for bound in (env.action_low, env.action_high))
            return spaces.Box(-np.inf, np.inf, (int(env.state_size),)), spaces.Box(low, high, dtype=np.float64)
    raise EnvError(
        f"A {type(env).__name__} is no env. It needs reset and step, with observation_space and action_space, "
        f"or with {', '.join(_TASK_ATTRIBUTES)}."
    )


def is_task(env: Any) -> bool:
    return not hasattr(env, "observation_space") and all(hasattr(env, name) for name in _TASK_ATTRIBUTES)


def as_gymnasium_space(space: Any) -> spaces.Space[Any]:
    """Old Gym's spaces have Gymnasium's names and attributes, but not its classes."""
    match "" if isinstance(space, spaces.Space) else type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, dtype=space.low.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Dict":
            return spaces.Dict({key: as_gymnasium_space(part) for key, part in space.spaces.items()})
        case "Tuple":
            return spaces.Tuple(map(as_gymnasium_space, space.spaces))
    return space


def first_observation(result: Any, space: spaces.Space[Any]) -> Any:
    """From what `reset` returned, with or without an info."""
    has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
    if has_info and isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict):
        has_info = _nesting(result) > _space_nesting(space)  # the dict may be the observation's own second half
    return result[0] if has_info else result


def _nesting(value: Any) -> int:
    return 1 + _nesting(value[0]) if isinstance(value, tuple) and value else 0


def _space_nesting(space: spaces.Space[Any]) -> int:
    return 1 + _space_nesting(space[0]) if isinstance(space, spaces.Tuple) and len(space) else 0


def read_reward(reward: Any) -> float:
    try:
        return float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError) as error:
        raise EnvError(f"A reward must be one number, not {reward!r}.") from error


def step(env: Any, action: Any, at_limit: bool) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """Gymnasium's five values. A lone `done` on the last allowed step is taken for the time limit."""
    try:
        result = env.step(action)
    except ValueError as error:
        if isinstance(env, gymnasium.Wrapper) and "to unpack (expected 5, got 4)" in str(error):
            raise EnvError(
                "The env's step returns old Gym's 4 values, but a Gymnasium wrapper around it needs 5. Return "
                "terminated and truncated apart, or name the env's class instead of its id."
            ) from error
        raise
    count = len(result) if isinstance(result, tuple | list) else 1
    if count == 5:
        observation, reward, terminated, truncated, info = result
        return observation, read_reward(reward), bool(terminated), bool(truncated) or at_limit, info or {}
    if count not in (3, 4):
        raise EnvError(f"The env's step must return 5 values, or an older protocol's 4 or 3, not {count}.")
    observation, reward, done = result[:3]
    info = (count == 4 and result[3]) or {}
    timed_out = bool(done) and bool(info.get("TimeLimit.truncated", at_limit))
    return observation, read_reward(reward), bool(done) and not timed_out, timed_out or at_limit, info


def unwrap(env: Any) -> list[Any]:
    """An env and all that it wraps, outermost first."""
    return [env, *unwrap(env.env)] if isinstance(env, gymnasium.Wrapper | VectorWrapper) else [env]
