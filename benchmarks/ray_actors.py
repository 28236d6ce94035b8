"""How fast `train` collects from an env that sleeps 20 ms a step, on 1 Ray actor and on 8.

    python benchmarks/ray_actors.py [--steps 300] [--client]

It starts its own two-node cluster in a network namespace, so it needs Linux. Nothing is learnt: only collecting is
timed, from the first episode's end to the last's. With --client it joins through Ray Client.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import elevon

ACTORS = (1, 8)
EPISODE_STEPS = 20


class Slow(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        return np.zeros(8, np.float32), {}

    def step(self, action):
        time.sleep(0.02)
        return np.zeros(8, np.float32), 0.0, False, False, {}


def steps_per_second(address: str, actors: int, steps: int) -> float:
    reports = []
    settings = {"max_episode_steps": EPISODE_STEPS, "warmup_steps": 10**9, "random_steps": 0, "eval_every": 0}
    elevon.train(
        Slow,
        "ddpg",
        ray=address,
        n_envs=actors,
        steps=steps * actors,
        callback=reports.append,
        progress=False,
        **settings,
    )
    return (reports[-1].steps - reports[0].steps) / (reports[-1].seconds - reports[0].seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=300, help="Steps of each env.")
    parser.add_argument("--client", action="store_true")
    parser.add_argument("--address", help=argparse.SUPPRESS)  # given to this script's copy inside the namespace
    options = parser.parse_args()
    if options.address:
        rates = [steps_per_second(options.address, actors, options.steps) for actors in ACTORS]
        for actors, rate in zip(ACTORS, rates, strict=True):
            print(f"n_envs {actors}: {rate:.1f} steps/s, {rate / rates[0]:.2f} times one")
        return 0

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from experiments.isolated_ray import ADDRESS, CLIENT_ADDRESS, IsolatedCluster, obstacle

    if reason := obstacle():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as hidden:
        cluster = IsolatedCluster(hidden)
        try:
            cluster.add_node(4, client_server=options.client)
            cluster.add_node(4)
            address = CLIENT_ADDRESS if options.client else ADDRESS
            return cluster.popen([sys.executable, __file__, "--address", address, "--steps", str(options.steps)]).wait()
        finally:
            cluster.close()


if __name__ == "__main__":
    sys.exit(main())
