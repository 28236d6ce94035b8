"""Sparse goals on panda-gym with no setting given, and the clock beside Stable-Baselines3's SAC with hindsight.

    python benchmarks/goals.py reach|push|push-without-hindsight|clock [--seeds N ...]

A run stops when a periodic evaluation reaches the case's bar, or at its budget. Its policy is then scored on 100
episodes that those evaluations did not see. clock: the seconds of training on one core, evaluations left out, until 95%
of 40 episodes of PandaReach succeed. panda-gym asks for an old NumPy that it does not need, so it is installed apart.
"""

import argparse
import json
import subprocess
import sys
import time
from typing import Any, NamedTuple

from peers.launch import HERE, LAST_CORE, peers_python, run_pinned

import elevon

PANDA = HERE.parent / ".panda"
REACH, PUSH = "panda_gym:PandaReach-v3", "panda_gym:PandaPush-v3"
EPISODES, SCORED_EPISODES, SCORING_SEED = 40, 100, 50_000


class Case(NamedTuple):
    env: str
    stop_at: float  # a little above the success that is wanted, since an evaluation is noisy
    settings: dict[str, Any]


CASES = {
    "reach": Case(REACH, 1.0, {"steps": 20_000, "eval_every": 2000}),
    "push": Case(PUSH, 0.9, {"steps": 300_000, "eval_every": 20_000}),
    "push-without-hindsight": Case(PUSH, 0.9, {"steps": 300_000, "eval_every": 50_000, "hindsight": 0}),
    "clock": Case(REACH, 0.95, {"steps": 20_000, "eval_every": 1000}),
}


def train(case: Case, seed: int) -> elevon.Run:
    def solved(report: elevon.Report) -> bool:
        return report.evaluation is not None and report.evaluation.success_rate >= case.stop_at

    return elevon.train(
        case.env, seed=seed, threads=1, eval_episodes=EPISODES, callback=solved, progress=False, **case.settings
    )


def on_the_clock(case: Case, seed: int) -> str:
    """Evaluations change no run, so a second one without them times the first."""
    steps = train(case, seed).steps
    program = f"""
import time, elevon
began = time.perf_counter()
elevon.train({case.env!r}, seed={seed}, steps={steps}, eval_every=0, progress=False)
print("\\n", time.perf_counter() - began)
"""
    ours, _ = run_pinned([sys.executable, "-c", program], LAST_CORE, PYTHONPATH=str(PANDA))
    job = json.dumps({"env": case.env, "seed": seed, "episodes": EPISODES, "stop_at": case.stop_at, **case.settings})
    theirs, _ = run_pinned([peers_python(), HERE / "run_her.py", job], LAST_CORE, PYTHONPATH=str(PANDA))
    return f"Elevon {steps:,} steps, {float(ours.split()[-1]):.1f} s; SB3 {theirs.splitlines()[-1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    if not PANDA.exists():
        packages = "panda-gym==3.0.7", "pybullet==3.2.7"
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", PANDA, *packages], check=True)
    sys.path.append(str(PANDA))
    case = CASES[options.case]
    for seed in options.seeds:
        if options.case == "clock":
            result = on_the_clock(case, seed)
        else:
            began, run = time.perf_counter(), train(case, seed)
            seconds = time.perf_counter() - began
            score = elevon.evaluate(run.policy, case.env, episodes=SCORED_EPISODES, seed=SCORING_SEED)
            result = f"{score.success_rate:.0%} after {run.steps:,} steps, {seconds:.0f} s"
        print(f"{options.case}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main()
