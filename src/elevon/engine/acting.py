"""A small actor in one call to the kernels, without JAX. NumPy takes longer to start a layer than to compute it."""

import ctypes
import errno
from collections.abc import Mapping
from functools import partial

import numpy as np

from elevon.engine import library
from elevon.engine.programs import describe, native_run
from elevon.errors import ElevonError
from elevon.networks.backend import NUMPY
from elevon.networks.frame_sharing import Forward
from elevon.networks.layers import Input, Reshape, Standardise, Weights
from elevon.networks.network import Network

MOST_MULTIPLICATIONS = 25_000  # one sample costs the kernels as much as a panel, so NumPy is faster for more


class NativeActor:
    """`bind` gives the network with these weights. What it returns holds only until the next call."""

    def __init__(self, network: Network, first: int, weights: Weights, rows: int) -> None:
        source, *before = network.layers[:first]
        assert isinstance(source, Input)
        self._source = source.source
        self._before = before if any(isinstance(layer, Standardise) for layer in before) else []
        self._keys = [key for placed in network.placed[first:] for key, _, _ in placed.weights()]
        program, _ = describe(network.layers[first:], weights, network.placed[first].inputs[0])
        self._words = program.words(1, rows)
        self._x = np.zeros((rows, *program.x_shape), np.float32)
        self._y = np.zeros((rows, *program.y_shape), np.float32)
        self._fixed = [array.ctypes.data for array in (self._words, self._x, self._y)]
        self._run = library.load().elevon_apply

    @classmethod
    def of(cls, network: Network, weights: Weights, rows: int) -> "NativeActor | None":
        """None unless it is small, and dense layers on one vector."""
        layers = network.layers
        first = next((i for i in range(1, len(layers)) if not isinstance(layers[i], Reshape | Standardise)), 0)
        fits = first and first + native_run(layers[first:]) == len(layers) and len(network.placed[-1].output) == 1
        return cls(network, first, weights, rows) if fits and network.multiplications <= MOST_MULTIPLICATIONS else None

    def bind(self, weights: Weights) -> Forward:
        arrays = [np.ascontiguousarray(weights[key], np.float32) for key in self._keys]
        addresses = [*self._fixed, *(array.ctypes.data for array in arrays)]
        return partial(self._forward, weights, arrays, (ctypes.c_void_p * len(addresses))(*addresses))

    def _forward(
        self, weights: Weights, _kept_alive: object, addresses: object, inputs: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        x = inputs[self._source]
        if self._before:
            x = NUMPY.stack(self._before, weights, NUMPY.take(x))
        self._x[...] = x.reshape(self._x.shape)
        if self._run(addresses) == -errno.ENOMEM:
            raise ElevonError(library.OUT_OF_MEMORY)
        return self._y
