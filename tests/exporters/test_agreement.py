import functools

import numpy as np
import pytest
from exporters.cases import NESTED, STRICT, actions_from, difference, jax_actions, preset_case, sampled_case
from exporters.needs import TARGETS
from gymnasium import spaces

from elevon.recipes.presets import preset_descriptions

# benchmarks/checks/exports.py takes these through all 1,000 steps too.
FEWER_STEPS = {"ppo-depth-gru": 8, "ddpg-paper-pixels": 30, "ddpg-pixels": 120}

VECTOR = spaces.Box(-3, 3, (5,))
IMAGE = spaces.Box(0, 255, (9, 12, 2), np.uint8)
CONVOLUTIONS = ("conv 5 pad=2 stride=2", "elu", "pool", "rms_norm", "conv 33 kernel=2 pad=1", "relu")
DESIGNS = {
    "nested": (NESTED, {"image_encoder": ("conv 4", "tanh", "pool", "dense 6", "layer_norm"), "scale_inputs": True}),
    "nested, stacked": (NESTED, {"history": 3, "image_encoder": CONVOLUTIONS, "scale_inputs": True}),
    "nested, by GRU and added": (
        NESTED,
        {
            "history": 4,
            "image_encoder": (*CONVOLUTIONS, "gru 6"),
            "vector_encoder": ("dense 9", "layer_norm", "gru 6 bias=false"),
            "encoder_join": "add",
        },
    ),
    "latest only": (VECTOR, {"history": 3, "vector_encoder": ("dense 4", "latest")}),
    "GRU of one frame": (VECTOR, {"history": 1, "vector_encoder": ("gru 11",)}),
    "history of one value": (spaces.Box(-1, 1, (1,)), {"history": 3}),
    "history as long as the image is high": (IMAGE, {"history": 9, "image_encoder": ("conv 3", "relu")}),
    "one category": (spaces.Discrete(5, start=2), {"history": 2}),
    "batch norm": (VECTOR, {"actor_norm": "batch"}),
}


@functools.lru_cache(maxsize=1)
def with_reference(name):
    if name in DESIGNS:
        case = sampled_case(DESIGNS[name][0], **DESIGNS[name][1])
    else:
        case = preset_case(name, FEWER_STEPS.get(name, 1000))
    return case, jax_actions(case)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("preset", preset_descriptions())
def test_every_preset_acts_as_its_jax_network_does(preset, target, tmp_path):
    case, expected = with_reference(preset)
    assert difference(case, actions_from(target, case, tmp_path, (*STRICT, "-O2")), expected) < 1e-4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("design", DESIGNS)
def test_every_layer_and_space_acts_as_in_jax_with_the_sanitisers_on(design, target, tmp_path):
    case, expected = with_reference(design)
    assert difference(case, actions_from(target, case, tmp_path), expected) < 1e-4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.array([[-3, 0], [5, 100]]), np.array([[3, 255], [5, 900]]), dtype=np.int32),
        spaces.Box(-0.1, 0.1, (2, 3), np.float64),  # as floats, these bounds lie outside themselves
        spaces.Box(-2, 2, (3,), np.float16),
        spaces.Box(-2, 2, ()),
    ],
    ids=str,
)
def test_actions_are_ready_for_the_env(space, target, tmp_path):
    case = sampled_case(VECTOR, space, lengths=(40,), scale_inputs=False)
    case.episodes.append([observation * 1000 for observation in case.episodes[0]])  # these reach the bounds
    actions = actions_from(target, case, tmp_path)
    assert actions.dtype == space.dtype
    assert all(space.contains(np.asarray(action)) for action in actions)
    assert difference(case, actions, jax_actions(case)) < 1e-4
