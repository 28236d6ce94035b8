"""From version 3 on, an off-policy learner's state has all its parts, and knows whether goals' rewards are shaped."""

from elevon.storage.tagged import Tree


def learner(tree: Tree) -> None:
    """Of a checkpoint or an agent. A run goes on relabelling as it did."""
    state = tree["learner"]
    if "replay" in state:
        tree["learner"] = {"offline_updates": 0, "average": {}, "hindsight": None} | state
    if verdict := state.get("hindsight"):
        verdict["shaped"] = False
