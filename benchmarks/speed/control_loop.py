"""An agent that learns in the background of a 500 Hz loop on Pendulum: how long its calls take, and what it learns.

The loop sleeps until each tick. A call's time is that of `act` and `observe` together, without the env's step.
"""

import time

import gymnasium
import numpy as np

import elevon
from benchmarks.harness import Parser, print_head, print_row, seeds


def fly(seed: int, steps: int, hertz: float) -> None:
    env = gymnasium.make("Pendulum-v1")
    times = np.empty(steps)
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
        rate = steps / (time.perf_counter() - start)
        updates = agent.updates
        policy = agent.policy
    percentiles = (f"{1000 * seconds:.3f}" for seconds in np.percentile(times, [50, 99, 100]))
    score = elevon.evaluate(policy, "Pendulum-v1", episodes=50).mean
    print_row(seed, f"{rate:.1f}", *percentiles, f"{updates:,}", f"{score:.1f}")


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--steps", type=int, default=7500)
    parser.add_seeds(3)
    parser.add_argument("--hertz", type=float, default=500)
    options = parser.parse_args()
    print_head("Seed", "Hz", "Median ms", "99% within", "Longest", "Updates", "Score")
    for seed in seeds(options):
        fly(seed, options.steps, options.hertz)


if __name__ == "__main__":
    main()
