"""What a full replay buffer costs on HalfCheetah-v5: memory, time per step, checkpoints and disk.

python benchmarks/full_buffer.py [--buffer 1000000] [--small-buffer 100000] [--seconds 180] [--preset auto]

Each buffer has a run in a process of its own, on one thread. The run fills its buffer with random steps during
warm-up, and then learns for `--seconds` with checkpoints at their default interval. Only that part is timed. Peak
memory is the whole process's. Needs the mujoco extra, and Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SETTLING_STEPS = 2000  # of learning, before timing starts: the update is compiled in them


def measure(buffer: int, options: argparse.Namespace) -> dict[str, float]:
    import elevon
    from elevon.training.loop import Loop

    episodes: list[tuple[float, int]] = []  # the time and the step at each timed episode's end
    saves: list[tuple[float, float]] = []  # each checkpoint's start and duration
    sizes: list[int] = []
    save = Loop.save

    def timed_save(loop: Loop, failure: BaseException | None = None) -> None:
        began = time.monotonic()
        save(loop, failure)
        saves.append((began, time.monotonic() - began))
        sizes.append(sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()))

    def watch(report: elevon.Report) -> bool:
        if report.steps < buffer + SETTLING_STEPS:
            return False
        episodes.append((time.monotonic(), report.steps))
        # The first checkpoint after warm-up still holds its rows, which came much faster, so wait for a second.
        timed_saves = sum(began > episodes[0][0] for began, _ in saves)
        return timed_saves >= 2 and episodes[-1][0] - episodes[0][0] >= options.seconds

    Loop.save = timed_save
    settings = {"buffer_size": buffer, "warmup_steps": buffer, "random_steps": buffer, "threads": 1, "eval_every": 0}
    if options.checkpoint_seconds:
        settings["checkpoint_seconds"] = options.checkpoint_seconds
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run = elevon.train(
            "HalfCheetah-v5", options.preset, steps=10**12, out=folder, callback=watch, progress=False, **settings
        )
    times, steps = zip(*episodes, strict=True)
    per_step = [(times[i] - times[i - 1]) / (steps[i] - steps[i - 1]) for i in range(1, len(times))]
    first, *later = [(began, duration) for began, duration in saves if times[0] < began < times[-1]]
    span = sum(later[-1]) - sum(first)  # from the end of the first checkpoint to the end of the last
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    buffer_bytes = buffer * run._learner.rings.row_bytes
    return {
        "peak memory, MB": peak / 1e6,
        "median time per step, microseconds": statistics.median(per_step) * 1e6,
        "checkpoints timed": len(later),
        "time in checkpoints, %": 100 * sum(duration for _, duration in later) / span,
        "longest checkpoint, warm-up too, s": max(duration for _, duration in saves),
        "buffer, MB": buffer_bytes / 1e6,
        "most on disk after a checkpoint, MB": max(sizes) / 1e6,
        "disk over buffer": max(sizes) / buffer_bytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--buffer", type=int, default=1_000_000)
    parser.add_argument("--small-buffer", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=180, help="Of timed learning, for each buffer.")
    parser.add_argument("--preset", default="auto")
    parser.add_argument("--checkpoint-seconds", type=float, help="In place of the default, for a quick trial.")
    parser.add_argument("--folder", default=".", help="Where to write the runs, which are then removed: a real disk.")
    options = parser.parse_args()
    results = []
    for buffer in (options.small_buffer, options.buffer):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(measure, buffer, options).result())
    print(f"{'transitions':38}{options.small_buffer:>12,}{options.buffer:>12,}")
    for name in results[0]:
        print(f"{name:38}" + "".join(f"{result[name]:>12.4g}" for result in results))


if __name__ == "__main__":
    main()
