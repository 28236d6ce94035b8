"""One step for each version of each format, which rewrites a stored tree as the next version has it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]


def _only_additions(tree: Tree) -> Tree:
    """Whatever is new in the next version has a default."""
    return tree


def _rows_2(tree: Tree) -> Tree:
    """Columns have names, and hold all envs' rows."""
    pieces = tree["envs"]
    names = [*(f"obs.{index}" for index in range(len(pieces[0]["columns"]) - 4)), "action", "reward", "kind", "age"]
    return {
        "start": np.array([piece["start"] for piece in pieces]),
        "end": np.array([piece["start"] + len(piece["columns"][0]) for piece in pieces]),
        "columns": {name: np.concatenate([piece["columns"][i] for piece in pieces]) for i, name in enumerate(names)},
    }


def _learner_2(tree: Tree) -> Tree:
    learner = tree["learner"]
    learner["noise"]["draws"] = max(learner["noise"]["draws"])  # all envs now draw together
    learner["rewards"]["largest"] = 2 * math.sqrt(learner["rewards"]["squares"])  # no reward was larger
    if "rollout" in learner:
        learner["rollout"] = _rows_2(learner["rollout"])
    else:
        learner |= {"lagging": None, "idle": 0}
    return tree | {"engine": "jax", "code": {"networks": [], "implementation": ""}}


def _agent_2(tree: Tree) -> Tree:
    return _learner_2(tree) | {"rows": [_rows_2(tree["rows"])] if tree["rows"] else [], "detect_resets": True}


def _sweep_2(tree: Tree) -> Tree:
    """Version 1 stored `auto` before it was sized for the env."""
    return tree | {"variants": [{"sized": False} | variant for variant in tree["variants"]]}


def _study_2(tree: Tree) -> Tree:
    return {"sized": False} | tree


_STEPS: dict[str, tuple[Callable[[Tree], Tree], ...]] = {
    "policy": (_only_additions,),
    "checkpoint": (_learner_2,),
    "replay": (_rows_2,),
    "agent": (_agent_2,),
    "config": (),
    "sweep": (_sweep_2,),
    "study": (_study_2,),
    "result": (),
}

VERSIONS = {kind: 1 + len(steps) for kind, steps in _STEPS.items()}


def upgrade(kind: str, version: int, tree: Tree) -> Tree:
    for step in _STEPS[kind][version - 1 :]:
        tree = step(tree)
    return tree
