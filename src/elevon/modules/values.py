"""The values met in tracing a module, and the array operations on them from which its layers are put together.

What depends on the observation becomes a layer. What does not is worked out ahead, and becomes a layer's weight.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from elevon.networks.graph import Node
from elevon.networks.layers import Activation, Dense, Join, Layer, Reshape, Shape, Transpose, Weights
from elevon.networks.operations import FUNCTIONS, Constant, Elementwise, MatMul, Reduce, Take
from elevon.policy.file import MAX_OPERATIONS

MAX_LAYERS = MAX_OPERATIONS // 2 - 1  # in each of encoder and actor


@dataclass(eq=False)
class Known:
    """A constant, one of the module's arrays (with a `key`), or a `function` of such values."""

    example: Any  # with the module's first weights
    key: str = ""
    function: Callable[..., Any] | None = None
    arguments: tuple["Known", ...] = ()

    @property
    def shape(self) -> Shape:
        return self.example.shape

    @property
    def is_constant(self) -> bool:
        return not (self.key or self.function)

    def compute(self, weights: Weights, done: dict["Known", Any]) -> Any:
        if self.function is None:
            return weights[self.key] if self.key else self.example
        if self not in done:
            done[self] = self.function(*(each.compute(weights, done) for each in self.arguments))
        return done[self]


class Varying(NamedTuple):
    """A node's output, seen in a shape of the same size. It is reshaped only when a layer needs that."""

    node: Node
    shape: Shape


Value = Known | Varying


