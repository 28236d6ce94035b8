"""Fine-tuning on a plant that has changed: half as much load again, and one more step of delay.

Each seed trains `auto` on the plant as it was, which is kept, and fine-tunes that on the changed one with
no setting given. Both policies are scored on the same 50 episodes of the changed plant. An episode's cost is what it
lacks of a perfect return, and the last column sets the worst of the fine-tuning against the starting policy's worst.
"""

import warnings
from functools import partial
from pathlib import Path

import gymnasium

import elevon
from benchmarks.harness import Parser, print_head, print_row, seeds
from benchmarks.learning.training import train
from benchmarks.tasks.plants import PLANTS, make

EPISODES = 50


def changed(name: str) -> gymnasium.Env:
    env = make(name)
    plant = env.unwrapped
    plant.loads = tuple(1.5 * load for load in plant.loads)
    plant.delay += 1
    return env


def source(name: str, seed: int, steps: int, folder: Path) -> Path:
    return train(partial(make, name), steps=steps, seed=seed, out=folder / name / f"{steps}-steps-seed-{seed}").out


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(PLANTS)
    parser.add_seeds(5)
    parser.add_config()
    parser.add_results("fine-tuning")
    parser.add_argument("--source-steps", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--policy-only", action="store_true", help="start from the policy's file, with a fresh critic")
    options = parser.parse_args()
    warnings.simplefilter("ignore", elevon.ElevonWarning)
    print_head("Plant", "Seed", "Before", "After", "Worst cost")
    for name in options.cases:
        perfect = PLANTS[name].steps if name == "cart" else 0
        for seed in seeds(options):
            run = source(name, seed, options.source_steps, options.results)
            start = run / "policy.safetensors" if options.policy_only else run
            before = elevon.evaluate(run, changed(name), episodes=EPISODES)
            tuned = train(changed(name), start_from=start, config=options.config, steps=options.steps, seed=seed)
            after = elevon.evaluate(tuned.policy, changed(name), episodes=EPISODES)
            ratio = (perfect - min(tuned.returns)) / (perfect - min(before.returns))
            print_row(name, seed, f"{before.mean:.1f}", f"{after.mean:.1f}", f"{ratio:.2f}x")


if __name__ == "__main__":
    main()
