"""From whatever the user calls an env to a pool of them."""

import reprlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from elevon import shell
from elevon.envs import names
from elevon.envs.description import warn_of_scaled_rewards
from elevon.envs.disturbances import DisturbedVector
from elevon.envs.host import Host
from elevon.envs.identity import maker_name
from elevon.envs.playground import PlaygroundEnv, PlaygroundEnvs, is_playground_env
from elevon.envs.pools import LocalPool, Pool, WorkerPool
from elevon.envs.rendering import has_display
from elevon.envs.seeding import GlobalDraws, SeededVector
from elevon.envs.stable_baselines import VecEnvAdapter, is_vec_env
from elevon.envs.vector import VectorPool
from elevon.errors import EnvError, SettingError
from elevon.settings.tables import EnvSettings, ObservationSettings

EnvLike = Any  # a name, a function or class that makes an env, an env, a `Task`, or a vector env

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60


def stored_env(settings: EnvSettings, command: str) -> str:
    """The env that a file names, unless building it would import code. `command` is what the user typed."""
    if not settings.id:
        raise EnvError(f"The env was an object, so it is not stored. Pass env=, or run: {command} --env FILE.py:NAME")
    if names.is_code(settings.id):
        raise EnvError(
            "The env is code, which a stored file may not load. If you trust it, pass env=, "
            f"or run: {command} {shell.flag('env', settings.id)}"
        )
    return settings.id


def describe_env(settings: EnvSettings) -> str:
    """The env's name, with all that is passed to it or added to it."""
    added = {"action_delay": settings.action_delay, "sensor_noise": settings.sensor_noise}
    values = [*settings.env_kwargs.items(), *((name, value) for name, value in added.items() if value)]
    listed = ", ".join(f"{name}={_BRIEF.repr(value)}" for name, value in values)
    return (settings.id or "(an object)") + (f" with {listed}" if listed else "")


