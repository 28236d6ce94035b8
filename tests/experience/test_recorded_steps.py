"""Traces and Minari datasets become the very rows that the same steps give live."""

import re
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from caps import capped
from gymnasium.spaces import Box, Dict, Discrete
from sample_envs import Point, tiny

import elevon
from elevon.data.recordings import read_data
from elevon.errors import SettingError, StorageError
from elevon.experience.buffer import NO_STEP, STEP, TERMINAL_STEP
from elevon.experience.recorded_steps import recorded_steps
from elevon.policy.spec import PolicySpec
from elevon.settings.tables import ObservationSettings
from elevon.spaces.actions import read_action_space
from elevon.spaces.observations import read_space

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
    spec = PolicySpec(read_space(space), read_action_space(Box(0, 4, (1,))), ObservationSettings(**observation))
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
        "# " + CLEAN.replace(",,,,", ",nan,nan,nan,nan"),
        CLEAN.replace("\n1,", "\n0,"),
        "\n".join(CLEAN.splitlines()[line] for line in (0, 1, 4, 2, 5, 3)),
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
        "savetxt",
        "one-number",
        "side-by-side",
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
        ("truncated", "action.1", "has action.1, but the env's action ends at action.0"),
        ("truncated", "obs.Speed.1", "has obs.Speed.1, but"),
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
    with pytest.warns(elevon.ElevonWarning, match="has obs.height.0, which this env has not"):
        rows(tmp_path, CLEAN.replace("truncated", "obs.height.0"))
    for data, message in (([], "an empty list"), (np.zeros(3), "not a ndarray")):
        with pytest.raises(SettingError, match=message):
            read_data(data)


HEADER = "episode,obs.0,action.0,reward,terminated\n"


@pytest.mark.parametrize(
    ("episode", "kinds"),
    [
        ("N,1,1,1,0\nN,2,1,1,0\nN,3,,,\n", [STEP, STEP, NO_STEP]),
        ("N,1,1,1,0\nN,2,1,1,0\n", [STEP, NO_STEP]),
        ("N,1,1,1,1\n", [TERMINAL_STEP, NO_STEP]),
    ],
    ids=["whole", "no-final-row", "one-step"],
)
def test_episode_numbers_may_restart(episode, kinds, tmp_path):
    text = HEADER + "".join(episode.replace("N", number) for number in "010")
    assert rows(tmp_path, text, Box(0, 9, (1,)))["kind"] == kinds * 3


@pytest.mark.parametrize(
    ("delimiter", "rewards", "expected"),
    [
        (",", ['"-1,204"', "3"], None),
        ("\t", ["-1,204", "3"], None),
        (";", ["-1.204", "3"], None),
        (",", ['"-1,204"', '"0,5"'], -1.204),
        (",", ["-1.204", "3"], -1.204),
        (";", ["-1,204", "3"], -1.204),
    ],
)
def test_a_mark_that_may_part_thousands_is_refused(delimiter, rewards, expected, tmp_path):
    text = (HEADER + "0,1,1,{},0\n0,2,1,{},1").replace(",", delimiter).format(*rewards)
    if expected:
        assert rows(tmp_path, text, Box(0, 9, (1,)))["reward"][0] == pytest.approx(expected)
    else:
        with pytest.raises(StorageError, match="204' for reward in line 2, which is ambiguous"):
            rows(tmp_path, text, Box(0, 9, (1,)))


@pytest.mark.parametrize("category", ["9", "1.5", "0"])
def test_a_category_must_be_one_of_the_envs(category, tmp_path):
    text = HEADER + "0,3,1,1,0\n0,{},,,"
    assert rows(tmp_path, text.format(1), Discrete(3, start=1))["obs.0"] == [3, 1]
    with pytest.raises(StorageError, match=f"Line 3 .* has {category} for obs.0, .* a whole number from 1 to 3"):
        rows(tmp_path, text.format(category), Discrete(3, start=1))


def test_a_trace_of_held_actions_is_no_data(tmp_path):
    policy = elevon.Agent(Point.observation_space, Point.action_space, tiny("idle"), action_repeat=2).policy
    elevon.evaluate(policy, Point, episodes=1, trace=tmp_path / "held.csv")
    with pytest.raises(StorageError, match=r"held\.csv was traced under action_repeat"):
        read_data(tmp_path / "held.csv")


def test_data_needs_no_sound_bounds_beside_it(tmp_path):
    (tmp_path / "pid.bounds.toml").write_text("action_low = ")
    assert rows(tmp_path, CLEAN)["reward"] == [-1.25, -2, 0, -3, 0]


def test_a_huge_trace_is_refused_at_once(tmp_path):
    for name, count in (("wide.csv", 20_000), ("sparse.csv", 16_000)):
        header = ",".join(["episode", *(f"obs.{index}" for index in range(count - 1))])
        (tmp_path / name).write_text(header + "\n0" * 50_000)
    said = capped("for name in ('wide.csv', 'sparse.csv'): elevon.cli.main(['plot', name])", folder=tmp_path)
    assert "wide.csv has 20,000 columns; the limit is 16,384" in said
    assert "sparse.csv have under a tenth" in said


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Box(0, 255, (32, 32, 3), np.uint8), r"has the shape \(3, 32, 32\) for obs, and the env has \(32, 32, 3\)"),
        (Box(0, 1, (3, 32, 32)), "has uint8 for obs, and the env has float32"),
    ],
)
def test_a_datasets_images_must_be_the_envs(space, message):
    images = np.full((2, 3, 32, 32), 200, np.uint8)
    episode = SimpleNamespace(observations=images, actions=np.ones((1, 2)), rewards=np.ones(1), terminations=np.ones(1))
    dataset = SimpleNamespace(id="rig/camera-v0", iterate_episodes=lambda: [episode])
    spec = PolicySpec(read_space(space), read_action_space(Point.action_space), ObservationSettings())
    with pytest.raises(StorageError, match=message):
        recorded_steps(read_data(dataset), spec)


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
        live = learner.buffer.export()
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
    with pytest.raises(StorageError, match=r"has the shape \(2,\) for action, and the env has \(3,\)"):
        elevon.Agent(Falling.observation_space, Box(-1, 3, (3,)), data=dataset)
    with pytest.raises(StorageError, match="minari download rig/other-v0"):
        read_data("rig/other-v0")
