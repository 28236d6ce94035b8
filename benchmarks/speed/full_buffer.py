"""What a full replay buffer costs on HalfCheetah-v5: memory, time per step, checkpoints and disk.

Each buffer has a run in a process of its own, on one thread. The run fills its buffer with random steps during
warm-up, and then learns with checkpoints at their default interval. Only that part is timed. The two runs take turns,
an episode each, so that a machine's drift meets both alike. Peak memory is the whole process's. Needs the mujoco
extra, and Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.harness import Parser, print_head, print_row

EPISODE_STEPS = 1000
SETTLING_STEPS = 2000  # of learning, before timing starts: the update is compiled in them


def measure(buffer: int, options: argparse.Namespace, baton: Connection) -> dict[str, float]:
    import elevon
    from elevon.runs.loop import Loop

    turns: list[tuple[float, float]] = []  # each timed episode's start and duration
    saves: list[tuple[float, float]] = []  # each checkpoint's start and duration
    sizes: list[int] = []
    turn_began = None
    save = Loop.save

    def timed_save(loop: Loop, failure: BaseException | None = None) -> None:
        began = time.monotonic()
        save(loop, failure)
        saves.append((began, time.monotonic() - began))
        sizes.append(sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()))

    def watch(report: elevon.Report) -> bool:
        nonlocal turn_began
        if report.steps < buffer + SETTLING_STEPS:
            return False
        if turn_began:
            turns.append((turn_began, time.monotonic() - turn_began))
        if turn_began or buffer == options.buffer:  # the large buffer is the last to be full
            baton.send(None)
        if len(turns) == options.episodes:
            return True
        if failure := baton.recv():
            raise RuntimeError(f"The other run failed: {failure}")
        turn_began = time.monotonic()
        return False

    Loop.save = timed_save
    settings = {"buffer_size": buffer, "warmup_steps": buffer, "random_steps": buffer, "threads": 1, "eval_every": 0}
    if options.checkpoint_seconds:
        settings["checkpoint_seconds"] = options.checkpoint_seconds
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run = elevon.train(
            "HalfCheetah-v5", options.preset, steps=10**12, out=folder, callback=watch, progress=False, **settings
        )
    # The first checkpoint after warm-up still holds its rows, which came much faster, so it is left out.
    _, *later = [duration for began, duration in saves if turns[0][0] < began < sum(turns[-1])]
    if not later:
        raise RuntimeError("The run ended before its second checkpoint. Ask for more --episodes.")
    per_step = statistics.median(duration for _, duration in turns) / EPISODE_STEPS
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    buffer_bytes = buffer * run._learner.buffer.row_bytes
    return {
        "peak memory, MB": peak / 1e6,
        "median time per step, microseconds": per_step * 1e6,
        "checkpoints timed": len(later),
        "time in checkpoints, %": 100 * statistics.mean(later) / run.config.run.checkpoint_seconds,
        "longest checkpoint, warm-up too, s": max(duration for _, duration in saves),
        "buffer, MB": buffer_bytes / 1e6,
        "most on disk after a checkpoint, MB": max(sizes) / 1e6,
        "disk over buffer": max(sizes) / buffer_bytes,
    }


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--buffer", type=int, default=1_000_000)
    parser.add_argument("--small-buffer", type=int, default=100_000)
    parser.add_argument("--episodes", type=int, default=120, help="Of timed learning, for each buffer.")
    parser.add_argument("--preset", default="auto")
    parser.add_argument("--checkpoint-seconds", type=float, help="In place of the default, for a quick trial.")
    parser.add_argument("--folder", default=".", help="Where to write the runs, which are then removed: a real disk.")
    options = parser.parse_args()
    batons = multiprocessing.Pipe()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        buffers = (options.small_buffer, options.buffer)
        runs = {processes.submit(measure, size, options, end): end for size, end in zip(buffers, batons, strict=True)}
        for run in as_completed(runs):
            if run.exception():  # the other would wait for its turn for ever
                runs[run].send(repr(run.exception()))
        results = [run.result() for run in runs]
    print_head("Transitions", *(f"{size:,}" for size in buffers))
    for name in results[0]:
        print_row(name, *(f"{result[name]:.4g}" for result in results))


if __name__ == "__main__":
    main()
