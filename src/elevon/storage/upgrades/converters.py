"""A policy lists the wrappers that it cannot do without. Of an older one's, only Gymnasium's are known by name."""

from typing import Any

Tree = dict[str, Any]

_KNOWN = {"RescaleAction", "RescaleObservation", "TransformAction", "TransformObservation", "NormalizeObservation"}


def interface(tree: Tree) -> Tree:
    stored = tree["interface"]
    converters = [name for name in stored["wrappers"] if name in _KNOWN]
    return tree | {"interface": stored | {"converters": converters}}
