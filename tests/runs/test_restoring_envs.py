"""Putting an env back mid-episode, by replay or from its own state."""

import gymnasium
import numpy as np
import pytest
from runs.records import assert_same_run, checkpoint
from sample_envs import Point, Troubled, resume, train
from sample_envs import Saving as Curriculum

import elevon
from elevon.envs import restoring
from elevon.errors import EnvError

pytestmark = pytest.mark.filterwarnings("error::elevon.ElevonWarning", "ignore:The budget ended")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_replay_sends_the_seed_and_the_very_actions(dtype, tmp_path, capsys):
    first, second = Point(), Point()
    first.action_space = second.action_space = gymnasium.spaces.Box(-9, 9, (2,), dtype)
    train(first, steps=17, out=tmp_path)
    elevon.resume(tmp_path, env=second)
    assert second.calls("reset") == first.calls("reset")[1:]
    np.testing.assert_array_equal(np.array(second.calls("step")), np.array(first.calls("step")[11:]), strict=True)
    assert "Env 0: replay matched over 6 steps." in capsys.readouterr().out


@pytest.mark.parametrize(
    "change",
    [
        lambda outcome: (outcome[0] + 1e-6, *outcome[1:]),
        lambda outcome: (outcome[0] * np.nan, *outcome[1:]),
        lambda outcome: (outcome[0], outcome[1] + 1e-12, *outcome[2:]),
        lambda outcome: (*outcome[:2], True, False, {}),
        lambda outcome: (*outcome[:2], False, True, {}),
    ],
    ids=["observation", "nan", "reward", "terminated", "truncated"],
)
def test_replay_stops_at_the_first_difference(change, tmp_path):
    train(Point, steps=17, out=tmp_path)
    robot = Troubled(3, change)
    with pytest.warns(elevon.ElevonWarning, match="differed at step 3 of 6, so it starts a fresh episode"):
        run = resume(tmp_path, env=robot, steps=19)
    assert [name for name, _ in robot.log] == ["reset", "step", "step", "step", "reset", "step", "step"]
    assert (run.steps, len(run.returns)) == (19, 1)


def test_a_robot_that_starts_elsewhere_gets_no_old_action_and_keeps_what_was_learnt(tmp_path):
    class Robot(Point):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=7)

    train(Point, "ddpg", steps=40, out=tmp_path)
    before, robot = checkpoint(tmp_path)["learner"], Robot()
    with pytest.warns(elevon.ElevonWarning, match="differed at the reset"):
        resume(tmp_path, env=robot)
    assert not robot.calls("step")
    np.testing.assert_equal(checkpoint(tmp_path)["learner"], before)


def test_a_stop_straight_after_a_reset_resumes(tmp_path):
    train(Point, steps=30, out=tmp_path / "whole")
    with pytest.raises(ZeroDivisionError):
        train(Troubled(12, lambda outcome: 1 / 0), steps=30, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=Point)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_an_episode_longer_than_the_action_log_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(restoring, "ACTION_LOG_LIMIT", 5)
    train(Point, steps=8, out=tmp_path)
    with pytest.warns(elevon.ElevonWarning, match="longer than the action log"):
        assert resume(tmp_path, env=Point, steps=20).steps == 20


def test_a_vector_env_starts_afresh(tmp_path):
    train(gymnasium.vector.SyncVectorEnv([Point] * 2), steps=8, out=tmp_path)
    with pytest.warns(elevon.ElevonWarning, match="a vector env cannot be put back.*without state_dict"):
        assert resume(tmp_path, env=gymnasium.vector.SyncVectorEnv([Point] * 2), steps=20).steps == 20
    with pytest.raises(elevon.ElevonError, match="n_envs is 2, but the vector env has 3"):
        resume(tmp_path, env=gymnasium.vector.SyncVectorEnv([Point] * 3))


class GrowingReward(gymnasium.Wrapper):
    """Keeps only its own state, and not that of the env inside it."""

    episodes = 0

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.episodes += truncated
        return observation, reward + self.episodes, terminated, truncated, info

    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]


@pytest.mark.parametrize("stop", [22, 25])
@pytest.mark.parametrize(
    "make",
    [
        Curriculum,
        lambda: gymnasium.wrappers.TimeLimit(gymnasium.wrappers.OrderEnforcing(Curriculum()), 7),
        lambda: GrowingReward(Curriculum()),
        lambda: GrowingReward(Point()),
    ],
    ids=["env", "time-limited", "env-and-wrapper", "wrapper-alone"],
)
def test_a_curriculum_survives(make, stop, tmp_path):
    train(make, steps=60, out=tmp_path / "whole")
    train(make, steps=stop, out=tmp_path / "parts")
    resume(tmp_path / "parts", env=make)  # a resume that takes no step must keep the state too
    resume(tmp_path / "parts", env=make, steps=60)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_an_env_with_its_own_state_is_not_driven(tmp_path):
    train(Curriculum, steps=25, out=tmp_path)
    resume(tmp_path, env=(env := Curriculum()))
    assert not env.calls("step") and env.age == 3


def test_an_env_too_broken_to_give_its_state_is_saved_with_the_last_one(tmp_path):
    class Unplugged(Curriculum):
        def step(self, action):
            if self.total_steps == 27:
                del self.position
            return super().step(action)

    with pytest.raises(AttributeError):
        train(Unplugged, steps=60, out=tmp_path, checkpoint_every=25)
    with pytest.warns(elevon.ElevonWarning, match="its last step failed"):
        run = resume(tmp_path, env=(env := Curriculum()), steps=27)
    assert run.steps == 27 and env.gain == pytest.approx(0.5 * 0.9**3)


def test_a_state_that_is_not_plain_data_is_refused_at_once(tmp_path):
    class Careless(Curriculum):
        def state_dict(self):
            return {"generator": self.np_random}

    with pytest.raises(EnvError, match=r"state_dict\(\) is not plain data. Cannot store a Generator"):
        train(env := Careless(), steps=500, out=tmp_path)
    assert env.total_steps <= 1


def test_another_task_is_refused(tmp_path):
    train("Pendulum-v1", steps=5, out=tmp_path)
    with pytest.raises(EnvError, match="does not fit this env"):
        resume(tmp_path, env=Point)
