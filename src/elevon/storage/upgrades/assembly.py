"""From version 3 on, all code is described in one place, the threads stand beside the engine, and eval_env by name."""

from typing import Any

Tree = dict[str, Any]


def learner(tree: Tree) -> Tree:
    code = tree["code"] | {"noise": tree.pop("custom_noise")}
    return {"has_recorded": False} | tree | {"code": code, "threads": tree["config"]["run"]["threads"]}


def checkpoint(tree: Tree) -> Tree:
    """Even an eval_env's id was not stored, so it must be passed again as code is."""
    return learner(tree) | {"eval_env": "" if tree.get("eval_env") else None}


def experiment(tree: Tree) -> Tree:
    return tree | {"code": {"noise": False, "networks": [], "implementation": ""} | tree.get("code", {})}
