"""Drawn spaces, nested, constant, huge, tiny and of every type, through training, a resume and both exports."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from runs.records import assert_same_run
from sample_envs import resume, train

import elevon

STOP, TOTAL = 29, 52
ALGORITHMS = ("ddpg", "sac", "ppo")
FLOATS = ("f2", "f4", "f8")
TYPES = (*FLOATS, "f4", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?")
SHAPES = ((), (1,), (3,), (2, 1), (2, 3), (0,), (9, 8, 1), (2, 8, 8))


def pick(generator, options):
    return options[generator.integers(len(options))]


def draw_box(generator, shapes, largest):
    """Each value has a size of its own, and some are constant, at zero or elsewhere."""
    dtype, shape = np.dtype(pick(generator, TYPES)), pick(generator, shapes)
    if dtype.kind == "f":
        bottom, top = -min(float(np.finfo(dtype).max) / 4, largest), min(float(np.finfo(dtype).max) / 4, largest)
    else:
        bottom, top = (0, 1) if dtype.kind == "b" else (max(np.iinfo(dtype).min, -1e15), min(np.iinfo(dtype).max, 1e15))
    centre = generator.choice([0, 0, 0, 1, -1e3, 1e9, top], shape)
    reach = generator.choice([0, 1e-30, 1e-6, 1, 1, 100, top], shape)
    low, high = (np.array(np.clip(centre + side * reach, bottom, top)).astype(dtype) for side in (-1, 1))
    return spaces.Box(low, high, shape, dtype.type)


def draw_space(generator, depth=0):
    match pick(generator, ["dict", "tuple"] if not depth else ["box"] * 5 + ["category"] * 2 + ["dict"] * (depth < 3)):
        case "dict":
            keys = generator.permutation(["a", "a.b", "b", "action", "é ß"])[: generator.integers(2, 5)].tolist()
            return spaces.Dict({key: draw_space(generator, depth + 1) for key in keys})
        case "tuple":
            return spaces.Tuple(draw_space(generator, depth + 1) for _ in range(generator.integers(2, 5)))
        case "category":
            categories = spaces.Discrete(1), spaces.Discrete(4, start=-2), spaces.MultiDiscrete([[2], [3]])
            return pick(generator, [*categories, spaces.MultiBinary(2)])
    return draw_box(generator, SHAPES, 1e37)


class Drawn(gymnasium.Env):
    def __init__(self, draw):
        generator = np.random.default_rng(draw)
        self.observation_space, self.action_space = draw_space(generator), draw_box(generator, SHAPES[:5], 1e20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action)), action
        reward = np.mean(action > self.action_space.low / 2 + self.action_space.high / 2)
        return self.observation_space.sample(), float(reward), self.np_random.random() < 0.1, False, {}


@pytest.mark.filterwarnings("ignore:The env.s action bounds reach")
@pytest.mark.parametrize("draw", range(3))
def test_a_drawn_space_trains_resumes_and_exports(draw, tmp_path):
    options = {"env_kwargs": {"draw": draw}, "history": 1 + draw % 2}
    algorithm = ALGORITHMS[draw % len(ALGORITHMS)]
    train(Drawn, algorithm, steps=STOP, out=tmp_path / "resumed", **options)
    resume(tmp_path / "resumed", env=Drawn, steps=TOTAL)
    run = train(Drawn, algorithm, steps=TOTAL, out=tmp_path / "whole", **options)
    assert run.updates
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    env = Drawn(draw)
    observation, _ = env.reset(seed=0)
    np.testing.assert_array_equal(elevon.load_policy(tmp_path / "resumed")(observation), run.policy(observation))
    for name in ("policy.onnx", "policy.c"):
        elevon.export(tmp_path / "resumed", tmp_path / name)  # which compares, and raises past 1e-4
