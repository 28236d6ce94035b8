"""Pieces of C."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from elevon.networks.layers import Shape


def array(name: str, values: np.ndarray, kind: str = "float") -> str:
    flat = np.ravel(values)
    words = [literal(value) for value in flat.astype(np.float32)] if kind == "float" else list(map(str, flat))
    rows = (", ".join(words[start : start + 7]) for start in range(0, len(words), 7))
    return f"static const {kind} {name}[{len(words)}] = {{\n    " + ",\n    ".join(rows) + "\n};\n"


def literal(value: np.float32) -> str:
    """Nine digits always give the same float back."""
    return f"{float(value):.8e}f"


def block(opening: str, *body: str) -> str:
    return f"{opening} {{\n" + textwrap.indent("\n".join(body), "    ") + "\n}"


def loop(index: str, count: int, *body: str) -> str:
    return block(f"for (size_t {index} = 0; {index} < {count}; {index}++)", *body)


def loops(shape: Shape, order: Sequence[int], *body: str) -> str:
    """One loop for each axis in `order`, outermost first. `position` uses their indices."""
    code = "\n".join(body)
    for axis in reversed(order):
        code = loop(f"i{axis}", shape[axis], code)
    return code


def position(shape: Shape) -> str:
    """Where the indices of `loops` point in an array of this shape, whose axes of length 1 are repeated."""
    terms = [f"i{axis} * {math.prod(shape[axis + 1 :])}" for axis, length in enumerate(shape) if length > 1]
    return " + ".join(terms) or "0"
