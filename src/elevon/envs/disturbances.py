"""`action_delay` and `sensor_noise`: two faults of real hardware, added to any env from outside."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from elevon.envs.protocols import OwnVectorWrapper, autoreset_mode
from elevon.errors import SettingError
from elevon.randomness import Stream, generator
from elevon.spaces.actions import read_packing
from elevon.spaces.observations import KeyPath, read_space, walk


class Delay:
    """Packed actions under way, for one env or a batch. Until the first arrives, the env gets the nearest to zero."""

    def __init__(self, steps: int, space: Any) -> None:
        self._idle = np.zeros(space.shape, space.dtype).clip(space.low, space.high)
        self.queue = [self._idle] * steps

    def restart(self, envs: np.ndarray | None = None) -> None:
        """`envs` marks those of a batch whose episodes begin."""
        where = True if envs is None else envs.reshape(-1, *[1] * (self._idle.ndim - 1))
        self.queue = [np.where(where, self._idle, action).astype(self._idle.dtype) for action in self.queue]

    def swap(self, action: np.ndarray) -> np.ndarray:
        self.queue.append(action.copy())
        return self.queue.pop(0)


class SensorNoise:
    """Gaussian noise on every value that is a float, in the observation's own units."""

    def __init__(self, spread: float | tuple[float, ...], space: spaces.Space[Any]) -> None:
        read_space(space)  # which refuses what cannot be walked
        boxes = {path: part for path, part in walk(space) if isinstance(part, spaces.Box) and part.dtype.kind == "f"}
        sizes = [part.low.size for part in boxes.values()]
        if not sum(sizes):
            raise SettingError("sensor_noise is added to floats, and this observation has none.")
        if np.size(spread) not in (1, sum(sizes)):
            raise SettingError(
                f"sensor_noise has {np.size(spread)} numbers; give one, or one for each of the {sum(sizes)} floats "
                "that the env observes."
            )
        each = np.split(np.broadcast_to(spread, sum(sizes)), np.cumsum(sizes)[:-1])
        self._spreads = {path: own.reshape(part.shape) for (path, part), own in zip(boxes.items(), each, strict=True)}
        self.restart(0)

    def restart(self, seed: int) -> None:
        self.generator = generator(seed, Stream.SENSOR_NOISE)

    def add(self, observation: Any, batch: tuple[int, ...] = ()) -> Any:
        for path, spread in self._spreads.items():
            observation = _added(observation, path, spread * self.generator.standard_normal(batch + spread.shape))
        return observation


def _added(value: Any, path: KeyPath, noise: np.ndarray) -> Any:
    """A copy with noise at `path`. What does not fit its space is left for the usual check to explain."""
    try:
        if not path:
            return np.asarray(value) + noise.reshape(np.shape(value))
        copy = dict(value) if hasattr(value, "keys") else dict(enumerate(value))
        copy[path[0]] = _added(copy[path[0]], path[1:], noise)
    except (LookupError, TypeError, ValueError):
        return value
    return copy if hasattr(value, "keys") else tuple(copy.values())


class DisturbedVector(OwnVectorWrapper):
    def __init__(self, env: VectorEnv, delay: int, spread: Any) -> None:
        super().__init__(env)
        self._packing = read_packing(env.single_action_space)
        self._delay = Delay(delay, batch_space(self._packing.space, env.num_envs)) if delay else None
        self._noise = SensorNoise(spread, env.single_observation_space) if np.any(spread) else None
        self._mode, self._ended = autoreset_mode(env), np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        chosen = (options or {}).get("reset_mask")  # before the env, which takes it out
        observations, info = self.env.reset(seed=seed, options=options)
        self._ended = np.zeros_like(self._ended)
        if self._delay:
            self._delay.restart(chosen)
        if self._noise and chosen is None:
            self._noise.restart(int(np.ravel(seed)[0] or 0))
        return self._observed(observations), info

    def step(self, actions: Any) -> Any:
        if self._delay:
            actions = self._packing.unpack(self._delay.swap(self._packing.pack(actions, (self.num_envs,))))
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended_before, self._ended = self._ended, np.logical_or(terminated, truncated)
        restarted = ended_before if self._mode is AutoresetMode.NEXT_STEP else self._ended
        if self._delay and restarted.any():
            self._delay.restart(restarted)
        for env in np.flatnonzero(self._ended) if self._mode is AutoresetMode.SAME_STEP else ():
            holder, key = (info["final_obs"], env) if isinstance(info, Mapping) else (info[env], "final_obs")
            holder[key] = self._noise.add(holder[key]) if self._noise else holder[key]
        return self._observed(observations), rewards, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        noise = self._noise and self._noise.generator.bit_generator.state
        return {"ended": np.array(self._ended), "delayed": self._delay and list(self._delay.queue), "noise": noise}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ended = state["ended"]
        if self._delay:
            self._delay.queue = list(state["delayed"])
        if self._noise:
            self._noise.generator.bit_generator.state = state["noise"]

    def _observed(self, observations: Any) -> Any:
        return self._noise.add(observations, (self.num_envs,)) if self._noise else observations
