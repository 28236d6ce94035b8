"""An agent's episode holds carries, which have an env axis."""

import numpy as np

from elevon.storage.tagged import Tree

_BREAKS_THAT_WERE_WARNED_OF = 30


def agent(tree: Tree) -> None:
    """One that had been told that its loop reads its sensors anew stops taking each reading for a reset."""
    old = tree["episode"]
    action = old.get("acted", np.zeros(0))  # version 1 kept none, and had no use for it
    acted = None
    if old["window"] and action is not None:
        acted = {"windows": _with_env_axis(old["window"]), "action": action[None]}
    tree["episode"] = {
        "detect_resets": old["detect_resets"] and old.get("breaks", 0) < _BREAKS_THAT_WERE_WARNED_OF,
        "stored": old["stored"] and _with_env_axis(old["stored"]),
        "acted": acted,
        "sample": old["sample"],
        "has_gap": False,
    }


def _with_env_axis(window: Tree) -> Tree:
    return {name: frames[None] for name, frames in window.items()}
