"""One step for each version of each format, which rewrites a stored tree as the next version has it."""

from collections.abc import Callable
from typing import Any

Step = Callable[[dict[str, Any]], dict[str, Any]]

_STEPS: dict[str, tuple[Step, ...]] = {
    "policy": (),
    "checkpoint": (),
    "replay": (),
    "agent": (),
    "config": (),
    "sweep": (),
    "study": (),
    "result": (),
}

VERSIONS = {kind: 1 + len(steps) for kind, steps in _STEPS.items()}


def upgrade(kind: str, version: int, tree: dict[str, Any]) -> dict[str, Any]:
    for step in _STEPS[kind][version - 1 :]:
        tree = step(tree)
    return tree
