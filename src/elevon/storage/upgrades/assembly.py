"""From version 3 on, all code is described in one place, the threads stand beside the engine, and eval_env by name."""

from elevon.storage.tagged import Tree


def learner(tree: Tree) -> None:
    tree["code"]["noise"] = tree.pop("custom_noise")
    tree["threads"] = tree["config"]["run"]["threads"]
    tree.setdefault("has_recorded", False)


def checkpoint(tree: Tree) -> None:
    """Even an eval_env's id was not stored, so it must be passed again as code is."""
    tree["eval_env"] = "" if tree.get("eval_env") else None


def experiment(tree: Tree) -> None:
    tree["code"] = {"noise": False, "networks": [], "implementation": ""} | tree.get("code", {})
