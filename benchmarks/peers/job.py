"""What every runner shares: the job that it is given and the clock that times it."""

import pkgutil
import time
from dataclasses import dataclass, field
from typing import Any

# Runs end on the clock, so their budget in steps only has to be out of reach.
ENDLESS = 10_000_000
EVALUATION_SEED = 10_000


@dataclass(frozen=True)
class Job:
    library: str
    env: str
    algorithm: str
    settings: dict[str, Any]
    """In the library's own words."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    seconds: float = 0
    untimed_steps: int = 0
    episodes: int = 10
    score: float = 0
    max_steps: int = ENDLESS


def run(function: str, fields: dict[str, Any]) -> Any:
    """A runner has `rate`, for steps a second after warm-up, and may have `score_in_time` and `time_to_score`."""
    return pkgutil.resolve_name(function)(Job(**fields))


class RateClock:
    """Times whole cycles of collecting and learning, leaving out the first ones, which compile."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.start: tuple[int, float] | None = None
        self.steps_per_second = 0.0

    def learned(self, steps: int) -> bool:
        """Call this just after learning. It returns True once enough has been timed."""
        now = time.perf_counter()
        if self.start is None:
            if steps >= self.job.untimed_steps:
                self.start = steps, now
            return False
        first_step, began = self.start
        self.steps_per_second = (steps - first_step) / (now - began)
        return now - began >= self.job.seconds
