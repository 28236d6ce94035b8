"""Exploration noise. Each env has a process of its own, which restarts with that env's episodes."""

import math
from collections.abc import Callable

import numpy as np

from elevon.actions import per_dimension
from elevon.errors import SettingError
from elevon.randomness import Stream, generator
from elevon.settings.algorithms import DDPG, Algorithm
from elevon.storage import Tree

# The next noise from the last one, which is zero at an episode's start. It must draw only from the generator.
NoiseFunction = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_BLOCK = 256  # draws made at once, since building a generator costs more than an env's step


class Noise:
    """Standard normal noise, which SAC and PPO scale for themselves."""

    custom: NoiseFunction | None = None

    def __init__(self, seed: int, n_envs: int, n_actions: int) -> None:
        self._seed, self._n_actions = seed, n_actions
        self._draws = [0] * n_envs
        self._last = np.zeros((n_envs, n_actions), np.float32)
        self._blocks: dict[int, tuple[tuple[Stream, int], np.ndarray]] = {}

    def restart(self, env: int) -> None:
        self._last[env] = 0

    def next(self, env: int, steps: int) -> np.ndarray:
        """The noise for an env's next action, `steps` into the run."""
        return self._draw(env, Stream.EXPLORATION)

    def uniform_action(self, env: int) -> np.ndarray:
        return self._draw(env, Stream.RANDOM_ACTIONS)

    def state(self) -> Tree:
        return {"draws": list(self._draws), "last": self._last.copy()}

    def load_state(self, state: Tree) -> None:
        self._draws, self._last[...] = list(state["draws"]), state["last"]

    def _draw(self, env: int, stream: Stream) -> np.ndarray:
        block, row = divmod(self._draws[env], _BLOCK)
        self._draws[env] += 1
        if env not in self._blocks or self._blocks[env][0] != (stream, block):
            source, shape = generator(self._seed, stream, env, block), (_BLOCK, self._n_actions)
            values = source.uniform(-1, 1, shape) if stream is Stream.RANDOM_ACTIONS else source.standard_normal(shape)
            self._blocks[env] = (stream, block), values.astype(np.float32)
        return self._blocks[env][1][row]


class ActionNoise(Noise):
    """Gaussian, Ornstein-Uhlenbeck or the user's own noise, on a schedule."""

    def __init__(self, seed: int, n_envs: int, n_actions: int, settings: DDPG, custom: NoiseFunction | None) -> None:
        super().__init__(seed, n_envs, n_actions)
        self._settings, self.custom = settings, custom
        self._mu = per_dimension("noise_mu", settings.noise_mu, n_actions).astype(np.float32)
        self._sigma = per_dimension("noise_sigma", settings.noise_sigma, n_actions).astype(np.float32)

    def restart(self, env: int) -> None:
        self._last[env] = 0 if self.custom else self._mu

    def next(self, env: int, steps: int) -> np.ndarray:
        settings = self._settings
        if self.custom:
            value = self._last[env] = self._from_user(self.custom, env)
        elif settings.exploration == "ou":
            pull = settings.noise_theta * settings.noise_dt * (self._mu - self._last[env])
            kick = math.sqrt(settings.noise_dt) * self._sigma * super().next(env, steps)
            value = self._last[env] = self._last[env] + pull + kick
        else:
            value = self._mu + self._sigma * super().next(env, steps)
        if settings.noise_final_scale == 1:
            return value
        return value * (1 + (settings.noise_final_scale - 1) * min(steps / settings.noise_decay_steps, 1))

    def _from_user(self, custom: NoiseFunction, env: int) -> np.ndarray:
        source = generator(self._seed, Stream.CUSTOM_NOISE, env, self._draws[env])
        given = custom(self._last[env].copy(), source)
        value = np.asarray(given)
        if value.dtype.kind not in "iuf" or value.size not in (1, self._n_actions) or not np.isfinite(value).all():
            raise SettingError(f"The noise function must return {self._n_actions} finite numbers, not {given!r}.")
        self._draws[env] += 1
        return np.resize(value.astype(np.float32), self._n_actions)


def build_noise(settings: Algorithm, seed: int, n_envs: int, n_actions: int, custom: NoiseFunction | None) -> Noise:
    if custom is not None and not (isinstance(settings, DDPG) and callable(custom)):
        raise SettingError("noise must be a function of (state, generator), and only DDPG takes one.")
    if isinstance(settings, DDPG):
        return ActionNoise(seed, n_envs, n_actions, settings, custom)
    return Noise(seed, n_envs, n_actions)
