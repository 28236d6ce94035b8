"""What every runner shares: the job that it is given and the clock that times it."""

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

# Runs end on the clock, so their budget in steps only has to be out of reach.
ENDLESS = 10_000_000
EVALUATION_SEED = 10_000


@dataclass(frozen=True)
class Job:
    library: str
    report_path: str
    measure: Literal["rate", "return", "time_to_score"]
    """Steps per second after warm-up, the return after `seconds` of training, or the time to reach `score`."""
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

    @classmethod
    def from_command_line(cls) -> "Job":
        return cls(**json.loads(sys.argv[1]))

    def report(self, **results: float | bool) -> None:
        Path(self.report_path).write_text(json.dumps(results))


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
