"""An agent that learns in the background of a 500 Hz loop on Pendulum: how long its calls take, and what it learns.

    python benchmarks/control_loop.py [--steps N] [--seeds N] [--hertz N]

The loop sleeps until each tick. A call's time is that of `act` and `observe` together, without the env's step.
"""

import argparse
import time

import gymnasium
import numpy as np

import elevon


def fly(seed: int, steps: int, hertz: float) -> None:
    env, times = gymnasium.make("Pendulum-v1"), np.empty(steps)
    observation, _ = env.reset(seed=seed)
    with elevon.Agent(env.observation_space, env.action_space, background=True, seed=seed) as agent:
        start = time.perf_counter()
        for step in range(steps):
            time.sleep(max(start + step / hertz - time.perf_counter(), 0))
            began = time.perf_counter()
            action = agent.act(observation)
            acted = time.perf_counter()
            following, reward, terminated, truncated, _ = env.step(action)
            stepped = time.perf_counter()
            agent.observe(observation, action, reward, following, terminated, truncated)
            times[step] = time.perf_counter() - stepped + acted - began
            observation = env.reset()[0] if terminated or truncated else following
        rate, updates, policy = steps / (time.perf_counter() - start), agent.updates, agent.policy
    median, p99, longest = 1000 * np.percentile(times, [50, 99, 100])
    score = elevon.evaluate(policy, "Pendulum-v1", episodes=50).mean
    print(f"{seed:4}{rate:8.1f}{median:9.3f}{p99:9.3f}{longest:9.3f}{updates:9,}{score:9.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=7500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--hertz", type=float, default=500)
    options = parser.parse_args()
    print(f"{'seed':>4}{'Hz':>8}{'median':>9}{'99%':>9}{'most ms':>9}{'updates':>9}{'score':>9}")
    for seed in range(options.seeds):
        fly(seed, options.steps, options.hertz)


if __name__ == "__main__":
    main()
