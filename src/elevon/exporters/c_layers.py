"""Each layer as a C function with its sizes written in, so that the compiler can unroll and vectorise it.

Inner loops run along a layer's outputs. They reorder no sum, and so vectorise without -ffast-math.
"""

import math
import textwrap

import numpy as np

from elevon.exporters.c_memory import IN_PLACE
from elevon.exporters.streaming import Remember, remembered_size
from elevon.networks import layers
from elevon.networks.backend import NORM_EPSILON
from elevon.networks.layers import Shape, Weights
from elevon.networks.network import Placed

BLOCK = 32  # sums kept in registers at once
_ACTIVATIONS = {
    "relu": "y[i] < 0.0f ? 0.0f : y[i]",
    "tanh": "tanhf(y[i])",
    "elu": "y[i] > 0.0f ? y[i] : expf(y[i]) - 1.0f",
}


def array(name: str, values: np.ndarray, kind: str = "float") -> str:
    flat = np.ravel(values)
    words = [_literal(value) for value in flat.astype(np.float32)] if kind == "float" else list(map(str, flat))
    rows = (", ".join(words[start : start + 7]) for start in range(0, len(words), 7))
    return f"static const {kind} {name}[{len(words)}] = {{\n    " + ",\n    ".join(rows) + "\n};\n"


