"""The return that five minutes buy from Elevon, Stable-Baselines3 and SBX on four MuJoCo tasks.

    python benchmarks/five_minutes.py [--envs ENV ...] [--contenders NAME ...] [--seeds N ...] [--cores N]

The clock starts after the imports, so building and compiling count. Elevon stops at the first episode's end after the
time is up; each result records the seconds used. A score is the mean return of ten episodes without noise. Results are
appended to a file as they come, and the same command again runs only what is missing. `elevon-auto-lag` has
policy_lag=1, which acts on one core while the others learn. Ant-v5 has no contact forces, as in the suite.
"""

import argparse
import json
import statistics
from itertools import product
from pathlib import Path
from typing import Any

from peers import zoo
from peers.launch import BEFORE, CORES, run_job

CONTENDERS: dict[str, dict[str, Any]] = {
    "elevon-auto": {},
    "elevon-auto-lag": {"policy_lag": 1},
    f"{BEFORE}-auto": {},
    "sb3-td3": zoo.MUJOCO_TD3,
    "sb3-sac": zoo.MUJOCO_SAC,
    "sbx-td3": zoo.MUJOCO_TD3 | zoo.SBX_BATCHING,
    "sbx-sac": zoo.MUJOCO_SAC | zoo.SBX_BATCHING,
}


def read_results(path: Path, **wanted: Any) -> list[dict[str, Any]]:
    rows = map(json.loads, path.read_text().splitlines())
    return [row for row in rows if wanted.items() <= row.items()]


def print_table(options: argparse.Namespace) -> None:
    print(f"\nMean return after {options.seconds:g} s (mean steps taken; seeds)\n")
    print("| | " + " | ".join(options.envs) + " |\n|---" + "|---" * len(options.envs) + "|")
    for contender in options.contenders:
        cells = []
        for env in options.envs:
            rows = read_results(options.out, contender=contender, env=env, budget=options.seconds, cores=options.cores)
            score, steps = (statistics.mean(row[column] for row in rows) for column in ("score", "steps"))
            cells.append(f"{score:,.0f} ({steps:,.0f}; {len(rows)})")
        print(f"| {contender} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--envs", nargs="+", default=zoo.MUJOCO_TASKS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["elevon-auto", "sb3-td3", "sbx-sac"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--cores", type=int, choices=range(1, len(CORES) + 1), default=1)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "five_minutes.jsonl")
    options = parser.parse_args()

    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    for seed, env, contender in product(options.seeds, options.envs, options.contenders):
        identity = {"contender": contender, "env": env, "seed": seed, "budget": options.seconds, "cores": options.cores}
        if read_results(options.out, **identity):
            continue
        library, algorithm, *_ = contender.split("-")
        report = run_job(
            library,
            CORES[-options.cores :],
            measure="return",
            env=env,
            env_kwargs=zoo.ENV_KWARGS.get(env, {}),
            algorithm=algorithm,
            settings=CONTENDERS[contender],
            seed=seed,
            seconds=options.seconds,
        )
        with options.out.open("a") as file:
            print(json.dumps(identity | report), file=file)
        print(f"{contender} on {env}, seed {seed}: {report['score']:,.0f} after {report['steps']:,} steps", flush=True)
    print_table(options)


if __name__ == "__main__":
    main()
