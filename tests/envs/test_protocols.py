"""Envs as users write them: Gymnasium's protocol, old Gym's, and `Task`s."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from runs.records import assert_same_run, transitions
from sample_envs import Counting, Point, Troubled, resume, train

import elevon
from elevon.errors import EnvError, SettingError
from elevon.evaluation import episodes

COUNTS = [(0, 1, 1, False), (1, 2, 2, False), (2, 3, 3, True)]


class Box:
    """Old Gym's space has the same name and attributes, but another class."""

    def __init__(self, low, high):
        self.low, self.high = np.float32([low]), np.float32([high])


class OldGym:
    observation_space, action_space = Box(0, 9), Box(-1, 1)

    def __init__(self, info):
        self.info = info

    def seed(self, seed):
        self.pace = np.random.default_rng(seed).uniform()

    def reset(self):
        self.count = 0
        return np.zeros(1)

    def step(self, action):
        self.count += 1
        return np.full(1, self.count), self.pace, self.count == 3, self.info if self.count == 3 else {}

    def render(self, mode="human"):
        return np.full((20, 30, 3), self.count, np.uint8) if mode == "rgb_array" else None


class Task:
    state_size, action_size, action_low, action_high = 1, 4, 0, [900, 900, 900, 1]

    def reset(self):
        self.count = 0
        return [0]

    def step(self, action):
        assert action.shape == (4,) and (action >= 0).all() and (action <= self.action_high).all()
        self.count += 1
        return [self.count], self.count, self.count == 3


@pytest.mark.parametrize(
    ("info", "terminated"), [({}, True), ({"TimeLimit.truncated": True}, False), ({"TimeLimit.truncated": False}, True)]
)
def test_old_gym_tells_a_time_limit_from_an_ending(info, terminated):
    assert [step[3] for step in transitions(train(OldGym(info), steps=6))] == [False, False, terminated] * 2


def test_old_gym_is_seeded_and_so_resumes(tmp_path):
    train(OldGym({}), steps=12, out=tmp_path / "whole")
    train(OldGym({}), steps=4, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=OldGym({}), steps=12)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_old_gym_is_seeded_through_its_own_wrappers():
    class Wrapper:
        unwrapped = OldGym({})

        def __getattr__(self, name):
            return getattr(self.unwrapped, name)

        def reset(self, **arguments):
            return self.unwrapped.reset(**arguments)

    assert train(Wrapper(), steps=6).returns == train(OldGym({}), steps=6).returns


def test_old_gym_renders_pixels():
    run = train(OldGym({}), steps=3, pixels=True, image_size=8)
    assert [(first, last) for first, _, last, _ in transitions(run)] == [(0, 1), (1, 2), (2, 3)]


def test_a_task_trains_and_evaluates():
    run = train(Task, steps=6, max_episode_steps=0)
    assert transitions(run) == COUNTS * 2
    assert elevon.evaluate(run.policy, Task(), episodes=2).returns == [6, 6]


def test_a_task_is_asked_for_its_time_limit():
    with pytest.raises(SettingError, match=r"Give max_episode_steps.*or 0 if it has no time limit"):
        train(Task, steps=6)


def test_a_tasks_done_at_max_episode_steps_is_a_time_limit():
    assert not any(step[3] for step in transitions(train(Task, steps=6, max_episode_steps=3)))


def test_terminated_wins_when_both_flags_are_set():
    assert transitions(train(Counting, steps=3, max_episode_steps=3)) == COUNTS


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("size", [1, 2])
def test_a_vector_env_gives_only_real_steps(mode, size):
    run = train(SyncVectorEnv([Counting] * size, autoreset_mode=mode), steps=9 * size)
    assert transitions(run) == COUNTS * 3 * size
    assert run.returns == [6] * 3 * size
    assert run._learner.memory.inputs.weights()["scaling.0.mean"] == 1.5
    score = elevon.evaluate(run.policy, SyncVectorEnv([Counting] * size, autoreset_mode=mode), episodes=3)
    assert (score.returns, score.lengths, score.success_rate) == ([6] * 3, [3] * 3, 1)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_envs_episodes_may_differ_in_length(mode):
    reports = []
    envs = SyncVectorEnv([lambda: Point(2), lambda: Point(5)], autoreset_mode=mode)
    run = train(envs, "ppo", steps=60, callback=reports.append)
    assert {(report.env, report.episode_length) for report in reports} == {(0, 2), (1, 5)}
    assert run.steps == sum(env.total_steps for env in envs.envs)
    assert sorted(elevon.evaluate(run.policy, envs, episodes=4).lengths) == [2, 2, 5, 5]


