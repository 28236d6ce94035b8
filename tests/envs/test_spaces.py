"""Observation spaces of every shape, through training, saving and loading."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from runs.records import assert_same_run
from sample_envs import Point, resume, train

import elevon
from elevon.errors import EnvError, SettingError
from elevon.spaces import observations
from elevon.spaces.observations import read_space

KEYS = ["a", "b", "a.b", "0", "", "état", "with space", "obs"]


class Sampled(gymnasium.Env):
    """Observes samples of any space."""

    def __init__(self, observation_space, action_space=Point.action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.age = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action.shape == self.action_space.shape and action.dtype == self.action_space.dtype
        self.age += 1
        return self.observation_space.sample(), float(action.sum()), self.age == 5, False, {}


def some_space(chance, depth):
    kind = chance.integers(2) if depth == 3 else chance.integers(0 if depth else 2, 8)
    if kind < 2:
        parts = [some_space(chance, depth - 1) for _ in range(chance.integers(1, 4))]
        keys = map(str, chance.permutation(KEYS))
        return spaces.Tuple(parts) if kind else spaces.Dict(dict(zip(keys, parts, strict=False)))
    shape = tuple(chance.integers(1, 4, chance.integers(3)).tolist())
    return [
        spaces.Box(-5, 5, shape, [np.float32, np.float64, np.int32][chance.integers(3)]),
        spaces.Box(0, 255, [(8, 8), (9, 8, 3), (2, 8, 10), (2, 8, 8, 3)][chance.integers(4)], np.uint8),
        spaces.Box(0, 30, (12, 14)),
        spaces.Discrete(chance.integers(1, 5), start=chance.integers(-2, 3)),
        spaces.MultiDiscrete(chance.integers(1, 4, shape or 2)),
        spaces.MultiBinary(shape or 3),
    ][kind - 2]


@pytest.mark.parametrize("seed", range(16))
def test_generated_spaces_train_resume_save_and_load(seed, tmp_path):
    chance = np.random.default_rng(seed)
    actions = spaces.Box(-2, 3, [(), (1,), (2, 2)][seed % 3], [np.float32, np.float64][seed % 2])
    env = Sampled(some_space(chance, 3), actions)
    algorithm = ("ddpg", "sac", "ppo")[seed] if seed < 3 else "idle"  # each one that learns costs a compilation
    settings = {"history": int(chance.integers(1, 4))}
    run = train(env, algorithm, steps=29, out=tmp_path / "whole", **settings)
    train(env, algorithm, steps=13, out=tmp_path / "parts", **settings)
    resume(tmp_path / "parts", env=env, steps=29)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    loaded, samples = elevon.load_policy(tmp_path / "whole"), [env.observation_space.sample() for _ in range(4)]
    np.testing.assert_array_equal(list(map(loaded, samples)), list(map(run.policy, samples)), strict=True)
    assert elevon.evaluate(loaded, env, episodes=1).lengths == [5]


@pytest.mark.parametrize("second", [spaces.Dict(), spaces.Dict(x=spaces.Discrete(2))])
@pytest.mark.parametrize("old_reset", [False, True])
def test_a_pair_that_ends_in_a_dict_is_not_taken_for_an_info(second, old_reset):
    class Paired(Sampled):
        def reset(self, *, seed=None):
            observation, _ = super().reset(seed=seed)
            return observation if old_reset else (observation, {"x": 1})

    assert train(Paired(spaces.Tuple((Point.observation_space, second))), steps=7).steps == 7


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((64, 64), np.uint8, "hw"),
        ((64, 64, 3), np.uint8, "hwc"),
        ((3, 64, 64), np.uint8, "chw"),
        ((4, 64, 64, 3), np.uint8, "chwc"),
        ((16, 16, 3), np.uint8, "hwc"),
        ((72, 128), np.float32, "hw"),
    ],
)
def test_images_get_the_image_encoder_and_the_run_says_so(shape, dtype, axes, capsys):
    elevon.train(Sampled(spaces.Box(0, 255, shape, dtype)), "ddpg", steps=2, eval_every=0, pixels=False)
    printed = capsys.readouterr().out
    assert f"image {'x'.join(map(str, shape))} ({axes}, {dtype.__name__})" in printed
    assert "encoder  conv" in printed


def test_read_as_overrides_how_a_leaf_is_read():
    space = spaces.Dict(grid=spaces.Box(0, 1, (20, 20)), tiny=spaces.Box(0, 1, (3, 4, 4)))
    assert [leaf.axes for leaf in read_space(space)] == ["hw", ""]
    assert [leaf.axes for leaf in read_space(space, {"grid": "vector", "tiny": "chw"})] == ["", "chw"]
    with pytest.raises(SettingError, match="Did you mean 'grid'"):
        read_space(space, {"gird": "vector"})
    with pytest.raises(SettingError, match="one letter for each axis"):
        read_space(space, {"tiny": "hw"})


def test_an_unsupported_leaf_is_named_by_its_path():
    with pytest.raises(EnvError, match=r"Leaf 'arm.1' of the observation is a Text space"):
        train(Sampled(spaces.Dict(arm=spaces.Tuple((spaces.Discrete(2), spaces.Text(5))))), steps=1)


def test_nesting_works_up_to_its_limit_and_is_refused_past_it(tmp_path):
    space = Point.observation_space
    for _ in range(observations.MAX_NESTING):
        space = spaces.Dict(inner=space)
    train(Sampled(space), steps=3, out=tmp_path)
    assert elevon.load_policy(tmp_path)(space.sample()).shape == (2,)
    with pytest.raises(EnvError, match="more than 32 deep"):
        train(Sampled(spaces.Dict(inner=space)), steps=3)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Tuple([spaces.Discrete(2)] * (observations.MAX_LEAVES + 1)), "more than 4096 leaves"),
        (spaces.Discrete(10**12), "limit"),
        (spaces.Dict(), "empty"),
    ],
    ids=["leaves", "classes", "empty"],
)
def test_a_space_past_a_limit_is_refused(space, message):
    with pytest.raises(elevon.ElevonError, match=message):
        train(Sampled(space), steps=1)


def test_a_buffer_that_would_outgrow_memory_is_refused_only_if_the_run_would_fill_it(tmp_path):
    env = Sampled(spaces.Box(0, 255, (84, 84, 3), np.uint8))
    with pytest.raises(SettingError, match=r"would take 21,18\d\.\d GB.*Lower buffer_size to"):
        train(env, steps=1e9, buffer_size=1e9, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert train(env, steps=3, buffer_size=1e9).steps == 3
