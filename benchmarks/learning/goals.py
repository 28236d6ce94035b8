"""Sparse goals on panda-gym with no setting given, and the clock beside Stable-Baselines3's SAC with hindsight.

A run stops when a periodic evaluation reaches the case's bar, or at its budget. Its policy is then scored on 100
episodes that those evaluations did not see. clock: the seconds of training on one core, evaluations left out, until 95%
of 40 episodes of PandaReach succeed. panda-gym asks for an old NumPy that it does not need, so it is installed apart.
"""

import subprocess
import sys
import time
from typing import NamedTuple

import elevon
from benchmarks.harness import REPOSITORY, Parser, print_head, print_row, seeds
from benchmarks.learning.training import passes, train
from benchmarks.peers.launch import call

PANDA = REPOSITORY / "benchmarks" / ".panda"
REACH, PUSH = "panda_gym:PandaReach-v3", "panda_gym:PandaPush-v3"
EPISODES, SCORED_EPISODES, SCORING_SEED = 40, 100, 50_000


class Case(NamedTuple):
    env: str
    stop_at: float  # a little above the success that is wanted, since an evaluation is noisy
    steps: int
    eval_every: int
    with_hindsight: bool = True


CASES = {
    "reach": Case(REACH, 1.0, 20_000, 2000),
    "push": Case(PUSH, 0.9, 300_000, 20_000),
    "push-without-hindsight": Case(PUSH, 0.9, 300_000, 50_000, with_hindsight=False),
    "clock": Case(REACH, 0.95, 20_000, 1000),
}


def solve(case: Case, seed: int) -> elevon.Run:
    settings = {} if case.with_hindsight else {"hindsight": 0}
    settings |= {"steps": case.steps, "eval_every": case.eval_every, "eval_episodes": EPISODES}
    return train(case.env, seed=seed, callback=passes(case.stop_at, by_success=True), **settings)


def seconds_to_train(env: str, seed: int, steps: int) -> float:
    began = time.perf_counter()
    train(env, seed=seed, steps=steps)
    return time.perf_counter() - began


def on_the_clock(case: Case, seed: int) -> str:
    """Evaluations change no run, so a second one without them times the first."""
    steps = solve(case, seed).steps
    ours = call(f"{__spec__.name}:seconds_to_train", case.env, seed, steps, PYTHONPATH=str(PANDA))
    job = case.env, seed, EPISODES, case.stop_at, case.steps, case.eval_every
    theirs = call("benchmarks.peers.run_her:time_to_success", *job, peer=True, PYTHONPATH=str(PANDA))
    return f"Elevon {steps:,} steps, {ours.result:.1f} s; SB3 {theirs.result}"


def success(case: Case, seed: int) -> str:
    began = time.perf_counter()
    run = solve(case, seed)
    seconds = time.perf_counter() - began
    score = elevon.evaluate(run.policy, case.env, episodes=SCORED_EPISODES, seed=SCORING_SEED)
    return f"{score.success_rate:.0%} after {run.steps:,} steps, {seconds:.0f} s"


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(CASES)
    parser.add_seeds(3)
    parser.add_steps()
    options = parser.parse_args()
    if not PANDA.exists():
        packages = "panda-gym==3.0.7", "pybullet==3.2.7"
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", PANDA, *packages], check=True)
    sys.path.append(str(PANDA))
    print_head("Case", "Seed", "Result")
    for name in options.cases:
        case = CASES[name]._replace(steps=options.steps or CASES[name].steps)
        measure = on_the_clock if name == "clock" else success
        for seed in seeds(options):
            print_row(name, seed, measure(case, seed))


if __name__ == "__main__":
    main()
