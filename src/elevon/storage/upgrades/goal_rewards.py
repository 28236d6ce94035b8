"""To version 3: hindsight replay knows whether an env's rewards are shaped."""

from typing import Any

Tree = dict[str, Any]


def learner(tree: Tree) -> Tree:
    """Of a checkpoint or an agent. A run goes on relabelling as it did."""
    if verdict := tree["learner"].get("hindsight"):
        verdict["shaped"] = False
    return tree