class Functions:
    """Gathers the layers' functions, each after the arrays and helpers that it needs."""

    def __init__(self, weights: Weights) -> None:
        self.parts: list[str] = []
        self._weights = weights
        self._widths: set[int] = set()
        self._index = 0

    def add(self, index: int, placed: Placed) -> str:
        """The new function's name, or nothing if the layer moves no value."""
        layer, inputs, output = placed
        if isinstance(layer, layers.Reshape):
            return ""
        self._index = index
        arrays = {role: self._array(role, self._weights[key]) for key, role, _ in placed.weights()}
        sources = [f"x{number}" for number in range(len(inputs))] if isinstance(layer, layers.Join) else ["x"]
        parameters = ["float *restrict y"]
        if not isinstance(layer, IN_PLACE):
            parameters += [f"const float *restrict {source}" for source in sources]
        if isinstance(layer, Remember):
            parameters += ["float *restrict kept", "int started"]
        name = f"{layer.kind}_{index}"
        body = textwrap.indent("\n".join(self._statements(placed, arrays)), "    ")
        comment = f"/* {' and '.join(str(list(shape)) for shape in inputs) or 'A leaf'} to {list(output)} */"
        self.parts.append(f"{comment}\nstatic void {name}({', '.join(parameters)}) {{\n{body}\n}}\n")
        return name

    def _statements(self, placed: Placed, arrays: dict[str, str]) -> list[str]:
        layer, inputs, output = placed
        size, x = math.prod(output), inputs[0] if inputs else ()
        rows, width = math.prod(output[:-1]), output[-1]
        match layer:
            case layers.Input():
                return [_loop("i", size, "y[i] = x[i];")]
            case layers.Latest():
                return [_loop("i", size, f"y[i] = x[{math.prod(x) - size} + i];")]
            case Remember():
                kept, frame = remembered_size(placed), math.prod(x)
                return [
                    _block("if (!started)", _loop("i", kept, f"kept[i] = x[i % {frame}];")),
                    _loop("i", kept, "y[i] = kept[i];"),
                    _loop("i", frame, f"y[{kept} + i] = x[i];"),
                    _loop("i", kept, f"kept[i] = y[{frame} + i];"),
                ]
            case layers.Transpose():
                return [_transpose(layer.axes, x)]
            case layers.OneHot():
                columns, values = layer.table()
                column, value = self._array("column", columns, "size_t"), self._array("value", values)
                test = f"x[r * {x[-1]} + {column}[i]] == {value}[i]"
                return [_loop("r", rows, _loop("i", width, f"y[r * {width} + i] = {test} ? 1.0f : 0.0f;"))]
            case layers.Standardise():
                limit = _literal(np.float32(layer.limit))
                return [
                    _each_row(
                        size // layer.size,
                        layer.size,
                        _loop(
                            "i",
                            layer.size,
                            f"float value = (row[i] - {arrays['mean']}[i]) * {arrays['scale']}[i];",
                            f"value = value < -({limit}) ? -({limit}) : value;",
                            f"row[i] = value > {limit} ? {limit} : value;",
                        ),
                    )
                ]
            case layers.Affine():
                scaled = f"row[i] = row[i] * {arrays['gain']}[i] + {arrays['shift']}[i];"
                return [_each_row(rows, width, _loop("i", width, scaled))]
            case layers.Norm():
                return [_each_row(rows, width, *_norm(width, centred=layer.centred))]
            case layers.Activation():
                return [_loop("i", size, f"y[i] = {_ACTIVATIONS[layer.function]};")]
            case layers.Dense():
                product = f"{self._multiply(width)}(row, x + r * {x[-1]}, {arrays['kernel']}, {x[-1]});"
                return [_each_row(rows, width, _fill("row", width, arrays.get("bias")), product)]
            case layers.Conv():
                return [self._conv(layer, x, output, arrays)]
            case layers.MaxPool():
                return [_max_pool(x, output)]
            case layers.GRU():
                return self._gru(layer.size, x, arrays)
            case layers.Join(add=True):
                return [_loop("i", size, f"y[i] = {' + '.join(f'x{n}[i]' for n in range(layer.count))};")]
            case layers.Join():
                starts = np.cumsum([0, *(shape[-1] for shape in inputs)])
                copies = (
                    _loop("i", shape[-1], f"row[{starts[n]} + i] = x{n}[r * {shape[-1]} + i];")
                    for n, shape in enumerate(inputs)
                )
                return [_each_row(rows, width, *copies)]
        raise TypeError(f"There is no C for a {layer.kind} layer.")

    def _conv(self, layer: layers.Conv, x: Shape, output: Shape, arrays: dict[str, str]) -> str:
        """With channels last, each row of a patch is contiguous. Padding only shortens the rows."""
        *_, height, width, channels = x
        side, pad, size = layer.kernel, layer.pad, layer.size
        span = f"const size_t first = 0, last = {side};"
        skip = []
        if pad:
            span = (
                f"const size_t first = left < {pad} ? {pad} - left : 0;\n"
                f"const size_t last = left + {side} > {width + pad} ? {width + pad} - left : {side};"
            )
            skip = [f"if (top + k < {pad} || top + k >= {height + pad}) continue;"]
        less_pad = f" - {pad}" if pad else ""
        patch = f"x + ((f * {height} + top + k{less_pad}) * {width} + left + first{less_pad}) * {channels}"
        kernel = f"{arrays['kernel']} + (k * {side} + first) * {channels * size}"
        product = f"{self._multiply(size)}(y, {patch},\n    {kernel}, (last - first) * {channels});"
        return _each_pixel(
            output,
            f"const size_t top = r * {layer.stride}, left = c * {layer.stride};",
            span,
            _fill("y", size, arrays["bias"]),
            _loop("k", side, *skip, product),
        )

    def _gru(self, size: int, x: Shape, arrays: dict[str, str]) -> list[str]:
        (frames, features), multiply = x, self._multiply(3 * size)
        step = (
            _fill("drive", 3 * size, arrays.get("bias")),
            _fill("echo", 3 * size, None),
            f"{multiply}(drive, x + f * {features}, {arrays['kernel']}, {features});",
            f"{multiply}(echo, y, {arrays['recurrent']}, {size});",
            _loop(
                "i",
                size,
                "const float update = 0.5f + 0.5f * tanhf(0.5f * (drive[i] + echo[i]));",
                f"const float reset = 0.5f + 0.5f * tanhf(0.5f * (drive[{size} + i] + echo[{size} + i]));",
                f"const float candidate = tanhf(drive[{2 * size} + i] + reset * echo[{2 * size} + i]);",
                "y[i] = update * y[i] + (1.0f - update) * candidate;",
            ),
        )
        return [
            f"float *drive = y + {size}, *echo = y + {4 * size};",
            _fill("y", size, None),
            _loop("f", frames, *step),
        ]

    def _multiply(self, width: int) -> str:
        name = f"add_product_{width}"
        if width not in self._widths:
            self._widths.add(width)
            whole, rest = divmod(width, BLOCK)
            blocks = [_loop("b", whole, *_sums(width, BLOCK, f"b * {BLOCK}"))] if whole else []
            blocks += _sums(width, rest, str(whole * BLOCK)) if rest else []
            parameters = "float *restrict y, const float *restrict x, const float *restrict w, size_t n"
            function = _block(f"static inline void {name}({parameters})", *blocks)
            self.parts.append(f"/* y += x w, where w is n by {width}. */\n{function}\n")
        return name

    def _array(self, role: str, values: np.ndarray, kind: str = "float") -> str:
        self.parts.append(array(f"{role}_{self._index}", values, kind))
        return f"{role}_{self._index}"


