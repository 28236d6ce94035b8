"""Discrete and mixed actions with no setting given, and the same episodes from the C export.

    python benchmarks/choices.py [cartpole] [gripper] [--algorithms auto ppo] [--seeds 0 1 2]

Each row is the last policy of a whole default run, over 100 episodes. `same in C` counts those of the first 20 in
which the compiled policy, in the loop, gets the same return to within 0.001.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import gripper
import numpy as np

import elevon
from elevon.exporters.runners import CRunner

EPISODES, C_EPISODES = 100, 20
TASKS = {"cartpole": "CartPole-v1", "gripper": gripper.make}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--algorithms", nargs="+", default=["auto", "ppo"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for task, algorithm, seed in itertools.product(options.tasks, options.algorithms, options.seeds):
        env, began = TASKS[task], time.process_time()
        run = elevon.train(env, algorithm, seed=seed, eval_every=0, progress=False)
        seconds = time.process_time() - began
        result = elevon.evaluate(run.policy, env, episodes=EPISODES)
        with tempfile.TemporaryDirectory() as folder:
            exported = elevon.export(run.policy, Path(folder, "policy.c"))
            with CRunner(run.policy, exported.files[0]) as runner:
                in_c = elevon.evaluate(runner, env, episodes=C_EPISODES)
        same = np.isclose(in_c.returns, result.returns[:C_EPISODES], rtol=0, atol=1e-3).sum()
        print(
            f"{task} {algorithm} seed {seed}: {run.steps:,} steps, {seconds:.0f} CPU-seconds, {result}; "
            f"export differs by {exported.difference:.1g}, same in C {same} of {C_EPISODES}",
            flush=True,
        )


if __name__ == "__main__":
    main()
