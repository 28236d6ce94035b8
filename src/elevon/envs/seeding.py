"""Seeding envs that take no seed, or only some, and noticing one that draws from a generator of the process's."""

import inspect
import random
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import gymnasium
import numpy as np

from elevon.envs.protocols import unwrap
from elevon.errors import ElevonWarning

WATCHED_CALLS = 200

T = TypeVar("T")


class Seeder:
    """Resets an env or a vector env, with a seed if it can and may. Its steps go through `call`."""

    def __init__(self, env: Any, draws: "GlobalDraws", *, enabled: bool) -> None:
        self.call = draws.call
        self._env = env
        self._enabled = enabled
        self._proven = False
        self._known = _keywords(env)
        # A Gymnasium wrapper always passes `seed` and `options` on, whatever the env inside it takes.
        for inner in unwrap(env)[1:]:
            if len(known := _keywords(inner)) < 2:
                inner.reset = partial(_reset_with, inner, inner.reset, known)

    def reset(self, seed: Any, **options: Any) -> Any:
        reset = partial(_reset_with, self._env, self._env.reset, self._known, **options)
        if not self._enabled:
            return self.call(reset)
        try:
            result = self.call(partial(reset, seed=seed))
        except (AssertionError, LookupError, OverflowError, TypeError, ValueError) as error:
            if self._proven:
                raise
            result = self._without_seeds(reset, seed, error)
        self._proven = True
        return result

    def _without_seeds(self, reset: Callable[[], Any], seed: Any, refusal: Exception) -> Any:
        try:
            result = reset()
        except Exception:
            raise refusal from refusal.__cause__  # the seed was not to blame
        self._enabled = False
        warnings.warn(
            f"The env's reset failed with the seed {seed} ({refusal!r}), so it gets none, and runs will neither repeat "
            "nor resume exactly. seed_episodes = false (--no-seed-episodes) asks for that from the start.",
            ElevonWarning,
            stacklevel=2,
        )
        return result


def _keywords(env: Any) -> set[str]:
    """Which of Gymnasium's two its reset takes. Old Gym's wrappers pass any on, so there the innermost env decides."""
    reset = env.reset if isinstance(env, gymnasium.Wrapper) else getattr(env, "unwrapped", env).reset
    parameters = inspect.signature(reset).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name for name in ("seed", "options") if takes_any or name in parameters}


def _reset_with(env: Any, reset: Callable[..., Any], known: set[str], *arguments: Any, **keywords: Any) -> Any:
    seed = keywords.get("seed")
    if seed is not None and "seed" not in known:
        if callable(getattr(env, "seed", None)):
            env.seed(seed)
        elif isinstance(env, gymnasium.Env):
            gymnasium.Env.reset(env.unwrapped, seed=seed)  # which seeds its np_random
    unknown = {"seed", "options"} - known
    return reset(*arguments, **{name: value for name, value in keywords.items() if name not in unknown})


class GlobalDraws:
    """Warns once if any of the first calls that go through it moves a global generator."""

    def __init__(self, *, watching: bool) -> None:
        self._calls_left = WATCHED_CALLS if watching else 0

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if not self._calls_left:
            return function(*arguments)
        self._calls_left -= 1
        before, modules = _global_states(), len(sys.modules)
        result = function(*arguments)
        moved = [name for name, state in _global_states().items() if state != before[name]]
        # Libraries such as JAX and PyTorch draw while they are imported, which is no fault of the env's.
        if moved and not any("-packages" in str(module) for module in list(sys.modules.values())[modules:]):
            self._calls_left = 0
            warnings.warn(
                f"The env draws from the global {moved[0]}, which Elevon does not seed. So one seed may give "
                "different runs, and a resume may not be exact. Draw from self.np_random instead.",
                ElevonWarning,
                stacklevel=2,
            )
        return result


def _global_states() -> dict[str, Any]:
    _, key, *rest = np.random.get_state()  # noqa: NPY002
    return {"np.random": (np.asarray(key).tobytes(), rest), "random": random.getstate()}
