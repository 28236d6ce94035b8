"""How fast `train` collects from an env that sleeps 20 ms a step, on 1 Ray actor and on 8.

It starts its own two-node cluster in a network namespace, so it needs Linux. Nothing is learnt: only collecting is
timed, from the first episode's end to the last's. With --client it joins through Ray Client.
"""

import argparse
import sys
import tempfile
import time

import gymnasium
import numpy as np

import elevon
from benchmarks.harness import REPOSITORY, Parser, print_head, print_row, use_test_helpers

ACTORS = (1, 8)
EPISODE_STEPS = 20


class Slow(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    clock = 0.0

    def reset(self, seed=None, options=None):
        return np.zeros(8, np.float32), {}

    def step(self, action):
        time.sleep(0.02)
        # The reward is the CPU time that the actor has used since its last step.
        before, self.clock = self.clock, time.process_time()
        return np.zeros(8, np.float32), self.clock - before, False, False, {}


def measure(address: str, actors: int, steps: int) -> tuple[float, float, float]:
    """Steps a second, and the CPU seconds of one step here and in its actor."""
    reports, clocks = [], []

    def note(report: elevon.Report) -> None:
        reports.append(report)
        clocks.append(time.process_time())

    settings = {"max_episode_steps": EPISODE_STEPS, "warmup_steps": 10**9, "random_steps": 0, "eval_every": 0}
    elevon.train(
        Slow,
        "ddpg",
        ray=address,
        n_envs=actors,
        steps=steps * actors,
        callback=note,
        progress=False,
        **settings,
    )
    timed = reports[-1].steps - reports[0].steps
    in_actors = sum(report.episode_return for report in reports[actors:])
    return timed / (reports[-1].seconds - reports[0].seconds), (clocks[-1] - clocks[0]) / timed, in_actors / timed


def main() -> int:
    parser = Parser(__doc__)
    parser.add_argument("--steps", type=int, default=300, help="Steps of each env.")
    parser.add_argument("--client", action="store_true")
    parser.add_argument("--address", help=argparse.SUPPRESS)  # given to this script's copy inside the namespace
    options = parser.parse_args()
    if options.address:
        results = [measure(options.address, actors, options.steps) for actors in ACTORS]
        print_head("Actors", "Steps a second", "Over one's", "CPU ms of a step here", "In its actor")
        for actors, (rate, here, there) in zip(ACTORS, results, strict=True):
            print_row(actors, f"{rate:.1f}", f"{rate / results[0][0]:.2f}", f"{here * 1000:.2f}", f"{there * 1000:.2f}")
        return 0

    use_test_helpers()
    from experiments.isolated_ray import ADDRESS, CLIENT_ADDRESS, IsolatedCluster, obstacle

    if reason := obstacle():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as hidden:
        cluster = IsolatedCluster(hidden)
        try:
            cluster.add_node(4, client_server=options.client)
            cluster.add_node(4)
            address = CLIENT_ADDRESS if options.client else ADDRESS
            command = [sys.executable, "-m", __spec__.name, "--address", address, "--steps", str(options.steps)]
            return cluster.popen(command, cwd=REPOSITORY).wait()
        finally:
            cluster.close()


if __name__ == "__main__":
    sys.exit(main())
