"""Stable-Baselines3's `VecEnv` as a Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from elevon.envs.protocols import as_gymnasium_space


def is_vec_env(env: Any) -> bool:
    return not isinstance(env, VectorEnv) and all(hasattr(env, name) for name in ("num_envs", "step_wait", "reset"))


class VecEnvAdapter(VectorEnv):
    """A `VecEnv` starts an env's next episode within the step that ends one, and has one `done` for both endings."""

    def __init__(self, env: Any) -> None:
        self.vec_env = env
        self.num_envs = env.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = as_gymnasium_space(env.observation_space)
        self.single_action_space = as_gymnasium_space(env.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.vec_env.seed(seed)
        return self.vec_env.reset(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, dones, infos = self.vec_env.step(actions)
        done = np.array(dones, bool)
        truncated = np.zeros(self.num_envs, bool)
        infos = list(infos)
        for env in np.flatnonzero(done):
            truncated[env] = infos[env].get("TimeLimit.truncated", False)
            final = infos[env].get("terminal_observation")
            if isinstance(final, np.ndarray) and final.shape == self.observation_space.shape:
                final = final[env]  # RotorPy gives those of all its envs
            infos[env] = {"final_obs": final, "final_info": infos[env]}
        return observations, np.array(rewards), done & ~truncated, truncated, infos

    def close_extras(self, **options: Any) -> None:
        self.vec_env.close()

    def __del__(self) -> None:
        """Older Gymnasiums would close the env here, and it may be the user's."""
