"""Does `tune` get from a preset that fails on MountainCarContinuous-v0 to a score of 90 within 30 trials?

The search space is the default one. The check that picks the winner also runs the preset, to show that it fails.
Picking flatters a score, so the verdict comes from further seeds that picked nothing.
"""

import sys

import elevon
from benchmarks.harness import Parser

ENV, PRESET, GOAL = "MountainCarContinuous-v0", "ddpg", 90
VERDICT_SEEDS_FROM = 2_000_000


def main() -> int:
    parser = Parser(__doc__)
    parser.add_results("tuning")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3, help="For each finalist, and again for the verdict.")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    shared = {"seeds": options.seeds, "score_episodes": 10, "processes": options.processes}
    study = elevon.tune(
        ENV,
        PRESET,
        trials=options.trials,
        out=options.results / "study",
        steps=options.steps,
        eval_episodes=1,
        **shared,
    )
    name = f"trial-{study.winner.number}"
    verdict = elevon.sweep(
        ENV, {name: study.config}, first_seed=VERDICT_SEEDS_FROM, out=options.results / name, **shared
    )
    before, after = study.check.summaries[0], verdict.summaries[0]
    print(f"\n{PRESET} scores {before.iqm:.1f}. The winner scores {after.iqm:.1f} on seeds that picked nothing.")
    return 0 if before.iqm < GOAL <= after.iqm and not after.failed else 1


if __name__ == "__main__":
    sys.exit(main())
