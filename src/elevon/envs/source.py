"""From whatever the user calls an env to a pool of them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gymnasium.vector import VectorEnv

from elevon import shell
from elevon.envs import names
from elevon.envs.host import Host
from elevon.envs.pools import LocalPool, Pool, WorkerPool
from elevon.envs.rendering import has_display
from elevon.envs.vector import VectorPool
from elevon.errors import EnvError, SettingError
from elevon.settings.tables import EnvSettings, ObservationSettings

EnvLike = Any  # a name, a function or class that makes an env, an env, a `Task`, or a vector env


def stored_env(settings: EnvSettings, command: str) -> str:
    """The env that a file names, unless building it would import code. `command` is what the user typed."""
    if not settings.id:
        raise EnvError(
            f"The env, or one of its arguments, was an object, so it is not stored. "
            f"Pass env=, or run: {command} --env FILE.py:NAME"
        )
    if names.is_code(settings.id):
        raise EnvError(
            "The env is code, which a stored file may not load. If you trust it, pass env=, "
            f"or run: {command} {shell.flag('env', settings.id)}"
        )
    return settings.id


@dataclass(frozen=True)
class Source:
    env: EnvLike
    settings: EnvSettings
    observation: ObservationSettings

    @classmethod
    def again(cls, env: EnvLike, settings: EnvSettings, observation: ObservationSettings) -> "Source":
        """A stored run's env. An object that is passed in its place already has its arguments."""
        return cls(env, settings if names.is_recipe(env) else replace(settings, env_kwargs={}), observation)

    @property
    def can_build(self) -> bool:
        return names.is_recipe(self.env)

    def open(self, *, show: bool = False, ray: str | None = None) -> Pool:
        """All `n_envs` envs. With `show`, the first is rendered as it runs."""
        count = self.settings.n_envs
        if show and (self.observation.pixels or (self.can_build and not has_display())):
            cause = "cannot be combined with pixels" if self.observation.pixels else "needs a display"
            raise SettingError(f"render {cause}. The setting record saves videos instead.")
        modes = ["human" if show and env == 0 else None for env in range(count)]
        if self.can_build and ray is not None:
            from elevon.envs import bundle, remote

            if show:
                raise SettingError("render cannot show an env on a cluster. The setting record saves videos instead.")
            self.host().close()  # building it shows which of the user's modules it needs
            away = replace(self, env=bundle.portable_name(self.env))
            return remote.RayPool(ray, away.host, count, bundle.pack(self.settings.env_kwargs.values()))
        if self.can_build and self.settings.workers:
            factories: list[Callable[[], Host]] = [partial(self.host, mode) for mode in modes]
            return WorkerPool(factories)
        first = self._instance(modes[0])
        if isinstance(first, VectorEnv):
            return self._vector_pool(first, show)
        if not self.can_build and (count > 1 or ray or self.settings.workers):
            raise SettingError("An env that is passed as an object is never copied. Pass a function that makes one.")
        with ExitStack() as on_failure:
            hosts = []
            for env, mode in enumerate(modes):
                hosts.append(self.host(mode) if env else self._host(first, mode))
                on_failure.callback(hosts[-1].close)
            if len({id(host.env) for host in hosts}) < count:
                raise EnvError("The env's function returns the same object each time, so n_envs must be 1.")
            on_failure.pop_all()
        return LocalPool(hosts)

    def host(self, render_mode: str | None = None) -> Host:
        """One env."""
        return self._host(self._instance(render_mode), render_mode)

    def _instance(self, render_mode: str | None) -> Any:
        settings = self.settings
        if self.can_build:
            mode = "rgb_array" if self.observation.pixels else render_mode
            return names.build(self.env, settings.env_kwargs, settings.max_episode_steps, mode)
        if settings.env_kwargs:
            raise SettingError("env_kwargs cannot apply to an env that is already built. Pass its class or its name.")
        return self.env

    def _host(self, env: Any, render_mode: str | None) -> Host:
        if isinstance(env, VectorEnv):
            raise EnvError("This needs a single env, not a vector env.")
        limit = self.settings.max_episode_steps
        return Host(env, self.observation, limit, owned=self.can_build, show=render_mode == "human")

    def _vector_pool(self, env: VectorEnv, show: bool) -> Pool:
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
        return VectorPool(env, owned=self.can_build)
