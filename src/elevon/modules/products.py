"""Matrix products, convolution, pooling and padding, in the general forms that JAX has."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from elevon.modules.values import Graph, Known, Value, Varying
from elevon.networks.layers import Conv

Axes = Sequence[int]


def dot(graph: Graph, left: Value, right: Value, summed: tuple[Axes, Axes], shared: tuple[Axes, Axes]) -> Value:
    """The result has the shared axes, then the left's others, then the right's."""
    free = [
        [axis for axis in range(len(value.shape)) if axis not in (*summed[side], *shared[side])]
        for side, value in enumerate((left, right))
    ]
    product = graph.matmul(
        _grouped(graph, left, shared[0], free[0], summed[0]), _grouped(graph, right, shared[1], summed[1], free[1])
    )
    shape = [*(left.shape[axis] for axis in (*shared[0], *free[0])), *(right.shape[axis] for axis in free[1])]
    return graph.reshape(product, shape)


def convolve(graph: Graph, x: Value, kernel: Value, **params: Any) -> Value:
    (batch, channel, *space), (out, into, *taps), result_axes = params["dimension_numbers"]
    x = graph.transpose(x, (batch, *space, channel))
    kernel = graph.transpose(kernel, (*taps, into, out))
    sides = kernel.shape[:-2]
    inputs, filters = kernel.shape[-2:]
    groups = params["feature_group_count"]
    strides = params["window_strides"]
    padding = params["padding"]
    zero = graph.constant(np.float32(0))
    is_plain = len(sides) == 2 and len(set(sides)) == len(set(strides)) == groups == max(params["rhs_dilation"]) == 1
    margins = {margin for pair in padding for margin in pair}
    own = margins.pop() if is_plain and len(margins) == 1 and 0 <= min(margins) < sides[0] else 0
    for axis, ((low, high), gap) in enumerate(zip(padding, params["lhs_dilation"], strict=True), 1):
        x = pad(graph, x, zero, axis, low - own, high - own, gap - 1)
    if is_plain:
        name = graph.name(kernel=kernel, bias=graph.constant(np.zeros(filters, np.float32)))
        images = graph.node(x, x.shape[1:] if x.shape[0] == 1 else x.shape)
        node = graph.apply(Conv(name, filters, sides[0], strides[0], own), (), images).node
        result: Value = Varying(node, (x.shape[0], *node.shape[-3:]))
    else:
        for index in reversed(range(len(sides))):
            x = _windows(graph, x, 1 + index, sides[index], strides[index], params["rhs_dilation"][index])
        x = graph.reshape(x, (*x.shape[:-1], groups, inputs))
        kernel = graph.reshape(kernel, (*sides, inputs, groups, filters // groups))
        count = len(sides)
        summed = [*range(2, 2 * count + 1, 2), 2 * count + 2], range(count + 1)
        result = dot(graph, x, kernel, summed, ([2 * count + 1], [count + 1]))
        result = graph.transpose(result, (*range(1, count + 2), 0, count + 2))
        result = graph.reshape(result, (*result.shape[:-2], filters))
    return graph.transpose(result, np.argsort([result_axes[0], *result_axes[2:], result_axes[1]]).tolist())


def pool(graph: Graph, x: Value, function: str, **params: Any) -> Value:
    """One axis at a time, which a sum, max and min all allow."""
    neutral = graph.constant(np.float32({"sum": 0, "max": -np.inf, "min": np.inf}[function]))
    for axis, side in enumerate(params["window_dimensions"]):
        low, high = params["padding"][axis]
        x = pad(graph, x, neutral, axis, low, high, params["base_dilation"][axis] - 1)
        x = _windows(graph, x, axis, side, params["window_strides"][axis], params["window_dilation"][axis])
        x = graph.reshape(graph.reduce(function, x, axis + 1), (*x.shape[: axis + 1], *x.shape[axis + 2 :]))
    return x


def pad(graph: Graph, x: Value, filler: Value, axis: int, low: int, high: int, between: int) -> Value:
    """A negative margin cuts."""
    length = x.shape[axis]
    entry, offset = np.divmod(np.arange(-low, (length - 1) * (between + 1) + 1 + high), between + 1)
    indices = np.where((entry >= 0) & (entry < length) & (offset == 0), entry, length)
    if length in indices:
        border = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = graph.join([x, graph.broadcast(graph.reshape(filler, (1,) * len(border)), border)], axis)
    return graph.take(x, axis, indices)


def running_sum(graph: Graph, x: Value, axis: int, reverse: bool) -> Value:
    ones = np.tri(x.shape[axis], dtype=np.float32)
    sums = dot(graph, x, Known(ones if reverse else ones.T), ([axis], [0]), ((), ()))
    last = len(x.shape) - 1
    return graph.transpose(sums, (*range(axis), last, *range(axis, last)))


def _windows(graph: Graph, x: Value, axis: int, side: int, stride: int, gap: int) -> Value:
    """The axis becomes two: the window, and the place within it."""
    indices = np.arange(0, x.shape[axis] - (side - 1) * gap, stride)[:, None] + gap * np.arange(side)
    return graph.reshape(graph.take(x, axis, indices), (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _grouped(graph: Graph, x: Value, *groups: Axes) -> Value:
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return graph.reshape(graph.transpose(x, [axis for group in groups for axis in group]), shape)
