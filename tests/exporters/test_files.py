import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from exporters.cases import NESTED, SANITISED, STRICT, actions_from, actions_of, difference, sampled_case
from exporters.needs import needs_arm_compiler, needs_compiler
from gymnasium import spaces

import elevon
from elevon.cli import main
from elevon.exporters import c_layers, onnx_graph, runners
from elevon.exporters.runners import find_compiler

EXAMPLES = Path(__file__).parents[2] / "examples"
VECTOR = spaces.Box(-1, 1, (3,))
HOSTILE = [
    *("*/ #error x /*", "/*", "a??/", "line\\\nbreak", "int", "9lives", "größe", "größe!", "\0\udc80", '"', "{name}"),
    *("action", "action_", "history", "next_history", "valid", "t0", "t1", "a b", "a-b", "A_B_2"),
]


@pytest.fixture(scope="module")
def small():
    return sampled_case(VECTOR, spaces.Box(-2, 2, (1,)))


@pytest.fixture(scope="module")
def every_layer():
    image_encoder = ("conv 4 pad=1", "elu", "pool", "dense 6", "layer_norm", "latest")
    return sampled_case(NESTED, history=3, image_encoder=image_encoder, vector_encoder=("gru 5",), scale_inputs=True)


@pytest.mark.parametrize("suffix", ["onnx", pytest.param("c", marks=needs_compiler)])
def test_the_command_prints_the_files_and_the_difference(suffix, every_layer, tmp_path, capsys):
    every_layer.agent.policy.save(tmp_path / "policy.safetensors")
    assert main(["export", str(tmp_path), "--out", str(tmp_path / f"new/pilot.{suffix}")]) == 0
    printed = capsys.readouterr().out
    written = sorted(path.name for path in (tmp_path / "new").iterdir())
    assert written == (["pilot.c", "pilot.h"] if suffix == "c" else ["pilot.onnx"])
    assert all(name in printed for name in written)
    assert 0 < float(re.search(r"policy is (\S+) of", printed)[1]) < 1e-5


@needs_compiler
def test_a_wrong_export_is_refused_and_the_old_files_stay(small, tmp_path, monkeypatch):
    files = elevon.export(small.agent.policy, tmp_path / "policy.c").files
    before = {file: file.read_bytes() for file in files}
    monkeypatch.setitem(c_layers._ACTIVATIONS, "tanh", "tanhf(1.01f * y[i])")
    with pytest.raises(elevon.ElevonError, match="nothing was written"):
        elevon.export(small.agent.policy, tmp_path / "policy.c")
    monkeypatch.setitem(c_layers._ACTIVATIONS, "tanh", "no C")
    with pytest.raises(elevon.ElevonError, match="compiler failed"):
        elevon.export(small.agent.policy, tmp_path / "policy.c")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_without_a_compiler_the_export_is_written_unchecked(small, tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "find_compiler", lambda: None)
    result = elevon.export(small.agent.policy, tmp_path / "policy.c")
    assert result.difference is None
    assert all(file.exists() for file in result.files)


@pytest.mark.parametrize("name", ["policy.txt", "policy", 'a"b.c', "a??-.c", "a\\\nb.c", "mine.c", "mine.h/x.onnx"])
def test_a_bad_destination_is_refused_and_loses_nothing(name, small, tmp_path):
    (tmp_path / "mine.h").write_text("int precious;")
    with pytest.raises(elevon.ElevonError):
        elevon.export(small.agent.policy, tmp_path / name)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"mine.h": "int precious;"}


def test_the_users_own_source_file_is_not_overwritten(small, tmp_path):
    (tmp_path / "control.c").write_text("int precious;")
    with pytest.raises(elevon.ElevonError, match="not from Elevon"):
        elevon.export(small.agent.policy, tmp_path / "control.c")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"control.c": "int precious;"}


