"""`auto` on the tasks that it must not fail, and on four that take no part in its tuning.

    python benchmarks/suite.py [TASK or GROUP ...] [--seeds N] [--first-seed N] [--config FILE] [--steps N]

The groups are suite, plants and held-out; the default is the first two. Each run goes to results/suite/, under the
name of its config, and the same command again finishes what is missing. To screen an idea, give its settings in
`--config` and a short `--steps`. A score is the last policy's mean return. Tune on seeds from 100 up.
Three tasks are also evaluated as they train, to see how steady the policy is; evaluations change no run.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import plants
from peers.zoo import ENV_KWARGS

import elevon
from elevon.metrics.reader import read_metrics

HERE = Path(__file__).resolve().parent
EPISODES = 20
WATCHED = ("Hopper-v5", "Walker2d-v5", "BipedalWalker-v3")
STEADY_SHARE = 0.8  # of a run's best evaluation


class Task(NamedTuple):
    reference: float | None = None
    steps: int = 300_000


# Unless marked, the mean of the ten seeds in MR.Q's result files (Fujimoto et al. 2025) at 300,000 frames.
SUITE = {
    "HalfCheetah-v5": Task(10_835),
    "Hopper-v5": Task(2469),
    "Walker2d-v5": Task(4509),
    "Ant-v5": Task(4674),
    "Humanoid-v5": Task(4997),
    "Swimmer-v5": Task(358),  # TD3 with gamma 0.9999
    "BipedalWalker-v3": Task(300, 100_000),  # Gymnasium's threshold
    "LunarLanderContinuous-v3": Task(200, 100_000),  # likewise
    "dm_control/pendulum-swingup-v0": Task(737),
    "dm_control/cartpole-swingup_sparse-v0": Task(697),
    "dm_control/acrobot-swingup-v0": Task(334),
    "dm_control/cheetah-run-v0": Task(871),
    "dm_control/walker-run-v0": Task(731),
    "dm_control/quadruped-walk-v0": Task(949),
}
PLANTS = dict.fromkeys(plants.PLANTS, Task(steps=50_000))
HELD_OUT = {
    "Pusher-v5": Task(),
    "dm_control/hopper-hop-v0": Task(113),
    "dm_control/reacher-hard-v0": Task(939),
    "dm_control/finger-spin-v0": Task(842),
}
GROUPS = {"suite": SUITE, "plants": PLANTS, "held-out": HELD_OUT}
TASKS = SUITE | PLANTS | HELD_OUT


def measure(name: str, seed: int, steps: int, config: Path | None, folder: Path) -> dict[str, Any]:
    """A run's result, from its file if it has one."""
    record, out = folder / "result.json", folder / "run"
    if record.exists():
        return json.loads(record.read_text("utf-8"))
    env = f"{HERE / 'plants.py'}:{name}" if name in PLANTS else name
    if (out / "config.toml").exists():
        run = elevon.resume(out, env=env, progress=False)
    else:
        settings = {"steps": steps, "seed": seed, "threads": 1, "env_kwargs": ENV_KWARGS.get(name, {})}
        settings["eval_every"] = 10_000 if name in WATCHED else 0
        run = elevon.train(env, config=config, out=out, progress=False, **settings)
    if name in PLANTS:
        result = plants.score(name, run.policy)._asdict()
    else:
        result = {"mean_return": elevon.evaluate(run.policy, env, episodes=EPISODES).mean}
    result["seconds"] = run.seconds
    if name in WATCHED:
        returns = read_metrics(out, ["eval_return"])["eval_return"]
        result["evaluations"] = returns[~np.isnan(returns)].tolist()
    partial = record.with_suffix(".partial")
    partial.write_text(json.dumps(result), "utf-8")
    partial.replace(record)
    return result


def listed(results: list[dict[str, Any]], key: str, form: str) -> str:
    return "; ".join(format(result[key], form) for result in results)


def steadiness(evaluations: list[float]) -> str:
    last_third, best = evaluations[len(evaluations) * 2 // 3 :], max(evaluations)
    return f"{sum(score >= STEADY_SHARE * best for score in last_third)} of the last {len(last_third)} near {best:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=["suite", "plants"], help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=10)
    parser.add_argument("--config", type=Path, help="a TOML file of settings, laid over auto")
    parser.add_argument("--steps", type=int, help="in place of each task's budget")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    options = parser.parse_args()
    names = [name for word in options.tasks for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in TASKS]:
        parser.error(f"There is no task {unknown[0]}; --help lists them.")

    root, shares = options.results / "suite" / (options.config.stem if options.config else "auto"), {}
    print("| Task | Steps | Return of each seed | Seconds | Against |\n|---|---|---|---|---|")
    for name in names:
        reference, steps = TASKS[name].reference, options.steps or TASKS[name].steps
        results = [
            measure(name, seed, steps, options.config, root / name.rpartition("/")[2] / f"{steps}-steps-seed-{seed}")
            for seed in range(options.first_seed, options.first_seed + options.seeds)
        ]
        against = ""
        if reference:
            share = fmean(result["mean_return"] for result in results) / reference
            if name in SUITE:
                shares[name] = share
            against = f"{share:.2f} of {reference:,}"
            against += "".join(f"; {steadiness(run['evaluations'])}" for run in results if run.get("evaluations"))
        elif name in PLANTS:
            tuned = plants.score(name, plants.controller(name))
            against = (
                f"the controller's {tuned.mean_return:.1f}; the action changes by "
                f"{listed(results, 'action_change', '.3g')} and the controller's by {tuned.action_change:.3g}"
            )
        returns, seconds = listed(results, "mean_return", ",.1f"), listed(results, "seconds", ".0f")
        print(f"| {name} | {steps:,} | {returns} | {seconds} | {against} |", flush=True)
    if shares:
        worst = min(shares, key=shares.__getitem__)
        print(f"\nMean share {fmean(shares.values()):.2f} over {len(shares)}; lowest {shares[worst]:.2f}, on {worst}")


if __name__ == "__main__":
    main()
