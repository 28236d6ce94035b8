"""The gain and the cost of each ingredient of `auto`, from leaving it out.

    python benchmarks/ablation.py gain [--seeds N] [--steps N] [--envs ID ...] [--processes N]
    python benchmarks/ablation.py cost [--repeats N]

`gain` sweeps the four MuJoCo tasks, and the same command again finishes what is missing. A run's score is the mean of
its evaluations, which is steadier than the last one, divided by SAC's published return at 300,000 steps.
`cost` times the variants in turn on HalfCheetah-v5, so it needs an idle machine.
"""

import argparse
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from learning import HERE, PUBLISHED_SAC, variants
from peers.launch import LAST_CORE, run_job
from peers.zoo import ENV_KWARGS, MUJOCO_TASKS

import elevon

WITHOUT: dict[str, dict[str, Any]] = {
    "nothing": {},
    "prediction": {"prediction_weight": 0},
    "saturation penalty": {"saturation_penalty": 0},
    "two-step returns": {"n_step": 1},
    "recent replay": {"newest_of": 1},
    "value scale": {"value_scale": 1},
    "schedules": {"lr_final_scale": 1, "noise_final_scale": 1, "auxiliary_final_scale": 1},
    "second critic": {"critics": 1},
    "critic norm": {"critic_norm": "none"},
    "input scaling": {"scale_inputs": False},
    "reward scaling": {"scale_rewards": False},
    "averaged policy": {"policy_average": 0},
    "quantiles": {"quantiles": 0, "prediction_weight": 100},
    "adapting to rewards": {"adapt_to_rewards": False},
    "longer horizon": {"endless_horizon": 1},
}


def mean_evaluation(run: Path) -> float:
    return float(np.nanmean(np.genfromtxt(run / "metrics.csv", delimiter=",", names=True)["eval_return"]))


def print_gains(options: argparse.Namespace) -> None:
    scores: dict[str, list[float]] = {label: [] for label in WITHOUT}
    for env in options.envs:
        sweep = elevon.sweep(
            env,
            algorithm=variants("auto", WITHOUT),
            seeds=options.seeds,
            out=options.results / "ablation" / env,
            processes=options.processes,
            threads=1,
            steps=options.steps,
            eval_every=10_000,
            eval_episodes=3,
            env_kwargs=ENV_KWARGS.get(env, {}),
        )
        for label, row in scores.items():
            row.append(fmean(mean_evaluation(run.out) for run in sweep.runs if run.variant == label))
            row[-1] /= PUBLISHED_SAC[env]
    print("\n| Without | " + " | ".join(options.envs) + " | Mean |\n|---|---" + "|---" * len(options.envs) + "|")
    for label, row in scores.items():
        print(f"| {label} | " + " | ".join(f"{score:.2f}" for score in (*row, fmean(row))) + " |")


def print_costs(options: argparse.Namespace) -> None:
    rates: dict[str, list[float]] = {label: [] for label in WITHOUT}
    for seed in range(options.repeats):
        for label, changes in WITHOUT.items():
            job = {"env": "HalfCheetah-v5", "algorithm": "auto", "settings": changes, "seed": seed, "seconds": 4}
            rates[label].append(run_job("elevon", LAST_CORE, measure="rate", **job)["steps_per_second"])
    print("| Without | Steps per second | Over auto's |\n|---|---|---|")
    for label, measured in rates.items():
        print(f"| {label} | {median(measured):,.0f} | {median(measured) / median(rates['nothing']):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    measures = parser.add_subparsers(required=True)
    gain, cost = measures.add_parser("gain"), measures.add_parser("cost")
    gain.set_defaults(measure=print_gains)
    gain.add_argument("--seeds", type=int, default=1)
    gain.add_argument("--steps", type=int, default=50_000)
    gain.add_argument("--envs", nargs="+", choices=MUJOCO_TASKS, default=MUJOCO_TASKS)
    gain.add_argument("--processes", type=int)
    gain.add_argument("--results", type=Path, default=HERE / "results")
    cost.set_defaults(measure=print_costs)
    cost.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    options.measure(options)


if __name__ == "__main__":
    main()
