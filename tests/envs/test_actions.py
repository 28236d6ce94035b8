"""Actions that are choices, or Dicts and Tuples of choices and Boxes."""

import csv

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv
from runs.records import assert_same_run
from sample_envs import resume, tiny, train

import elevon
from elevon import storage
from elevon.data.recordings import Recording, read_data
from elevon.errors import ElevonWarning, EnvError, SettingError, StorageError
from elevon.experience.recorded_steps import recorded_steps
from elevon.spaces.actions import bounds_from_tree, read_action_space

MOVE = Box(-2, 2, (2,))
ARM = Dict(gear=Discrete(3, start=-1), grip=MultiBinary(1), move=MOVE)
NESTED = Tuple([Dict([("z", Box(0, 9, (), np.int32)), ("a", MultiDiscrete([[2, 4], [1, 3]]))]), MOVE])


class Obeying(gymnasium.Env):
    """Takes only members of its space, and observes something of each value that it got."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, action_space=ARM):
        self.action_space, self.got = action_space, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.float32(self.np_random.uniform(-1, 1, 2)), {}

    def step(self, action):
        assert action in self.action_space, action
        self.got.append(action)
        self.age += 1
        values = gymnasium.spaces.flatten(ARM, action) if self.action_space is ARM else np.ones(1)
        total = float(values @ np.arange(1, len(values) + 1))
        return np.float32([np.sin(total), self.np_random.uniform(-1, 1)]), np.cos(total), False, self.age == 7, {}


def some_space(chance, depth):
    shape = tuple(chance.integers(1, 4, chance.integers(1, 3)).tolist())
    match chance.integers(0 if depth else 2, 6):
        case 0:
            return Dict([(key, some_space(chance, depth - 1)) for key in ("b", "a.b", 3)[: chance.integers(1, 4)]])
        case 1:
            return Tuple(some_space(chance, depth - 1) for _ in range(chance.integers(1, 4)))
        case 2:
            return Discrete(chance.integers(1, 300), start=chance.integers(-2, 3) * 10 ** chance.integers(10))
        case 3:
            return MultiDiscrete(chance.integers(1, 6, shape), start=chance.integers(-2, 3, shape))
        case 4:
            return MultiBinary(shape)
    return Box(0, 100, shape[1:], [np.float16, np.float32, np.float64, np.uint8, np.int64][chance.integers(5)])


def test_any_units_give_a_member_and_any_member_comes_back(tmp_path):
    for seed in range(60):
        chance = np.random.default_rng(seed)
        space = some_space(chance, 2)
        space.seed(seed)
        storage.save(tmp_path / "file", "result", read_action_space(space).to_tree())
        bounds = bounds_from_tree(storage.load(tmp_path / "file", "result"))
        assert not bounds.mismatch(space)
        units = np.float32(chance.normal(0, 2, (3, bounds.size)))
        batch = gymnasium.vector.utils.batch_space(space, 3)
        assert bounds.to_env(units) in batch and bounds.to_env(units[0]) in space
        np.testing.assert_array_equal(bounds.packing.pack(bounds.to_env(units), (3,)), bounds.to_packed(units))
        member = space.sample()
        assert data_equivalence(bounds.to_env(bounds.to_unit(member)), member)


def test_a_part_with_no_values_is_still_sent():
    assert train(Obeying(Tuple([Dict(), Box(0, 1, (0,)), Discrete(2)])), steps=2).steps == 2


def test_a_choice_is_its_highest_score_even_past_one_and_the_first_of_equal_ones():
    bounds = read_action_space(MultiDiscrete([3, 2, 1], start=[5, 0, 7]))
    units = np.float32([[2, 3, -1, 0.1, 1], [0, 0, 0, 0, 0], [-3, -2, -2, -0.1, -1]])
    assert bounds.to_env(units).tolist() == [[6, 1, 7], [5, 0, 7], [6, 0, 7]]
    assert bounds.to_unit([7, 1, 7]).tolist() == [-1, -1, 1, 1, -1]


@pytest.mark.parametrize("algorithm", ["ddpg", "ppo"])
def test_a_run_learns_and_resumes_exactly_with_delay_and_action_history(algorithm, tmp_path):
    options = {"n_envs": 2, "action_delay": 2, "action_history": 2}
    train(Obeying, algorithm, steps=32, out=tmp_path / "parts", **options)
    resume(tmp_path / "parts", env=Obeying, steps=52)
    assert train(Obeying, algorithm, steps=52, out=tmp_path / "whole", **options).updates
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert elevon.load_policy(tmp_path / "whole")([0, 0]) in ARM


def test_a_worker_gets_the_same_actions():
    runs = [train("FrozenLake-v1", steps=60, workers=workers, out=None) for workers in (False, True)]  # keyed by action
    assert runs[0].returns == runs[1].returns != []


@pytest.mark.parametrize("space", [Discrete(4, start=2), NESTED])
@pytest.mark.parametrize("vector", [False, True])
def test_a_delay_sends_the_same_members_later(space, vector):
    def received(delay):
        envs = [Obeying(space), Obeying(space)]
        train(SyncVectorEnv([lambda: envs[0], lambda: envs[1]]) if vector else envs[1], steps=10, action_delay=delay)
        return envs[1].got[:5]

    prompt, late = received(0), received(2)
    idle = 2 if isinstance(space, Discrete) else ({"z": 0, "a": np.zeros((2, 2))}, np.zeros(2))
    np.testing.assert_equal(late, [idle, idle, *prompt[:3]])


@pytest.mark.parametrize("algorithm", ["idle", "ppo"])
def test_an_agent_gives_members_and_takes_them_back(algorithm):
    agent, env = elevon.Agent(Obeying.observation_space, ARM, tiny(algorithm)), Obeying()
    observation, _ = env.reset(seed=0)
    action = agent.act(observation)
    following, reward, *ending, _ = env.step(action)
    agent.observe(observation, action, reward, following, *ending)
    assert agent.steps == 1 and agent.act(following, explore=False) in ARM
    for wrong in (action | {"gear": 2}, action | {"gear": 0.5}, action | {"move": [0]}, {"gear": 0}, [0, 0, 0, 0]):
        with pytest.raises(EnvError, match=r"An action must be \{'gear': Choice\(-1 to 1\)"):
            agent.observe(following, wrong, 0, following, False, False)


def test_a_controller_is_scored_and_traced(tmp_path):
    env, gears = Obeying(), iter([-1, 1] * 4)

    def controller(observation):
        return {"move": [0.1, 5], "grip": [True], "gear": next(gears)}

    result = elevon.evaluate(controller, env, episodes=1, trace=tmp_path / "arm.csv")
    assert result.action_change == 0.25  # one of the four values changes at each step
    with (tmp_path / "arm.csv").open() as file:
        row = next(csv.DictReader(file))
    assert [float(row[name]) for name in row if name.startswith("action.")] == [-1, 1, 0.1, 2]
    with pytest.raises(EnvError, match=r"must return Choice\(0 to 1\), not 0.3"):
        elevon.evaluate(lambda observation: 0.3, "CartPole-v1")


@pytest.mark.parametrize("vector", [False, True])
def test_the_boxes_of_a_policy_are_clipped_to_a_narrower_env(vector):
    policy, narrow = train(Obeying, steps=1).policy, Dict(dict(ARM) | {"move": Box(1, 1.5, (2,))})
    env = SyncVectorEnv([lambda: Obeying(narrow)] * 2) if vector else Obeying(narrow)
    with pytest.warns(ElevonWarning, match="clipped"):
        assert elevon.evaluate(policy, env, episodes=2).lengths == [7, 7]


def test_recorded_data_may_have_several_boxes_but_no_choice(tmp_path):
    env, action = Obeying(Dict(lift=Box(0, 4, ()), move=MOVE)), {"lift": 1, "move": [2, -1]}
    elevon.evaluate(lambda observation: action, env, episodes=1, trace=(trace := tmp_path / "arm.csv"))
    arrays = {f"action.{name}": np.float32([value] * 8) for name, value in action.items()}
    arrays |= {"obs": np.zeros((8, 2)), "reward": np.zeros(8), "terminated": np.zeros(8)}
    for data in (trace, Recording("a dataset", arrays, np.array([8]))):
        stored = recorded_steps(read_data(data), train(env, steps=1).policy.spec).action
        assert stored.tolist().count([-0.5, 1, -0.5]) == 7
    with pytest.raises(SettingError, match="data needs actions that are Boxes"):
        train(Obeying, data=trace)


def test_settings_bound_the_boxes_alone():
    space = Tuple([Box(-np.inf, np.inf, (1,)), Discrete(5), Box(-np.inf, np.inf, (), np.float64)])
    with pytest.raises(EnvError, match="no real bound"):
        read_action_space(space)
    bounds = read_action_space(space, [-1], [2, 3])
    assert (bounds.low.tolist(), bounds.high.tolist()) == ([-1, 0, -1], [2, 4, 3])
    with pytest.raises(SettingError, match=r"Discrete\(5\) has none"):
        read_action_space(space[1], [0], [1])


@pytest.mark.parametrize(
    ("trained", "other"),
    [(Discrete(3), Discrete(4)), (Discrete(3), Discrete(3, start=1)), (MOVE, MultiBinary(2)), (MultiBinary(2), MOVE)],
)
def test_other_actions_do_not_fit(trained, other, tmp_path):
    run = train(Obeying(trained), steps=2, out=tmp_path)
    for use in (
        lambda env: elevon.evaluate(run.policy, env),
        lambda env: resume(tmp_path, env=env, steps=4),
        lambda env: train(env, steps=2, start_from=tmp_path),
    ):
        with pytest.raises(EnvError, match="does not fit this env: its actions are"):
            use(Obeying(other))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict(arm=Tuple([MOVE, Text(3)])), "Part 'arm.1' of the action is a Text space"),
        (Discrete(10**12), "more than 4,096 scores"),
        (Tuple([Discrete(2)] * 257), "more than 256 parts"),
        (Dict(), "empty"),
    ],
    ids=["text", "scores", "parts", "empty"],
)
def test_what_cannot_be_acted_in_is_refused(space, message):
    with pytest.raises(EnvError, match=message):
        train(Obeying(space), steps=1)


@pytest.mark.parametrize("fields", [[np.array(2), np.array(0), True], [np.array(0.0), np.array(2.0), True], [1]])
def test_a_damaged_choice_in_a_policy_file_is_refused(fields, tmp_path):
    train(Obeying(Discrete(3)), steps=1).policy.save(file := tmp_path / "policy.safetensors")
    tree = storage.load(file, "policy")
    tree["interface"]["bounds"]["parts"] = fields
    storage.save(file, "policy", tree)
    with pytest.raises(StorageError, match="damaged"):
        elevon.load_policy(file)


def test_auto_looks_further_ahead_only_where_all_is_choice():
    def n_step(space, **settings):
        return elevon.Agent(Obeying.observation_space, space, **settings).config.n_step

    assert n_step(Discrete(2)) > n_step(Tuple([Discrete(2), MOVE])) == n_step(Box(-1, 1, (3,)))
    assert n_step(Discrete(2), n_step=2) == 2
