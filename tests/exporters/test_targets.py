"""Exports as other people's compilers and runtimes meet them, and with sensors that are dead or faulty."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from exporters.cases import NESTED, STRICT, actions_of, difference, sampled_case
from exporters.needs import needs_compiler
from gymnasium import spaces

import elevon
from elevon.exporters.runners import find_compiler

VECTOR, TORQUE = spaces.Box(-1, 1, (3,)), spaces.Box(1, 5, (1,))
FAULTY_SENSOR = """
#include <string.h>
#include "policy.h"
int main(void) {
    static const unsigned faults[] = {0x7fc00000u, 0xffc00001u, 0x7f800000u, 0xff800000u};
    static policy_state clean, faulty;
    /* One copy of the code for both, since -ffast-math may round each inlined copy in its own way. */
    int (*volatile act)(policy_state *, const float *, float *) = policy_act;
    policy_reset(&clean), policy_reset(&faulty);
    for (int step = 0; step < 8; step++) {
        float obs[3] = {0.1f * (float)step, -0.5f, 0.3f}, bad[3], expected, action;
        memcpy(bad, obs, sizeof obs), memcpy(bad + step % 3, faults + step % 4, sizeof(float));
        if (!policy_act(&faulty, bad, &action) || action != 1.0f) return 1;
        act(&clean, obs, &expected), act(&faulty, obs, &action);
        if (action != expected || action == 1.0f) return 2;
    }
    return 0;
}
"""


def installed(*command):
    missing = pytest.mark.skipif(not shutil.which(command[0]), reason=f"there is no {command[0]}")
    return pytest.param(command, marks=missing, id=" ".join(command))


@pytest.fixture(scope="module")
def remembering():
    return sampled_case(VECTOR, TORQUE, history=3, scale_inputs=True)


@pytest.fixture(scope="module")
def every_layer():
    image_encoder = ("conv 4 pad=1", "elu", "pool", "dense 6", "layer_norm", "gru 3")
    whole_numbers = spaces.Box(-90, 90, (2,), np.int32)
    return sampled_case(NESTED, whole_numbers, history=3, image_encoder=image_encoder, scale_inputs=True)


@pytest.mark.parametrize("suffix", ["onnx", pytest.param("c", marks=needs_compiler)])
def test_inputs_that_never_change_are_exported(suffix, tmp_path):
    constants = np.float32([0, -3, 1e-40, 3e38])
    space = spaces.Dict(dead=spaces.Box(constants, constants), dark=spaces.Box(0, 0, (8, 8), np.uint8), live=VECTOR)
    policy = sampled_case(space, scale_inputs=True).agent.policy
    assert elevon.export(policy, tmp_path / f"policy.{suffix}").difference < 1e-5


@pytest.mark.parametrize(
    "compiler",
    [
        installed("gcc", "-O2"),
        installed("gcc", "-O3", "-ffast-math", "-flto"),
        installed("clang", "-O3", "-ffast-math"),
        installed("g++", "-O2", "-ffinite-math-only"),
    ],
)
def test_a_faulty_reading_gives_the_safe_action_and_is_forgotten_under_any_flags(compiler, remembering, tmp_path):
    elevon.export(remembering.agent.policy, tmp_path / "policy.c", check=False)
    (tmp_path / "main.c").write_text(FAULTY_SENSOR)
    subprocess.run([*compiler, "main.c", "policy.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


@pytest.mark.parametrize(
    "compiler",
    [
        installed("g++", "-xc++", "-std=c++11", *STRICT),
        installed("clang++", "-xc++", "-std=c++20", *STRICT),
        installed("avr-g++", "-xc++", "-std=gnu++11", "-mmcu=atmega2560"),
    ],
)
def test_the_source_is_also_cpp(compiler, every_layer, tmp_path):
    elevon.export(every_layer.agent.policy, tmp_path / "policy.c", check=False)
    subprocess.run([*compiler, "-fsyntax-only", "policy.c"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["remembering", "every_layer"])
def test_opencv_runs_a_model_with_history(name, request, tmp_path):
    cv2, case = pytest.importorskip("cv2"), request.getfixturevalue(name)
    policy, episode = case.agent.policy, case.episodes[0]
    (path,) = elevon.export(policy, tmp_path / "policy.onnx", check=False).files
    model, actions = cv2.dnn.readNetFromONNX(str(path)), []
    history = np.zeros((1, onnxruntime.InferenceSession(path).get_inputs()[-1].shape[1]), np.float32)
    for observation in episode:
        for leaf in policy.spec.leaves:
            model.setInput(leaf.take(observation)[None], leaf.name)
        model.setInput(history, "history")
        action, history = map(np.array, model.forward(["action", "next_history"]))
        actions.append(action)
        vector = policy.spec.leaves[-1]
        model.setInput(np.full((1, *vector.shape), np.inf, np.float32), vector.name)
        model.setInput(history, "history")
        action, kept, valid = model.forward(["action", "next_history", "valid"])
        assert (action == policy.spec.safe_values).all() and (kept == history).all() and not valid.any()
    assert difference(case, np.array(actions), actions_of(policy, [episode])) < 1e-5


LOST_POSITION = """
int main(void) {
    const float readings[] = {5, NAN, INFINITY}, zeros[9] = {0};
    for (int i = 0; i < 3; i++) {
        float position[3] = {0, readings[i], 0}, speeds[4];
        if (every_10_ms(position, zeros, zeros, zeros, zeros, zeros, speeds) != (i > 0)) return 1;
        if ((speeds[0] + speeds[1] + speeds[2] + speeds[3] == 0) != (i > 0)) return 2;
    }
}
"""


@needs_compiler
def test_the_flight_pages_loop_passes_a_failed_sensor_on(tmp_path):
    box = {"observation_space": spaces.Box(-9, 9, (18,)), "action_space": spaces.Box(-1, 1, (4,))}
    agent = elevon.Agent(**box, algorithm="ddpg", hidden=[4], safe_action=-1, progress=False)
    elevon.export(agent.policy, tmp_path / "policy.c", check=False)
    page = (Path(__file__).parents[2] / "docs/flight.md").read_text("utf-8")
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1] + LOST_POSITION)
    subprocess.run([find_compiler(), "-O2", "main.c", "policy.c", "-lm", "-o", "fly"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "fly"], check=False).returncode == 0
