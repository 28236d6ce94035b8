"""Kill one run again and again, resume it each time, and compare it with a run that was never stopped.

Kills are SIGKILL. In turn they come during a checkpoint's write, during training and during start-up. The run saves
every 20 steps, with prioritised replay in a buffer that wraps, and policy_lag=1. It has two threads, and the other run
one. The exit status is 1 unless the two end with the same learner, policy and metrics, bit for bit.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import Parser
from elevon import storage
from elevon.metrics import read_metrics

ELEVON = [sys.executable, "-m", "elevon"]
SETTINGS = (
    "Pendulum-v1 --preset ddpg --hidden 64 64 --batch-size 40 --warmup-steps 40 --random-steps 40 --update-every 8 "
    "--buffer-size 300 --priority 0.6 --n-step 3 --exploration ou --scale-inputs --scale-rewards --n-envs 2 "
    "--max-episode-steps 37 --eval-every 150 --eval-episodes 1 --checkpoint-every 20 --policy-lag 1 --quiet"
)
ENDLESS = 10**9
STATE = "checkpoint/state.safetensors"


def command(folder: Path, steps: int) -> list[str]:
    if (folder / STATE).exists():
        return [*ELEVON, "resume", str(folder), "--quiet", *([] if steps == ENDLESS else ["--steps", str(steps)])]
    threads = "2" if steps == ENDLESS else "1"
    return [*ELEVON, "train", *SETTINGS.split(), "--out", str(folder), "--steps", str(steps), "--threads", threads]


def saved_steps(folder: Path) -> int:
    return storage.load(folder / STATE, "checkpoint")["learner"]["steps"] if (folder / STATE).exists() else 0


def half_written(folder: Path, since: float) -> bool:
    """Whether a file of the checkpoint has been begun since then, and is not yet in its place."""
    try:
        return any(file.stat().st_mtime > since for file in folder.glob("checkpoint/.*.partial"))
    except FileNotFoundError:
        return False


def wait_for(process: subprocess.Popen[bytes], condition: Callable[[], bool], pause: float) -> None:
    while process.poll() is None and not condition():
        time.sleep(pause)


def kill_repeatedly(folder: Path, kills: int, chance: random.Random) -> int:
    """Gives the number of kills that cut the write of a checkpoint's file short."""
    cut_short, start_up = 0, 0.0
    for kill in range(kills):
        began, before = time.time(), saved_steps(folder)
        with subprocess.Popen(command(folder, ENDLESS)) as process:
            try:
                if kill % 3 == 2:
                    time.sleep(chance.uniform(0, start_up))
                else:
                    wait_for(process, lambda before=before: saved_steps(folder) > max(before, 60), 0.05)
                    start_up = time.time() - began
                    time.sleep(chance.uniform(0, 0.1))
                if kill % 3 == 0:
                    wait_for(process, lambda began=began: half_written(folder, began), 0.0002)
                if process.poll() is not None:
                    sys.exit(f"After {kill} kills the run stopped by itself, with exit status {process.returncode}.")
            finally:
                process.kill()
        cut_short += half_written(folder, began)
    return cut_short


def result(folder: Path) -> dict[str, object]:
    columns = read_metrics(folder)
    del columns["seconds"]
    policies = {name: storage.load(folder / f"{name}.safetensors", "policy")["weights"] for name in ("policy", "best")}
    return {"learner": storage.load(folder / STATE, "checkpoint")["learner"], "metrics": columns, **policies}


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="Seed of the waits before each kill.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        killed, whole = Path(scratch, "killed"), Path(scratch, "whole")
        cut_short = kill_repeatedly(killed, options.kills, random.Random(options.seed))
        steps = saved_steps(killed) + 200
        for folder in (killed, whole):
            subprocess.run(command(folder, steps), check=True)
        np.testing.assert_equal(result(killed), result(whole))
        print(
            f"{options.kills} kills, {cut_short} of them inside a checkpoint's write, over {steps:,} steps: "
            "the learner, the policies and the metrics are those of the uninterrupted run."
        )


if __name__ == "__main__":
    main()
