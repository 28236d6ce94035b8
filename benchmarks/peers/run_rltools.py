"""Measures the rate of RLtools, which compiles C++ for each job."""

import re

import gymnasium
import numpy as np
import rltools

from benchmarks.peers.job import Job, RateClock

STEPS_PER_CYCLE = 32


def rate(job: Job) -> float:
    def make_env() -> gymnasium.Env:
        env = gymnasium.make(job.env, **job.env_kwargs)
        if not np.all(env.action_space.high == 1):  # RLtools takes actions in [-1, 1] only.
            env = gymnasium.wrappers.RescaleAction(env, -1, 1)
        env.reset(seed=job.seed)
        return env

    # RLtools keeps one compiled module for each name, so a name for each env saves compiling at every repeat.
    name = re.sub(r"\W", "_", job.env)
    algorithm = getattr(rltools, job.algorithm.upper())
    module = algorithm(make_env, interface_name=name, enable_evaluation=False, force_blas=True, **job.settings)
    state = module.State(job.seed)
    clock = RateClock(job)
    steps = 0
    while not clock.learned(steps):
        for _ in range(STEPS_PER_CYCLE):
            state.step()
        steps += STEPS_PER_CYCLE
    return clock.steps_per_second
