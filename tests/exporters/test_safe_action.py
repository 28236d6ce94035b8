"""What exports give, and say, for an input that cannot be trusted."""

import ctypes
import subprocess
from contextlib import closing

import gymnasium
import numpy as np
import onnxruntime
import pytest
from envs.test_vectors import DummyVecEnv, SubprocVecEnv
from exporters.cases import sampled_case
from exporters.needs import needs_compiler
from gymnasium import spaces, wrappers

import elevon
from elevon import storage
from elevon.cli import main
from elevon.envs.source import Source
from elevon.exporters.runners import find_compiler
from elevon.settings.tables import EnvSettings, ObservationSettings

VECTOR = spaces.Box(-1, 1, (3,))
HEATER = spaces.Box(0, 3000, (1,))
MULTIROTOR = "elevon/Multirotor-v0"
EXPORTS = ["onnx", pytest.param("-O2", marks=needs_compiler), pytest.param("-O3 -ffast-math", marks=needs_compiler)]


def start_episode(policy, target, folder):
    """A function from the observation's values, leaf after leaf, to the packed action and whether it is valid."""
    if target == "onnx":
        session = onnxruntime.InferenceSession(elevon.export(policy, folder / "p.onnx", check=False).files[0])
        state = {x.name: np.zeros((1, x.shape[1]), np.float32) for x in session.get_inputs() if x.name == "history"}
        leaves = policy.spec.leaves

        def act(values):
            parts = np.split(np.float32(values), np.cumsum([leaf.size for leaf in leaves]))
            inputs = {leaf.name: part.reshape(1, *leaf.shape) for leaf, part in zip(leaves, parts, strict=False)}
            *outputs, valid = session.run(None, inputs | state)
            if state:
                state["history"] = outputs.pop()
            return np.concatenate(outputs, axis=None).tolist(), valid.item()

        return act
    elevon.export(policy, folder / "p.c", check=False)
    subprocess.run([find_compiler(), *target.split(), "-fPIC", "-c", "p.c"], cwd=folder, check=True)
    subprocess.run([find_compiler(), "-shared", "p.o", "-lm", "-o", "p.so"], cwd=folder, check=True)
    library, memory = ctypes.CDLL(str(folder / "p.so")), ctypes.create_string_buffer(2**16)
    library.p_reset(memory)

    def act(values):
        action = (ctypes.c_float * policy.spec.bounds.low.size)()
        status = library.p_act(memory, np.float32(values).tobytes(), action)
        return list(action), status == 0

    return act


@pytest.mark.parametrize("target", EXPORTS)
def test_a_bad_value_anywhere_gives_the_safe_action_and_is_not_remembered(target, tmp_path):
    observed = spaces.Dict(gear=spaces.Discrete(3), speeds=VECTOR)
    acted = spaces.Dict(fan=spaces.Discrete(3, start=1), power=HEATER)
    case = sampled_case(observed, acted, history=3, action_history=2, safe_action=(3, 0), scale_inputs=True)
    policy, act = case.agent.policy, start_episode(case.agent.policy, target, tmp_path)
    for observation in case.episodes[0]:
        values = np.float32([observation["gear"], *observation["speeds"]])
        for place in range(4):
            for fault in (np.nan, np.inf, -np.inf):
                assert act(np.where(np.arange(4) == place, fault, values)) == ([3, 0], False)
        expected = policy(observation)
        assert act(values) == (pytest.approx([expected["fan"], *expected["power"]], abs=0.05), True)


@pytest.mark.parametrize("target", EXPORTS)
@pytest.mark.parametrize("encoder", [("dense 32", "tanh"), ("layer_norm",), ("gru 32",)], ids=str)
def test_an_overflow_is_not_passed_off_as_an_action(encoder, target, tmp_path):
    case = sampled_case(VECTOR, HEATER, history=2, scale_inputs=False, vector_encoder=encoder)
    policy, act = case.agent.policy, start_episode(case.agent.policy, target, tmp_path)
    for observation in case.episodes[0]:
        assert act([3.4e38, -3.4e38, 3.4e38]) == ([0], False)
        with pytest.raises(elevon.ElevonError, match="overflows"):
            policy([3.4e38, -3.4e38, 3.4e38])
        assert act(observation) == (pytest.approx(policy(observation).tolist(), abs=0.05), True)


def test_the_default_is_nearest_to_zero_and_the_command_prints_it(tmp_path, capsys):
    space = spaces.Box(np.float32([0, 5, -9, -1]), np.float32([3000, 6, -2.5, 4]))
    elevon.Agent(VECTOR, space).policy.save(tmp_path / "policy.safetensors")
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "p.c"), "--no-check"]) == 0
    assert "0, 5, -2.5, 0" in capsys.readouterr().out
    assert "Safe action: 0, 5, -2.5, 0 " in (tmp_path / "p.h").read_text()


@pytest.mark.parametrize(
    ("space", "value"), [(HEATER, 3001), (HEATER, -1), (HEATER, (1, 2)), (spaces.Discrete(3, start=1), 0)], ids=str
)
def test_a_safe_action_that_the_env_cannot_take_is_refused(space, value):
    with pytest.raises(elevon.ElevonError, match="safe_action"):
        elevon.Agent(VECTOR, space, safe_action=value)


def declared(env):
    with closing(Source(env, EnvSettings(), ObservationSettings()).open()) as pool:
        return pool.description.safe_action


def test_an_env_declares_it_through_wrappers_and_vector_envs():
    assert declared(MULTIROTOR) == (-1,) * 4
    for mode in ("sync", "vector_entry_point"):
        assert declared(gymnasium.make_vec(MULTIROTOR, 2, vectorization_mode=mode)) == (-1,) * 4
    assert declared(wrappers.RescaleAction(gymnasium.make(MULTIROTOR), np.float32(2), np.float32(3))) == (2,) * 4
    assert declared(wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(0), np.float32(1))) == (0.5,)
    assert declared("elevon/DroneCourse-v0") == (0,) * 3


@pytest.mark.parametrize("kind", [DummyVecEnv, SubprocVecEnv])
def test_it_is_found_inside_a_vec_env(kind):
    env = gymnasium.make(MULTIROTOR)
    vec_env = kind(env)
    vec_env.action_space = env.action_space
    assert declared(vec_env) == (-1,) * 4


def test_a_wrapper_that_hides_the_units_needs_the_setting():
    env = wrappers.TransformAction(gymnasium.make(MULTIROTOR), np.cos, spaces.Box(0, 3, (4,)))
    with pytest.raises(elevon.ElevonError, match="wrapper's units"):
        elevon.train(env, steps=1, progress=False)


@pytest.mark.filterwarnings("ignore:The budget ended")
def test_it_is_stored_and_inherited_and_an_old_multirotor_gains_it(tmp_path, monkeypatch):
    elevon.train(MULTIROTOR, "ddpg", steps=1, eval_every=0, out=tmp_path, progress=False)
    policy, env = elevon.load_policy(tmp_path), gymnasium.make(MULTIROTOR)
    agent = elevon.Agent(env.observation_space, env.action_space, start_from=tmp_path)
    assert policy.spec.safe_values.tolist() == agent.policy.spec.safe_values.tolist() == [-1] * 4
    tree = storage.load(tmp_path / "policy.safetensors", "policy")
    del tree["interface"]["safe_action"]
    with monkeypatch.context() as patch:
        patch.setitem(storage.VERSIONS, "policy", 2)
        storage.save(tmp_path / "old.safetensors", "policy", tree)
    assert elevon.load_policy(tmp_path / "old.safetensors").spec.safe_values.tolist() == [-1] * 4
