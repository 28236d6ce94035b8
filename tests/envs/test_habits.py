"""Envs that bend Gymnasium's contract in common ways."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from runs.records import assert_same_run
from sample_envs import Point, Saving, resume, train

import elevon
from elevon.errors import EnvError

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning")


@pytest.fixture
def register(monkeypatch):
    def as_id(env, name="Mine-v0", **options):
        monkeypatch.setitem(gymnasium.registry, name, gymnasium.envs.registration.EnvSpec(name, env, **options))
        return name

    return as_id


class Unseeded(Point):
    def reset(self):
        return super().reset()


class Optionless(Point):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class OldWrapper(gymnasium.Wrapper):
    def reset(self):
        return self.env.reset()


@pytest.mark.parametrize("env", [Unseeded, Optionless, lambda: OldWrapper(Point())], ids=["seed", "options", "wrapper"])
def test_a_registered_env_whose_reset_takes_less_is_seeded_all_the_same(env, register):
    assert train(register(env, max_episode_steps=50), steps=25).returns == train(Point, steps=25).returns


def test_a_registered_env_with_four_values_is_told_the_cure(register):
    class Old(Point):
        def step(self, action):
            return self.observe(), 0.0, False, {}

    with pytest.raises(EnvError, match="name the env's class instead of its id"):
        train(register(Old, max_episode_steps=50), steps=5)


def test_a_package_that_breaks_by_itself_is_named_with_the_versions_here(register, tmp_path, monkeypatch):
    for folder, module in (("site-packages", "published_robot"), ("project", "own_robot")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{module}.py").write_text("def make():\n    assert False")
        monkeypatch.syspath_prepend(tmp_path / folder)
    with pytest.raises(EnvError, match=rf"published_robot.py, line 2.*gymnasium {gymnasium.__version__}.*upgrade it"):
        train(register("published_robot:make"), steps=1)
    with pytest.raises(AssertionError):
        train(register("own_robot:make"), steps=1)


class Levels(Point):
    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 100
        return super().reset(seed=seed)


def test_an_env_that_refuses_its_seed_trains_without():
    with pytest.warns(elevon.ElevonWarning, match="AssertionError.*--no-seed-episodes") as caught:
        train(env := Levels(), steps=30)
    assert env.calls("reset") == [None] * 3 and len(caught) == 1


def test_a_reset_that_fails_whatever_the_seed_raises_its_own_error():
    class Broken(Point):
        def reset(self, *, seed=None, options=None):
            raise ValueError(f"no port, seed {seed is not None}")

    with pytest.raises(ValueError, match="no port, seed True"):
        train(Broken, steps=3)


def test_seeding_can_be_turned_off_for_good(tmp_path):
    run = train(env := Levels(), steps=22, seed_episodes=False, eval_every=11, eval_episodes=1, out=tmp_path)
    resume(tmp_path, env=env, steps=33)
    elevon.evaluate(run.policy, env, episodes=1)
    train(vector := SyncVectorEnv([Levels]), steps=3, seed_episodes=False)
    assert set(env.calls("reset") + vector.envs[0].calls("reset")) == {None}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_wrappers_of_envs_in_other_processes_are_listed():
    def make():
        return wrappers.FrameStackObservation(wrappers.ClipReward(wrappers.TimeLimit(Point(), 7), -9, 9), 2)

    assert train(lambda: AsyncVectorEnv([make]), steps=3).policy.wrappers == ("FrameStackObservation",)


class Reporting(Point):
    def __init__(self, **info):
        super().__init__(length=2)
        self.info = info

    def step(self, action):
        return *super().step(action)[:4], self.info


@pytest.mark.parametrize(
    ("info", "rate"),
    [
        ({"success": 1.0}, 1),
        ({"success": np.False_}, 0),
        ({"success": True, "is_success": False}, 0),
        ({"success": "maybe"}, None),
        ({"success": np.ones(3)}, None),
        ({"success": 0.4}, None),
    ],
)
def test_success_is_read_under_either_name(info, rate):
    assert train(partial(Reporting, **info), steps=2, eval_every=2).evaluation.success_rate == rate


def test_a_success_rate_comes_with_its_count():
    assert str(elevon.Evaluation([1.0] * 5, [1] * 5, 0.6)).endswith("success 60% (3 of 5)")


class Lagging(gymnasium.ActionWrapper):
    def reset(self, **arguments):
        self.last = 0
        return super().reset(**arguments)

    def action(self, action):
        self.last = (self.last + action) / 2
        return self.last


STACK = partial(wrappers.FrameStackObservation, stack_size=3)


@pytest.mark.parametrize(("wrap", "stop"), [(STACK, 4), (STACK, 22), (STACK, 25), (Lagging, 4), (Lagging, 25)])
def test_an_env_that_saves_itself_resumes_exactly_under_a_wrapper_that_does_not(wrap, stop, tmp_path):
    def make():
        return wrap(Saving())

    train(make, steps=40, out=tmp_path / "whole")
    train(make, steps=stop, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=make)
    resume(tmp_path / "parts", env=make, steps=40)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


class Drifting(gymnasium.ObservationWrapper):
    offset = 0

    def observation(self, observation):
        self.offset += 1
        return observation + self.offset


@pytest.mark.parametrize(("stop", "message"), [(25, "replay differed"), (22, "Drifting holds state")])
def test_a_wrapper_that_remembers_earlier_episodes_makes_the_resume_say_so(stop, message, tmp_path):
    train(Drifting(Saving()), steps=stop, out=tmp_path)
    with pytest.warns(elevon.ElevonWarning, match=message):
        resume(tmp_path, env=Drifting(Saving()))


def test_a_wrapper_without_state_needs_no_replay(tmp_path):
    train(wrappers.RescaleAction(Saving(), 0, 1), steps=25, out=tmp_path)
    resume(tmp_path, env=wrappers.RescaleAction(env := Saving(), 0, 1))
    assert not env.calls("step") and env.age == 3


class Filmed(Point):
    observation_space = spaces.Dict(camera=spaces.Box(0, 255, (8, 8, 3), np.uint8))

    def __init__(self, value=np.uint8(7)):  # noqa: B008
        super().__init__()
        self.value = value

    def observe(self):
        return {"camera": self.render()}

    def render(self):
        return np.full((8, 8, 3), self.value)


@pytest.mark.parametrize("value", [0.6, np.float32("nan"), -0.5, 300.0, 1023, -3])
def test_an_image_that_does_not_hold_bytes_is_refused_wherever_it_enters(value):
    message = f"'camera' must be an image of uint8.* it is {np.asarray(value).dtype}"
    with pytest.raises(EnvError, match=message):
        train(Filmed(value), steps=2)
    with pytest.raises(EnvError, match=message):
        train(Filmed, steps=2).policy(Filmed(value).observe())
    with pytest.raises(EnvError, match=r"render\(\) must be an image of uint8"):
        train(Filmed(value), steps=2, pixels=True)


@pytest.mark.parametrize("value", [0.0, 1.0, 127.6, 255.0, 200])
def test_other_types_that_hold_bytes_work(value):
    policy = train(Filmed, steps=2).policy
    np.testing.assert_array_equal(policy(Filmed(value).observe()), policy(Filmed(np.uint8(value)).observe()))


def test_bytes_where_floats_up_to_one_are_expected_are_refused():
    env = Filmed()
    env.observation_space = spaces.Dict(camera=spaces.Box(0, 1, (8, 8, 3)))
    policy = elevon.Agent(env.observation_space, env.action_space, "ddpg").policy
    for use in (lambda: train(env, steps=2), lambda: policy(env.observe())):
        with pytest.raises(EnvError, match=r"'camera' is an image of floats.* comes as uint8"):
            use()


def test_an_envs_file_is_found_again_after_it_has_left_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "assets").mkdir()
    (tmp_path / "mover.py").write_text(
        f"import os, sample_envs\ndef make():\n os.chdir({str(tmp_path / 'assets')!r})\n return sample_envs.Point()"
    )
    assert train("mover.py:make", steps=4, n_envs=2, eval_every=4, eval_episodes=1).evaluation.lengths == [11]
