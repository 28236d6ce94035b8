"""One env, with its time limit, action repeat, pixels and disturbances."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from elevon.envs import goals, protocols
from elevon.envs.description import Description, describe
from elevon.envs.disturbances import Delay, SensorNoise
from elevon.envs.info import InfoMeans, read_success
from elevon.envs.rendering import prepare_headless, render_frame, shrink
from elevon.envs.seeding import GlobalDraws, Seeder
from elevon.envs.snapshots import Snapshots
from elevon.errors import SettingError
from elevon.settings.tables import EnvSettings, ObservationSettings
from elevon.spaces.actions import Packing, read_packing
from elevon.storage import Tree


class Outcome(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    success: bool | None  # None if the env does not say
    info: Mapping[str, float] = {}  # on an episode's last step, its means


class Host:
    """`owned` says that Elevon built the env, and so closes it. `draws` watches it for use of a global generator."""

    def __init__(
        self,
        env: Any,
        settings: EnvSettings,
        observation: ObservationSettings,
        *,
        owned: bool,
        draws: GlobalDraws,
    ) -> None:
        self.env, self._settings, self._limit, self._owned = env, observation, settings.max_episode_steps, owned
        self._space, self._action_space = protocols.read_spaces(env)
        self._seeder, self._draws = Seeder(env, enabled=settings.seed_episodes), draws
        self._snapshots = Snapshots(env)
        self._delay = Delay(settings.action_delay, self._packing.space) if settings.action_delay else None
        self._noise = SensorNoise(settings.sensor_noise, self._space) if np.any(settings.sensor_noise) else None
        self._elapsed, self._means, self._over, self._clips = 0, InfoMeans(), False, False
        self.after_step: Callable[[Mapping[str, Any]], object] | None = None  # gets the info of each of the env's steps
        if observation.pixels:
            if self._noise:
                raise SettingError("sensor_noise cannot be combined with pixels, which replace the observation.")
            prepare_headless()

    @cached_property
    def _packing(self) -> Packing:
        return read_packing(self._action_space)

    def describe(self) -> Description:
        settings, space = self._settings, self._space
        if settings.pixels:
            frames = (settings.action_repeat,) if settings.stack_repeats else ()
            space = gymnasium.spaces.Box(0, 255, (*frames, settings.image_size, settings.image_size, 3), np.uint8)
        limit = min(filter(None, (self._limit, protocols.own_limit(self.env))), default=None)
        return describe(self.env, space, self._action_space, limit, keeps_state=bool(self._snapshots.keepers))

    def reset(self, seed: int) -> Any:
        self._snapshots.before_reset(seed)
        self._elapsed, self._means, self._over = 0, InfoMeans(), False
        observation = protocols.first_observation(self._draws.call(self._seeder.reset, seed), self._space)
        if self._delay:
            self._delay.restart()
        if self._noise:
            self._noise.restart(seed)
            return self._noise.add(observation)
        return self._pixels([]) if self._settings.pixels else observation

    def step(self, action: np.ndarray) -> Outcome:
        """`action` is packed."""
        settings, total = self._settings, 0.0
        if self._clips:
            space = self._packing.space
            action = np.asarray(action.clip(space.low, space.high), space.dtype)
        earlier_frames = []
        for remaining in range(settings.action_repeat - 1, -1, -1):
            self._elapsed += 1
            sent = self._delay.swap(action) if self._delay else action.copy()  # some envs change theirs in place
            observation, reward, terminated, truncated, info = self._draws.call(
                protocols.step, self.env, self._packing.unpack(sent), self._elapsed == self._limit
            )
            total += protocols.read_reward(reward)
            if info:
                self._means.add(info)
            if self.after_step:
                self.after_step(info)
            if terminated or truncated:
                break
            if remaining and settings.pixels and settings.stack_repeats:
                earlier_frames.append(self._frame())
        if settings.pixels:
            observation = self._pixels(earlier_frames)
        elif self._noise:
            observation = self._noise.add(observation)
        self._over = terminated or truncated
        means = self._means.take() if self._over else {}
        return Outcome(observation, total, terminated, truncated, read_success(info) if info else None, means)

    def clip_actions(self) -> None:
        """For actions that were not made for this env's bounds."""
        self._clips = True

    def info_means(self) -> dict[str, float]:
        """Those of an episode that is given up."""
        return self._means.take()

    def compute_goals(self, *arguments: Any) -> np.ndarray | None:
        return goals.compute(self.env, *arguments)

    def picture(self) -> np.ndarray:
        return render_frame(self.env, self._settings.camera)

    def state(self) -> Tree | None:
        """The `state_dict` of the env and of each wrapper that has one. Unless it is `whole`, it needs a replay too."""
        if (snapshot := self._snapshots.take(between_episodes=self._over)) is None:
            return None
        own = {
            "elapsed": self._elapsed,
            "info": self._means.totals,
            "delayed": self._delay and self._delay.queue,
            "noise": self._noise and self._noise.generator.bit_generator.state,
        }
        return deepcopy(own) | snapshot

    def load_state(self, state: Tree, seed: int | None) -> bool:
        """Restore `state`, after a reset if there is a seed. False if the env cannot."""
        if len(self._snapshots.keepers) != len(state["layers"]):
            return False
        if seed is not None:
            self.reset(seed)  # wrappers refuse to step before a reset
        self._snapshots.restore(state)
        self._elapsed, self._means.totals = state["elapsed"], deepcopy(state.get("info", {}))
        if self._delay:
            self._delay.queue = deepcopy(state["delayed"])
        if self._noise:
            self._noise.generator.bit_generator.state = state["noise"]
        for layer in protocols.layers(self.env):
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                layer._elapsed_steps = self._elapsed
        return True

    def close(self) -> None:
        if self._owned and hasattr(self.env, "close"):
            self.env.close()

    def _frame(self) -> np.ndarray:
        side = self._settings.image_size
        return shrink(render_frame(self.env, self._settings.camera, side), side)

    def _pixels(self, earlier_frames: list[np.ndarray]) -> np.ndarray:
        frame = self._frame()
        if not self._settings.stack_repeats:
            return frame
        return np.stack(earlier_frames + [frame] * (self._settings.action_repeat - len(earlier_frames)))
