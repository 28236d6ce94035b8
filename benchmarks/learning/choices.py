"""Discrete and mixed actions with no setting given, and the same episodes from the C export.

Each row is the last policy of a whole default run, over 100 episodes. `same in C` counts those of the first 20 in
which the compiled policy, in the loop, gets the same return to within 0.001.
"""

import itertools
import time

import numpy as np

import elevon
from benchmarks.checks.exports import exported
from benchmarks.harness import Parser, print_head, print_row, seeds
from benchmarks.learning.training import train
from benchmarks.tasks import gripper

EPISODES, C_EPISODES = 100, 20
TASKS = {"cartpole": "CartPole-v1", "gripper": gripper.make}


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(TASKS)
    parser.add_seeds(3)
    parser.add_steps()
    parser.add_argument("--algorithms", nargs="+", default=["auto", "ppo"])
    options = parser.parse_args()
    budget = {"steps": options.steps} if options.steps else {}
    print_head("Task", "Algorithm", "Seed", "Steps", "CPU seconds", "Return", "Export differs by", "Same in C")
    for task, algorithm, seed in itertools.product(options.cases, options.algorithms, seeds(options)):
        began = time.process_time()
        run = train(TASKS[task], algorithm, seed=seed, **budget)
        seconds = time.process_time() - began
        result = elevon.evaluate(run.policy, TASKS[task], episodes=EPISODES)
        with exported(run.policy) as (runner, export):
            in_c = elevon.evaluate(runner, TASKS[task], episodes=C_EPISODES)
        same = np.isclose(in_c.returns, result.returns[:C_EPISODES], rtol=0, atol=1e-3).sum()
        agreement = f"{export.difference:.1g}", f"{same} of {C_EPISODES}"
        print_row(task, algorithm, seed, f"{run.steps:,}", f"{seconds:.0f}", result, *agreement)


if __name__ == "__main__":
    main()
