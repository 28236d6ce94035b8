"""Layers and first weights against their formulas."""

import numpy as np
import pytest
from scipy.signal import correlate
from scipy.special import expit

from elevon.networks.backend import NUMPY
from elevon.networks.initialisers import initialise
from elevon.networks.layers import GRU, Conv, Dense, Input, MaxPool, Standardise
from elevon.networks.network import Network


def apply(layer, x, scheme="fan-in"):
    network = Network((Input("x", x.shape[1:]), layer))
    weights = initialise(network, scheme, np.random.default_rng(0))
    return network(NUMPY, weights, {"x": x}), weights


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def test_a_gru_reads_the_oldest_frame_first():
    x = normal(2, 4, 5)
    output, weights = apply(GRU("g", 3), x)
    (wz, wr, wn), (uz, ur, un), (bz, br, bn) = (np.split(array, 3, axis=-1) for array in weights.values())
    h = np.zeros((2, 3))
    for frame in x.swapaxes(0, 1):
        z, r = expit(frame @ wz + h @ uz + bz), expit(frame @ wr + h @ ur + br)
        h = z * h + (1 - z) * np.tanh(frame @ wn + bn + r * (h @ un))
    np.testing.assert_allclose(output, h, atol=1e-6)


def test_a_padded_strided_convolution():
    x = normal(1, 6, 7, 2)
    output, weights = apply(Conv("c", 1, kernel=3, stride=2, pad=1), x)
    expected = correlate(np.pad(x[0], [(1, 1), (1, 1), (0, 0)]), weights["c.kernel"][..., 0], "valid")[::2, ::2]
    np.testing.assert_allclose(output[0], expected + weights["c.bias"], atol=1e-6)


def test_a_pool_drops_an_odd_last_row():
    assert apply(MaxPool(), np.arange(12.0).reshape(1, 3, 4, 1))[0].ravel().tolist() == [5, 7]


def test_scaled_inputs_are_limited():
    weights = {"s.mean": np.float32([1, 0, 0]), "s.scale": np.float32([2, 1, 1])}
    assert Standardise("s", 3, 10)(NUMPY, weights, np.float32([[3, 99, -99]])).tolist() == [[4, 10, -10]]


@pytest.mark.parametrize(
    ("scheme", "dense", "conv"),
    [
        ("fan-in", 1 / 600, 1 / 540),
        ("glorot", 2 / 300, 2 / 630),
        ("he", 2 / 200, 2 / 180),
        ("orthogonal", 2 / 200, 2 / 180),
    ],
)
def test_first_weights_have_their_schemes_variance(scheme, dense, conv):
    for layer, x, variance in ((Dense("a", 100), normal(1, 200), dense), (Conv("a", 50), normal(1, 3, 3, 20), conv)):
        _, weights = apply(layer, x, scheme)
        assert weights["a.kernel"].var() == pytest.approx(variance, rel=0.05)
        assert weights["a.bias"].any() == (scheme == "fan-in")


@pytest.mark.parametrize(("inputs", "outputs"), [(6, 4), (4, 6)])
def test_orthogonal_weights_are_orthogonal(inputs, outputs):
    kernel = apply(Dense("a", outputs), normal(1, inputs), "orthogonal")[1]["a.kernel"]
    assert np.linalg.svd(kernel, compute_uv=False) == pytest.approx(np.sqrt(2), rel=1e-5)
