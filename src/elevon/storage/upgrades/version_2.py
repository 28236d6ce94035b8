"""From what release 0.1.0 stored to version 2."""

import math
from typing import Any

import numpy as np

Tree = dict[str, Any]


def _keep_free_camera(tree: Tree) -> Tree:
    """Pixels came from dm_control's free camera. `tree` has an observation table, as a config and an env spec do."""
    observation = tree.get("observation")
    if isinstance(observation, dict) and observation.get("pixels") is True:
        return tree | {"observation": {"camera": -1} | observation}
    return tree


def config(tree: Tree) -> Tree:
    """A file that names no format was written by hand, and so means today's camera."""
    return _keep_free_camera(tree) if "format" in tree else tree


def policy(tree: Tree) -> Tree:
    return tree | {"interface": _keep_free_camera(tree["interface"])}


def rows(tree: Tree) -> Tree:
    """Columns have names, and hold all envs' rows."""
    pieces = tree["envs"]
    names = [*(f"obs.{index}" for index in range(len(pieces[0]["columns"]) - 4)), "action", "reward", "kind", "age"]
    return {
        "start": np.array([piece["start"] for piece in pieces]),
        "end": np.array([piece["start"] + len(piece["columns"][0]) for piece in pieces]),
        "columns": {name: np.concatenate([piece["columns"][i] for piece in pieces]) for i, name in enumerate(names)},
    }


def _learner(tree: Tree) -> Tree:
    learner = tree["learner"]
    learner["noise"]["draws"] = max(learner["noise"]["draws"])  # all envs now draw together
    learner["rewards"]["largest"] = 2 * math.sqrt(learner["rewards"]["squares"])  # no reward was larger
    learner["episodes_begun"] = 0
    if "rollout" in learner:
        learner["rollout"] = rows(learner["rollout"])
    else:
        learner |= {"lagging": None, "idle": 0}
    return policy(tree) | {"engine": "jax", "code": {"networks": [], "implementation": ""}}


def checkpoint(tree: Tree) -> Tree:
    """The episodes' histories are one array for each leaf, with an env axis."""
    collector = tree["collector"]
    leading = len(collector["begun"]), tree["interface"]["observation"]["history"]
    leaves = tree["interface"]["leaves"]
    collector["windows"] = {leaf["name"]: np.zeros((*leading, *leaf["shape"]), leaf["dtype"]) for leaf in leaves}
    for env, episode in collector["episodes"].items():
        for name, frames in episode.pop("window").items():
            collector["windows"][name][env] = frames
    return _learner(tree)


def agent(tree: Tree) -> Tree:
    pieces = [rows(tree["rows"])] if tree["rows"] else []
    return _learner(tree) | {"rows": pieces, "episode": tree["episode"] | {"detect_resets": True}}


def sweep(tree: Tree) -> Tree:
    """Version 1 stored `auto` before it was sized for the env."""
    return tree | {"variants": [{"sized": False} | variant for variant in tree["variants"]]}


def study(tree: Tree) -> Tree:
    return {"sized": False} | tree
