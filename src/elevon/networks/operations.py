"""The general layers to which a user's module is lowered, where no layer of Elevon's own fits. Only NumPy runs them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elevon.networks.backend import Array, Backend
from elevon.networks.layers import Layer, Shape, Weights


def _erf(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and seldom needed

    return erf(x)


def _indicator(test: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda a, b: test(a, b).astype(np.float32)


# By name, the number of operands and the function. True and false are 1 and 0.
FUNCTIONS: dict[str, tuple[int, Callable[..., Array]]] = {
    **{name: (1, getattr(np, name)) for name in ("abs", "sign", "floor", "sqrt", "exp", "log", "sin", "cos", "arctan")},
    "erf": (1, _erf),
    "sigmoid": (1, lambda x: 0.5 + 0.5 * np.tanh(0.5 * x)),
    **{name: (2, getattr(np, name)) for name in ("add", "subtract", "multiply", "divide", "power")},
    **{name: (2, getattr(np, name)) for name in ("maximum", "minimum")},
    **{name: (2, _indicator(getattr(np, name))) for name in ("equal", "less", "less_equal")},
    "where": (3, np.where),
}
REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True)
class Elementwise(Layer):
    """A function of operands of one rank, whose axes of length 1 are repeated.

    Each operand is None, and comes from the stack, or is the shape of a weight whose role is its position.
    """

    kind = "elementwise"
    name: str
    function: str
    operands: tuple[Shape | None, ...]

    @property
    def arity(self) -> int:  # type: ignore[override]
        return self.operands.count(None)

    def operand_shapes(self, *inputs: Shape) -> list[Shape]:
        taken = iter(inputs)
        return [next(taken) if shape is None else shape for shape in self.operands]

    def output_shape(self, *inputs: Shape) -> Shape:
        shapes = self.operand_shapes(*inputs)
        if not inputs or len(shapes) != FUNCTIONS[self.function][0] or len(set(map(len, shapes))) > 1:
            raise ValueError(f"{self.function} cannot take {shapes}")
        return np.broadcast_shapes(*shapes)

    def weight_shapes(self, x: Shape) -> dict[str, Shape]:
        return {str(position): shape for position, shape in enumerate(self.operands) if shape is not None}

    def __call__(self, backend: Backend, weights: Weights, *inputs: Array) -> Array:
        taken = iter(inputs)
        values = [weights[f"{self.name}.{at}"] if shape else next(taken) for at, shape in enumerate(self.operands)]
        with np.errstate(all="ignore"):  # the side that a `where` drops may well overflow
            return FUNCTIONS[self.function][1](*values)


@dataclass(frozen=True)
class Reduce(Layer):
    """The sum, max or min along an axis, which is left with length 1."""

    kind = "reduce"
    function: str
    axis: int

    def output_shape(self, *inputs: Shape) -> Shape:
        if self.function not in REDUCTIONS:
            raise ValueError(f"there is no reduction {self.function!r}")
        return _with_length(inputs[0], self.axis, 1)

    def __call__(self, backend: Backend, weights: Weights, x: Array) -> Array:
        return REDUCTIONS[self.function].reduce(x, self.axis + 1, keepdims=True)


@dataclass(frozen=True)
class Take(Layer):
    """The entries at `indices` along an axis: a slice, a repeat, or the windows of a pooling."""

    kind = "take"
    axis: int
    indices: tuple[int, ...]

    def output_shape(self, *inputs: Shape) -> Shape:
        shape = _with_length(inputs[0], self.axis, len(self.indices))
        if not all(isinstance(index, int) and 0 <= index < inputs[0][self.axis] for index in self.indices):
            raise ValueError(f"some indices lie outside axis {self.axis} of {inputs[0]}")
        return shape

    @cached_property
    def table(self) -> np.ndarray:
        return np.array(self.indices, np.int64)

    def __call__(self, backend: Backend, weights: Weights, x: Array) -> Array:
        return x.take(self.table, self.axis + 1)


@dataclass(frozen=True)
class MatMul(Layer):
    """The products of (count, rows, inner) and (count, inner, columns), both from the stack."""

    kind = "matmul"
    arity = 2

    def output_shape(self, *inputs: Shape) -> Shape:
        (count, rows, inner), (*leading, columns) = inputs
        if leading != [count, inner]:
            raise ValueError(f"shapes {inputs} cannot be multiplied")
        return count, rows, columns

    def multiplications(self, inputs: tuple[Shape, ...], output: Shape) -> int:
        return math.prod(output) * inputs[0][-1]

    def __call__(self, backend: Backend, weights: Weights, left: Array, right: Array) -> Array:
        return left @ right


@dataclass(frozen=True)
class Constant(Layer):
    """Puts a weight in the place of its input, which gives only the length of the batch."""

    kind = "constant"
    name: str
    shape: Shape

    def output_shape(self, *inputs: Shape) -> Shape:
        return self.shape

    def weight_shapes(self, x: Shape) -> dict[str, Shape]:
        return {"value": self.shape}

    def __call__(self, backend: Backend, weights: Weights, x: Array) -> Array:
        return weights[self.name + ".value"][None].repeat(len(x), axis=0)


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    if not 0 <= axis < len(shape):
        raise ValueError(f"{shape} has no axis {axis}")
    return (*shape[:axis], length, *shape[axis + 1 :])
