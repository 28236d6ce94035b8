"""Every migration. A step rewrites a stored tree as the next version of its format has it."""

from collections.abc import Callable
from typing import Any

from elevon.storage.upgrades import (
    airframes,
    assembly,
    carry,
    constant_inputs,
    converters,
    goal_rewards,
    origins,
    pool_states,
    safe_action,
    version_2,
)

Tree = dict[str, Any]

# For each format, the steps that lead to version 2, then those that lead to version 3, and so on.
_STEPS: dict[str, list[list[Callable[[Tree], Tree]]]] = {
    "policy": [
        [version_2.policy],
        [airframes.interface, safe_action.interface, constant_inputs.policy, converters.interface],
    ],
    "checkpoint": [
        [version_2.checkpoint],
        [
            airframes.interface,
            safe_action.interface,
            constant_inputs.learner,
            goal_rewards.learner,
            origins.record,
            assembly.checkpoint,
            pool_states.checkpoint,
            converters.interface,
        ],
    ],
    "replay": [
        [version_2.rows],
        [],  # only the header's tags changed, which `tags` reads
    ],
    "agent": [
        [version_2.agent],
        [
            safe_action.interface,
            constant_inputs.learner,
            goal_rewards.learner,
            carry.agent,
            origins.record,
            assembly.learner,
            converters.interface,
        ],
    ],
    "config": [
        [version_2.config],
        [airframes.config, origins.config],
    ],
    "sweep": [
        [version_2.sweep],
        [airframes.sweep, origins.sweep, assembly.experiment],
    ],
    "study": [
        [version_2.study],
        [airframes.study, origins.record, assembly.experiment],
    ],
    "result": [],
    "sources": [],
}

VERSIONS = {kind: 1 + len(versions) for kind, versions in _STEPS.items()}


def upgrade(kind: str, version: int, tree: Tree) -> Tree:
    for steps in _STEPS[kind][version - 1 :]:
        for step in steps:
            tree = step(tree)
    return tree
