"""Whether threads cost anything when other programs want every core.

    python benchmarks/busy_machine.py [--repeats N] [--seconds S]

Two processes that only spin keep two cores busy. Beside them, runs with one thread and with the default
number take turns. The table gives the median steps per second.
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack

from peers.launch import CORES, run_job
from speed import CASES, LAGGING

THREADS = {"one thread": {"threads": 1}, "default": {}}


def compare(name: str, library: str, options: argparse.Namespace) -> None:
    case = CASES[name]
    preset, settings = case.contenders[library]
    job = {"env": case.env, "algorithm": preset, "seconds": options.seconds, "untimed_steps": case.untimed_steps}
    rates: dict[str, list[float]] = {label: [] for label in THREADS}
    for seed in range(options.repeats):
        for label, threads in THREADS.items():
            report = run_job("elevon", CORES[-2:], measure="rate", settings=settings | threads, seed=seed, **job)
            rates[label].append(report["steps_per_second"])
    one, default = map(statistics.median, rates.values())
    print(f"{name:10} {library:10} one thread {one:7,.0f}   default {default:7,.0f}   {default / one:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["td3-small", "recipe"], metavar="CASE")
    parser.add_argument("--libraries", nargs="+", choices=("elevon", LAGGING), default=["elevon", LAGGING])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    spinning = ["taskset", "--cpu-list", ",".join(map(str, CORES[-2:])), sys.executable, "-c", "while True: pass"]
    with ExitStack() as cleanup:
        for _ in range(2):
            cleanup.callback(cleanup.enter_context(subprocess.Popen(spinning)).kill)
        for name in options.cases:
            for library in options.libraries:
                compare(name, library, options)


if __name__ == "__main__":
    main()
