"""From layers to the programs that the kernels run. kernels/kernels.h is the other side."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elevon.networks.backend import Array
from elevon.networks.layers import (
    Activation,
    Affine,
    Conv,
    Dense,
    Layer,
    MaxPool,
    Norm,
    Reshape,
    Shape,
    Standardise,
    Transpose,
    Weights,
)

KINDS = ("dense", "affine", "rms_norm", "layer_norm", "relu", "tanh", "elu", "conv", "max_pool")


class Operation(NamedTuple):
    kind: int
    outputs: int
    arrays: int  # how many of the weights it takes
    side: int = 1
    stride: int = 1
    pad: int = 0


class Program(NamedTuple):
    """What is done to each sample, which is a vector or an image."""

    x_shape: Shape
    y_shape: Shape
    operations: tuple[Operation, ...]
    byte_axes: tuple[tuple[int, int], ...] = ()  # for an image of bytes, each axis's size and its stride in x_shape

    def words(self, twins: int, rows: int) -> np.ndarray:
        head = twins, rows, *(1, 1, *self.x_shape)[-3:], len(self.operations)
        return np.array([*head, *sum(self.operations, ()), len(self.byte_axes), *sum(self.byte_axes, ())], np.int32)


def native_run(layers: Sequence[Layer]) -> int:
    """How many of these layers, from the first on, one call can apply."""
    if isinstance(layers[0], Conv):
        return next((i for i in range(1, len(layers)) if not _goes_on_images(layers[i - 1], layers[i])), len(layers))
    count = next((i for i, layer in enumerate(layers) if not isinstance(layer, _ON_VECTORS)), len(layers))
    # Without a product to keep it in the cache, XLA does as well.
    return count if any(isinstance(layer, Dense) for layer in layers[:count]) else 0


def describe(layers: Sequence[Layer], weights: Weights, shape: Shape) -> tuple[Program, list[Array]]:
    """The program of a native run, for an array of this shape, and the weights that it takes."""
    x_shape = shape = shape[-3 if isinstance(layers[0], Conv) else -1 :]
    operations = []
    arrays = []
    for layer in layers:
        keys = {role: f"{vars(layer)['name']}.{role}" for role in layer.weight_shapes(shape)}
        if isinstance(layer, Dense):  # as in JAX, it is as wide as the kernel that it is given
            layer = replace(layer, size=weights[keys["kernel"]].shape[-1])
        for role, wanted in layer.weight_shapes(shape).items():
            if weights[keys[role]].shape != wanted:  # the kernels trust the shapes
                raise ValueError(f"{keys[role]} has shape {weights[keys[role]].shape}, not {wanted}")
        shape = layer.output_shape(shape)
        operations.append(Operation(KINDS.index(_kind(layer)), shape[-1], len(keys), *_window(layer)))
        arrays += [weights[key] for key in keys.values()]
    return Program(x_shape, shape, tuple(operations)), arrays


class ByteReading(NamedTuple):
    """The layers that rearrange and scale images before their first convolution, which the kernels do as they read."""

    length: int
    shape: Shape  # of a sample after them
    axes: tuple[tuple[int, int], ...]
    scaling: Standardise


def byte_reading(layers: Sequence[Layer], shape: Shape) -> ByteReading | None:
    """For samples of this shape. None if the layers begin in another way."""
    rest = list(layers)
    order = tuple(range(len(shape)))
    if isinstance(rest[0], Transpose):
        order = rest[0].axes
        del rest[0]
    arranged = result = tuple(shape[axis] for axis in order)
    if rest and isinstance(rest[0], Reshape):
        result = rest[0].shape
        del rest[0]
    if not (len(rest) > 1 and isinstance(rest[0], Standardise) and rest[0].size == 1 and isinstance(rest[1], Conv)):
        return None
    axes = [(size, math.prod(arranged[order.index(axis) + 1 :])) for axis, size in enumerate(shape)]
    # Frames that are read one by one are more images.
    if len(result) > 3 and axes.pop(0) != (math.prod(result[:-3]), math.prod(result[-3:])):
        return None
    return ByteReading(len(layers) - len(rest) + 1, result, tuple(axes), rest[0])


_ON_VECTORS = Dense, Affine, Norm, Activation


def _goes_on_images(before: Layer, layer: Layer) -> bool:
    return isinstance(layer, Conv | MaxPool) or (isinstance(layer, Activation) and not isinstance(before, Activation))


def _kind(layer: Layer) -> str:
    if isinstance(layer, Norm):
        return "layer_norm" if layer.centred else "rms_norm"
    return layer.function if isinstance(layer, Activation) else layer.kind


def _window(layer: Layer) -> Shape:
    if isinstance(layer, Conv):
        return layer.kernel, layer.stride, layer.pad
    return (2, 2, 0) if isinstance(layer, MaxPool) else ()
