"""What an evaluation on a vector env costs, and that each env's episodes are its own."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from sample_envs import Point, train

import elevon
from elevon.data.traces import read_trace

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")


class Fuses(VectorEnv):
    """Most burn for 2 steps, and one in five for 40. Every step draws from the generator that all of them share."""

    autoreset_mode = AutoresetMode.NEXT_STEP
    single_observation_space = spaces.Box(0, 40, (1,))
    single_action_space = spaces.Box(-1, 1, (1,))
    stepped = None  # the number of envs in each call, for the fixture of this name

    def __init__(self, num_envs=256, gains=1):
        self.num_envs = num_envs
        self.gains = gains

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.draw()
        return self.left[:, None], {}

    def step(self, actions):
        self.stepped.append(self.num_envs)
        self.np_random.random(np.count_nonzero(actions > 0))
        self.left = np.where(self.left == 0, self.draw(), self.left - 1)
        return self.left[:, None], self.gains * actions[:, 0], self.left == 0, np.zeros(self.num_envs, bool), {}

    def draw(self):
        return np.where(self.np_random.random(self.num_envs) < 0.2, 40, 2)


@pytest.fixture(autouse=True)
def stepped(monkeypatch):
    monkeypatch.setattr(Fuses, "stepped", [])
    return Fuses.stepped


@pytest.fixture
def batches(monkeypatch):
    """The number of envs in each call of a policy."""
    sizes = []
    act = elevon.Policy.act

    def counting(policy, carry, frames, first):
        sizes.append(len(first))
        return act(policy, carry, frames, first)

    monkeypatch.setattr(elevon.Policy, "act", counting)
    return sizes


def push(observation):
    return 1


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [(Fuses, {}), (partial(Fuses, num_envs=64), {}), (lambda **kwargs: Fuses(**kwargs), {"num_envs": 64})],
    ids=["default", "partial", "argument"],
)
def test_five_episodes_cost_under_twice_their_steps_however_uneven(env, kwargs, stepped):
    lengths = set()
    for seed in range(10):
        stepped.clear()
        result = elevon.evaluate(push, env, episodes=5, seed=seed, env_kwargs=kwargs)
        assert sum(stepped) < 2 * sum(result.lengths)
        assert result.returns == result.lengths
        lengths.update(result.lengths)
    assert lengths == {2, 40}


def test_a_runs_evaluation_costs_as_little_and_calls_the_policy_once_a_step(stepped, batches):
    conditions = {"history": 2, "action_history": 1, "action_delay": 1, "sensor_noise": 0.1}
    run = train(Fuses, steps=256, eval_every=256, eval_episodes=5, **conditions)
    assert stepped[0] == 256
    assert stepped[1:] == batches
    assert sum(batches) < 2 * sum(run.evaluation.lengths)


def test_a_vector_env_that_is_already_built_gets_one_call_of_the_policy_a_step(stepped, batches):
    policy = train(Fuses(2), steps=2).policy
    stepped.clear()
    result = elevon.evaluate(policy, Fuses(), episodes=5)
    assert stepped == batches == [256] * max(result.lengths)


def test_fewer_envs_play_episodes_that_depend_only_on_the_seed():
    pushed, pulled = (elevon.evaluate(lambda _, force=force: force, Fuses, episodes=60) for force in (1, -1))
    assert pushed.lengths == pulled.lengths != elevon.evaluate(push, Fuses, episodes=60, seed=1).lengths


@pytest.mark.parametrize("env", [Fuses, lambda: Fuses(256)], ids=["fewer", "all"])
def test_short_episodes_are_not_favoured(env):
    lengths = elevon.evaluate(push, env, episodes=600).lengths
    assert lengths.count(40) / 600 == pytest.approx(0.2, abs=0.05)


def in_eights(num_envs=16):
    assert num_envs % 8 == 0
    return Fuses(num_envs)


@pytest.mark.parametrize("env", [in_eights, partial(Fuses, num_envs=16, gains=np.ones(16))], ids=["refuses", "gains"])
def test_an_env_that_needs_its_own_number_keeps_it(env, stepped):
    assert len(elevon.evaluate(push, env, episodes=5).returns) == 5
    assert set(stepped) == {16}


class Gates(Point):
    """Its episodes differ in length. One gate is shut at each step. At the end all are, and its sensor may fail."""

    action_space = spaces.Dict(gate=spaces.Discrete(3), push=Point.action_space)
    fails = False

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.integers(2, 9)
        return result

    def action_masks(self):
        return [self.age < self.length and gate != self.age % 3 for gate in range(3)]

    def step(self, action):
        assert self.action_masks()[action["gate"]]
        observation, reward, _, over, info = super().step(action["push"])
        return np.full(2, np.nan) if over and self.fails else observation, reward + action["gate"], over, False, info


def many(make, mode):
    return lambda num_envs=256: SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("controller", [False, True], ids=["policy", "controller"])
def test_a_vector_env_gives_the_score_and_the_trace_of_one_env(mode, controller, tmp_path, monkeypatch):
    policy = train(Gates, steps=20, history=3, action_history=2).policy
    actor = (lambda seen: {"gate": 2, "push": -seen}) if controller else policy
    if controller:
        monkeypatch.setattr(Gates, "action_masks", lambda self: [True] * 3)
    alone = elevon.evaluate(actor, Gates, episodes=8, trace=tmp_path / "alone.csv")
    together = elevon.evaluate(actor, many(Gates, mode), episodes=8, trace=tmp_path / "together.csv")
    assert together.lengths == alone.lengths
    assert together.returns == pytest.approx(alone.returns, rel=1e-5)
    expected = read_trace(tmp_path / "alone.csv").columns
    columns = read_trace(tmp_path / "together.csv").columns
    assert columns.keys() == expected.keys()
    acted = np.isfinite(expected["reward"])
    for name, column in columns.items():
        rows = acted if "action_mask" in name else ...  # a reset in the same step hides the final mask
        np.testing.assert_allclose(column[rows], expected[name][rows], atol=1e-5)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_each_envs_history_starts_afresh_when_it_resets_itself(mode, tmp_path):
    def uneven():
        return SyncVectorEnv([partial(Point, length) for length in (2, 3, 7)], autoreset_mode=mode)

    policy = train(Point, steps=20, history=3, action_history=2).policy
    result = elevon.evaluate(policy, uneven, episodes=8, action_delay=1, sensor_noise=0.1, trace=tmp_path / "t.csv")
    assert result.lengths == [2, 3, 7, 2, 3, 7, 2, 3]
    trace = read_trace(tmp_path / "t.csv")
    seen, taken = (np.transpose([trace.columns[f"{name}.{index}"] for index in (0, 1)]) for name in ("obs", "action"))
    for rows in trace.episodes:
        policy.reset()
        np.testing.assert_allclose([policy(seen[row]) for row in rows[:-1]], taken[rows[:-1]], rtol=1e-4, atol=1e-7)


def test_no_action_is_asked_for_at_a_final_observation(monkeypatch):
    policy = train(Gates, steps=20).policy
    expected = elevon.evaluate(policy, SyncVectorEnv([Gates] * 3), episodes=7)
    monkeypatch.setattr(Gates, "fails", True)
    assert elevon.evaluate(policy, SyncVectorEnv([Gates] * 3), episodes=7) == expected
