"""A network is a flat list of layers that work on a stack."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elevon.networks.backend import Array, Backend
from elevon.networks.layers import BatchNorm, Input, Layer, Recall, Shape, Weights
from elevon.spaces.observations import MAX_VALUES

Inputs = Mapping[str, Array]  # batches, by the names that the `Input` layers have
Statistics = dict[str, Array] | None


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
        if self.inputs:
            for role, shape in self.layer.weight_shapes(self.inputs[0]).items():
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
    chains: tuple[_Chain, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        stack: list[Shape] = []
        object.__setattr__(self, "placed", tuple(place(layer, stack) for layer in self.layers))
        if len(stack) != 1:
            raise ValueError(f"the layers leave {len(stack)} outputs")
        object.__setattr__(self, "chains", _chains(self.placed))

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
        self, backend: Backend, weights: Weights, inputs: Inputs, batch_statistics: Statistics = None
    ) -> Array:
        """Given `batch_statistics`, batch norm uses the batch's own statistics and puts its new running ones there."""
        stack: list[Array] = []
        kept: dict[int, Array] = {}
        for layers, is_plain, last, is_recalled in self.chains:
            if is_plain:
                stack[-1] = backend.stack(layers, weights, stack[-1])
            elif isinstance(layers[0], Recall):
                stack.append(kept[last - layers[0].back])
            else:
                _apply(layers[0], stack, backend, weights, inputs, batch_statistics)
            if is_recalled:
                kept[last] = stack[-1]
        return stack[0]


def side_by_side(
    twins: Sequence[Any], backend: Backend, weights: Weights, inputs: Inputs, batch_statistics: Statistics = None
) -> list[Array]:
    """The outputs of networks that differ only in their names. A backend can then give each a core of its own."""
    if not isinstance(twins[0], Network) or any(chain.is_recalled for chain in twins[0].chains):
        return [network(backend, weights, inputs, batch_statistics) for network in twins]
    stacks: list[list[Array]] = [[] for _ in twins]
    for chains in zip(*(network.chains for network in twins), strict=True):
        if chains[0].is_plain:
            outputs = backend.stacks([chain.layers for chain in chains], weights, [stack.pop() for stack in stacks])
            for stack, output in zip(stacks, outputs, strict=True):
                stack.append(output)
        else:
            for stack, chain in zip(stacks, chains, strict=True):
                _apply(chain.layers[0], stack, backend, weights, inputs, batch_statistics)
    return [stack[0] for stack in stacks]


def _apply(
    layer: Layer, stack: list[Array], backend: Backend, weights: Weights, inputs: Inputs, batch_statistics: Statistics
) -> None:
    if isinstance(layer, Input):
        stack.append(backend.take(inputs[layer.source]))
    elif batch_statistics is not None and isinstance(layer, BatchNorm):
        stack[-1], statistics = layer.train(backend, weights, stack[-1])
        batch_statistics.update(statistics)
    else:
        first = len(stack) - layer.arity
        stack[first:] = [layer(backend, weights, *stack[first:])]
