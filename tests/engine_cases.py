"""Seeded cases for the native kernels, with JAX's results."""

from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from elevon.algorithms.backend import JAX, Trained
from elevon.networks.layers import Activation, Affine, Dense, Input, Norm
from elevon.networks.network import Network

WIDTHS = (1, 2, 5, 8, 17, 32, 400)
ROWS = (1, 3, 16, 33, 70)
ADAM_SIZES = (1, 17, 9001)
ADAM_SCALARS = (1e-2, 1e-8, 0.1)
FOLLOWERS = (
    *((Activation(name),) for name in ("relu", "tanh", "elu")),
    (Norm(centred=False), Activation("relu")),
    (Norm(centred=True), "affine", Activation("elu")),
    ("affine", Activation("tanh")),
    (),
)
SEEDS = range(2 * len(FOLLOWERS))


class Case(NamedTuple):
    layers: tuple
    weights: dict
    x: np.ndarray
    y_gradient: np.ndarray


def draw(seed, nan=False):
    """Every width meets every kind of layer within a few seeds. With `nan`, one input of the last sample is one."""
    generator = np.random.default_rng(seed)
    layers = [*FOLLOWERS[-seed % len(FOLLOWERS)]] * (seed % 3 == 0)
    for depth in range(1 + seed % 3):
        layers.append(Dense(f"dense{depth}", WIDTHS[(seed + 3 * depth) % len(WIDTHS)], bias=(seed + depth) % 4 > 0))
        layers += FOLLOWERS[(seed // 2 + 2 * depth) % len(FOLLOWERS)]
    layers = [Affine(f"affine{index}") if layer == "affine" else layer for index, layer in enumerate(layers)]
    return _fill(layers, ROWS[seed % len(ROWS)], (WIDTHS[(3 * seed + 4) % len(WIDTHS)],), generator, nan)


def _fill(layers, rows, shape, generator, nan):
    network = Network((Input("x", shape), *layers))
    weights = {
        key: generator.standard_normal(size, np.float32) / np.float32(np.sqrt(np.prod(size[:-1])))
        for key, size in network.shapes(trained=True).items()
    }
    x = generator.standard_normal((rows, *shape), np.float32)
    if nan:
        x[-1].flat[0] = np.nan
    return Case(tuple(layers), weights, x, generator.standard_normal((rows, *network.placed[-1].output), np.float32))


@cache
def _passes(backend, layers):
    def passes(weights, x, y_gradient):
        y, backward = jax.vjp(lambda x, weights: backend.stack(layers, weights, x), x, weights)
        return y, *backward(y_gradient)

    return jax.jit(passes)


def results(backend, case):
    """The output, and the gradients by the input and by each weight."""
    y, of_x, of_weights = _passes(backend, case.layers)(case.weights, case.x, case.y_gradient)
    return [np.asarray(array) for array in (y, of_x, *(of_weights[key] for key in case.weights))]


def draw_adam(size):
    generator = np.random.default_rng(size)
    parameters, first, second, target, gradient = generator.standard_normal((5, size), np.float32)
    gradient[1::16] = np.nan
    return Trained(parameters, first, second**2, target), gradient


def adam_results(backend, old, gradient):
    return jax.jit(backend.adam)(old, np.split(gradient, [len(gradient) // 3]), *ADAM_SCALARS)


def expected(case):
    return results(JAX, case)


def assert_close(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        scale = np.abs(np.nan_to_num(theirs)).max()
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 + 1e-4 * scale)
