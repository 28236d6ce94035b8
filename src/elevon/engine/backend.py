"""The backend that hands stacks of layers, and Adam, to the kernels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

import jax.numpy as jnp
import numpy as np

from elevon.algorithms.backend import Jax, Trained
from elevon.algorithms.views import origin
from elevon.engine import calls
from elevon.engine.library import REBUILD, Unavailable
from elevon.networks.backend import Array
from elevon.networks.layers import Activation, Affine, Dense, Layer, Norm, Weights


def kind_of(layer: Layer) -> str | None:
    """The kernel for a layer, if there is one."""
    if isinstance(layer, Norm):
        return "layer_norm" if layer.centred else "rms_norm"
    if isinstance(layer, Activation):
        return layer.function if layer.function in calls.KINDS else None
    return layer.kind if isinstance(layer, Dense | Affine) else None


def describe(layers: Sequence[Layer], weights: Weights, width: int) -> tuple[tuple[calls.Operation, ...], list[Array]]:
    """The layers as operations, and their arrays. As in JAX, a dense layer is as wide as the kernel it is given."""
    operations, arrays = [], []
    for layer in layers:
        keys = {role: f"{vars(layer)['name']}.{role}" for role in layer.weight_shapes((width,))}
        if isinstance(layer, Dense):
            layer = replace(layer, size=weights[keys["kernel"]].shape[-1])
        for role, shape in layer.weight_shapes((width,)).items():
            if weights[keys[role]].shape != shape:  # the kernels trust the shapes
                raise ValueError(f"{keys[role]} has shape {weights[keys[role]].shape}, not {shape}")
        (width,) = layer.output_shape((width,))
        operations.append(calls.Operation(str(kind_of(layer)), width, len(keys)))
        arrays += [weights[key] for key in keys.values()]
    return tuple(operations), arrays


class Native(Jax):
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def stack(self, layers: Sequence[Layer], weights: Weights, x: Array) -> Array:
        return self.stacks([layers], weights, [x])[0]

    def stacks(self, twins: Sequence[Sequence[Layer]], weights: Weights, xs: Sequence[Array]) -> list[Array]:
        for has_kernels, group in groupby(zip(*twins, strict=True), lambda layers: kind_of(layers[0]) is not None):
            runs = list(zip(*group, strict=True))
            # Without a product to keep it in the cache, XLA does as well.
            if has_kernels and any(isinstance(layer, Dense) for layer in runs[0]):
                xs = self._dense_stacks(runs, weights, xs)
            else:
                xs = [Jax.stack(self, run, weights, x) for run, x in zip(runs, xs, strict=True)]
        return list(xs)

    def adam(self, old: Trained, gradients: Sequence[Array], rate: Array, epsilon: Array, tau: Array) -> Trained:
        vectors = _float32(vector for vector in old if vector is not None)
        new = calls.adam(self.threads, vectors, _float32(gradients), rate, epsilon, 0 if tau is None else tau)
        return Trained(new[0], new[1], new[2], None if old.target is None else new[3])

    def _dense_stacks(self, twins: Sequence[Sequence[Layer]], weights: Weights, xs: Sequence[Array]) -> list[Array]:
        ((*leading, width),) = {x.shape for x in xs}
        described = [describe(layers, weights, width) for layers in twins]
        (operations,) = {operations for operations, _ in described}
        arrays = [array for _, arrays in described for array in arrays]
        origins = list(map(origin, arrays))
        sources = {id(source): source for source, _ in origins}
        places = tuple((list(sources).index(id(source)), start) for source, start in origins)
        stack = calls.Stack(len(xs), (math.prod(leading), width), operations, places, self.threads)
        rows = [x.reshape(stack.x_shape) for x in _float32(xs)]
        return [y.reshape(*leading, -1) for y in calls.apply(stack, rows, _float32(arrays), _float32(sources.values()))]


@cache
def prove() -> None:
    """Make one real call, since a JAX of another release may refuse the handlers."""
    try:
        two, square = [np.full((1, 1), 2, np.float32)], (calls.Operation("dense", 1, 1),)
        if np.asarray(calls.apply(calls.Stack(1, (1, 1), square, ((0, 0),), 1), two, two, two)[0]).item() != 4:
            raise RuntimeError("a wrong product")
    except RuntimeError as error:
        raise Unavailable(f"The native engine does not run with this JAX ({error}). {REBUILD}") from error


def _float32(arrays: Iterable[Array]) -> list[Array]:
    return [jnp.asarray(array, np.float32) for array in arrays]
