"""What a run has counted so far, beside what it has learnt."""

from dataclasses import asdict, dataclass, field

import numpy as np

from elevon.evaluation.scoring import Evaluation
from elevon.runs.assembly import Assembly
from elevon.runs.collector import Collector
from elevon.storage import Tree


@dataclass
class History:
    eval_env: str | None  # the name of the env that its scores are from: empty for an object, and None for its own
    returns: list[float] = field(default_factory=list)  # of the training episodes
    evaluation: Evaluation | None = None  # the latest
    evaluated_at: int = 0
    seconds: float = 0.0  # of training, over all resumes

    @classmethod
    def from_tree(cls, tree: Tree) -> "History":
        evaluation = tree["evaluation"] and Evaluation(**tree["evaluation"])
        return cls(tree["eval_env"], tree["returns"].tolist(), evaluation, tree["evaluated_at"], tree["seconds"])


def describe_run(
    assembly: Assembly,
    collector: Collector,
    history: History,
    metrics_lines: int = 0,
    failure: BaseException | None = None,
) -> Tree:
    """All of a checkpoint but its replay. `failure` is what has stopped the run, if anything has."""
    return assembly.describe() | {
        "collector": collector.state(failure),
        "returns": np.array(history.returns),
        "evaluation": history.evaluation and asdict(history.evaluation),
        "evaluated_at": history.evaluated_at,
        "eval_env": history.eval_env,
        "seconds": history.seconds,
        "metrics_lines": metrics_lines,
    }
