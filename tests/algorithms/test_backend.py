"""The hand-written gradients and the convolution by patches agree with JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from elevon.algorithms.backend import JAX
from elevon.networks.backend import NORM_EPSILON, NUMPY


def assert_same_function(ours, theirs, in_numpy, *shapes):
    generator = np.random.default_rng(0)
    arguments = [generator.standard_normal(shape, np.float32) for shape in shapes]
    cotangent = generator.standard_normal(jax.eval_shape(theirs, *arguments).shape, np.float32)

    @jax.jit
    def both(*arguments):
        passes = [jax.vjp(function, *arguments) for function in (ours, theirs)]
        return [(output, *backward(cotangent)) for output, backward in passes]

    results, expected = both(*arguments)
    for result, wanted in zip((in_numpy(*arguments), *results), (expected[0], *expected), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "outputs"), [((6, 5), 2), ((6, 2), 5), ((4, 4), 4), ((2, 3, 5), 4), ((1, 1), 1), ((1024, 3), 2)]
)
def test_dense(x, outputs):
    def plain(x, kernel, bias):
        return x @ kernel + jnp.broadcast_to(bias, (*x.shape[:-1], outputs))

    assert_same_function(JAX.dense, plain, NUMPY.dense, x, (x[-1], outputs), (outputs,))


def test_dense_without_a_bias():
    assert_same_function(JAX.dense, jnp.matmul, NUMPY.dense, (6, 5), (5, 2))


def test_relu():
    assert_same_function(JAX.relu, jax.nn.relu, NUMPY.relu, (6, 5))


@pytest.mark.parametrize("shape", [(6, 5), (2, 3, 4)])
def test_normalise(shape):
    def plain(x):
        return x / jnp.sqrt(jnp.mean(x**2, axis=-1, keepdims=True) + NORM_EPSILON)

    assert_same_function(JAX.normalise, plain, NUMPY.normalise, shape)


@pytest.mark.parametrize(
    ("side", "stride", "filters"),
    [(1, 1, 4), (3, 1, 4), (3, 1, 2), (3, 2, 2), (4, 4, 4), (4, 2, 4), (4, 2, 13), (2, 3, 4), (9, 1, 4)],
)
def test_convolution(side, stride, filters):
    def plain(x, kernel, bias):
        y = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
        return y + bias[None, None, None]

    ours, in_numpy = (lambda *arrays, backend=backend: backend.convolve(*arrays, stride) for backend in (JAX, NUMPY))
    assert_same_function(ours, plain, in_numpy, (2, 9, 14, 3), (side, side, 3, filters), (filters,))


@pytest.mark.parametrize("places", [[[1, 1, 1], [1, 1, 2], [6, 4, 2], [4, 4, 1], [1, 2, 4]], [[0, 7]]])
def test_a_gpus_gather_with_rows_that_repeat_and_rows_that_are_left_out(places, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    places = np.array(places)
    ours, in_numpy = (lambda rows, backend=backend: backend.gather(rows, places) for backend in (JAX, NUMPY))
    assert_same_function(ours, lambda rows: rows[places], in_numpy, (8, 2, 3))