@dataclass(frozen=True)
class Source:
    env: EnvLike
    settings: EnvSettings
    observation: ObservationSettings
    folder: Path = field(default_factory=Path.cwd)  # where a file's name is looked for, wherever an env has moved to
    advises: bool = True  # whether it warns of doubtful habits, which is for one copy of an env to do

    @classmethod
    def again(cls, env: EnvLike, settings: EnvSettings, observation: ObservationSettings) -> "Source":
        """A stored run's env. An object that is passed in its place already has its arguments."""
        return cls(env, settings if names.is_recipe(env) else replace(settings, env_kwargs={}), observation)

    @property
    def can_build(self) -> bool:
        return names.is_recipe(self.env)

    def changed(self, changes: Mapping[str, Any]) -> "Source":
        """With other settings, where they are not None. `env_kwargs` keeps the arguments that are not named."""
        given = {name: value for name, value in changes.items() if value is not None}
        given["env_kwargs"] = {**self.settings.env_kwargs, **given.get("env_kwargs", {})}
        return replace(self, settings=replace(self.settings, **given))

    def for_evaluation(self, env: EnvLike = None) -> "Source":
        """One more copy of this env, or another env, which gets only its time limit and its seeding."""
        own = self.settings
        if env is None:
            return replace(self, settings=replace(own, n_envs=1, workers=False), advises=False)
        settings = EnvSettings(max_episode_steps=own.max_episode_steps, seed_episodes=own.seed_episodes)
        return replace(self, env=env, settings=settings)

    def open(self, *, show: bool = False, ray: str | None = None) -> Pool:
        """All `n_envs` envs. With `show`, the first is rendered as it runs."""
        with ExitStack() as on_failure:
            pool = self._pool(show, ray)
            on_failure.callback(pool.close)
            pool.description = replace(pool.description, maker=maker_name(self.env))
            if self.advises:
                warn_of_scaled_rewards(pool.description)
            on_failure.pop_all()
        return pool

    def host(self, render_mode: str | None = None) -> Host:
        """One env."""
        draws = GlobalDraws(watching=self.advises)
        return self._host(self._instance(render_mode, draws), render_mode, draws)

    def _pool(self, show: bool, ray: str | None) -> Pool:
        count = self.settings.n_envs
        if show and (self.observation.pixels or (self.can_build and not has_display())):
            cause = "cannot be combined with pixels" if self.observation.pixels else "needs a display"
            raise SettingError(f"render {cause}. The setting record saves videos instead.")
        mode, further = "human" if show else None, replace(self, advises=False)
        if self.can_build and ray is not None:
            from elevon.envs import bundle, remote

            if show:
                raise SettingError("render cannot show an env on a cluster. The setting record saves videos instead.")
            self.host().close()  # building it shows which of the user's modules it needs
            away = replace(further, env=bundle.portable_name(names.anchored(self.env, self.folder)), folder=Path())
            return remote.RayPool(ray, away.host, count, bundle.pack((away.env, self.settings.env_kwargs)))
        others, workers = [further.host] * (count - 1), self.settings.workers
        if self.can_build and workers:
            return WorkerPool([partial(self.host, mode), *others], count if workers is True else workers)
        draws = GlobalDraws(watching=self.advises)
        if count > 1 and not (show or self.observation.pixels or self.observation.action_repeat > 1):
            arguments = self.settings.env_kwargs, self.settings.max_episode_steps, count
            if (
                batched := draws.call(names.build_vector, names.anchored(self.env, self.folder), *arguments)
            ) is not None:
                own = replace(self, settings=replace(self.settings, max_episode_steps=None))
                return own._vector_pool(batched, show, draws)
        first = self._instance(mode, draws)
        if isinstance(first, PlaygroundEnv) and count > 1:
            first = PlaygroundEnvs(first, count)
        if isinstance(first, VectorEnv):
            return self._vector_pool(first, show, draws)
        if not self.can_build and (count > 1 or ray or self.settings.workers):
            raise SettingError("An env that is passed as an object is never copied. Pass a function that makes one.")
        return LocalPool.build([partial(self._host, first, mode, draws), *others])

    def _instance(self, render_mode: str | None, draws: GlobalDraws) -> Any:
        settings, env = self.settings, self.env
        if self.can_build:
            mode = "rgb_array" if self.observation.pixels else render_mode
            arguments = names.anchored(env, self.folder), settings.env_kwargs, settings.max_episode_steps, mode
            env = draws.call(names.build, *arguments)
        elif settings.env_kwargs:
            raise SettingError("env_kwargs cannot apply to an env that is already built. Pass its class or its name.")
        if is_playground_env(env):
            return PlaygroundEnv(env)
        return VecEnvAdapter(env) if is_vec_env(env) else env

    def _host(self, env: Any, render_mode: str | None, draws: GlobalDraws) -> Host:
        if isinstance(env, VectorEnv):
            raise EnvError("This needs a single env, not a vector env.")
        host = Host(env, self.settings, self.observation, owned=self.can_build, draws=draws)
        if render_mode == "human" and getattr(env, "render_mode", None) != "human" and hasattr(env, "render"):
            host.after_step = lambda info: env.render()
        return host

    def _vector_pool(self, env: VectorEnv, show: bool, draws: GlobalDraws) -> Pool:
        ignored = {
            "render": show,
            "pixels": self.observation.pixels,
            "action_repeat": self.observation.action_repeat > 1,
            "max_episode_steps": self.settings.max_episode_steps,
        }
        for name in filter(ignored.get, ignored):
            raise SettingError(f"{name} cannot apply to a vector env. Pass a function that makes one env instead.")
        if self.settings.n_envs not in (1, env.num_envs):
            raise SettingError(f"n_envs is {self.settings.n_envs}, but the vector env has {env.num_envs} envs.")
        settings = self.settings
        env = SeededVector(env, draws, enabled=settings.seed_episodes)
        if settings.action_delay or np.any(settings.sensor_noise):
            env = DisturbedVector(env, settings.action_delay, settings.sensor_noise)
        return VectorPool(env, owned=self.can_build)
