"""Exports of actions that are choices, or Dicts and Tuples of choices and Boxes."""

import numpy as np
import onnxruntime
import pytest
from exporters.cases import STRICT, sampled_case
from exporters.needs import TARGETS, needs_compiler
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import elevon
from elevon.exporters import c_actions
from elevon.exporters.runners import CRunner, OnnxRunner

SEEN = Dict(action=Dict(grip=Box(-3, 3, (4,))))  # its name is an output's
MIXED = Dict(
    grip=Discrete(2),
    joints=Tuple([Box(-2, 5, (2,)), Box(0, 9, (), np.int32), Box(0, 1, (0,))]),
    lamps=MultiBinary((2, 1)),
    modes=MultiDiscrete([4, 1, 3], start=[-1, 6, 2]),
)


@pytest.fixture(scope="module")
def mixed():
    return sampled_case(SEEN, MIXED, lengths=(30, 5), action_history=2)


@pytest.fixture(scope="module")
def discrete():
    return sampled_case(Box(-3, 3, (4,)), Discrete(5, start=1), "ppo", lengths=(30,))


def packed_actions(policy, case, space):
    actions = []
    for episode in case.episodes:
        policy.reset()
        actions += map(policy, episode)
    assert all(action in space for action in actions)
    return np.array([policy.spec.bounds.packing.pack(action) for action in actions])


@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize(("name", "space"), [("mixed", MIXED), ("discrete", Discrete(5, start=1))])
def test_an_export_chooses_as_the_policy_does(name, space, target, request, tmp_path):
    case = request.getfixturevalue(name)
    policy = case.agent.policy
    result = elevon.export(policy, tmp_path / f"policy.{target}")
    assert result.difference < 1e-5
    expected = packed_actions(policy, case, space)
    assert len(np.unique(expected[:, policy.spec.bounds.chosen], axis=0)) > 2
    with CRunner(policy, result.files[0], STRICT) if target == "c" else OnnxRunner(policy, result.files[0]) as runner:
        np.testing.assert_allclose(packed_actions(runner, case, space), expected, atol=1e-4)


def test_each_part_has_an_output_and_a_place_in_the_header(mixed, tmp_path):
    (path,) = elevon.export(mixed.agent.policy, tmp_path / "arm.onnx", check=False).files
    session = onnxruntime.InferenceSession(path)
    assert session.get_inputs()[0].name == "action.grip_"
    assert [(each.name, each.type, each.shape[1:]) for each in session.get_outputs()[:-2]] == [
        ("action.grip", "tensor(int64)", []),
        ("action.joints.0", "tensor(float)", [2]),
        ("action.joints.1", "tensor(int32)", []),
        ("action.lamps", "tensor(int8)", [2, 1]),
        ("action.modes", "tensor(int64)", [3]),
    ]
    header = elevon.export(mixed.agent.policy, tmp_path / "arm.c", check=False).files[1].read_text()
    for line in ("ARM_ACTION_SIZE 9\n", "ARM_ACTION_OFFSET_MODES 6\n", "ARM_ACTION_SIZE_MODES 3\n", "[6] -1 to 2\n"):
        assert line in header


@needs_compiler
def test_the_check_sees_a_wrong_choice(discrete, tmp_path, monkeypatch):
    monkeypatch.setattr(c_actions, "_DECODE", c_actions._DECODE.replace("> unit[best]", "< unit[best]"))
    with pytest.raises(elevon.ElevonError, match="differs from the policy"):
        elevon.export(discrete.agent.policy, tmp_path / "policy.c")


def test_opencv_runs_a_choice(discrete, tmp_path):
    cv2, policy = pytest.importorskip("cv2"), discrete.agent.policy
    model = cv2.dnn.readNetFromONNX(str(elevon.export(policy, tmp_path / "policy.onnx", check=False).files[0]))
    for observation in discrete.episodes[0]:
        model.setInput(observation[None], "obs")
        assert model.forward("action").item() == policy(observation)