def _sums(width: int, count: int, start: str) -> list[str]:
    """Written out, because at -O2 compilers would keep a loop's sums in memory."""
    return [
        f"float *out = y + {start};",
        f"const float *weights = w + {start};",
        f"float sum[{count}];",
        *_packed([f"sum[{j}] = out[{j}];" for j in range(count)]),
        _block(
            "for (size_t i = 0; i < n; i++)",
            f"const float value = x[i], *row = weights + i * {width};",
            *_packed([f"sum[{j}] += value * row[{j}];" for j in range(count)]),
        ),
        *_packed([f"out[{j}] = sum[{j}];" for j in range(count)]),
    ]


def _norm(width: int, *, centred: bool) -> list[str]:
    centring = [
        "float mean = 0.0f;",
        _loop("i", width, "mean += row[i];"),
        f"mean /= {width}.0f;",
        _loop("i", width, "row[i] -= mean;"),
    ]
    return [
        *(centring if centred else []),
        "float squares = 0.0f;",
        _loop("i", width, "squares += row[i] * row[i];"),
        f"const float factor = 1.0f / sqrtf(squares / {width}.0f + {_literal(np.float32(NORM_EPSILON))});",
        _loop("i", width, "row[i] *= factor;"),
    ]


def _transpose(axes: Shape, x: Shape) -> str:
    position = " + ".join(f"i{axis} * {math.prod(x[axis + 1 :])}" for axis in axes)
    code = f"*y++ = x[{position}];"
    for axis in reversed(axes):
        code = _loop(f"i{axis}", x[axis], code)
    return code


def _max_pool(x: Shape, output: Shape) -> str:
    *_, height, width, channels = x
    return _each_pixel(
        output,
        f"const float *a = x + ((f * {height} + 2 * r) * {width} + 2 * c) * {channels}, *b = a + {width * channels};",
        _loop(
            "i",
            channels,
            f"const float upper = a[i] > a[{channels} + i] ? a[i] : a[{channels} + i];",
            f"const float lower = b[i] > b[{channels} + i] ? b[i] : b[{channels} + i];",
            "y[i] = upper > lower ? upper : lower;",
        ),
    )


def _each_pixel(output: Shape, *body: str) -> str:
    *frames, rows, columns, channels = output
    return _loop("f", math.prod(frames), _loop("r", rows, _loop("c", columns, *body, f"y += {channels};")))


def _each_row(rows: int, width: int, *body: str) -> str:
    return _loop("r", rows, f"float *row = y + r * {width};", *body)


def _fill(target: str, count: int, source: str | None) -> str:
    return _loop("i", count, f"{target}[i] = {f'{source}[i]' if source else '0.0f'};")


def _loop(index: str, count: int, *body: str) -> str:
    return _block(f"for (size_t {index} = 0; {index} < {count}; {index}++)", *body)


def _block(opening: str, *body: str) -> str:
    return f"{opening} {{\n" + textwrap.indent("\n".join(body), "    ") + "\n}"


def _packed(statements: list[str]) -> list[str]:
    return [" ".join(statements[start : start + 4]) for start in range(0, len(statements), 4)]


def _literal(value: np.float32) -> str:
    """Nine digits always give the same float back."""
    return f"{float(value):.8e}f"
