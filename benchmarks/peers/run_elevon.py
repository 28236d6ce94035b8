"""Runs a job with Elevon, through its public interface."""

import time
from collections.abc import Callable
from typing import Any

from job import EVALUATION_SEED, Job, RateClock

import elevon


def train(job: Job, should_stop: Callable[[Any], bool]) -> Any:
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in job.settings.items()}
    return elevon.train(
        job.env,
        job.algorithm,
        env_kwargs=job.env_kwargs,
        steps=job.max_steps,
        seed=job.seed,
        eval_every=0,
        progress=False,
        callback=should_stop,
        **settings,
    )


def measure_rate(job: Job) -> None:
    clock = RateClock(job)
    updates = 0

    def timed_enough(report: Any) -> bool:
        nonlocal updates
        has_learned, updates = report.updates > updates, report.updates
        return has_learned and clock.learned(report.steps)

    train(job, timed_enough)
    job.report(steps_per_second=clock.steps_per_second)


def measure_return(job: Job) -> None:
    start = time.perf_counter()
    run = train(job, lambda _: time.perf_counter() - start >= job.seconds)
    seconds = time.perf_counter() - start
    score = elevon.evaluate(run.policy, job.env, episodes=job.episodes, seed=EVALUATION_SEED, env_kwargs=job.env_kwargs)
    job.report(steps=int(run.steps), seconds=seconds, score=float(score.mean))


if __name__ == "__main__":
    given = Job.from_command_line()
    {"rate": measure_rate, "return": measure_return}[given.measure](given)
