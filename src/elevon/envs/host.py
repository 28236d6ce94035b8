"""One env, with its time limit, action repeat and pixels."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from elevon import storage
from elevon.envs import protocols
from elevon.envs.rendering import choose_headless_gl, render_frame, shrink
from elevon.errors import EnvError, StorageError
from elevon.settings.tables import ObservationSettings
from elevon.storage import Tree


class Outcome(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    success: bool | None  # None if the env does not say


@dataclass(frozen=True)
class Description:
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    episode_limit: int | None  # in the env's own steps
    wrappers: tuple[str, ...]
    keeps_state: bool = False  # whether it has a state_dict


def read_reward(reward: Any) -> float:
    try:
        return float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError) as error:
        raise EnvError(f"A reward must be one number, not {reward!r}.") from error


class Host:
    """`owned` says that Elevon built the env, and so closes it. With `show`, every step is rendered."""

    def __init__(
        self, env: Any, settings: ObservationSettings, limit: int | None, *, owned: bool, show: bool = False
    ) -> None:
        self.env, self._settings, self._limit, self._owned = env, settings, limit, owned
        self._space, self._action_space = protocols.read_spaces(env)
        self._takes_seed = protocols.takes_seed(env)
        self._elapsed = 0
        self._clips = False
        self._has_state = False  # before its first reset, an env may have nothing to put in its state_dict
        self._keepers = [
            layer
            for layer in protocols.layers(env)
            if hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")
        ]
        if settings.pixels:
            choose_headless_gl()
        self.after_step: Callable[[], object] | None = None  # called after each of the env's own steps
        if show and getattr(env, "render_mode", None) != "human":
            self.after_step = getattr(env, "render", None)

    def describe(self) -> Description:
        settings, space = self._settings, self._space
        if settings.pixels:
            frames = (settings.action_repeat,) if settings.stack_repeats else ()
            space = gymnasium.spaces.Box(0, 255, (*frames, settings.image_size, settings.image_size, 3), np.uint8)
        limit = min(filter(None, (self._limit, protocols.own_limit(self.env))), default=None)
        return Description(
            space, self._action_space, limit, protocols.transforming_wrappers(self.env), bool(self._keepers)
        )

    def reset(self, seed: int) -> Any:
        self._elapsed = 0
        observation = protocols.reset(self.env, seed, self._space, self._takes_seed)
        self._has_state = True
        return self._pixels([]) if self._settings.pixels else observation

    def step(self, action: np.ndarray) -> Outcome:
        settings, total = self._settings, 0.0
        if self._clips:
            space: Any = self._action_space
            action = np.asarray(action.clip(space.low, space.high), space.dtype)
        earlier_frames = []
        for remaining in range(settings.action_repeat - 1, -1, -1):
            self._elapsed += 1
            # The env gets a copy, since some change their action in place.
            observation, reward, terminated, truncated, info = protocols.step(
                self.env, action.copy(), self._elapsed == self._limit
            )
            total += read_reward(reward)
            if self.after_step:
                self.after_step()
            if terminated or truncated:
                break
            if remaining and settings.pixels and settings.stack_repeats:
                earlier_frames.append(self._frame())
        if settings.pixels:
            observation = self._pixels(earlier_frames)
        success = info.get("is_success")
        return Outcome(observation, total, terminated, truncated, None if success is None else bool(success))

    def clip_actions(self) -> None:
        """For actions that were not made for this env's bounds."""
        self._clips = True

    def state(self) -> Tree | None:
        """The `state_dict` of the env and of each wrapper that has one. It is whole if the env's own is among them."""
        if not (self._keepers and self._has_state):
            return None
        states = [keeper.state_dict() for keeper in self._keepers]
        try:
            storage.check_storable(states)
        except StorageError as error:
            raise EnvError(f"The env's state_dict() is not plain data. {error}") from error
        *_, innermost = protocols.layers(self.env)
        return {"layers": states, "elapsed": self._elapsed, "whole": self._keepers[-1] is innermost}

    def load_state(self, state: Tree, seed: int | None) -> bool:
        """Restore `state`, after a reset if there is a seed. False if the env cannot."""
        if len(self._keepers) != len(state["layers"]):
            return False
        if seed is not None:
            self.reset(seed)  # wrappers refuse to step before a reset
        for keeper, own in zip(self._keepers, deepcopy(state["layers"]), strict=True):
            keeper.load_state_dict(own)
        self._elapsed, self._has_state = state["elapsed"], True
        for layer in protocols.layers(self.env):
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                layer._elapsed_steps = self._elapsed
        return True

    def close(self) -> None:
        if self._owned and hasattr(self.env, "close"):
            self.env.close()

    def _frame(self) -> np.ndarray:
        return shrink(render_frame(self.env), self._settings.image_size)

    def _pixels(self, earlier_frames: list[np.ndarray]) -> np.ndarray:
        frame = self._frame()
        if not self._settings.stack_repeats:
            return frame
        return np.stack(earlier_frames + [frame] * (self._settings.action_repeat - len(earlier_frames)))
