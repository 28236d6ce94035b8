"""Does `ppo-depth-gru`, as published, fit one fixed rollout's values and advantages on a CPU?

python benchmarks/depth_gru_fit.py
"""

import argparse
import time

import gymnasium
import jax
import numpy as np

import elevon
from elevon.algorithms.algorithm import RolloutBatch
from elevon.algorithms.backend import JAX
from elevon.algorithms.networks import build_networks
from elevon.algorithms.ppo import PPOAlgorithm
from elevon.experience.scaling import InputScaling
from elevon.networks.backend import NUMPY
from elevon.observations import advance_window, begin_window, read_space, split


def fly(env, history, samples):
    """One window from each of several layouts, a few steps in."""
    leaves, windows = read_space(env.observation_space), []
    for seed in range(samples):
        window = begin_window(split(leaves, env.reset(seed=seed)[0]), history)
        for _ in range(history - 1):
            observation = env.step((env.action_space.low + env.action_space.high) / 2)[0]
            window = advance_window(window, split(leaves, observation))
        windows.append(window)
    return leaves, {leaf.name: np.array([window[leaf.name] for window in windows]) for leaf in leaves}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--updates", type=int, default=60)
    options = parser.parse_args()

    config, generator = elevon.preset("ppo-depth-gru"), np.random.default_rng(0)
    with gymnasium.make("elevon/DroneCourse-v0") as env:
        leaves, obs = fly(env, config.history, options.samples)
    algorithm = PPOAlgorithm(config.algorithm, build_networks(config.algorithm, leaves, config.observation, 3), JAX)
    weights, scaling = algorithm.initial_weights(generator), InputScaling(leaves, running=False).weights()
    mean = algorithm.acting_network()(NUMPY, weights | scaling, obs)
    action = algorithm.explore(weights, mean, generator.standard_normal(mean.shape, np.float32))

    state, assess, update = algorithm.initial_state(weights), jax.jit(algorithm.assess), jax.jit(algorithm.update)
    first_value, old = assess(state, obs, action, scaling)
    advantage, target = np.resize([1.0, -1.0], options.samples), np.linspace(-1, 1, options.samples)
    began = time.process_time()
    for _ in range(options.updates):
        state, _, _ = update(state, RolloutBatch(obs, action, old, advantage, target), scaling)
    value, new = assess(state, obs, action, scaling)

    ratio, errors = np.exp(new - old), [np.mean((np.asarray(v) - target) ** 2) for v in (first_value, value)]
    print(f"{options.updates} updates of {options.samples} samples in {time.process_time() - began:.0f} CPU seconds")
    print(f"squared error of the values: {errors[0]:.4f} before, {errors[1]:.4f} after")
    print(f"advantages {advantage}, ratios {ratio.round(2)}")
    if not (errors[1] < errors[0] / 10 and np.all(np.sign(ratio - 1) == advantage)):
        raise SystemExit("It did not fit.")


if __name__ == "__main__":
    main()
