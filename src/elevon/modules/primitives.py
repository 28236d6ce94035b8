"""How each of JAX's primitives is written with a policy's layers. True and false are 1 and 0."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from elevon.modules import products
from elevon.modules.values import Graph, Known, Value, Varying

_SAME = {name: name for name in ("abs", "sign", "floor", "sqrt", "exp", "log", "sin", "cos", "erf", "add")}
_FUNCTIONS = _SAME | {"atan": "arctan", "logistic": "sigmoid", "sub": "subtract", "mul": "multiply", "div": "divide"}
_FUNCTIONS |= {"pow": "power", "max": "maximum", "min": "minimum", "and": "minimum", "or": "maximum", "add_any": "add"}
_FUNCTIONS |= {"eq": "equal", "lt": "less", "le": "less_equal"}
_COMPOSED: dict[str, Callable[..., Value]] = {  # of `f`, which applies one of those functions
    "neg": lambda f, x: f("multiply", x, -1),
    "square": lambda f, x: f("multiply", x, x),
    "rsqrt": lambda f, x: f("divide", 1, f("sqrt", x)),
    "log1p": lambda f, x: f("log", f("add", x, 1)),
    "expm1": lambda f, x: f("subtract", f("exp", x), 1),
    "erfc": lambda f, x: f("subtract", 1, f("erf", x)),
    "tan": lambda f, x: f("divide", f("sin", x), f("cos", x)),
    "clamp": lambda f, low, x, high: f("minimum", f("maximum", x, low), high),
    "is_finite": lambda f, x: f("less_equal", f("abs", x), float(np.finfo(np.float32).max)),
    "gt": lambda f, a, b: f("less", b, a),
    "ge": lambda f, a, b: f("less_equal", b, a),
    "ne": lambda f, a, b: f("subtract", 1, f("equal", a, b)),
    "not": lambda f, x: f("subtract", 1, x),
}
_REDUCTIONS = {"sum": "sum", "max": "max", "min": "min", "or": "max", "and": "min"}
_NOT_FOR_INTEGERS = ("div", "and", "or", "not", "reduce_and", "reduce_or")

# Those that only move values about, with the positions of the operands that hold the values.
_MOVES = {name: [0] for name in ("slice", "split", "unstack", "rev", "tile", "gather", "dynamic_slice")}
_MOVES |= {"dynamic_update_slice": [0, 1], "scatter": [0, 2]}


class Unsupported(Exception):
    """A primitive has no layers. The message is what to call it."""


def evaluate(*arguments: Any) -> list[Any]:
    """Apply an equation, which comes last, to arrays. JAX would compile each, so NumPy does the usual ones."""
    *arrays, equation = arguments
    params = equation.params
    shape = equation.outvars[0].aval.shape
    match equation.primitive.name:
        case "broadcast_in_dim":
            return [np.broadcast_to(arrays[0].reshape(_placed(arrays[0].shape, params)), shape)]
        case "squeeze" | "reshape" if not params.get("dimensions") or "new_sizes" not in params:
            return [arrays[0].reshape(shape)]
        case "transpose":
            return [arrays[0].transpose(params["permutation"])]
        case "convert_element_type":
            return [arrays[0].astype(params["new_dtype"], copy=False)]
        case "slice":
            steps = params["strides"] or [1] * len(shape)
            return [arrays[0][(*map(slice, params["start_indices"], params["limit_indices"], steps), ...)]]
        case "split":
            return np.split(arrays[0], np.cumsum(params["sizes"])[:-1], params["axis"])
    results = equation.primitive.bind(*arrays, **params)
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))


def lower(graph: Graph, equation: Any, values: list[Value]) -> list[Value]:
    """The results of an equation, some of whose operands depend on the observation."""
    name = equation.primitive.name
    kinds = [np.dtype(each.aval.dtype) for each in equation.invars]
    if name in _NOT_FOR_INTEGERS and kinds[0].kind in "iu":
        raise Unsupported(f"{name} on integers")
    if name in _MOVES:
        return _move(graph, equation, values, _MOVES[name])
    if name == "convert_element_type":
        return [_convert(graph, values[0], kinds[0], np.dtype(equation.params["new_dtype"]))]
    result = _lower(graph, name, equation.params, *values)
    return [graph.reshape(result, equation.outvars[0].aval.shape)]


def _lower(graph: Graph, name: str, params: dict[str, Any], x: Value, *rest: Value) -> Value:
    f = graph.elementwise
    if name in _FUNCTIONS:
        return f(_FUNCTIONS[name], x, *rest)
    if name in _COMPOSED:
        return _COMPOSED[name](f, x, *rest)
    if function := _REDUCTIONS.get(name.removeprefix("reduce_")):
        return reduce(partial(graph.reduce, function), params["axes"], x)
    if function := _REDUCTIONS.get(name.removeprefix("reduce_window_")):
        return products.pool(graph, x, function, **params)
    match name:
        case "squeeze" | "copy" | "stop_gradient" | "name":
            return x
        case "reshape":
            return graph.transpose(x, params["dimensions"] or range(len(x.shape)))
        case "transpose":
            return graph.transpose(x, params["permutation"])
        case "broadcast_in_dim":
            return graph.broadcast(graph.reshape(x, _placed(x.shape, params)), params["shape"])
        case "concatenate":
            return graph.join([x, *rest], params["dimension"])
        case "stack":
            return stack(graph, [x, *rest], params["axis"])
        case "pad":
            for axis, margins in enumerate(params["padding_config"]):
                x = products.pad(graph, x, rest[0], axis, *map(int, margins))
            return x
        case "tanh" if isinstance(x, Varying):
            return graph.activate("tanh", x)
        case "integer_pow" if params["y"]:
            power = reduce(partial(f, "multiply"), [x] * abs(params["y"]))
            return power if params["y"] > 0 else f("divide", 1, power)
        case "atan2":
            return _angle(f, x, rest[0])
        case "select_n" if isinstance(x, Known) and x.is_constant and x.example.min() == x.example.max():
            return rest[int(x.example.max())]
        case "select_n" if len(rest) == 2:
            return f("where", x, rest[1], rest[0])
        case "dot_general":
            return products.dot(graph, x, rest[0], *params["dimension_numbers"])
        case "conv_general_dilated" if isinstance(rest[0], Known) and params["batch_group_count"] == 1:
            return products.convolve(graph, x, rest[0], **params)
        case "cumsum":
            return products.running_sum(graph, x, params["axis"], params["reverse"])
    raise Unsupported(name)


def stack(graph: Graph, parts: list[Value], axis: int) -> Value:
    return graph.join([graph.reshape(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


def _convert(graph: Graph, x: Value, old: np.dtype, new: np.dtype) -> Value:
    if new.kind == "b":
        return _COMPOSED["ne"](graph.elementwise, x, 0)
    if new.itemsize < 4 or (new.kind != "f" and old.kind == "f"):
        raise Unsupported(f"a conversion to {new}")
    return x


def _angle(f: Callable[..., Value], y: Value, x: Value) -> Value:
    turn = f("where", f("less", x, 0), f("where", f("less", y, 0), -math.pi, math.pi), 0)
    upright = f("multiply", f("sign", y), math.pi / 2)
    return f("where", f("equal", x, 0), upright, f("add", f("arctan", f("divide", y, x)), turn))


def _move(graph: Graph, equation: Any, values: list[Value], moved: list[int]) -> list[Value]:
    """Run the primitive on the values' own positions, and see where each ends up."""
    arrays = []
    count = 0
    for position, value in enumerate(values):
        if position in moved:
            arrays.append(np.arange(count, count + math.prod(value.shape), dtype=np.float32).reshape(value.shape))
            count += arrays[-1].size
        elif isinstance(value, Known) and value.is_constant:
            arrays.append(value.example)
        else:
            raise Unsupported(f"{equation.primitive.name} with a computed index")
    marked = {"fill_value": np.nan} if "fill_value" in equation.params else {}
    results = evaluate(*arrays, equation.replace(params=equation.params | marked))
    if count > 2**24 or any(np.isnan(each).any() for each in results):  # past that, a float is no exact position
        raise Unsupported(f"{equation.primitive.name} outside its array, or of over {2**24:,} values")
    flat = [graph.reshape(values[at], [math.prod(values[at].shape)]) for at in moved]
    source = values[0] if len(moved) == 1 else graph.join(flat, 0)
    return [_gather(graph, source, each.astype(np.int64)) for each in results]


def _gather(graph: Graph, x: Value, positions: np.ndarray) -> Value:
    """Axis by axis where that will do, since it keeps the tables short and a history's frames apart."""
    if not positions.size:
        return graph.constant(np.zeros(positions.shape, np.float32))
    if positions.ndim == len(x.shape) > 0:
        coordinates = np.unravel_index(positions, x.shape)
        lines = [np.moveaxis(each, axis, -1)[(0,) * (each.ndim - 1)] for axis, each in enumerate(coordinates)]
        if (np.ravel_multi_index(np.ix_(*lines), x.shape) == positions).all():
            for axis, line in enumerate(lines):
                x = graph.take(x, axis, line)
            return x
    return graph.reshape(graph.take(graph.reshape(x, [math.prod(x.shape)]), 0, positions), positions.shape)


def _placed(shape: tuple[int, ...], params: dict[str, Any]) -> list[int]:
    """The shape with the new axes of a `broadcast_in_dim`, each of length 1."""
    lengths = dict(zip(params["broadcast_dimensions"], shape, strict=True))
    return [lengths.get(axis, 1) for axis in range(len(params["shape"]))]