class Graph:
    """Makes nodes, and names their weights. Equal work on known values is shared, as between the steps of a loop."""

    def __init__(self, prefix: str, source: Node) -> None:
        self.weights: dict[str, Known] = {}
        self._prefix = prefix
        self._source = source
        self._count = 0
        self._known: dict[Hashable, Known] = {}
        self._names: dict[Hashable, str] = {}

    def constant(self, value: Any) -> Known:
        array = np.asarray(value)
        return self._known.setdefault((array.dtype, array.shape, array.tobytes()), Known(array))

    def derive(self, function: Callable[..., Any], arguments: Sequence[Known], *options: Hashable) -> Known:
        """`function(*arguments, *options)`."""
        if (key := (function, tuple(arguments), options)) not in self._known:
            known = Known(function(*(each.example for each in arguments), *options))
            if not all(each.is_constant for each in arguments):
                known.function = lambda *arrays: function(*arrays, *options)
                known.arguments = tuple(arguments)
            self._known[key] = known
        return self._known[key]

    def node(self, x: Value, shape: Shape) -> Node:
        if isinstance(x, Known):
            return self._node(Constant(self.name(value=self.reshape(x, shape)), shape), self._source)
        return x.node if x.node.shape == shape else self._node(Reshape(shape), x.node)

    def apply(self, layer: Layer, shape: Shape, *inputs: Node) -> Varying:
        return Varying(self._node(layer, *inputs), shape)

    def name(self, **roles: Any) -> str:
        """The name for a layer that has these known values as its weights."""
        name = self._names.setdefault(tuple(roles.items()), f"{self._prefix}.{len(self._names)}")
        self.weights |= {f"{name}.{role}": known for role, known in roles.items()}
        return name

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        if x.shape == shape:
            return x
        return self.derive(np.reshape, [x], shape) if isinstance(x, Known) else Varying(x.node, shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if isinstance(x, Known):
            return self.derive(np.transpose, [x], tuple(order))
        shape = tuple(x.shape[axis] for axis in order)
        moved = [axis for axis in order if x.shape[axis] > 1]
        if moved == sorted(moved):
            return Varying(x.node, shape)
        return self.apply(
            Transpose(tuple(map(sorted(moved).index, moved))), shape, self.node(x, _without_ones(x.shape))
        )

    def broadcast(self, x: Value, shape: Shape) -> Value:
        for axis, length in enumerate(shape):
            if x.shape[axis] != length:
                x = self.take(x, axis, [0] * length)
        return x

    def take(self, x: Value, axis: int, indices: Any) -> Value:
        indices = tuple(np.ravel(indices).tolist())
        if indices == tuple(range(x.shape[axis])):
            return x
        if isinstance(x, Known):
            return self.derive(np.take, [x], indices, axis)
        return self._along(x, axis, len(indices), lambda position: Take(position, indices))

    def reduce(self, function: str, x: Value, axis: int) -> Value:
        """The axis is left with length 1."""
        return self._along(x, axis, 1, lambda position: Reduce(function, position)) if x.shape[axis] > 1 else x

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.shape[axis]]
        if len(parts) == 1:
            return parts[0]
        if all(isinstance(part, Known) for part in parts):
            return self.derive(_concatenate, parts, axis)  # type: ignore[arg-type]
        outer = parts[0].shape[:axis]
        inner = parts[0].shape[axis + 1 :]
        nodes = [self.node(part, (*_without_ones(outer), math.prod(part.shape[axis:]))) for part in parts]
        return self.apply(Join(len(parts)), (*outer, sum(part.shape[axis] for part in parts), *inner), *nodes)

    def elementwise(self, function: str, *operands: Value | float) -> Value:
        """Operands are scalars, or have one rank."""
        values = [self.constant(np.float32(each)) if isinstance(each, float | int) else each for each in operands]
        if all(isinstance(value, Known) for value in values):
            return self.derive(FUNCTIONS[function][1], values)  # type: ignore[arg-type]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        values = [self._compact(value) if isinstance(value, Known) else value for value in values]
        values = [self.reshape(value, value.shape or (1,) * len(shape)) for value in values]
        held = np.broadcast_shapes(*(value.shape for value in values))
        node = self._fused(function, values, held) or self._elementwise(function, values, held)
        return self.broadcast(Varying(node, held), shape)

    def activate(self, function: str, x: Varying) -> Varying:
        return self.apply(Activation(function), x.shape, x.node)

    def matmul(self, left: Value, right: Value) -> Value:
        """Of shapes (count, rows, inner) and (count, inner, columns)."""
        count, rows, inner = left.shape
        columns = right.shape[-1]
        if count > 1 or (isinstance(left, Varying) and isinstance(right, Varying)):
            nodes = self.node(left, left.shape), self.node(right, right.shape)
            return self.apply(MatMul(), (count, rows, columns), *nodes)
        if isinstance(left, Known):
            swapped = (self.transpose(value, (0, 2, 1)) for value in (right, left))
            return self.transpose(self.matmul(*swapped), (0, 2, 1))
        layer = Dense(self.name(kernel=self.reshape(right, (inner, columns))), columns, bias=False)
        x = left.node if left.node.shape[-1] == inner else self.node(left, (*_without_ones((rows,)), inner))
        return self.apply(layer, (1, rows, columns), x)

    def _elementwise(self, function: str, values: list[Value], shape: Shape) -> Node:
        axes = [axis for axis, length in enumerate(shape) if length > 1]
        inputs = []
        roles = {}
        operands = []
        for position, value in enumerate(values):
            seen = tuple(value.shape[axis] for axis in axes) or (1,)
            if isinstance(value, Known):
                roles[str(position)] = self.reshape(value, seen)
            else:
                inputs.append(self.node(value, seen))
            operands.append(seen if isinstance(value, Known) else None)
        return self._node(Elementwise(self.name(**roles), function, tuple(operands)), *inputs)

    def _fused(self, function: str, values: list[Value], shape: Shape) -> Node | None:
        """A ReLU or a dense layer's bias, as Elevon's own networks have them, which is quicker to act with."""
        if len(values) != 2:
            return None
        x, other = sorted(values, key=lambda value: isinstance(value, Known))
        if not (isinstance(x, Varying) and isinstance(other, Known) and x.shape == shape):
            return None
        if function == "maximum" and other.is_constant and not other.example.any():
            return self.activate("relu", x).node
        layer = x.node.layer
        size = math.prod(other.shape)
        if function == "add" and isinstance(layer, Dense) and not layer.bias and layer.size == size:
            first = next((axis for axis, length in enumerate(other.shape) if length > 1), len(shape))
            if other.shape[first:] == shape[first:]:
                name = self.name(kernel=self.weights[layer.name + ".kernel"], bias=self.reshape(other, (size,)))
                return self._node(Dense(name, size), *x.node.inputs)
        return None

    def _compact(self, x: Known) -> Known:
        """Without the repeats that broadcasting made."""
        return self.derive(_first_along, [x], tuple(stride == 0 for stride in x.example.strides))

    def _along(self, x: Value, axis: int, length: int, layer: Callable[[int], Layer]) -> Varying:
        outer = x.shape[:axis]
        inner = x.shape[axis + 1 :]
        node = self.node(x, (*_without_ones(outer), x.shape[axis], *_without_ones(inner)))
        return self.apply(layer(len(_without_ones(outer))), (*outer, length, *inner), node)

    def _node(self, layer: Layer, *inputs: Node) -> Node:
        self._count += 1
        check_length(self._count // 2)  # not all will be used, so this only stops long loops early
        return Node(layer, inputs)


def check_length(layers: int) -> None:
    if layers > MAX_LAYERS:
        raise ValueError(f"it has more than {MAX_LAYERS:,} operations once its loops are unrolled, which is the limit")


def _without_ones(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _first_along(array: np.ndarray, repeated: tuple[bool, ...]) -> np.ndarray:
    return array[(*(slice(1) if each else slice(None) for each in repeated), ...)]


def _concatenate(*arguments: Any) -> np.ndarray:
    return np.concatenate(arguments[:-1], arguments[-1])
