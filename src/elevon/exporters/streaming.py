"""A policy's network, rewritten to take one observation at a time.

The policy reads a whole history at every step. An export does the work that concerns a single frame once, when the
frame arrives, and remembers the result. With a GRU over five images that is a fifth of the arithmetic.
"""

import math
from dataclasses import dataclass, replace

from elevon.networks.graph import Node, to_network, to_nodes
from elevon.networks.layers import GRU, Conv, Input, Latest, Layer, MaxPool, Reshape, Shape, Transpose
from elevon.networks.network import Network, Placed
from elevon.networks.operations import Constant, Elementwise, Reduce, Take
from elevon.policy import Policy


@dataclass(frozen=True)
class Remember(Layer):
    """Takes the newest frame and leaves the last `frames`, oldest first. An episode's first frame fills them all."""

    kind = "remember"
    frames: int

    def output_shape(self, *inputs: Shape) -> Shape:
        return (self.frames, *inputs[0][1:])


def streaming_network(policy: Policy) -> Network:
    """Each input has one frame, and `Remember` stands wherever earlier frames are first needed."""
    history = policy._spec.history
    if history == 1:
        return policy._network
    frame: dict[Node, Node] = {}  # the nodes whose work is done for the newest frame alone
    whole: dict[Node, Node] = {}

    def with_history(node: Node) -> Node:
        if node not in whole:
            whole[node] = Node(Remember(history), (frame[node],))
        return whole[node]

    for node in to_nodes(policy._network):
        layer, single = node.layer, all(source in frame for source in node.inputs)
        if single and _keeps_frames_apart(node.placed):
            if isinstance(layer, Input | Reshape):
                layer = replace(layer, shape=(1, *layer.shape[1:]))
            frame[node] = Node(layer, tuple(frame[source] for source in node.inputs))
        elif single and isinstance(layer, Latest | Constant):
            whole[node] = Node(layer, (frame[node.inputs[0]],))
        else:
            whole[node] = Node(layer, tuple(map(with_history, node.inputs)))
    return to_network(with_history(node))


def remembered_size(placed: Placed) -> int:
    """The values that a layer keeps from one step to the next: all but the oldest frame."""
    return math.prod(placed.output) - math.prod(placed.inputs[0]) if isinstance(placed.layer, Remember) else 0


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
