"""What a sweep costs beyond its training.

First, real runs that learn next to nothing, one at a time: their cost is a run's fixed cost. Then copies of one of
them make a finished sweep of --table runs, to time what the parent does with so many. Times are CPU seconds.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import elevon
from benchmarks.harness import Parser
from elevon.experiments import statistics  # noqa: F401  (so that importing SciPy is charged to no run)
from elevon.experiments.results import write_runs

SETTINGS = {"steps": 200, "warmup_steps": 100, "eval_every": 0, "score_episodes": 1, "processes": 1, "progress": False}


@contextmanager
def timed(what: str, count: int = 1) -> Iterator[None]:
    before = os.times()
    yield
    user, system, runs_user, runs_system, _ = (
        (now - then) / count for then, now in zip(before, os.times(), strict=True)
    )
    print(f"{what}: {user + system:.3f} s in the parent, {runs_user + runs_system:.2f} s in runs")


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--table", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/cache"
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"

        def sweep(seeds: int) -> elevon.Sweep:
            return elevon.sweep("Pendulum-v1", "ddpg", seeds=seeds, out=f"{folder}/sweep", **SETTINGS)

        with timed("The first run, which compiles"):
            first = sweep(1).runs[0].out
        with timed("Each further run", options.runs):
            sweep(1 + options.runs)
        size = sum(path.stat().st_size for path in first.rglob("*") if path.is_file())
        print(f"A run's folder: {size / 1000:.0f} kB")
        for seed in range(1 + options.runs, options.table):
            shutil.copytree(first, first.with_name(f"seed-{seed}"), ignore=shutil.ignore_patterns("*.safetensors"))
        with timed(f"Reading {options.table:,} finished runs and summing them up"):
            result = sweep(options.table)
        with timed("Writing their runs.csv", 10):
            for _ in range(10):
                write_runs(result.out, result.out, result.runs)


if __name__ == "__main__":
    main()
