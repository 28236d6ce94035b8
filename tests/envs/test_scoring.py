"""Controllers, traces, and what an evaluation says beyond its returns."""

import csv
import math

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics
from sample_envs import Camera, Counting, Point, train

import elevon
from elevon.data.traces import read_trace
from elevon.envs import info
from elevon.errors import EnvError, StorageError
from elevon.evaluation import episodes

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")

MODES = [None, *AutoresetMode]


class Telling(Counting):
    def step(self, action):
        *outcome, said = super().step(action)
        said |= {"cost": 2 * self.count, "terms": {"effort": np.abs(action)}, "name": "x", "pose": np.zeros(3)}
        return *outcome, said | {"flaky": math.nan if self.count == 1 else 4.0, "even": np.bool_(self.count == 2)}


def presented(env, mode):
    return env if mode is None else SyncVectorEnv([env] * 2, autoreset_mode=mode)


def ramp(observation):
    return 0.75 * observation - 0.25  # -0.25, 0.5 and 1.25, which saturates


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("mode", MODES)
def test_an_evaluation_has_the_change_of_action_and_the_means_of_info(mode):
    result = elevon.evaluate(ramp, presented(lambda: RecordEpisodeStatistics(Telling()), mode), episodes=3)
    assert result.action_change == (0.75 + 0.5) / 2
    assert result.info == pytest.approx(
        {"cost": 4, "terms.effort": 1.75 / 3, "flaky": 4, "even": 1 / 3, "is_success": 1}
    )


def test_the_interval_is_students():
    assert elevon.Evaluation([1, 2, 3, 6], [1] * 4, None).interval == pytest.approx((-0.43743, 6.43743), abs=1e-4)
    assert elevon.Evaluation([1], [1], None).interval is None


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP])
def test_info_is_kept_up_to_its_limit(mode):
    class Verbose(Counting):
        def step(self, action):
            return *super().step(action)[:4], {f"{self.count}-{index}": 1 for index in range(40)}

    with pytest.warns(elevon.ElevonWarning, match="first 64"):
        assert len(elevon.evaluate(ramp, presented(Verbose, mode), episodes=1).info) == info.MAX_KEYS


def test_a_function_gets_the_episodes_that_a_policy_gets():
    policy = train(Point, steps=20).policy
    assert elevon.evaluate(lambda observation: policy(observation), Point, seed=3) == elevon.evaluate(
        policy, Point, seed=3
    )


class Integrator:
    def reset(self):
        self.total = 0

    def __call__(self, observation):
        self.total += 0.25
        return self.total


@pytest.mark.parametrize("mode", [None, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("controller", [Integrator, Integrator()], ids=["class", "object"])
def test_a_controller_with_state_starts_afresh_in_each_episode_and_env(controller, mode):
    assert elevon.evaluate(controller, presented(Telling, mode), episodes=4).info["terms.effort"] == 0.5


@pytest.mark.parametrize("action", [None, math.nan, [1, 2], "up"])
def test_a_controllers_bad_action_never_reaches_the_env(action):
    with pytest.raises(EnvError, match=r"finite numbers in the shape \(1,\)"):
        elevon.evaluate(lambda observation: action, env := Counting())
    assert env.count == 0


@pytest.mark.parametrize("mode", MODES)
def test_a_trace_has_a_row_for_each_observation(mode, tmp_path):
    elevon.evaluate(ramp, presented(Counting, mode), episodes=3, trace=tmp_path / "t.csv")
    episode = ["0.0,-0.25,1.0,0,0,", "1.0,0.5,2.0,0,0,", "2.0,1.0,3.0,1,0,1.0", "3.0,,,,,"]
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "episode,obs.0,action.0,reward,terminated,truncated,info.is_success",
        *(f"{number},{row}" for number in range(3) for row in episode),
    ]


def test_a_trace_holds_what_the_policy_saw_and_did(tmp_path):
    env = Camera()
    env.observation_space = spaces.Dict(state=Camera.observation_space["state"])
    policy = train(env, steps=20).policy
    result = elevon.evaluate(policy, env, episodes=1, sensor_noise=0.1, trace=tmp_path / "t.csv")
    columns = read_trace(tmp_path / "t.csv").columns
    seen = zip(columns["obs.state.0.0"], columns["obs.state.0.1"], columns["obs.state.1.0"], strict=True)
    actions = [policy({"state": ([x, y], gear)}) for x, y, gear in seen][:-1]
    np.testing.assert_array_equal(actions, np.float32([columns["action.0"], columns["action.1"]]).T[:-1])
    assert sum(columns["reward"][:-1]) == result.returns[0]


def test_a_trace_leaves_images_out_and_keeps_keys_as_text(tmp_path):
    class Odd(Camera):
        def step(self, action):
            return *super().step(action)[:4], {'=1+1,"é"\n': 5}

    elevon.evaluate(lambda observation: [0, 0], Odd, episodes=1, trace=tmp_path / "t.csv")
    header, first, *_ = rows(tmp_path / "t.csv")
    assert (len(header), header[-1], first[-1]) == (10, 'info.=1+1,"é"\\n', "5.0")
    assert read_trace(tmp_path / "t.csv").columns[header[-1]][0] == 5


def test_an_episode_that_evaluation_stops_is_truncated_and_keeps_its_info(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "LONGEST_EPISODE", 2)
    with pytest.warns(elevon.ElevonWarning, match="limit of 2"):
        assert elevon.evaluate(ramp, Telling, episodes=1, trace=tmp_path / "t.csv").info["cost"] == 3
    np.testing.assert_array_equal(read_trace(tmp_path / "t.csv").columns["truncated"], [0, 1, np.nan])


CLEAN = "episode,obs.0,action.0,terminated\n7,0.5,-1,0\n2,3,1,1\n7,1.5,,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Episode;Obs.0;Action.0;Terminated\n7;0,5;-1;FALSE\n2;3;1;TRUE\n7;1,5;;\n",
        "My robot,,,\n\n" + CLEAN.replace(",", "\t") + "\t\t\t\n",
        "note, episode, obs.0, action.0, terminated,\nhi, 7, 0.5, -1, 0,\n\n, 2, 3, 1, 1\n, 7, 1.5",
    ],
    ids=["clean", "windows", "european", "title", "typed"],
)
def test_a_trace_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    trace = read_trace(tmp_path / "t.csv")
    expected = {"obs.0": [0.5, 3, 1.5], "action.0": [-1, 1, np.nan], "terminated": [0, 1, np.nan]}
    np.testing.assert_equal((trace.columns, trace.episodes), (expected, [[0, 2], [1]]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps,return\n1,2\n", "no trace"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("0.5", "0,5").encode(), "Line 2 .* has 5 cells"),
        (CLEAN.replace("1.5", "high").encode(), "Line 4 .* 'high' for obs.0"),
        (b"episode,obs.0,obs.0\n0,1,2\n", "'obs.0' twice"),
        (b"episode,obs.0\n", "no steps"),
    ],
)
def test_a_file_that_is_no_trace_says_why(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(StorageError, match=message):
        read_trace(tmp_path / "t.csv")
