"""A user's own Gymnasium vector env, in any of its three autoreset modes."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from elevon.envs import protocols
from elevon.envs.host import Description, Outcome
from elevon.envs.pools import Pool


class VectorPool(Pool):
    def __init__(self, env: VectorEnv, *, owned: bool) -> None:
        self.env, self._owned, self.size = env, owned, env.num_envs
        base = env.unwrapped
        # The attribute comes first: vector envs of one class can share, and so overwrite, their metadata.
        mode = getattr(base, "autoreset_mode", env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._mode = AutoresetMode(mode)
        self._seeds_each = isinstance(base, SyncVectorEnv | AsyncVectorEnv)
        inner = base.envs[0] if isinstance(base, SyncVectorEnv) else None
        wrappers = protocols.transforming_wrappers(inner) + protocols.transforming_wrappers(env)
        limit = protocols.own_limit(inner or env)
        self.description = Description(env.single_observation_space, env.single_action_space, limit, wrappers)
        self._started = False
        self._fresh: dict[int, Any] = {}  # first observations of episodes that the env began by itself
        self._actions: Any = None

    def reset(self, seeds: Mapping[int, int]) -> dict[int, Any]:
        if not self._started or self._mode is AutoresetMode.DISABLED:
            every_seed: Any = [seeds.get(env) for env in range(self.size)] if self._seeds_each else seeds[min(seeds)]
            mask = np.array([env in seeds for env in range(self.size)])
            observations, _ = self.env.reset(seed=every_seed, options={"reset_mask": mask} if self._started else None)
            self._fresh, self._started = dict(enumerate(self._each(observations))), True
        return {env: self._fresh.pop(env) for env in seeds if env in self._fresh}

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]:
        if self._actions is None:
            self._actions = np.stack([next(iter(actions.values()))] * self.size)
        for env, action in actions.items():
            self._actions[env] = action
        batch, rewards, terminated, truncated, info = self.env.step(self._actions.copy())
        outcomes, self._fresh = {}, {}
        for env, observation in enumerate(self._each(batch)):
            if env not in actions:  # the default mode spends this step on the reset
                self._fresh[env] = observation
                continue
            said = info
            if self._mode is AutoresetMode.SAME_STEP and (terminated[env] or truncated[env]):
                self._fresh[env], observation = observation, info["final_obs"][env]
                said = info.get("final_info", {})
            success = bool(said["is_success"][env]) if _reports(said, "is_success", env) else None
            ending = bool(terminated[env]), bool(truncated[env])
            outcomes[env] = Outcome(observation, float(rewards[env]), *ending, success)
        return outcomes

    def abandon(self) -> None:
        self._started = False

    def close(self) -> None:
        if self._owned:
            self.env.close()

    def _each(self, observations: Any) -> list[Any]:
        return list(iterate(self.env.observation_space, deepcopy(observations)))


def _reports(info: Mapping[str, Any], key: str, env: int) -> bool:
    """A vector env's info has an entry for every env, and a mask of those that gave one."""
    return key in info and (f"_{key}" not in info or bool(info[f"_{key}"][env]))
