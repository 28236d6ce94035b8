"""A Gymnasium vector env, in any of its three autoreset modes."""

import functools
import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from elevon import storage
from elevon.envs import goals, protocols
from elevon.envs.description import describe_vector
from elevon.envs.host import Outcome
from elevon.envs.info import VectorInfo, read_success
from elevon.envs.pools import Pool
from elevon.envs.steps import Observations, Steps
from elevon.errors import ElevonWarning, EnvError, StorageError
from elevon.spaces.actions import Packing, read_packing
from elevon.spaces.observations import Leaf, Leaves
from elevon.storage import Tree


class _Batch(Observations):
    """Some rows of a vector env's observation. `final` replaces those of envs that have reset in the same step."""

    def __init__(self, envs: np.ndarray, size: int, batch: Any, final: Mapping[int, Any] | None = None) -> None:
        self.envs, self._size, self._batch, self._final = envs, size, batch, final or {}

    def __getitem__(self, env: int) -> Any:
        return self._final[env] if env in self._final else _map_arrays(lambda rows: rows[env].copy(), self._batch)

    def frames(self, leaves: tuple[Leaf, ...]) -> Leaves:
        return {leaf.name: self._rows(leaf) for leaf in leaves}

    def _rows(self, leaf: Leaf) -> np.ndarray:
        try:
            rows = _batched(leaf, self._size).take(self._batch)
        except EnvError:  # to name the env, or to pass over one that is idle
            return np.array([self._take(leaf, env) for env in self], leaf.dtype)
        for env in self._final:
            rows[env] = self._take(leaf, env)
        return rows if len(self.envs) == self._size else rows.take(self.envs, axis=0)


