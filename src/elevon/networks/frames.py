"""The part of a network that reads a history's frames one by one, and so need see each frame only once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from elevon.networks.graph import Node, to_network, to_nodes
from elevon.networks.layers import GRU, Conv, Input, Latest, MaxPool, Reshape, Transpose
from elevon.networks.network import Network, Placed
from elevon.networks.operations import Constant, Elementwise, Reduce, Take


class Split(NamedTuple):
    """Each front takes windows of one frame. The rest reads their outputs, by name, beside the leaves."""

    fronts: Mapping[str, Network]
    rest: Network


def for_one_frame(nodes: list[Node]) -> dict[Node, Node]:
    """The nodes whose work on one frame needs no other, each with its like for a history of one."""
    single: dict[Node, Node] = {}
    for node in nodes:
        layer = node.layer
        if all(source in single for source in node.inputs) and _keeps_frames_apart(node.placed):
            if isinstance(layer, Input | Reshape):
                layer = replace(layer, shape=(1, *layer.shape[1:]))
            single[node] = Node(layer, tuple(single[source] for source in node.inputs))
    return single


@cache
def split_by_frame(network: Network) -> Split:
    """Work without a product costs no more than moving its result would, and stays in the rest."""
    nodes = to_nodes(network)
    single = for_one_frame(nodes)
    costly: set[Node] = set()
    fronts: dict[str, Network] = {}
    rest: dict[Node, Node] = {}

    def in_rest(node: Node) -> Node:
        if node not in rest:
            name = f"<front {len(fronts)}>"
            fronts[name] = to_network(single[node])
            rest[node] = Node(Input(name, node.shape))
        return rest[node]

    for node in nodes:
        if node in single and (node.placed.multiplications or costly.intersection(node.inputs)):
            costly.add(node)
        else:
            rest[node] = Node(node.layer, tuple(map(in_rest, node.inputs)))
    return Split(fronts, to_network(in_rest(nodes[-1])))


def _keeps_frames_apart(placed: Placed) -> bool:
    layer = placed.layer
    if isinstance(layer, Reshape):
        return layer.shape[:1] == placed.inputs[0][:1]
    if isinstance(layer, Transpose):
        return layer.axes[0] == 0
    if isinstance(layer, Reduce | Take):
        return layer.axis > 0
    if isinstance(layer, Elementwise):
        return all(shape[0] == 1 for shape in layer.operands if shape)
    if isinstance(layer, GRU | Latest | Constant):
        return False
    return isinstance(layer, Input) or len(placed.output) > (3 if isinstance(layer, Conv | MaxPool) else 1)
