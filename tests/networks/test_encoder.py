"""The encoder's layer language."""

import numpy as np
import pytest
from compiling import quick_jit
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import elevon
from elevon.algorithms.backend import JAX
from elevon.experience.scaling import InputScaling
from elevon.networks.backend import NUMPY
from elevon.networks.encoder import build_encoder
from elevon.networks.initialisers import initialise
from elevon.settings.tables import ObservationSettings
from elevon.spaces.observations import read_space

IMAGE, VECTOR = Box(0, 255, (16, 20, 3), np.uint8), Box(-1, 1, (4,))


def encoder(space, **settings):
    """The network, its weights, and a batch of two observations."""
    leaves, table, random = read_space(space), ObservationSettings(**settings), np.random.default_rng(0)
    network = build_encoder(leaves, table, scale_inputs=False)
    weights = initialise(network, "fan-in", random) | InputScaling(leaves, running=False).weights()
    obs = {leaf.name: random.integers(256, size=(2, table.history, *leaf.shape)).astype(leaf.dtype) for leaf in leaves}
    return network, weights, obs


def encode(network, weights, obs):
    return network(NUMPY, weights, obs)


@pytest.mark.parametrize(
    ("layers", "history", "size", "parameters"),
    [
        ((), 2, 16 * 20 * 6, 0),
        (("conv 4",), 1, 14 * 18 * 4, 28 * 4),
        (("conv 4",), 3, 14 * 18 * 4, 82 * 4),
        (("CONV 4  kernel=5 stride=3 pad=2", "elu"), 1, 6 * 7 * 4, 76 * 4),
        (("conv 4 kernel=2", "pool", "relu"), 1, 7 * 9 * 4, 13 * 4),
        (("conv 4 kernel=8 stride=8", "conv 5 kernel=7"), 1, 5, 193 * 4 + 17 * 5),  # the kernel shrinks to fit
        (("pool", "dense 6 bias=false", "layer_norm", "tanh"), 1, 6, 240 * 6 + 12),
        (("latest", "conv 4 kernel=4 stride=4", "rms_norm", "affine"), 3, 4 * 5 * 4, 49 * 4 + 8),
        (("conv 2 kernel=4 stride=4", "dense 5", "gru 3", "dense 2"), 3, 2, 49 * 2 + 41 * 5 + 9 * 9 + 8),
    ],
)
def test_layers_give_their_sizes(layers, history, size, parameters):
    network, weights, obs = encoder(IMAGE, image_encoder=layers, history=history)
    assert encode(network, weights, obs).shape == (2, size) == (2, network.size)
    assert sum(np.prod(shape) for shape in network.shapes(trained=True).values()) == parameters


@pytest.mark.parametrize(
    "space",
    [Box(0, 255, shape, np.uint8) for shape in ((64, 64), (64, 64, 3), (3, 64, 64), (4, 64, 64, 3), (16, 16, 3))]
    + [Box(0, 10, (72, 128)), Box(0, 255, (8, 8), np.uint8)],
)
def test_any_image_gets_the_default_convolutions(space):
    network, weights, obs = encoder(space, history=2)
    assert "conv" in {layer.kind for layer in network.layers}
    assert np.isfinite(encode(network, weights, obs)).all()


@pytest.mark.parametrize("layers", [("conv 2",), ("conv 2", "gru 3")])
def test_channels_first_is_read_as_the_same_picture(layers):
    network, weights, obs = encoder(IMAGE, image_encoder=layers, history=2)
    other = encoder(Box(0, 255, (3, 16, 20), np.uint8), image_encoder=layers, history=2)
    transposed = {"obs": obs["obs"].transpose(0, 1, 4, 2, 3)}
    np.testing.assert_allclose(encode(*other[:2], transposed), encode(network, weights, obs), atol=1e-6)


def test_bytes_are_brought_to_between_0_and_1():
    network, weights, obs = encoder(IMAGE, image_encoder=())
    np.testing.assert_allclose(encode(network, weights, obs), obs["obs"].reshape(2, -1) / 255, atol=1e-6)


def test_vectors_and_categories_are_joined_frame_by_frame():
    space = Tuple([Box(-9, 9, ()), Discrete(3, start=-1), MultiDiscrete([2, 2])])
    obs = {"0": [[5, 6]], "1": [[-1, 1]], "2": [[[0, 1], [1, 7]]]}
    older, newer = [5, 1, 0, 0, 1, 0, 0, 1], [6, 0, 0, 1, 0, 1, 0, 0]
    assert encode(*encoder(space, history=2)[:2], obs).tolist() == [older + newer]
    assert encode(*encoder(space, history=2, vector_encoder=["latest"])[:2], obs).tolist() == [newer]


def test_jax_and_numpy_agree_on_every_layer():
    space = Dict(left=IMAGE, right=Box(0, 255, (3, 16, 16), np.uint8), gear=Discrete(256), speed=VECTOR)
    images = ("affine", "conv 3 pad=1", "elu", "pool", "conv 2 kernel=2 stride=2", "relu", "gru 4", "layer_norm")
    vectors = ("latest", "dense 4", "rms_norm", "tanh")
    network, weights, obs = encoder(space, history=2, image_encoder=images, vector_encoder=vectors, encoder_join="add")
    in_jax = quick_jit(lambda weights, obs: network(JAX, weights, obs))(weights, obs)
    np.testing.assert_allclose(in_jax, encode(network, weights, obs), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_encoder": ["reul"]}, "Did you mean 'relu'"),
        ({"image_encoder": [""]}, "image_encoder has the layer ''"),
        ({"image_encoder": ["conv"]}, "use conv N"),
        ({"image_encoder": ["relu 4"]}, "has the layer 'relu 4'"),
        ({"image_encoder": ["conv 0"]}, "at least 1"),
        ({"image_encoder": ["conv many"]}, "whole number"),
        ({"image_encoder": ["conv 4 size=3"]}, "takes kernel=N, stride=N and pad=N"),
        ({"image_encoder": ["conv 4 stride=0"]}, "stride in 'conv 4 stride=0' must be at least 1"),
        ({"image_encoder": ["conv 4 pad=3"]}, "less padding than its kernel"),
        ({"image_encoder": ["dense 4 bias=no"]}, "takes bias=false"),
        ({"image_encoder": ["dense 4", "conv 4"]}, "must come before dense and gru"),
        ({"image_encoder": ["gru 4", "pool"]}, "must come before dense and gru"),
        ({"image_encoder": ["gru 4", "latest"]}, "only one gru or latest"),
        ({"image_encoder": ["latest", "gru 4"]}, "only one gru or latest"),
        ({"image_encoder": ["pool"] * 5}, "leaves nothing"),
        ({"vector_encoder": ["conv 4"]}, "needs an image"),
        ({"encoder_join": "add"}, "cannot be added"),
    ],
)
def test_a_wrong_layer_gets_one_clear_line(settings, message):
    with pytest.raises(elevon.ElevonError, match=message) as caught:
        encoder(Dict(camera=IMAGE, speed=VECTOR), history=2, **settings)
    assert "\n" not in str(caught.value)
