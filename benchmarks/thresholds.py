"""How many steps and seconds a design needs to solve a task.

    python benchmarks/thresholds.py [CASE ...]

A run stops when a periodic evaluation reaches the case's bar, or at its budget. Its policy is then scored once, on
episodes that neither training nor those evaluations saw. Each result is appended to results/thresholds.jsonl as it
comes, and a seed that is already there is not run again.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import elevon

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"


@dataclass(frozen=True)
class Case:
    env: str
    preset: str | None
    seeds: int
    stop_at: float  # a little above the score that is wanted, since an evaluation is noisy
    settings: dict[str, Any] = field(default_factory=dict)
    by_success: bool = False
    score_episodes: int = 100


def pendulum(preset: str, **changes: Any) -> Case:
    return Case("Pendulum-v1", preset, 5, -185, {"steps": 80_000, "eval_every": 4000, "eval_episodes": 40, **changes})


def quadcopter(task: str) -> Case:
    settings = {"steps": 500_000, "eval_every": 10_000, "eval_episodes": 50}
    return Case(f"elevon/Quadcopter{task}-v0", "auto", 1, 0.98, settings, by_success=True)


def example(env: str, name: str, seeds: int, stop_at: float, episodes: int = 20, **settings: Any) -> Case:
    return Case(env, None, seeds, stop_at, {"config": EXAMPLES / f"{name}.toml", **settings}, score_episodes=episodes)


DDPG_PRESETS = ("ddpg", "ddpg-gaussian", "ddpg-quadcopter", "ddpg-tanh", "ddpg-additive", "ddpg-paper", "td3")
CASES = {
    **{f"pendulum/{preset}": pendulum(preset) for preset in DDPG_PRESETS},
    "causes/ddpg-tanh-with-saturation-penalty": pendulum("ddpg-tanh", saturation_penalty=1e-3),
    "pendulum/ppo": pendulum("ppo", steps=200_000, eval_every=20_000),
    "mountain-car": example("MountainCarContinuous-v0", "mountain-car", 3, 92, eval_every=5000),
    "mountain-car-auto": Case("MountainCarContinuous-v0", "auto", 3, 90, {"steps": 50_000, "eval_every": 2500}),
    "lunar-lander": example(
        "LunarLanderContinuous-v3", "lunar-lander", 3, 245, 50, eval_every=10_000, eval_episodes=40
    ),
    "half-cheetah": example("HalfCheetah-v5", "ddpg-gaussian-mujoco", 1, 4200, eval_every=5000, eval_episodes=3),
    **{f"quadcopter/{task.lower()}": quadcopter(task) for task in ("Takeoff", "Hover", "Land", "Reach")},
}


def run(case: Case, seed: int) -> dict[str, Any]:
    def solved(report: elevon.Report) -> bool:
        result = report.evaluation
        return result is not None and (result.success_rate if case.by_success else result.mean) >= case.stop_at

    done = elevon.train(case.env, case.preset, seed=seed, threads=1, callback=solved, **case.settings)
    score = elevon.evaluate(done.policy, episodes=case.score_episodes)
    cost = {"steps": done.steps, "seconds": round(done.seconds, 1)}
    return {"seed": seed, **cost, "score": round(score.mean, 1), "success_rate": score.success_rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"a name, or its part before the slash, from: {', '.join(CASES)}"
    )
    parser.add_argument("--seeds", type=int, help="in place of each case's own number")
    parser.add_argument("--results", type=Path, default=HERE / "results" / "thresholds.jsonl")
    options = parser.parse_args()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    chosen = [name for name in CASES if not options.cases or {name, name.partition("/")[0]} & {*options.cases}]

    def results(name: str) -> list[dict[str, Any]]:
        return [row for row in map(json.loads, options.results.read_text().splitlines()) if row["case"] == name]

    for name in chosen:
        for seed in sorted(set(range(options.seeds or CASES[name].seeds)) - {row["seed"] for row in results(name)}):
            row = {"case": name, **run(CASES[name], seed)}
            with options.results.open("a") as file:
                print(json.dumps(row), file=file)
    for name in chosen:
        key = "success_rate" if CASES[name].by_success else "score"
        cells = (f"{row[key]:g} at {row['steps']:,} steps and {row['seconds']:g} s" for row in results(name))
        print(f"{name}: " + "; ".join(cells))


if __name__ == "__main__":
    main()
