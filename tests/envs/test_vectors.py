"""Batched envs of other libraries, on stand-ins with their interfaces."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from runs.records import transitions
from sample_envs import Counting, VecEnv, resume, train

import elevon
from elevon.envs.source import Source
from elevon.errors import EnvError
from elevon.settings.tables import EnvSettings, ObservationSettings

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")


def opened(env, **settings):
    return Source(env, EnvSettings(**settings), ObservationSettings()).open()


class Clocks(VectorEnv):
    """They count to 3, and reset in that same step."""

    single_observation_space, single_action_space = Counting.observation_space, Counting.action_space

    def __init__(self, num_envs=2, mode=AutoresetMode.SAME_STEP, final=np.copy, terminates=False):
        self.num_envs, self.final, self.terminates = num_envs, final, terminates
        self.metadata = {"autoreset_mode": mode} if mode else {}

    def reset(self, *, seed=None, options=None):
        self.clock = np.zeros((self.num_envs, 1), np.float32)
        return self.clock, {}

    def step(self, actions):
        self.clock += 1
        over = self.clock[:, 0] == 3
        info = {"final_obs": self.final(self.clock)} if self.final else {}
        self.clock[over] = 0
        return self.clock, np.ones(self.num_envs), over & self.terminates, over, info


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, None])
def test_a_reset_in_the_same_step_drops_no_step_whether_or_not_it_is_declared(mode):
    assert transitions(train(Clocks(mode=mode), steps=12)) == [(0, 1, 1, False), (1, 1, 2, False), (2, 1, 3, False)] * 4


def test_a_real_ending_needs_no_final_observation():
    assert train(Clocks(final=None, terminates=True), steps=12).returns == [3] * 4


class Thrifty(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Counting())
        self.buffer = np.zeros(1, np.float32)

    def observation(self, observation):
        self.buffer[:] = observation
        return self.buffer


class LikeIsaacLab(gymnasium.Env):
    num_envs, single_action_space = 4, Counting.action_space


class LikeEnvPool(Clocks):
    def __init__(self, batch_size=2, max_episode_steps=2**31 - 1):
        super().__init__()
        self.config = {"num_envs": 2, "batch_size": batch_size, "max_episode_steps": max_episode_steps}
        self.is_async = batch_size != 2

    def async_reset(self): ...


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (partial(Clocks, final=None), "gives no final observation"),
        (partial(VecEnv, lambda counts, env: None), "gives no final observation"),
        (partial(Clocks, final=None, mode=None), "does not say when it resets"),
        (partial(Clocks, final=lambda clock: clock), "reset has overwritten"),
        (partial(SyncVectorEnv, [Thrifty] * 2, autoreset_mode="SameStep"), "reset has overwritten"),
        (LikeIsaacLab, "steps many envs at once"),
        (partial(LikeEnvPool, batch_size=1), "batch_size is under its num_envs"),
    ],
)
def test_a_batched_env_whose_steps_cannot_be_known_is_refused(make, cause):
    with pytest.raises(EnvError, match=cause):
        train(make, steps=12)


def test_n_envs_reaches_a_vector_envs_class(tmp_path):
    assert train(Clocks, steps=15, n_envs=5, out=tmp_path, eval_every=15).returns == [3] * 5
    assert resume(tmp_path, env=Clocks, steps=30).returns == [3] * 10
    assert (opened(Clocks).size, opened(lambda num_envs: Clocks(num_envs)).size) == (2, 1)


@pytest.mark.parametrize("final", [lambda counts, env: counts[env], lambda counts, env: counts], ids=["own", "RotorPy"])
def test_a_vec_env_is_a_vector_env(final):
    run = train(env := VecEnv(final), steps=12)
    endings = [(2, 3, 3, False), (2, 3, 3, True)]
    assert sorted(transitions(run)) == [(0, 1, 1, False)] * 4 + [(1, 2, 2, False)] * 4 + sorted(endings * 2)
    score = elevon.evaluate(run.policy, env, episodes=3)
    assert (score.returns, score.success_rate) == ([6] * 3, 1)
    assert isinstance(env.seeded, int) and not env.closed


class DummyVecEnv(VecEnv):
    def __init__(self, env):
        self.envs, self.observation_space = [env], env.observation_space


class SubprocVecEnv(VecEnv):
    def __init__(self, env):
        self.remotes, self.observation_space = [env], env.observation_space

    def env_method(self, name, *arguments, indices=None):
        return [self.remotes[0].get_wrapper_attr(name)(*arguments)]


def test_a_time_limit_is_read_from_envpool_and_from_a_vec_env():
    envs = [LikeEnvPool(max_episode_steps=7), LikeEnvPool()]
    envs += [kind(wrappers.TimeLimit(Counting(), 8)) for kind in (DummyVecEnv, SubprocVecEnv)]
    assert [opened(env).description.episode_limit for env in envs] == [7, None, 8, 8]


class Maze(gymnasium.Env):
    """Like AntMaze-v3, it draws a new goal whenever compute_terminated finds one met."""

    observation_space = spaces.Dict(dict.fromkeys(("achieved_goal", "desired_goal"), Counting.observation_space))
    action_space = Counting.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.marker = np.float32([2]), np.float32([2])
        return self.observe(), {}

    def step(self, action):
        return self.observe(), 0.0, False, False, {"bump": 0.25, "other": 1}

    def observe(self):
        return {"achieved_goal": np.float32([1]), "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(axis=-1) - info.get("bump", 0)

    def compute_terminated(self, achieved, desired, info):
        if np.array_equal(achieved, desired):
            self.goal = self.marker[:] = self.np_random.uniform(size=1)
        return False


def test_asking_about_other_goals_leaves_the_live_env_untouched():
    pool = opened(gymnasium.Wrapper(maze := Maze()))
    pool.reset({0: 0})
    before = maze.np_random.bit_generator.state
    assert pool.env.compute_goals("compute_terminated", np.ones((1, 1)), np.ones((1, 1)), False).tolist() == [False]
    assert (maze.goal, maze.marker, maze.np_random.bit_generator.state) == (2, 2, before)


@pytest.mark.parametrize("kind", [DummyVecEnv, SubprocVecEnv])
def test_a_goal_env_is_found_in_a_vec_env(kind):
    pool = opened(kind(Maze()))
    assert pool.description.has_goals
    assert pool.env.compute_goals("compute_reward", np.ones((1, 1)), np.full((1, 1), 3), False).tolist() == [-2]


@pytest.mark.parametrize("make", [Maze, lambda: SyncVectorEnv([Maze])], ids=["single", "vector"])
def test_a_step_brings_what_its_reward_was_computed_from(make):
    pool = opened(make, sensor_noise=0.1)
    pool.reset({0: 0})
    steps = pool.step(np.zeros((1, 1), np.float32))
    assert (pool.description.reward_info, steps.reward_info) == (("bump",), [{"bump": 0.25}])
    assert steps.exact[0]["achieved_goal"] == 1 != steps.observations[0]["achieved_goal"]


class Doors(Counting):
    """Only the door of its count opens."""

    action_space = spaces.Discrete(3)

    def action_masks(self):
        return [door == self.count for door in range(3)]

    def step(self, action):
        assert action == self.count
        return super().step(action)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_the_masks_of_a_method_become_a_leaf(mode):
    env = Doors if mode is None else partial(SyncVectorEnv, [Doors] * 2, autoreset_mode=mode)
    run = train(env, steps=24, eval_every=24, eval_episodes=2, sensor_noise=0.1)
    assert run.policy({"obs": [0], "action_mask": [0, 0, 1]}) == 2
    assert elevon.evaluate(lambda observation: round(observation[0]), env, episodes=1).returns == [6]
