"""A policy's network, rewritten to take one observation at a time.

The policy reads a whole history at every step. An export does the work that concerns a single frame once, when the
frame arrives, and remembers the result. With a GRU over five images that is a fifth of the arithmetic.
"""

import math
from dataclasses import dataclass

from elevon.networks.frames import for_one_frame
from elevon.networks.graph import Node, to_network, to_nodes
from elevon.networks.layers import Conv, Dense, Latest, Layer, Shape
from elevon.networks.network import Network, Placed
from elevon.networks.operations import Constant, MatMul
from elevon.policy import Policy

# An overflow shows in these layers' outputs. A later tanh or ReLU could pass it off as an ordinary value.
PRODUCTS = (Dense, Conv, MatMul)


@dataclass(frozen=True)
class Remember(Layer):
    """Takes the newest frame and leaves the last `frames`, oldest first. An episode's first frame fills them all."""

    kind = "remember"
    frames: int

    def output_shape(self, *inputs: Shape) -> Shape:
        return (self.frames, *inputs[0][1:])


def streaming_network(policy: Policy) -> Network:
    """Each input has one frame, and `Remember` stands wherever earlier frames are first needed."""
    history = policy.spec.history
    if history == 1:
        return policy.network
    nodes = to_nodes(policy.network)
    frame = for_one_frame(nodes)
    whole: dict[Node, Node] = {}

    def with_history(node: Node) -> Node:
        if node not in whole:
            whole[node] = Node(Remember(history), (frame[node],))
        return whole[node]

    for node in (node for node in nodes if node not in frame):
        layer = node.layer
        if isinstance(layer, Latest | Constant) and all(source in frame for source in node.inputs):
            whole[node] = Node(layer, (frame[node.inputs[0]],))
        else:
            whole[node] = Node(layer, tuple(map(with_history, node.inputs)))
    return to_network(with_history(nodes[-1]))


def remembered_size(placed: Placed) -> int:
    """The values that a layer keeps from one step to the next: all but the oldest frame."""
    return math.prod(placed.output) - math.prod(placed.inputs[0]) if isinstance(placed.layer, Remember) else 0
