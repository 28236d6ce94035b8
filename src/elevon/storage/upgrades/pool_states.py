"""Before version 3, each env's snapshot held its delay, its noise and the sums of its `info`. Now the pool's does."""

import numpy as np

from elevon.storage.tagged import Tree

_SNAPSHOT: Tree = {"start": None, "doubtful": [], "global_random": {"seed": 0, "own": None}}


def checkpoint(tree: Tree) -> None:
    states = tree["collector"].pop("env_states")
    given = {env: state for env, state in states.items() if state}
    if not given:
        tree["collector"]["pool"] = {}
    else:
        tree["collector"]["pool"] = _of_vector(given[0]) if "idle" in given.get(0, ()) else _of_copies(states, given)


def _of_copies(states: Tree, given: Tree) -> Tree:
    pool: Tree = {"separate": True, "restarted": [], "batch": None}
    pool["snapshots"] = {env: state and _SNAPSHOT | state for env, state in states.items()}
    pool["info"] = {"own": {env: state.get("info", {}) for env, state in given.items()}, "columns": {}}
    pool["noise"] = {env: state["noise"] for env, state in given.items() if state.get("noise")}
    first = next(iter(given.values()))
    if first.get("delayed"):
        pool["delayed"] = np.stack([given.get(env, first)["delayed"] for env in sorted(states)], axis=1)
    return pool


def _of_vector(state: Tree) -> Tree:
    pool: Tree = {"separate": False, "batch": state["latest"]}
    pool["running"] = np.flatnonzero(~state["idle"])
    pool["restarted"] = np.flatnonzero(state["fresh"]).tolist()
    pool["info"] = {"own": state["info"]["listed"], "columns": state["info"]["totals"]}
    layers = state["layers"]
    if isinstance(layers[0], dict) and layers[0].keys() == {"ended", "delayed", "noise"}:
        disturbances = layers.pop(0)
        pool["delayed"] = np.array(disturbances["delayed"] or [])
        pool["noise"] = {0: disturbances["noise"]}
    return pool | {"snapshots": {0: _SNAPSHOT | {"layers": layers, "whole": True}}}
