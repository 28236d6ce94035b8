"""The peers' settings as their authors advise them, from the `hyperparams` folder of RL Baselines3 Zoo."""

from typing import Any

MUJOCO_TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")
ENV_KWARGS = {"Ant-v5": {"include_cfrc_ext_in_observation": False}}  # the observation of the published figures

MUJOCO_TD3: dict[str, Any] = {
    "learning_starts": 10_000,
    "noise_std": 0.1,
    "train_freq": 1,
    "gradient_steps": 1,
    "learning_rate": 1e-3,
    "batch_size": 256,
    "policy_kwargs": {"net_arch": [400, 300]},
}
MUJOCO_SAC: dict[str, Any] = {"learning_starts": 10_000}
PENDULUM_DDPG: dict[str, Any] = MUJOCO_TD3 | {"gamma": 0.98, "buffer_size": 200_000}
PENDULUM_DDPG_STEPS = 20_000

# SBX's README adds these to the zoo's settings for HalfCheetah, so that several updates share one compiled call.
SBX_BATCHING = {"train_freq": 4, "gradient_steps": 4}

# The zoo's for TQC on FetchReach, the task that PandaReach copies. It also normalises observations and rewards.
REACH_WITH_HINDSIGHT: dict[str, Any] = {
    "gamma": 0.95,
    "learning_rate": 1e-3,
    "learning_starts": 1000,
    "replay_buffer_kwargs": {"goal_selection_strategy": "future", "n_sampled_goal": 4},
    "policy_kwargs": {"net_arch": [64, 64], "n_critics": 1},
}