def test_the_check_turns_telemetry_off_before_onnxruntime_starts(small, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os\nraise RuntimeError(os.environ.get('ORT_DISABLE_TELEMETRY'))")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "onnxruntime")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with pytest.raises(RuntimeError, match=r"^1$"):
        elevon.export(small.agent.policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize("target", ["onnx", pytest.param("c", marks=needs_compiler)])
def test_hostile_keys_env_ids_and_wrappers_stay_text(target, tmp_path):
    case = sampled_case(spaces.Dict({key: spaces.Box(-1, 1, (2,)) for key in HOSTILE}), history=2)
    learner = case.agent._learner
    env = replace(learner.spec.env, id="*/ #error ??/\n")
    learner.spec = replace(learner.spec, env=env, wrappers=tuple(HOSTILE))
    assert difference(case, actions_from(target, case, tmp_path), actions_from("numpy", case, tmp_path)) < 1e-5
    if target == "c":
        listed = re.findall(r'^ \* +\d+ +2  (".*"): shape', (tmp_path / "policy.h").read_text("ascii"), re.MULTILINE)
        assert sorted(map(json.loads, listed)) == sorted(HOSTILE)


@needs_compiler
@pytest.mark.parametrize(
    ("stem", "prefix"),
    [("int", "int"), ("2nd try", "policy_2nd_try"), ("飞行", "policy"), ("-o {x}*%s", "o_x_s"), ("math", "math")],
)
def test_any_stem_gives_c_names(stem, prefix, small, tmp_path):
    actions = actions_from("c", small, tmp_path, STRICT, stem)
    assert difference(small, actions, actions_from("numpy", small, tmp_path)) < 1e-5
    assert f"int {prefix}_act({prefix}_state *s," in (tmp_path / f"{stem}.h").read_text()


def test_the_header_tells_the_target_what_to_do(tmp_path):
    space = spaces.Dict(
        camera=spaces.Box(0, 255, (2, 8, 8, 3), np.uint8), gear=spaces.Discrete(3, start=1), tilt=VECTOR
    )
    learner = sampled_case(space, pixels=True, image_size=8, action_repeat=2, stack_repeats=True).agent._learner
    learner.spec = replace(learner.spec, wrappers=("RescaleAction",))
    header = elevon.export(learner.policy(), tmp_path / "arm.c", check=False).files[1].read_text()
    leaves = re.findall(r'(\d+) +(\d+)  "(\w+)"', header)
    assert leaves == [("0", "384", "camera"), ("384", "1", "gear"), ("385", "3", "tilt")]
    defines = ("ARM_OBS_SIZE 388", "ARM_ACTION_SIZE 4", "ARM_ACTION_REPEAT 2", "ARM_OFFSET_TILT 385", "ARM_SIZE_TILT 3")
    for text in (*defines, "classes 1..3", "[1] 0.0 to 0.01", "each held step", "8x8", '"RescaleAction"'):
        assert text in header


@needs_compiler
def test_states_are_independent_and_of_the_stated_size(every_layer, tmp_path):
    """One state starts as rubbish and is interleaved with another that is fed NaN."""
    source, header = elevon.export(every_layer.agent.policy, tmp_path / "policy.c", check=False).files
    (tmp_path / "main.c").write_text("""
        #include <math.h>
        #include <stdio.h>
        #include <string.h>
        #include "policy.h"
        int main(void) {
            static policy_state alone, mixed, other;
            float obs[POLICY_OBS_SIZE], bad[POLICY_OBS_SIZE], a[4], b[4], c[4];
            memset(&mixed, 0xff, sizeof mixed);
            policy_reset(&alone), policy_reset(&mixed), policy_reset(&other);
            for (int step = 0; step < 9; step++) {
                for (int i = 0; i < POLICY_OBS_SIZE; i++) obs[i] = (float)((i + step) % 3), bad[i] = NAN;
                policy_act(&alone, obs, a), policy_act(&other, bad, c), policy_act(&mixed, obs, b);
                if (memcmp(a, b, sizeof a) || !(c[2] == 300)) return 1;
            }
            printf("%zu", sizeof alone);
        }""")
    subprocess.run([find_compiler(), *SANITISED, "main.c", source, "-lm"], cwd=tmp_path, check=True)
    size = subprocess.run([tmp_path / "a.out"], check=True, capture_output=True).stdout
    assert f" {int(size):,} of state" in header.read_text()


@needs_compiler
def test_a_header_from_another_export_does_not_compile(small, every_layer, tmp_path):
    source, header = elevon.export(small.agent.policy, tmp_path / "policy.c", check=False).files
    header.write_bytes(
        elevon.export(every_layer.agent.policy, tmp_path / "b/policy.c", check=False).files[1].read_bytes()
    )
    built = subprocess.run([find_compiler(), "-fsyntax-only", source], capture_output=True, text=True)
    assert "belongs to another export" in built.stderr


@needs_arm_compiler
def test_it_builds_for_a_cortex_m4_with_little_stack_no_globals_and_only_libm(every_layer, tmp_path):
    elevon.export(every_layer.agent.policy, tmp_path / "policy.c", check=False)
    chip = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
    command = ["arm-none-eabi-gcc", "-std=c99", "-O2", *chip, *STRICT, "-Wstack-usage=512", "-c", "policy.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    listing = subprocess.run(["arm-none-eabi-nm", "policy.o"], cwd=tmp_path, check=True, capture_output=True, text=True)
    symbols = [line.split()[-2:] for line in listing.stdout.splitlines()]
    assert {name for kind, name in symbols if kind not in "Urt"} == {"policy_act", "policy_reset"}
    from_the_compiler = {"memcpy", "memmove", "memset"}
    assert {name for kind, name in symbols if kind == "U"} - from_the_compiler <= {"expf", "sqrtf", "tanhf"}


def test_onnx_takes_a_batch_whose_episodes_begin_at_different_times(every_layer, tmp_path):
    policy, (first, _, second) = every_layer.agent.policy, every_layer.episodes
    (path,) = elevon.export(policy, tmp_path / "policy.onnx").files
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (onnx_graph.IR_VERSION, onnx_graph.OPSET) == (8, 17)
    session = onnxruntime.InferenceSession(path)
    names = ["arm.0", "arm.1", "arm.2", "cameras.depth", "cameras.front", "gears", "level", "history"]
    assert [each.name for each in session.get_inputs()] == names
    history, actions = np.zeros((2, session.get_inputs()[-1].shape[1]), np.float32), []
    for step, pair in enumerate(zip(first, first[:2] + second, strict=True)):
        history[1] *= step != 2
        inputs = {leaf.name: np.array([leaf.take(each) for each in pair]) for leaf in policy.spec.leaves}
        action, history = session.run(["action", "next_history"], inputs | {"history": history})
        actions.append(action)
    expected = actions_of(policy, [first, first[:2], second])
    assert difference(every_layer, np.array(actions).swapaxes(0, 1), expected) < 1e-5


def test_a_plain_policy_has_one_input_and_no_state(small, tmp_path):
    session = onnxruntime.InferenceSession(elevon.export(small.agent.policy, tmp_path / "policy.onnx").files[0])
    ends = [(each.name, each.shape) for each in (*session.get_inputs(), *session.get_outputs())]
    assert ends == [("obs", ["batch", 3]), ("action", ["batch", 1]), ("valid", ["batch"])]


def test_a_missing_extra_is_named(small, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(elevon.ElevonError, match=r"\[onnx\]"):
        elevon.export(small.agent.policy, tmp_path / "policy.onnx")


def test_a_policy_runs_and_exports_where_jax_cannot_be_imported(small, tmp_path):
    small.agent.policy.save(tmp_path / "policy.safetensors")
    script = """
import sys
sys.modules["jax"] = sys.modules["jaxlib"] = None
import elevon, elevon.cli
print(elevon.load_policy(".")([0.1, 0.2, 0.3])[0])
for name in ("policy.onnx", "policy.c"):
    assert elevon.cli.main(["export", ".", "--out", name]) == 0
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert float(done.stdout.split()[0]) == pytest.approx(small.agent.policy([0.1, 0.2, 0.3])[0])
    assert {path.suffix for path in tmp_path.iterdir()} == {".safetensors", ".onnx", ".c", ".h"}


@needs_compiler
def test_the_example_program_simulates_the_same_pendulum_as_gymnasium(small, tmp_path):
    policy = small.agent.policy
    elevon.export(policy, tmp_path / "policy.c", check=False)
    command = [find_compiler(), "-std=c99", *SANITISED, "-I.", EXAMPLES / "pendulum.c", "policy.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    rows = subprocess.run([tmp_path / "a.out"], check=True, capture_output=True, text=True).stdout.splitlines()
    env = gymnasium.make("Pendulum-v1").unwrapped
    env.state = np.array([3.0, 0.0])
    for _ in range(20):
        env.step(policy(env._get_obs()))
    seconds, angle, speed, _ = map(float, rows[2].split())
    assert (seconds, np.cos(angle), speed) == pytest.approx((1.0, np.cos(env.state[0]), env.state[1]), abs=2e-3)
