"""The time from a command to a working Pendulum controller, beside Stable-Baselines3's DDPG with its zoo settings.

    python benchmarks/first_controller.py [--seeds N] [--peer-seeds N] [--first-runs N] [--cores N]

Both are timed as whole processes on the same cores, imports and compilation included. Elevon runs with no flags to
the end of its own budget and is scored afterwards. Stable-Baselines3 is stopped as soon as an evaluation reaches the
target, and the time of its evaluations is not counted. A score is the mean return of 100 episodes without noise.

A machine's first run has nothing in its compilation cache. It is timed beside the commit before the native engine.
"""

import argparse
import json
import statistics
import sysconfig
import tempfile
from pathlib import Path

from peers import zoo
from peers.launch import BEFORE, CORES, peers_python, run_job, run_pinned

ENV = "Pendulum-v1"
TARGET = -200
EPISODES = 100
ELEVON = Path(sysconfig.get_path("scripts")) / "elevon"


def time_elevon(seed: int, cores: list[int]) -> tuple[float, float]:
    """The seconds taken, and the score."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        _, seconds = run_pinned([ELEVON, "train", ENV, "--seed", str(seed), "--out", run], cores)
        evaluation, _ = run_pinned([ELEVON, "evaluate", run, "--episodes", str(EPISODES), "--json"], cores)
    return seconds, json.loads(evaluation)["mean"]


def compare_first_runs(runs: int, cores: list[int]) -> None:
    commands = {"elevon": ELEVON, BEFORE: peers_python().with_name("elevon")}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for seed in range(runs):
        for name, elevon in commands.items():
            with tempfile.TemporaryDirectory() as folder:
                command = [elevon, "train", ENV, "--seed", str(seed), "--out", Path(folder) / "run"]
                times[name].append(run_pinned(command, cores, XDG_CACHE_HOME=folder)[1])
            print(f"{name:7} first run {seed}: {times[name][-1]:6.1f} s", flush=True)
    now, before = map(statistics.median, times.values())
    print(f"A first run takes {now:.1f} s, which is {now / before:.2f} of {BEFORE}'s {before:.1f} s.")


def time_sb3(seed: int, cores: list[int]) -> tuple[float, float]:
    """The seconds taken, and the score."""
    report = run_job(
        "sb3",
        cores,
        measure="time_to_score",
        env=ENV,
        algorithm="ddpg",
        settings=zoo.PENDULUM_DDPG,
        seed=seed,
        score=TARGET,
        episodes=EPISODES,
        max_steps=zoo.PENDULUM_DDPG_STEPS,
    )
    return report["process_seconds"] - report["evaluation_seconds"], report["score"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help="runs of Elevon")
    parser.add_argument("--peer-seeds", type=int, default=3, help="runs of Stable-Baselines3")
    parser.add_argument("--first-runs", type=int, default=3, help="runs of each commit with an empty cache")
    parser.add_argument("--cores", type=int, choices=range(1, len(CORES) + 1), default=1, metavar="N")
    options = parser.parse_args()
    cores = CORES[-options.cores :]
    if options.first_runs:
        compare_first_runs(options.first_runs, cores)

    contenders = {"elevon": (time_elevon, options.seeds), "sb3": (time_sb3, options.peer_seeds)}
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(max(options.seeds, options.peer_seeds)):
        for library, (time_run, seeds) in contenders.items():
            if seed < seeds:
                seconds, score = time_run(seed, cores)
                results.setdefault(library, []).append((seconds, score))
                print(f"{library:7} seed {seed}: {seconds:6.1f} s, score {score:.0f}", flush=True)

    medians = {library: statistics.median(seconds for seconds, _ in runs) for library, runs in results.items()}
    for library, runs in results.items():
        reached = sum(score >= TARGET for _, score in runs)
        print(f"{library}: median {medians[library]:.1f} s; {reached} of {len(runs)} seeds scored {TARGET} or better")
    if len(medians) == len(contenders):
        print(f"Stable-Baselines3 takes {medians['sb3'] / medians['elevon']:.1f} times as long as Elevon.")


if __name__ == "__main__":
    main()
