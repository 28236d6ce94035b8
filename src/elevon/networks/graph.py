"""A list of layers as a graph and back. The list is for running and storing, and the graph for rewriting."""

from dataclasses import dataclass, field

from elevon.networks.layers import Layer, Recall, Shape
from elevon.networks.network import Network, Placed, place


@dataclass(eq=False)
class Node:
    """A layer with the nodes whose outputs it takes."""

    layer: Layer
    inputs: tuple["Node", ...] = field(default=(), repr=False)
    placed: Placed = field(init=False)

    def __post_init__(self) -> None:
        self.placed = place(self.layer, [node.shape for node in self.inputs])

    @property
    def shape(self) -> Shape:
        return self.placed.output


def to_nodes(network: Network) -> list[Node]:
    """In the order in which they run, so that the last is the output. A `Recall` is only an edge."""
    outputs: list[Node] = []
    stack: list[Node] = []
    for layer in network.layers:
        taken = tuple(stack.pop() for _ in range(layer.arity))[::-1]
        outputs.append(outputs[-layer.back] if isinstance(layer, Recall) else Node(layer, taken))
        stack.append(outputs[-1])
    return list(dict.fromkeys(outputs))


def to_network(output: Node) -> Network:
    """All that the output depends on, with each node computed once."""
    layers: list[Layer] = []
    positions: dict[Node, int] = {}
    pending = [(output, False)]
    while pending:
        node, ready = pending.pop()
        if node in positions:
            layers.append(Recall(len(layers) - positions[node], node.shape))
        elif ready:
            positions[node] = len(layers)
            layers.append(node.layer)
        else:
            pending += [(node, True), *((each, False) for each in reversed(node.inputs))]
    return Network(tuple(layers))
