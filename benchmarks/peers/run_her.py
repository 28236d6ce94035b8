"""Stable-Baselines3's SAC with its hindsight buffer, until it succeeds."""

import time

from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

from benchmarks.peers.job import EVALUATION_SEED
from benchmarks.peers.zoo import REACH_WITH_HINDSIGHT


def time_to_success(env: str, seed: int, episodes: int, stop_at: float, steps: int, eval_every: int) -> str:
    began = time.perf_counter()
    options = {"env_id": env, "env_kwargs": {"render_mode": "rgb_array"}}
    training = VecNormalize(make_vec_env(seed=seed, **options))
    model = SAC("MultiInputPolicy", training, replay_buffer_class=HerReplayBuffer, seed=seed, **REACH_WITH_HINDSIGHT)
    seconds = time.perf_counter() - began
    successes = [False]
    testing = VecNormalize(make_vec_env(seed=EVALUATION_SEED, **options), training=False)

    def count(step: dict, _: dict) -> None:
        if step["done"]:
            successes.append(step["info"]["is_success"])

    while sum(successes) < stop_at * episodes and model.num_timesteps < steps:
        began = time.perf_counter()
        model.learn(eval_every, reset_num_timesteps=False)
        seconds += time.perf_counter() - began
        sync_envs_normalization(training, testing)
        successes.clear()
        evaluate_policy(model, testing, episodes, callback=count)
    return f"{model.num_timesteps:,} steps, {seconds:.1f} s, at {sum(successes) / episodes:.0%}"
