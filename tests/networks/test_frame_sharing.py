import jax
import numpy as np
import pytest
from algorithms.harness import build_algorithm
from compiling import compile_updates_quickly, quick_jit
from gymnasium.spaces import Box, Dict
from sample_envs import Camera, train

import elevon
from elevon.algorithms.algorithm import RolloutBatch
from elevon.experience.scaling import InputScaling
from elevon.networks import frame_sharing
from elevon.networks.backend import NUMPY
from elevon.networks.frame_sharing import SharedWindows
from elevon.spaces.observations import read_space

SPACE = Dict(camera=Box(0, 1, (8, 8, 1)), place=Box(-1, 1, (2,)))
BY_FRAME = {"image_encoder": ("conv 2", "elu", "gru 3"), "vector_encoder": ("latest", "dense 3"), "history": 3}


def built(**settings):
    algorithm, weights = build_algorithm(elevon.preset("ppo", hidden=(4,), clip=100, **BY_FRAME | settings), SPACE, 1)
    return algorithm, weights, InputScaling(read_space(SPACE), running=True).weights()


def frames(random, *shape):
    return {name: random.random((*shape, *space.shape), np.float32) for name, space in SPACE.items()}


@pytest.mark.parametrize(
    "settings", [{}, {"shared_trunk": True, "vector_encoder": ("dense 2", "gru 2")}, {"image_encoder": ("conv 2",)}]
)
def test_an_update_on_shared_frames_is_the_update_on_their_windows(settings):
    (algorithm, weights, scaling), random = built(**settings), np.random.default_rng(0)
    shared = SharedWindows(frames(random, 6), np.array([[0, 0, 0], [0, 0, 1], [0, 1, 2], [3, 4, 5]]))
    columns = random.normal(size=(4, 1)), np.full(4, -1.5), *random.normal(size=(2, 4))
    ours, theirs = (
        quick_jit(algorithm.update)(algorithm.initial_state(weights), RolloutBatch(obs, *columns), scaling)[0].moments
        for obs in (shared, dict(shared))
    )
    assert np.abs(theirs["actor"].first["encoder"]).max() > 1e-6
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-8), ours, theirs)


def test_acting_encodes_one_frame_a_step_and_what_it_remembers_changes_no_bit(monkeypatch):
    monkeypatch.setattr(frame_sharing, "WORTH_REMEMBERING", 1)
    (algorithm, weights, scaling), random, calls = built(), np.random.default_rng(0), []
    network, weights = algorithm.acting_network(), weights | scaling

    def counted(*arguments):
        calls.append(arguments)
        return frame_sharing.in_numpy(*arguments)

    forward, windows = frame_sharing.bind(network, weights, counted), frames(random, 2, 3)
    forward(windows)
    assert len(calls) == 3
    for step in range(1, 20):
        restarts = random.random(2) < 0.3
        for name, new in frames(random, 2, 1).items():
            windows[name][:] = np.concatenate([windows[name][:, 1:], new], axis=1)
            windows[name][restarts] = new[restarts]
        np.testing.assert_array_equal(output := forward(windows), frame_sharing.bind(network, weights)(windows))
        np.testing.assert_allclose(output, network(NUMPY, weights, windows), atol=1e-6)
        assert len(calls) == 3 + step


def test_many_envs_act_as_before_when_their_frames_are_encoded_by_the_engine(monkeypatch):
    compile_updates_quickly(monkeypatch)
    settings = BY_FRAME | {"n_envs": 8, "rollout_steps": 40, "consecutive_steps": 3, "steps": 160}
    plain = train(Camera, "ppo", **settings)
    monkeypatch.setattr(frame_sharing, "WORTH_REMEMBERING", 1)
    remembering = train(Camera, "ppo", **settings)
    assert plain.updates and len(plain.returns) >= 8
    np.testing.assert_allclose(remembering.returns, plain.returns, rtol=1e-4)