def test_an_env_that_overwrites_its_arrays_gives_the_same_run(tmp_path):
    class Thrifty(Point):
        buffer = np.zeros(2, np.float32)

        def observe(self):
            self.buffer[:] = self.position
            return self.buffer

        def step(self, action):
            outcome = super().step(action)
            action[:] = 99
            return outcome

    for env in (Point, Thrifty):
        train(env, "ddpg", steps=40, out=tmp_path / env.__name__, eval_every=15, eval_episodes=1)
    assert_same_run(tmp_path / "Point", tmp_path / "Thrifty")


def test_a_long_episode_is_scored_whole():
    assert elevon.evaluate(lambda observation: [0, 0], Point(length=12_000), episodes=1).lengths == [12_000]


def test_an_endless_env_trains_and_its_evaluation_stops(monkeypatch):
    monkeypatch.setattr(episodes, "STEP_LIMIT", 30)
    monkeypatch.setattr(episodes, "LONGEST_EPISODE", 100)
    with pytest.warns(elevon.ElevonWarning, match="limit of 30 steps; max_episode_steps sets it"):
        run = train(lambda: Point(length=None), "ddpg", steps=40, eval_every=40, eval_episodes=2)
    assert run.updates and not run.returns and run.evaluation.lengths == [30, 30]


@pytest.mark.parametrize("present", [lambda env: env, lambda env: lambda: gymnasium.Wrapper(env)])
def test_a_robot_is_borrowed_between_episodes_and_never_reset_for_nothing(present):
    robot = Point(length=4)
    run = train(present(robot), steps=12, eval_every=6, eval_episodes=1)
    calls = [name for name, _ in robot.log if name != "close"]
    assert calls == ["reset", "step", "step", "step", "step"] * 5  # evaluations at steps 8 and 12
    assert len(run.returns) == 3


def test_only_envs_that_elevon_built_are_closed():
    built, given = [], Point()
    train(lambda: built.append(Point()) or built[-1], steps=3, n_envs=2, eval_every=2, eval_episodes=1)
    train(given, steps=3)
    assert [len(env.calls("close")) for env in (*built, given)] == [1, 1, 1, 0]


@pytest.mark.parametrize("settings", [{"n_envs": 2}, {"workers": True}, {"env_kwargs": {"gain": 1}}])
def test_an_object_is_never_copied_or_rebuilt(settings):
    with pytest.raises(SettingError, match=r"never copied|already built"):
        train(Point(), steps=3, **settings)


@pytest.mark.parametrize("form", [np.float16, np.int64, lambda r: np.array([r]), lambda r: np.array(r), int])
def test_a_reward_may_be_any_one_number(form):
    env = gymnasium.wrappers.TransformReward(Counting(), form)
    assert transitions(train(env, steps=3)) == COUNTS


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda outcome: (outcome[0], [1, 2], *outcome[2:]), "reward must be one number"),
        (lambda outcome: (outcome[0], None, *outcome[2:]), "reward must be one number"),
        (lambda outcome: (np.zeros(3), *outcome[1:]), r"step 2, in env 0, leaf 'obs' has shape \(3,\)"),
        (lambda outcome: outcome[:2], "must return 5 values"),
        (lambda outcome: 1.0, "must return 5 values"),
    ],
)
def test_a_broken_step_is_explained(trouble, message):
    with pytest.raises(EnvError, match=message):
        train(Troubled(2, trouble), steps=5)


def test_action_repeat_sums_rewards_and_stops_at_the_end():
    assert transitions(train(Counting, steps=2, action_repeat=2)) == [(0, 3, 2, False), (2, 3, 3, True)]


def test_actions_stay_within_lopsided_bounds():
    class Plant(Point):
        action_space = spaces.Box(np.float32([-1, 0, 300, 7]), np.float32([1, 0.01, 500, 7]))

        def step(self, action):
            assert action in self.action_space
            return super().step(action[:2])

    assert train(Plant, steps=60, noise_sigma=3, eval_every=30, eval_episodes=1).evaluation.lengths == [11]


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_unreal_bounds_name_the_dimension_and_the_setting(bound):
    env = Point()
    env.action_space = spaces.Box(np.float32([-1, -1]), np.float32([1, bound]))
    with pytest.raises(EnvError, match=r"dimension 1 has no real bound.*action_high"):
        train(env, steps=5)
    train(env, steps=10, action_high=[1, 4])
    assert 1 < np.max(env.calls("step")) <= 4
