"""One step for each version of each format, which rewrites a stored tree as the next version has it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]


def _keep_free_camera(tree: Tree) -> Tree:
    """Pixels came from dm_control's free camera. `tree` has an observation table, as a config and an env spec do."""
    observation = tree.get("observation")
    if isinstance(observation, dict) and observation.get("pixels") is True:
        return tree | {"observation": {"camera": -1} | observation}
    return tree


def _config_2(tree: Tree) -> Tree:
    """A file that names no format was written by hand, and so means today's camera."""
    return _keep_free_camera(tree) if "format" in tree else tree


def _policy_2(tree: Tree) -> Tree:
    return tree | {"interface": _keep_free_camera(tree["interface"])}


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
    return _policy_2(tree) | {"engine": "jax", "code": {"networks": [], "implementation": ""}}


def _checkpoint_2(tree: Tree) -> Tree:
    """The episodes' histories are one array for each leaf, with an env axis."""
    collector = tree["collector"]
    collector["windows"] = windows = {}
    for env, episode in collector["episodes"].items():
        for name, frames in episode.pop("window").items():
            if name not in windows:
                windows[name] = np.zeros((len(collector["begun"]), *frames.shape), frames.dtype)
            windows[name][env] = frames
    return _learner_2(tree)


def _agent_2(tree: Tree) -> Tree:
    rows = [_rows_2(tree["rows"])] if tree["rows"] else []
    return _learner_2(tree) | {"rows": rows, "episode": tree["episode"] | {"detect_resets": True}}


def _sweep_2(tree: Tree) -> Tree:
    """Version 1 stored `auto` before it was sized for the env."""
    return tree | {"variants": [{"sized": False} | variant for variant in tree["variants"]]}


def _study_2(tree: Tree) -> Tree:
    return {"sized": False} | tree


_STEPS: dict[str, tuple[Callable[[Tree], Tree], ...]] = {
    "policy": (_policy_2,),
    "checkpoint": (_checkpoint_2,),
    "replay": (_rows_2,),
    "agent": (_agent_2,),
    "config": (_config_2,),
    "sweep": (_sweep_2,),
    "study": (_study_2,),
    "result": (),
}

VERSIONS = {kind: 1 + len(steps) for kind, steps in _STEPS.items()}


def upgrade(kind: str, version: int, tree: Tree) -> Tree:
    for step in _STEPS[kind][version - 1 :]:
        tree = step(tree)
    return tree
