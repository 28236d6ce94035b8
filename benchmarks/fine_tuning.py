"""Fine-tuning on a plant that has changed: half as much load again, and one more step of delay.

    python benchmarks/fine_tuning.py [PLANT ...] [--seeds N] [--steps N] [--folder DIR] [--policy-only] [NAME=VALUE ...]

Each seed trains `auto` on the plant as it was, which is kept in the folder, and fine-tunes that on the changed one with
no setting given. Both policies are scored on the same 50 episodes of the changed plant. An episode's cost is what it
lacks of a perfect return, and the last column sets the worst of the fine-tuning against the starting policy's worst.
"""

import argparse
import warnings
from pathlib import Path

import gymnasium
from plants import PLANTS, make

import elevon

SOURCE_STEPS, EPISODES = 30_000, 50


def changed(name: str) -> gymnasium.Env:
    env = make(name)
    plant = env.unwrapped
    plant.loads, plant.delay = tuple(1.5 * load for load in plant.loads), plant.delay + 1
    return env


def source(name: str, seed: int, folder: Path) -> Path:
    run = folder / f"{name}-{seed}"
    if not run.exists():
        elevon.train(lambda: make(name), steps=SOURCE_STEPS, seed=seed, out=run, eval_every=0, progress=False)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help=f"plants, from {', '.join(PLANTS)}, and settings of the fine-tuning")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "results" / "fine-tuning")
    parser.add_argument("--policy-only", action="store_true", help="start from the policy's file, with a fresh critic")
    options = parser.parse_args()
    settings = dict(word.split("=", 1) for word in options.words if "=" in word)
    warnings.simplefilter("ignore", elevon.ElevonWarning)
    print(f"{'plant':8}{'seed':>5}{'before':>10}{'after':>10}{'worst cost':>12}")
    for name in [word for word in options.words if "=" not in word] or PLANTS:
        perfect = PLANTS[name].steps if name == "cart" else 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            run = source(name, seed, options.folder)
            start = run / "policy.safetensors" if options.policy_only else run
            before = elevon.evaluate(run, changed(name), episodes=EPISODES)
            tuned = elevon.train(
                changed(name),
                start_from=start,
                steps=options.steps,
                seed=seed,
                eval_every=0,
                progress=False,
                **settings,
            )
            after = elevon.evaluate(tuned.policy, changed(name), episodes=EPISODES)
            ratio = (perfect - min(tuned.returns)) / (perfect - min(before.returns))
            print(f"{name:8}{seed:5}{before.mean:10.1f}{after.mean:10.1f}{ratio:11.2f}x", flush=True)


if __name__ == "__main__":
    main()
