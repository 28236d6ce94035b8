"""The ways to name an env, and to see it."""

import importlib.util
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import sample_envs
from runs.records import assert_same_run
from sample_envs import Point, resume, train

import elevon
from elevon.cli import main
from elevon.envs.rendering import frame_rate
from elevon.errors import EnvError, SettingError

FILE = sample_envs.__file__


@pytest.fixture(scope="module")
def expected():
    return train(Point(length=4), steps=12).returns


@pytest.mark.parametrize("env", [Point, lambda length: Point(length), f"{FILE}:Point", "sample_envs:Point"])
def test_every_recipe_builds_the_same_env(env, expected):
    assert train(env, steps=12, env_kwargs={"length": 4}).returns == expected


def test_a_module_may_register_an_id_and_a_file_may_import_its_neighbour(expected, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "neighbouring_lengths.py").write_text("LENGTH = 4")
    (tmp_path / "my envs.py").write_text(
        "import gymnasium, neighbouring_lengths\n"
        "gymnasium.register('Mine-v0', 'sample_envs:Point', max_episode_steps=neighbouring_lengths.LENGTH)"
    )
    assert train(f"{tmp_path}/my envs.py:Mine-v0", steps=12).returns == expected
    del gymnasium.registry["Mine-v0"]


def test_workers_give_the_run_that_local_envs_give(tmp_path):
    for workers in (False, True):
        train(lambda: Point(length=4), steps=30, n_envs=2, workers=workers, out=tmp_path / str(workers))
    assert_same_run(tmp_path / "False", tmp_path / "True")


def test_an_id_that_the_script_registered_reaches_workers(expected, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Mine", lambda: Point(), raising=False)
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", "__main__:Mine", max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    assert train("Mine-v0", steps=12, workers=True).returns == expected


def test_a_function_may_make_a_vector_env():
    run = train(lambda: gymnasium.make_vec("Pendulum-v1", 2), steps=20, eval_every=20, eval_episodes=2)
    assert (run.config.n_envs, run.evaluation.lengths) == (2, [200, 200])


def test_no_stored_file_makes_elevon_import_code(tmp_path):
    file, marker = tmp_path / "env.py", tmp_path / "imported"
    file.write_text("from sample_envs import Point")
    train(f"{file}:Point", steps=5, out=tmp_path / "run")
    file.write_text(f"from sample_envs import Point\nopen({str(marker)!r}, 'w').close()")
    for use in (resume, elevon.evaluate):
        with pytest.raises(EnvError, match=f"--env {file}:Point"):
            use(tmp_path / "run")
    with pytest.raises(EnvError, match=f"elevon train {file}:Point"):
        elevon.train(None, config=tmp_path / "run/config.toml")
    assert not marker.exists()


def test_evaluate_rebuilds_the_env_with_its_arguments(tmp_path):
    run = train("Pendulum-v1", steps=5, env_kwargs={"g": 2.0}, max_episode_steps=7, out=tmp_path)
    by_hand = gymnasium.make("Pendulum-v1", g=2.0, max_episode_steps=7)
    assert elevon.evaluate(tmp_path, episodes=2) == elevon.evaluate(run.policy, by_hand, episodes=2)
    assert elevon.evaluate(tmp_path, episodes=2) != elevon.evaluate(tmp_path, episodes=2, env_kwargs={"g": 9.0})


needs_dm_control = pytest.mark.skipif(not importlib.util.find_spec("dm_control"), reason="dm_control is not installed")


@needs_dm_control
def test_a_dm_control_id_trains_and_resumes(tmp_path):
    env, settings = "dm_control/cartpole-swingup-v0", {"max_episode_steps": 8}
    train(env, steps=20, out=tmp_path / "whole", **settings)
    train(env, steps=11, out=tmp_path / "parts", **settings)
    resume(tmp_path / "parts", steps=20)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@needs_dm_control
def test_dm_control_is_seen_through_its_tasks_camera_and_filmed_at_its_control_rate(tmp_path, monkeypatch):
    train("dm_control/walker-walk-v0", steps=1)  # so that Elevon is the first to import it
    cameras, sizes = [], {}
    picture = np.zeros((8, 8, 3), np.uint8)

    def render(_, height=240, width=320, camera_id=-1):
        cameras.append(camera_id)
        sizes[camera_id] = height, width
        return picture

    monkeypatch.setattr("dm_control.mujoco.Physics.render", render)

    def camera_of(**settings):
        train("dm_control/walker-walk-v0", steps=1, pixels=True, **settings)
        return cameras[-1]

    assert (camera_of(), camera_of(env_kwargs={"render_kwargs": {"camera_id": 1}})) == (0, 1)
    earlier = train(
        "dm_control/walker-walk-v0", steps=1, pixels=True, max_episode_steps=1, camera=-1, out=tmp_path / "free"
    )
    cameras.clear()
    assert main(["play", str(earlier.out), "--video", str(tmp_path / "walker.gif")]) == 0
    assert set(cameras) == {-1}
    assert sizes == {0: (128, 128), 1: (240, 320), -1: (240, 320)}
    assert frame_rate(gymnasium.make("dm_control/walker-walk-v0")) == 40


def test_pixels_replace_the_observation_and_travel_with_the_policy(tmp_path):
    settings = {"pixels": True, "image_size": 16, "action_repeat": 2, "stack_repeats": True, "max_episode_steps": 5}
    run = train("Pendulum-v1", steps=4, out=tmp_path, **settings)
    frames = run._learner.buffer.frames["obs"]
    assert frames.shape[1:] == (2, 16, 16, 3) and frames.dtype == np.uint8 and frames[:4].std() > 10
    assert elevon.evaluate(tmp_path, episodes=1).lengths == [3]


_TWO_MUJOCO_ENVS = """
import numpy as np
from elevon.envs.source import Source
from elevon.settings.tables import EnvSettings, ObservationSettings

def host(name):
    return Source(name, EnvSettings(), ObservationSettings(pixels=True)).single()

first, other = host("InvertedPendulum-v5"), host("Reacher-v5")
frame = first.reset(0)
assert frame.shape == (64, 64, 3) and frame.std() > 5
other.reset(0)
assert np.array_equal(first.reset(0), frame)
other.close()
assert np.array_equal(first.reset(0), frame)
first.close()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_mujoco_renders_without_a_display_and_beside_another_env():
    headless = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "_GL" not in key}
    done = subprocess.run([sys.executable, "-c", _TWO_MUJOCO_ENVS], env=headless, capture_output=True, text=True)
    if "libOSMesa, which is missing" in done.stderr:
        pytest.skip("libOSMesa is not installed")
    assert done.returncode == 0, done.stderr


def test_pixels_need_an_env_that_draws():
    with pytest.raises(EnvError, match="render_mode='rgb_array'"):
        train(Point, steps=3, pixels=True)


def test_render_shows_only_the_first_training_env(monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    built = []

    class Shown(Point):
        def __init__(self):
            super().__init__()
            built.append(self)

        def render(self):
            self.log.append(("render", None))

    train(Shown, steps=8, n_envs=2, render=True, eval_every=8, eval_episodes=1)
    assert [len(env.calls("render")) for env in built] == [4, 0, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_render_without_a_display_points_to_record(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SettingError, match=r"needs a display.*record"):
        train("Pendulum-v1", steps=3, render=True)
