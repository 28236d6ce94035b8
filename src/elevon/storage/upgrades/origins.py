"""From version 3 on, a run's config says that it is complete, and its record says where each value came from."""

from typing import Any

Tree = dict[str, Any]

# The settings of each algorithm in release 0.1.0. A file with fewer is not one that Elevon wrote.
_FEWEST_SETTINGS = {"ddpg": 56, "sac": 39, "ppo": 28}


def config(tree: Tree) -> Tree:
    table = tree.get("algorithm")
    if not ("format" in tree and "preset" in tree and isinstance(table, dict)):
        return tree
    is_complete = len(table) > _FEWEST_SETTINGS.get(str(table.get("name")), len(table))
    return {"complete": is_complete} | tree


def record(tree: Tree) -> Tree:
    """Only an experiment knew which values had been given."""
    return tree | {"config": tree["config"] | {"origins": dict.fromkeys(tree.get("chosen", ()), "GIVEN")}}


def sweep(tree: Tree) -> Tree:
    return tree | {"variants": [record(variant) for variant in tree["variants"]]}
