"""A network is a flat list of layers that work on a stack."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from elevon.networks.backend import Array, Backend
from elevon.networks.layers import BatchNorm, Input, Layer, Shape, Weights
from elevon.observations import MAX_VALUES


class Placed(NamedTuple):
    """A layer with the shapes that it meets."""

    layer: Layer
    inputs: tuple[Shape, ...]
    output: Shape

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


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    placed: tuple[Placed, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        stack: list[Shape] = []
        object.__setattr__(self, "placed", tuple(place(layer, stack) for layer in self.layers))
        if len(stack) != 1:
            raise ValueError(f"the layers leave {len(stack)} outputs")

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
        return sum(
            math.prod(shape) * math.prod(placed.output[:-1] or placed.inputs[0][:-1])
            for placed in self.placed
            for _, _, shape in placed.weights()
            if len(shape) > 1
        )

    def __call__(
        self,
        backend: Backend,
        weights: Weights,
        inputs: Mapping[str, Array],
        batch_statistics: dict[str, Array] | None = None,
    ) -> Array:
        """Given `batch_statistics`, batch norm uses the batch's own statistics and puts its new running ones there."""
        stack: list[Array] = []
        for layer, shapes, _ in self.placed:
            if isinstance(layer, Input):
                stack.append(backend.xp.asarray(inputs[layer.source], dtype=np.float32))
            elif batch_statistics is not None and isinstance(layer, BatchNorm):
                stack[-1], statistics = layer.train(backend, weights, stack[-1])
                batch_statistics.update(statistics)
            elif len(shapes) == 1:  # the usual case, kept quick since acting runs it at every step
                stack[-1] = layer(backend, weights, stack[-1])
            else:
                stack[-len(shapes) :] = [layer(backend, weights, *stack[-len(shapes) :])]
        return stack[0]
