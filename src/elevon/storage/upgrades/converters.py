"""A policy lists the wrappers that it cannot do without. Of an older one's, only Gymnasium's are known by name."""

from elevon.storage.tagged import Tree

_KNOWN = {"RescaleAction", "RescaleObservation", "TransformAction", "TransformObservation", "NormalizeObservation"}


def interface(tree: Tree) -> None:
    tree["interface"]["converters"] = [name for name in tree["interface"]["wrappers"] if name in _KNOWN]
