"""What a run has counted so far, beside what it has learnt."""

from dataclasses import asdict, dataclass, field

import numpy as np

from elevon.evaluation.scoring import Evaluation
from elevon.learning.learner import Learner
from elevon.runs.checkpoint import describe_learner
from elevon.runs.collector import Collector
from elevon.settings.config import Config
from elevon.storage import Tree


@dataclass
class History:
    has_eval_env: bool
    returns: list[float] = field(default_factory=list)  # of the training episodes
    evaluation: Evaluation | None = None  # the latest
    evaluated_at: int = 0
    seconds: float = 0.0  # of training, over all resumes

    @classmethod
    def from_tree(cls, tree: Tree, *, has_eval_env: bool) -> "History":
        evaluation = tree["evaluation"] and Evaluation(**tree["evaluation"])
        return cls(has_eval_env, tree["returns"].tolist(), evaluation, tree["evaluated_at"], tree["seconds"])


def describe_run(
    config: Config,
    learner: Learner,
    collector: Collector,
    history: History,
    metrics_lines: int = 0,
    failure: BaseException | None = None,
) -> Tree:
    """All of a checkpoint but its replay. `failure` is what has stopped the run, if anything has."""
    return describe_learner(config, learner) | {
        "collector": collector.state(failure),
        "returns": np.array(history.returns),
        "evaluation": history.evaluation and asdict(history.evaluation),
        "evaluated_at": history.evaluated_at,
        "eval_env": history.has_eval_env,
        "seconds": history.seconds,
        "metrics_lines": metrics_lines,
    }
