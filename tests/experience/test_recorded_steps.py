"""Traces and Minari datasets become the very rows that the same steps give live."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from sample_envs import Point, tiny

import elevon
from elevon.actions import read_action_space
from elevon.errors import SettingError, StorageError
from elevon.experience.recorded_steps import recorded_steps
from elevon.experience.recordings import read_data
from elevon.experience.rings import NO_STEP, STEP, TERMINAL_STEP
from elevon.observations import read_space
from elevon.policy.env_spec import EnvSpec
from elevon.settings.tables import ObservationSettings

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")

CLEAN = """episode,obs.Speed.0,action.0,reward,terminated,truncated
0,0.5,1.5,-1.25,0,0
0,1.5,4,-2,1,0
0,2.5,,,,
1,3.5,0,-3,0,1
1,4.5,,,,
"""
SPACE = Dict(Speed=Box(-9, 9, (1,)))


def rows(tmp_path, text, space=SPACE, **observation):
    (file := tmp_path / "pid.csv").write_bytes(text.encode())
    spec = EnvSpec(read_space(space), read_action_space(Box(0, 4, (1,))), ObservationSettings(**observation))
    return {name: x.ravel().tolist() for name, x in recorded_steps(read_data(file), spec).export()["columns"].items()}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        "Rig 3;;\r\n\r\n" + CLEAN.replace(",", ";").replace("5", "50").replace(".50", ",50").replace(".250", ",25"),
        "".join(f"note,{line}\n,,,\n" for line in CLEAN.splitlines()),
        re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN).replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",,,,", ",0,0,0,0"),
        CLEAN.replace("4,-2,1,0\n0,2.5,,,,", "4,-2,0,0\n0,2.5,,,1,"),
        CLEAN.replace("0,1\n1,4.5,,,,", "0,0\n1,4.5,2,-7,0,1"),
        CLEAN.replace("1.5,4,", "1.5,4.0001,"),
    ],
    ids=[
        "clean",
        "capitals",
        "european",
        "padded",
        "quoted",
        "zeros",
        "flag-beside-the-end",
        "no-final-row",
        "rounded",
    ],
)
def test_a_trace_gives_the_same_steps_however_it_was_logged(text, tmp_path):
    assert rows(tmp_path, text) == {
        "obs.0": [0.5, 1.5, 2.5, 3.5, 4.5],
        "action": [-0.25, 1, 0, -1, 0],
        "reward": [-1.25, -2, 0, -3, 0],
        "kind": [STEP, TERMINAL_STEP, NO_STEP, STEP, NO_STEP],
        "age": [0, 1, 1, 0, 1],
    }


def test_a_terminal_step_needs_no_final_row(tmp_path):
    found = rows(tmp_path, CLEAN.replace("0,2.5,,,,\n", ""))
    assert found == rows(tmp_path, CLEAN) | {"obs.0": [0.5, 1.5, 1.5, 3.5, 4.5]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward", "gain", "pid.csv has no column reward"),
        ("Speed.0", "Speed.1", "has no column obs.Speed.0"),
        ("terminated", "done", "has no column terminated"),
        ("3.5", "NaN", "Line 7 of .*pid.csv has NaN or nothing for obs.Speed.0"),
        ("2.5", "1e39", r"Line 6 .* has 1e\+39 for obs.Speed.0, which must be a finite number"),
        ("-2,", '"-2,000",', "'0.5' for obs.Speed.0 in line 4 but '-2,000' for reward in line 5"),
        ("-2,", ",", "Line 5 .* NaN or nothing for reward"),
        ("1.5,4,", "1.5,4.1,", r"Line 5 .* has 4.1 for action.0, which must be within \[0, 4\]"),
        ("3.5,0,", "3.5,,", "Line 7 .* NaN or nothing for action.0"),
        ("-1.25,0,0", "-1.25,2,0", "Line 4 .* has 2 for terminated, which must be 0 or 1"),
        ("-1.25,0,0", "-1.25,0,1", "Line 4 .* has 1 for truncated, .* its own number"),
        (CLEAN.partition("\n")[2], "0,1,1,1,0,0", "has no steps"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message, tmp_path):
    with pytest.raises(StorageError, match=message):
        rows(tmp_path, "A title\n\n" + CLEAN.replace(old, new))


def test_what_a_trace_cannot_give_is_refused_by_name(tmp_path):
    with pytest.raises(SettingError, match="action_repeat"):
        rows(tmp_path, CLEAN, action_repeat=2)
    with pytest.raises(SettingError, match="is an image, which no trace holds"):
        rows(tmp_path, CLEAN, Box(0, 255, (8, 8), np.uint8))
    with pytest.warns(elevon.ElevonWarning, match="has action.1, which this env has not"):
        rows(tmp_path, CLEAN.replace("truncated", "action.1"))
    for data, message in (([], "an empty list"), (np.zeros(3), "not a ndarray")):
        with pytest.raises(SettingError, match=message):
            read_data(data)


class Falling(Point):
    """It has leaves and lopsided bounds, and some of its episodes terminate."""

    observation_space = Dict(place=Point.observation_space, secret=Box(0, 99, (1,)))
    action_space = Box(-1, 3, (2,))

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, bool(self.position[0] > 1.5), truncated, info

    def observe(self):
        return {"place": super().observe(), "secret": np.float32([self.age])}


class Overheard(gymnasium.Wrapper):
    """Every step also goes to an agent, as if it were its own."""

    def __init__(self):
        super().__init__(Falling(length=4))
        settings = {"history": 3, "action_history": 2, "critic_only": ["secret"]}
        self.agent = elevon.Agent(self.observation_space, self.action_space, tiny("idle"), **settings)

    def reset(self, **options):
        self.observation, info = super().reset(**options)
        return self.observation, info

    def step(self, action):
        following, reward, terminated, truncated, info = super().step(action)
        self.agent.observe(self.observation, action, reward, following, terminated, truncated)
        self.observation = following
        return following, reward, terminated, truncated, info

    def assert_heard(self, data):
        learner = self.agent._learner
        live = learner.rings.export()
        assert {STEP, TERMINAL_STEP} < set(live["columns"]["kind"])
        np.testing.assert_equal(recorded_steps(read_data(data), learner.spec).export(), live)


def test_traces_give_the_rows_of_live_steps(tmp_path):
    env, files = Overheard(), [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, file in enumerate(files):
        elevon.evaluate(lambda observation: observation["place"] + 0.3, env, episodes=3, seed=seed, trace=file)
    env.assert_heard(files)


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_a_minari_dataset_gives_the_rows_of_live_steps(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(heard := Overheard())
    for seed in range(6):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, _, *endings, _ = env.step((observation["place"] + 0.3).clip(-1, 3))
            over = any(endings)
    dataset = env.create_dataset("rig/falling-v0")
    heard.assert_heard(dataset)
    heard.assert_heard("rig/falling-v0")
    with pytest.raises(StorageError, match=r"Step \d of episode \d of rig/falling-v0 has .* within \[-1, 1\]"):
        elevon.Agent(Falling.observation_space, Point.action_space, data=dataset)
    with pytest.raises(StorageError, match="has 2 values for action, and the env has 3"):
        elevon.Agent(Falling.observation_space, Box(-1, 3, (3,)), data=dataset)
    with pytest.raises(StorageError, match="minari download rig/other-v0"):
        read_data("rig/other-v0")
