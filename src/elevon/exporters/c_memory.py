"""Where each layer's values lie in the C state's one scratch array."""

import math
from typing import NamedTuple

from elevon.networks.layers import GRU, Activation, Affine, Norm, Reshape, Standardise
from elevon.networks.network import Network

IN_PLACE = (Activation, Affine, Norm, Reshape, Standardise)
GRU_BLOCKS = 7  # of its size: the output, then three gates from the input and three from the state


class Memory(NamedTuple):
    size: int
    offsets: list[tuple[int, ...]]  # for each layer, of its output and then its inputs; one, if it works in place


class _Buffer(NamedTuple):
    from_top: bool
    start: int
    end: int


def plan_memory(network: Network) -> Memory:
    """A layer writes at the opposite end from its input, so a chain needs only its largest neighbouring pair."""
    stack: list[_Buffer] = []
    used: list[list[_Buffer]] = []
    size = 0
    for layer, inputs, output in network.placed:
        if isinstance(layer, IN_PLACE):
            used.append([stack[-1]])
            continue
        from_top = bool(inputs) and not stack[-1].from_top
        start = _reach(stack, from_top)
        length = math.prod(output)
        buffer = _Buffer(from_top, start, start + length * (GRU_BLOCKS if isinstance(layer, GRU) else 1))
        size = max(size, buffer.end + _reach(stack, not from_top))
        kept = len(stack) - len(inputs)
        used.append([buffer, *stack[kept:]])
        stack[kept:] = [buffer]
    return Memory(size, [tuple(size - each.end if each.from_top else each.start for each in row) for row in used])


def _reach(stack: list[_Buffer], from_top: bool) -> int:
    return max((buffer.end for buffer in stack if buffer.from_top == from_top), default=0)
