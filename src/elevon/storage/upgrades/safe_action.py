"""A policy holds the action that its exports give for a bad input. Empty stands for the one nearest to zero."""

from elevon.storage.tagged import Tree


def interface(tree: Tree) -> None:
    stored = tree["interface"]
    stored.setdefault("maker", "")  # version 1 named none
    stored["safe_action"] = _declared(stored)


def _declared(stored: Tree) -> list[float]:
    """That of the tasks of Elevon's own that declare one. A rescaled action keeps its share of the range."""
    names = {stored["env"]["id"].rpartition(":")[2].removesuffix("-v0"), stored["maker"]}
    is_rescaled = "RescaleAction" in stored["wrappers"]
    if "low" not in stored["bounds"]:
        return []
    low, high = (stored["bounds"][end].ravel().astype(float) for end in ("low", "high"))
    if names & {"elevon/Multirotor", "Multirotor", "Multirotors"} and low.size == 4:
        return low.tolist() if is_rescaled else [-1.0] * 4
    if names & {"elevon/DroneCourse", "DroneCourse"} and low.size == 3:
        return (low + (high - low) * [1 / 2, 0, 1 / 2]).tolist() if is_rescaled else [0.0] * 3
    return low.tolist() if is_rescaled and names & {"Takeoff", "Hover", "Land", "Reach"} else []
