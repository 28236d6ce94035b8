"""A Gymnasium vector env, in any of its three autoreset modes."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from elevon.envs import goals
from elevon.envs.adapters import BatchedEnv
from elevon.envs.description import describe
from elevon.envs.info import Info, read_columns, read_numbers
from elevon.envs.seeding import Seeder
from elevon.envs.snapshots import Snapshots
from elevon.envs.steps import Observations, Steps, map_arrays
from elevon.errors import ElevonWarning
from elevon.spaces.actions import read_packing
from elevon.storage import Tree


class Vector(BatchedEnv):
    """`owned` says that Elevon built the env, and so closes it."""

    separate = False

    def __init__(self, env: VectorEnv, seeder: Seeder, owned: bool) -> None:
        self._env = env
        self._seeder = seeder
        self._owned = owned
        self._packing = read_packing(env.single_action_space)
        self._snapshots = Snapshots(env)
        self._seeds_each = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        # The attribute comes first: vector envs of one class can share, and so overwrite, their metadata.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._may_reuse_arrays = self._seeds_each and self._mode is AutoresetMode.SAME_STEP
        self._previous: Any = None
        self.size = env.num_envs
        self.autoresets = self._mode is not AutoresetMode.DISABLED
        self.innermost = getattr(env.unwrapped, "vec_env", env.unwrapped)  # a VecEnv gets an adapter each time
        description = describe(env, env.single_observation_space, env.single_action_space)
        self.description = replace(description, keeps_state=self._snapshots.covers_env)

    def reset(self, seeds: Mapping[int, int], *, first: bool) -> Observations:
        envs = np.array(sorted(seeds))
        seed = [seeds.get(env) for env in range(self.size)] if self._seeds_each else seeds[min(seeds)]
        options = None if first else {"reset_mask": np.isin(np.arange(self.size), envs)}
        if first:
            self._snapshots.before_reset(0)
        return Observations(envs, {}, self._read(self._seeder.reset(seed, options=options)[0]), self.size)

    def step(self, actions: np.ndarray, envs: np.ndarray) -> Steps:
        previous = self._previous
        sent = self._packing.unpack(actions[0].copy())
        batch, reward, terminated, truncated, info = self._seeder.call(self._env.step, sent)
        batch = self._read(batch)
        reward = np.asarray(reward, np.float64).reshape(self.size)[envs]
        terminated = np.asarray(terminated, bool).reshape(self.size)[envs]
        truncated = np.asarray(truncated, bool).reshape(self.size)[envs]
        over = np.flatnonzero(terminated | truncated)
        ended = dict(zip(envs[over].tolist(), truncated[over].tolist(), strict=True))
        running = np.zeros(self.size, bool)
        running[envs] = True
        if self._mode is AutoresetMode.SAME_STEP:
            final = {env: _final_observation(info, env) for env in ended}
            restarted = list(ended)
        else:  # the default mode spends a step on the reset
            final = {}
            restarted = np.flatnonzero(~running).tolist()
        if final and self._may_reuse_arrays:
            self._check_final(restarted[0], final[restarted[0]], previous, batch)
        observations = Observations(envs, final, batch, self.size)
        return Steps(observations, reward, terminated, ended, _read_info(info, running), restarted)

    def compute_goals(self, *arguments: Any) -> np.ndarray | None:
        return goals.compute(self._env, *arguments)

    def snapshots(self) -> dict[int, Tree | None]:
        return {0: self._snapshots.take(between_episodes=False)}

    def restore(self, snapshots: Mapping[int, Tree | None], seeds: Mapping[int, int]) -> set[int]:
        snapshot = snapshots[0]
        if not (snapshot and snapshot["whole"] and len(self._snapshots.keepers) == len(snapshot["layers"])):
            return set()
        self.reset(dict.fromkeys(range(self.size), 0), first=True)  # wrappers refuse to step before a reset
        self._snapshots.restore(snapshot)
        return set(range(self.size))

    def close(self) -> None:
        if self._owned:
            self._env.close()

    def _read(self, batch: Any) -> Any:
        if self._may_reuse_arrays:
            self._previous = map_arrays(np.array, batch)
        return map_arrays(np.asarray, batch)

    def _check_final(self, env: int, final: Any, *batches: Any) -> None:
        """Gymnasium keeps a final observation without copying it, so an env's reset can overwrite it."""
        previous, fresh = (map_arrays(lambda rows: rows[env], batch) for batch in batches)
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


def _read_info(info: Any, running: np.ndarray) -> Info:
    """An env that has reset in the same step has its own under `final_info`, and the rest is the reset's."""
    if not isinstance(info, Mapping):  # one for each env, as DictInfoToList gives it
        listed = {env: info[env] or {} for env in np.flatnonzero(running).tolist() if len(info)}
        return Info({env: [read_numbers(said.get("final_info", said))] for env, said in listed.items()})
    if "_final_info" not in info:
        return Info({}, read_columns(info, running))
    restarted = np.asarray(info["_final_info"])
    columns = read_columns(info, running & ~restarted)
    for name, column in read_columns(info["final_info"], running & restarted).items():
        columns[name] = np.where(restarted, column, columns.get(name, np.nan))
    return Info({}, columns)


def _final_observation(info: Any, env: int) -> Any:
    if not isinstance(info, Mapping):
        return info[env]["final_obs"]
    return map_arrays(lambda rows: rows[env], info["final_obs"])


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping):
        return all(_equal(first[key], second[key]) for key in first)
    return all(map(_equal, first, second)) if isinstance(first, tuple) else np.array_equal(first, second)
