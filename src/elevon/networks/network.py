"""A network is a flat list of layers that work on a stack."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from elevon.networks.backend import Array, Backend
from elevon.networks.layers import BatchNorm, Input, Layer, Recall, Shape, Weights
from elevon.observations import MAX_VALUES


class Placed(NamedTuple):
    """A layer with the shapes that it meets."""

    layer: Layer
    inputs: tuple[Shape, ...]
    output: Shape

    @property
    def multiplications(self) -> int:
        return self.layer.multiplications(self.inputs, self.output)

    def weights(self) -> Iterator[tuple[str, str, Shape]]:
        """Key, role and shape of each of its arrays."""
        for role, shape in self.layer.weight_shapes(self.inputs[0]).items() if self.inputs else ():
            yield f"{vars(self.layer)['name']}.{role}", role, shape


def place(layer: Layer, stack: list[Shape]) -> Placed:
    """Apply a layer to a stack of shapes. Raises ValueError where it does not fit."""
    if not 0 <= layer.arity <= len(stack):
        raise ValueError(f"{layer.kind} has too few inputs")
    inputs = tuple(stack[len(stack) - layer.arity :])
    output = layer.output_shape(*inputs)
    if not all(isinstance(length, int) and length > 0 for length in output):
        raise ValueError(f"{layer.kind} leaves nothing of {inputs}")
    stack[len(stack) - layer.arity :] = [output]
    if sum(map(math.prod, stack)) > MAX_VALUES:
        raise ValueError(f"{layer.kind} gives {output}, past the limit of {MAX_VALUES:,} values")
    return Placed(layer, inputs, output)


class _Chain(NamedTuple):
    """Layers that a backend may apply in one go, or else one layer that needs more than its input and weights."""

    layers: list[Layer]
    is_plain: bool
    last: int  # index in the network
    is_recalled: bool


def _chains(placed: tuple[Placed, ...]) -> tuple[_Chain, ...]:
    recalled = set()
    for index, (layer, _, output) in enumerate(placed):
        if isinstance(layer, Recall):
            if not (0 < layer.back <= index and placed[index - layer.back].output == output):
                raise ValueError("recall finds no such value")
            recalled.add(index - layer.back)
    chains: list[_Chain] = []
    for index, (layer, _, _) in enumerate(placed):
        is_plain = layer.arity == 1 and not isinstance(layer, BatchNorm)
        goes_on = is_plain and chains[-1].is_plain and not chains[-1].is_recalled
        layers = chains.pop().layers if goes_on else []
        layers.append(layer)
        chains.append(_Chain(layers, is_plain, index, index in recalled))
    return tuple(chains)


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    placed: tuple[Placed, ...] = field(init=False, compare=False, repr=False)
    _chains: tuple[_Chain, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        stack: list[Shape] = []
        object.__setattr__(self, "placed", tuple(place(layer, stack) for layer in self.layers))
        if len(stack) != 1:
            raise ValueError(f"the layers leave {len(stack)} outputs")
        object.__setattr__(self, "_chains", _chains(self.placed))

    @property
    def size(self) -> int:
        return self.placed[-1].output[-1]

    def shapes(self, *, trained: bool) -> dict[str, Shape]:
        """The shapes of the parameters, or else of the statistics."""
        return {
            key: shape
            for placed in self.placed
            for key, role, shape in placed.weights()
            if (role not in placed.layer.statistics) == trained
        }

    @property
    def multiplications(self) -> int:
        """How many its kernels do for one sample."""
        return sum(placed.multiplications for placed in self.placed)

    def __call__(
        self,
        backend: Backend,
        weights: Weights,
        inputs: Mapping[str, Array],
        batch_statistics: dict[str, Array] | None = None,
    ) -> Array:
        """Given `batch_statistics`, batch norm uses the batch's own statistics and puts its new running ones there."""
        stack: list[Array] = []
        kept: dict[int, Array] = {}
        for layers, is_plain, last, is_recalled in self._chains:
            layer = layers[0]
            if is_plain:
                stack[-1] = backend.stack(layers, weights, stack[-1])
            elif isinstance(layer, Input):
                stack.append(backend.xp.asarray(inputs[layer.source], dtype=np.float32))
            elif isinstance(layer, Recall):
                stack.append(kept[last - layer.back])
            elif batch_statistics is not None and isinstance(layer, BatchNorm):
                stack[-1], statistics = layer.train(backend, weights, stack[-1])
                batch_statistics.update(statistics)
            else:
                first = len(stack) - layer.arity
                stack[first:] = [layer(backend, weights, *stack[first:])]
            if is_recalled:
                kept[last] = stack[-1]
        return stack[0]
