"""Train each preset briefly, at its full size, on the device that JAX has: its rate, and whether it resumes exactly.

It is meant for a first look at a GPU, and needs none of Elevon's extras. One process trains without a stop. Another,
which compiles for itself, stops halfway and resumes. The exit status is 1 unless both end with the same bits. Rates
leave out the first block of updates, and so all compiling, and the envs cost next to nothing.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import elevon
from benchmarks.harness import Parser, print_head, print_row
from benchmarks.tasks.stand_ins import EPISODE_STEPS, Dot, WatchedDot
from elevon import storage
from elevon.recipes.presets import preset_descriptions
from elevon.recipes.request import read_request

ENVS = {"flight": "elevon/Multirotor-v0", "ppo-drone": WatchedDot, "ppo-depth-gru": WatchedDot}
WARMUP_STEPS, LEAST_STEPS, BLOCKS = 256, 640, 4


def settings_for(name: str, file: Path | None) -> dict[str, Any]:
    config = read_request(name, file, {})
    shared = {"config": file, "max_episode_steps": EPISODE_STEPS, "eval_every": 0, "progress": False}
    if "rollout_steps" in config.values:
        return shared | {"steps": BLOCKS * config.rollout_steps}
    learning = max(BLOCKS * config.update_every, LEAST_STEPS, BLOCKS * EPISODE_STEPS * config.n_envs)
    return shared | {"steps": WARMUP_STEPS + learning, "warmup_steps": WARMUP_STEPS, "random_steps": WARMUP_STEPS}


def unbroken(name: str, settings: dict[str, Any], folder: Path) -> tuple[str, float]:
    """Gives the device, and the steps a second."""
    from elevon.engine.runtime import device_name

    marks: dict[int, tuple[int, float]] = {}

    def mark(report: elevon.Report) -> None:
        if report.updates:
            marks.setdefault(report.updates, (report.steps, time.perf_counter()))

    elevon.train(ENVS.get(name, Dot), name, out=folder, callback=mark, **settings)
    (first, began), *_, (last, ended) = marks.values()
    return device_name(), (last - first) / (ended - began)


def resumed(name: str, settings: dict[str, Any], folder: Path) -> None:
    env = ENVS.get(name, Dot)
    steps = settings["steps"]
    elevon.train(env, name, out=folder, **settings | {"steps": steps // 2})
    elevon.resume(folder, env=env, steps=steps, progress=False)


def have_same_bits(*folders: Path) -> bool:
    learners = (storage.load(folder / "checkpoint/state.safetensors", "checkpoint")["learner"] for folder in folders)
    try:
        np.testing.assert_equal(*learners)
    except AssertionError:
        return False
    return True


def use_cache(folder: Path) -> None:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def process(cache: Path) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_cache, (cache,))


def main() -> None:
    parser = Parser(__doc__)
    parser.add_cases(preset_descriptions())
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings, laid over each preset")
    options = parser.parse_args()
    verdicts = []
    print_head("Preset", "Device", "Steps a second", "Resumes exactly", "Seconds in all")
    with (
        tempfile.TemporaryDirectory() as scratch,
        process(Path(scratch, "one")) as one,
        process(Path(scratch, "other")) as other,
    ):
        for name in options.cases:
            began = time.monotonic()
            settings = settings_for(name, options.config)
            whole = Path(scratch, "whole", name)
            halved = Path(scratch, "halved", name)
            device, rate = one.submit(unbroken, name, settings, whole).result()
            other.submit(resumed, name, settings, halved).result()
            verdicts.append(have_same_bits(whole, halved))
            print_row(name, device, f"{rate:,.0f}", "yes" if verdicts[-1] else "NO", f"{time.monotonic() - began:.0f}")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
