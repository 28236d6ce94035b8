"""What a run tells those who watch it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from elevon.evaluation.scoring import Evaluation
from elevon.policy import Policy


@dataclass(frozen=True)
class Progress:
    steps: int
    updates: int
    episodes: int
    seconds: float  # of training, over all resumes
    losses: Mapping[str, float]  # means over the latest block of updates
    evaluation: Evaluation | None  # the latest


@dataclass(frozen=True, kw_only=True)
class Report(Progress):
    """The run at an episode's end."""

    env: int
    episode_return: float
    episode_length: int
    success: bool | None
    info: Mapping[str, float] = field(default_factory=dict)  # the episode's mean of each number in the env's info


class Callback:
    """Hears of a run's events. It cannot change what the run learns."""

    def on_episode(self, report: Report) -> None: ...

    def on_evaluation(self, progress: Progress, policy: Policy) -> None: ...

    def on_tick(self, progress: Progress) -> None:
        """Called a few times a second."""

    def close(self) -> None: ...
