"""To version 3: an input that never varied has a scale of 0, and the statistics are binned by size."""

import numpy as np

from elevon.storage.tagged import Tree

BINS = 29
JITTER = 1e-12  # a variance, over the square of the mean


def policy(tree: Tree) -> None:
    weights = tree["weights"]
    for operation in tree["operations"]:
        if operation["kind"] == "standardise" and operation["limit"] < 1e9:
            mean = weights[operation["name"] + ".mean"]
            # Sums of squares drifted in a long run, by how much a policy does not say. A mean such as 9.81 does.
            is_written = mean == np.array([f"{value:.4g}" for value in mean], np.float32)
            _ignore_constants(weights, operation["name"], np.where(is_written & (mean % 1 != 0), 1e-10, JITTER))


def learner(tree: Tree) -> None:
    """Of a checkpoint or an agent. Without `scale_inputs`, nothing is known of which inputs were constant."""
    state = tree["learner"]
    count = state["inputs"]["count"]
    tolerance = JITTER + 1e-16 * count
    moments = {}
    for name, sums in state["inputs"]["sums"].items():
        moments[name] = _binned(sums, count, tolerance)
        _ignore_constants(state["scaling"], name, tolerance)
        if state.get("average"):
            _ignore_constants(state["average"], name, tolerance)
        if state.get("lagging"):
            _ignore_constants(state["lagging"]["acting"], name, tolerance)
    state["inputs"] = {"moments": moments, "constants": {"usual": {}, "constant": {}}, "glitches": {}}


def _ignore_constants(weights: Tree, name: str, tolerance: np.ndarray | float) -> None:
    """The scale was (variance + 1e-10 mean² + 1e-12) ** -0.5."""
    scale = weights[name + ".scale"]
    mean_square = weights[name + ".mean"].astype(np.float64) ** 2
    constant = scale.astype(np.float64) ** 2 * ((1e-10 + tolerance) * mean_square + 1e-12 + 1e-18) >= 1
    weights[name + ".scale"] = np.where(constant, np.float32(0), scale)


def _binned(sums: np.ndarray, count: int, tolerance: float) -> Tree:
    mean, mean_square, _ = sums / max(count, 1)
    variance = mean_square - mean * mean
    varied = variance > tolerance * mean_square + 1e-18
    binned = np.zeros((3, BINS, len(mean)))
    binned[0, 0] = count * ~varied
    binned[0, 1] = count * varied
    binned[2, 1] = count * varied * variance
    return {"count": count, "origin": mean, "nonzero": sums[2], "sums": binned, "first": np.zeros((2, 0, len(mean)))}
