"""Every migration. A step rewrites a stored tree as the next version of its format has it."""

from collections.abc import Callable
from typing import Any

from elevon.storage.upgrades import version_2

Tree = dict[str, Any]

# For each format, the steps that lead to version 2, then those that lead to version 3, and so on.
_STEPS: dict[str, list[list[Callable[[Tree], Tree]]]] = {
    "policy": [
        [version_2.policy],
    ],
    "checkpoint": [
        [version_2.checkpoint],
    ],
    "replay": [
        [version_2.rows],
    ],
    "agent": [
        [version_2.agent],
    ],
    "config": [
        [version_2.config],
    ],
    "sweep": [
        [version_2.sweep],
    ],
    "study": [
        [version_2.study],
    ],
    "result": [],
}

VERSIONS = {kind: 1 + len(versions) for kind, versions in _STEPS.items()}


def upgrade(kind: str, version: int, tree: Tree) -> Tree:
    for steps in _STEPS[kind][version - 1 :]:
        for step in steps:
            tree = step(tree)
    return tree
