"""A policy's network, rewritten to take one observation at a time.

The policy reads a whole history at every step. An export does the work that concerns a single frame once, when the
frame arrives, and remembers the result. With a GRU over five images that is a fifth of the arithmetic.
"""

import math
from dataclasses import dataclass, replace

from elevon.networks.layers import GRU, Conv, Input, Latest, Layer, MaxPool, Reshape, Shape, Transpose
from elevon.networks.network import Network, Placed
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
    layers: list[Layer] = []
    remembered: set[int] = set()
    stack: list[int | None] = []  # for a value that is still one frame, the index of the layer that left it
    for index, placed in enumerate(policy._network.placed):
        layer, taken = placed.layer, [stack.pop() for _ in placed.inputs]
        single = None not in taken and _keeps_frames_apart(placed)
        if single and isinstance(layer, Input | Reshape):
            layer = replace(layer, shape=(1, *layer.shape[1:]))
        elif not single and not isinstance(layer, Latest):
            remembered.update(source for source in taken if source is not None)
        layers.append(layer)
        stack.append(index if single else None)
    remembered.update(source for source in stack if source is not None)
    for index in sorted(remembered, reverse=True):
        layers.insert(index + 1, Remember(history))
    return Network(tuple(layers))


def remembered_size(placed: Placed) -> int:
    """The values that a layer keeps from one step to the next: all but the oldest frame."""
    return math.prod(placed.output) - math.prod(placed.inputs[0]) if isinstance(placed.layer, Remember) else 0


def _keeps_frames_apart(placed: Placed) -> bool:
    layer = placed.layer
    if isinstance(layer, Reshape):
        return layer.shape[:1] == placed.inputs[0][:1]
    if isinstance(layer, Transpose):
        return layer.axes[0] == 0
    if isinstance(layer, GRU | Latest):
        return False
    return isinstance(layer, Input) or len(placed.output) > (3 if isinstance(layer, Conv | MaxPool) else 1)
