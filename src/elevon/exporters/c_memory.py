"""Where each layer's values lie in the C state's one scratch array."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from elevon.networks.graph import Node
from elevon.networks.layers import GRU, Activation, Affine, Norm, Reshape, Standardise

IN_PLACE = (Activation, Affine, Norm, Standardise)
GRU_BLOCKS = 7  # of its size: the output, then three gates from the input and three from the state


class Memory(NamedTuple):
    size: int
    offsets: dict[Node, int]  # of each node's output


@dataclass(eq=False)
class _Buffer:
    from_top: bool
    start: int
    end: int
    readers: int = 0  # still to come


def plan_memory(nodes: list[Node]) -> Memory:
    """A layer writes at the opposite end from its input, so a chain needs only its largest neighbouring pair."""
    readers = Counter(source for node in nodes for source in node.inputs)
    buffers: dict[Node, _Buffer] = {}
    live: list[_Buffer] = []
    size = 0
    for node in nodes:
        taken = [buffers[source] for source in node.inputs]
        if isinstance(node.layer, Reshape) or (isinstance(node.layer, IN_PLACE) and taken[0].readers == 1):
            buffer = taken[0]
        else:
            length = math.prod(node.shape) * (GRU_BLOCKS if isinstance(node.layer, GRU) else 1)
            buffer = _first_gap(live, bool(taken) and not taken[-1].from_top, length)
            opposite = max((each.end for each in live if each.from_top != buffer.from_top), default=0)
            size = max(size, buffer.end + opposite)
            live.append(buffer)
        buffers[node] = buffer
        buffer.readers += readers[node]
        for each in taken:
            each.readers -= 1
            if not each.readers:
                live.remove(each)
    return Memory(size, {node: size - each.end if each.from_top else each.start for node, each in buffers.items()})


def _first_gap(live: list[_Buffer], from_top: bool, length: int) -> _Buffer:
    start = 0
    for begin, end in sorted((each.start, each.end) for each in live if each.from_top == from_top):
        if begin - start >= length:
            break
        start = end
    return _Buffer(from_top, start, start + length)