class VectorPool(Pool):
    def __init__(self, env: VectorEnv, *, owned: bool) -> None:
        self.env, self._owned, self.size = env, owned, env.num_envs
        self._mode, self.description = protocols.autoreset_mode(env), describe_vector(env)
        self._seeds_each = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self._info = VectorInfo(self.size)
        self._started = False
        self._idle = np.ones(self.size, bool)
        self._fresh = np.zeros(self.size, bool)  # idle envs that have begun an episode, whose observation is in
        self._latest: Any = None
        self._may_reuse_arrays = self._seeds_each and self._mode is AutoresetMode.SAME_STEP

    @functools.cached_property
    def _packing(self) -> Packing:
        return read_packing(self.description.action_space)

    def reset(self, seeds: Mapping[int, int]) -> Observations:
        asked = np.zeros(self.size, bool)
        asked[list(seeds)] = True
        if not self._started or self._mode is AutoresetMode.DISABLED:
            every_seed: Any = [seeds.get(env) for env in range(self.size)] if self._seeds_each else seeds[min(seeds)]
            options = {"reset_mask": asked.copy()} if self._started else None
            self._latest = _map_arrays(np.asarray, self.env.reset(seed=every_seed, options=options)[0])
            self._fresh[:] = self._started = True
        ready = np.flatnonzero(asked & self._fresh)
        self._idle[ready] = self._fresh[ready] = False
        return _Batch(ready, self.size, self._latest)

    def step(self, actions: np.ndarray) -> Steps:
        before = _map_arrays(np.array, self._latest) if self._may_reuse_arrays else None
        batch, reward, terminated, truncated, info = self.env.step(self._packing.unpack(actions.copy()))
        self._latest = _map_arrays(np.asarray, batch)
        reward = np.array(reward, np.float64).reshape(self.size)
        terminated, truncated = (np.array(flags, bool).reshape(self.size) for flags in (terminated, truncated))
        envs, over = np.flatnonzero(~self._idle), (terminated | truncated) & ~self._idle
        ended, same_step = np.flatnonzero(over).tolist(), self._mode is AutoresetMode.SAME_STEP
        self._fresh = over.copy() if same_step else self._idle.copy()  # the default mode spends a step on the reset
        info = _map_arrays(_in_numpy, info) if isinstance(info, Mapping) else info
        self._info.add(info, ~self._idle)
        self._idle |= over
        means = {env: self._info.take(env) for env in ended}
        final = {env: _own_info(info, env)["final_obs"] for env in ended} if same_step else {}
        if final and self._may_reuse_arrays:
            self._check_final(ended[0], final[ended[0]], before)
        observations = _Batch(envs, self.size, self._latest, final)

        def outcome(env: int) -> Outcome:
            said = _own_info(info, env)
            success = read_success(said.get("final_info", {}) if env in final else said)
            ending = bool(terminated[env]), bool(truncated[env])
            return Outcome(observations[env], reward.item(env), *ending, success, means.get(env, {}))

        return Steps(observations, reward[envs], terminated[envs], ended, outcome)

    def compute_goals(self, name: str, achieved: np.ndarray, desired: np.ndarray, batched: bool) -> np.ndarray | None:
        return goals.compute(self.env, name, achieved, desired, batched)

    def state(self) -> Tree | None:
        """For an env that `keeps_state`, once it has been reset."""
        if not self._started:
            return None
        layers = [keeper.state_dict() for keeper in self._keepers()]
        try:
            storage.check_storable(layers)
        except StorageError as error:
            raise EnvError(f"The env's state_dict() is not plain data. {error}") from error
        own = {"idle": self._idle.copy(), "fresh": self._fresh.copy(), "latest": _map_arrays(np.array, self._latest)}
        return own | {"layers": layers, "info": self._info.state()}

    def load_state(self, state: Tree) -> bool:
        """False if the env cannot."""
        if not self.description.keeps_state or len(self._keepers()) != len(state["layers"]):
            return False
        self.env.reset(seed=0)  # wrappers refuse to step before a reset
        for keeper, own in zip(self._keepers(), deepcopy(state["layers"]), strict=True):
            keeper.load_state_dict(own)
        self._idle[:], self._fresh[:], self._latest, self._started = (
            state["idle"],
            state["fresh"],
            state["latest"],
            True,
        )
        self._info.load_state(state["info"])
        return True

    def abandon(self) -> None:
        self._started, self._idle[:], self._info = False, True, VectorInfo(self.size)

    def close(self) -> None:
        if self._owned:
            self.env.close()

    def _keepers(self) -> list[Any]:
        return [layer for layer in protocols.layers(self.env) if hasattr(layer, "load_state_dict")]

    def _check_final(self, env: int, final: Any, before: Any) -> None:
        """Gymnasium keeps a final observation without copying it, so an env's reset can overwrite it."""
        fresh, previous = (_Batch(np.zeros(0), self.size, batch)[env] for batch in (self._latest, before))
        if _equal(previous, fresh):
            return  # it may never change
        self._may_reuse_arrays = False
        if _equal(final, fresh):
            warnings.warn(
                "An episode's final observation equals the next one's first. If the envs return one array again and "
                "again, their reset has overwritten it: return a copy, or use the default autoreset mode.",
                ElevonWarning,
                stacklevel=2,
            )


@functools.lru_cache(maxsize=256)
def _batched(leaf: Leaf, size: int) -> Leaf:
    return replace(leaf, shape=(size, *leaf.shape))


def _map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _map_arrays(function, part) for key, part in batch.items()}
    return tuple(_map_arrays(function, part) for part in batch) if isinstance(batch, tuple) else function(batch)


def _in_numpy(value: Any) -> Any:
    """Indexing another library's array, once for each env that ends, would cost more than all the rest."""
    return np.asarray(value) if hasattr(value, "__dlpack__") else value


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping):
        return all(_equal(first[key], second[key]) for key in first)
    return all(map(_equal, first, second)) if isinstance(first, tuple) else np.array_equal(first, second)


def _own_info(info: Any, env: int) -> dict[str, Any]:
    """A vector env's info has an entry for every env under each key, and a mask of those that gave one."""
    if isinstance(info, list | np.ndarray):  # as DictInfoToList gives it
        return info[env] or {}
    given = (key for key in info if not str(key).startswith("_") and (f"_{key}" not in info or info[f"_{key}"][env]))
    return {key: _own_value(info[key], env) for key in given}


def _own_value(values: Any, env: int) -> Any:
    if isinstance(values, Mapping):
        return _own_info(values, env)
    return values[env] if isinstance(values, list) or np.ndim(values) else values
