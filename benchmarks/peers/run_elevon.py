"""Runs a job with Elevon, through its public interface."""

import time
from collections.abc import Callable
from typing import Any

import elevon
from benchmarks.peers.job import EVALUATION_SEED, Job, RateClock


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


def rate(job: Job) -> float:
    clock = RateClock(job)
    updates = 0

    def timed_enough(report: Any) -> bool:
        nonlocal updates
        has_learned = report.updates > updates
        updates = report.updates
        return has_learned and clock.learned(report.steps)

    train(job, timed_enough)
    return clock.steps_per_second


def score_in_time(job: Job) -> dict[str, float]:
    start = time.perf_counter()
    run = train(job, lambda _: time.perf_counter() - start >= job.seconds)
    seconds = time.perf_counter() - start
    score = elevon.evaluate(run.policy, job.env, episodes=job.episodes, seed=EVALUATION_SEED, env_kwargs=job.env_kwargs)
    return {"steps": int(run.steps), "seconds": seconds, "score": float(score.mean)}
