import ctypes.util
import os
import re
import subprocess
import sys

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from caps import capped
from PIL import Image, ImageSequence

import elevon
from elevon.cli import main
from elevon.reports import video

# Its picture has odd sides, and brightens by 20 with every step.
LAMP = """
import gymnasium, numpy as np

class Lamp(gymnasium.Env):
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 10}
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode=None, fault=""):
        self.render_mode, self.fault = render_mode, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.render_mode == "human":
            print("shown", self.steps)
        return np.float32([self.steps / 6]), float(action[0] + self.np_random.random()), False, self.steps == 6, {}

    def render(self):
        if self.fault != "blind":
            return np.full((15, 21 + self.steps * (self.fault == "grows"), 3), 20 * self.steps, np.uint8)
"""
BOX = gymnasium.spaces.Box(-1, 1, (1,))
TINY = {"hidden": (8,), "warmup_steps": 100, "eval_every": 12, "eval_episodes": 1, "progress": False}
ONE_EPISODE = [0, 20, 40, 60, 80, 100, 120]


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lamp.py").write_text(LAMP)
    elevon.Agent(BOX, BOX, "ddpg", buffer_size=1000, action_repeat=2).policy.save("policy.safetensors")
    return lambda *arguments: main(["play", ".", "--env", "lamp.py:Lamp", *arguments])


def read_mp4(path):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", f"file:{path}", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    decoded = subprocess.run(command, check=True, capture_output=True)
    width, height, fps = map(int, re.search(rb" (\d+)x(\d+)[, ].* (\d+) fps", decoded.stderr).groups())
    return fps, np.frombuffer(decoded.stdout, np.uint8).reshape(-1, height, width, 3)


def brightness(frames):
    return [int(frame[4, 4, 0]) for frame in frames]


def test_an_mp4_has_every_step_of_the_episodes_that_evaluate_scores(play, capsys):
    assert play("--video", "new/-a b:c%d.mp4", "--episodes", "2", "--seed", "3") == 0
    fps, frames = read_mp4("./new/-a b:c%d.mp4")
    assert fps == 10
    assert brightness(frames) == pytest.approx(ONE_EPISODE * 2, abs=4)
    assert str(elevon.evaluate(".", "lamp.py:Lamp", episodes=2, seed=3)) in capsys.readouterr().out


def test_a_gif_has_every_step(play):
    assert play("--video", "lamp.gif") == 0
    with Image.open("lamp.gif") as gif:
        assert gif.info["duration"] == 100
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    assert brightness(frames) == pytest.approx(ONE_EPISODE, abs=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--video", "old.avi"], ".mp4 or .gif"),
        (["--video", "lamp.py/a.mp4"], "Cannot write"),
        (["--video", "old.mp4", "--env-arg", "fault=blind"], "no picture"),
        (["--video", "old.mp4", "--env-arg", "fault=grows"], "one size"),
        (["--video", "old.mp4", "--episodes", "0"], "episodes must be"),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_video(arguments, message, play, tmp_path, capsys):
    (tmp_path / "old.mp4").write_text("old")
    assert play(*arguments) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "old.mp4").read_text() == "old"
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("name", ["old.mp4", "old.gif"])
def test_a_full_disk_keeps_the_old_video(name, tmp_path):
    (tmp_path / name).write_text("old")
    film = f"""
        import numpy, pathlib
        from elevon.reports.video import video_file
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with video_file(pathlib.Path({name!r}), 10) as show:
            for frame in numpy.random.default_rng(0).integers(256, size=(12, 64, 64, 3), dtype="uint8"):
                show(frame)
    """
    assert f"Cannot write {name}" in capped(film, folder=tmp_path, megabytes=4000)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_window_needs_a_display(play, monkeypatch, capsys):
    monkeypatch.setattr(video, "has_display", lambda: False)
    assert play() == 2
    assert "--video" in capsys.readouterr().err


def test_with_a_display_the_env_shows_itself(play, monkeypatch, capsys):
    monkeypatch.setenv("DISPLAY", "unused")
    assert play() == 0
    assert "shown 6" in capsys.readouterr().out


def test_a_policy_that_sees_pixels_gets_a_window_too(play, monkeypatch):
    import pygame

    pixels = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    elevon.Agent(pixels, BOX, "ddpg", buffer_size=1000, pixels=True, image_size=8).policy.save("policy.safetensors")
    shown = []
    monkeypatch.setattr(video, "has_display", lambda: True)
    monkeypatch.setattr(pygame.display, "flip", lambda: shown.append(pygame.display.get_surface().get_at((4, 4)).r))
    assert play() == 0
    assert shown == ONE_EPISODE


def test_training_records_each_evaluation_and_is_not_changed_by_it(play, tmp_path):
    recorded = elevon.train("lamp.py:Lamp", "ddpg", steps=24, out="run", record=True, **TINY)
    videos = sorted((tmp_path / "run/videos").iterdir())
    assert [path.name for path in videos] == ["step-000000012.mp4", "step-000000024.mp4"]
    assert brightness(read_mp4(videos[1])[1]) == pytest.approx(ONE_EPISODE, abs=4)
    assert recorded.returns == elevon.train("lamp.py:Lamp", "ddpg", steps=24, **TINY).returns


def test_a_run_that_cannot_be_recorded_is_refused_before_anything_is_written(play, tmp_path, monkeypatch):
    def refused(env, message, **settings):
        with pytest.raises(elevon.ElevonError, match=message):
            elevon.train(env, "ddpg", steps=24, out="run", record=True, **TINY | settings)
        assert not (tmp_path / "run").exists()

    refused("lamp.py:Lamp", "no picture", env_kwargs={"fault": "blind"})
    refused("lamp.py:Lamp", "eval_every", eval_every=0)
    refused(gymnasium.make("Pendulum-v1"), "copy of the env")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    refused("lamp.py:Lamp", r"\[video\]")


def film_the_drone(folder, prelude=""):
    """In a new process with no display, since MuJoCo chooses its renderer on import."""
    with gymnasium.make("elevon/DroneCourse-v0", resolution=(18, 32)) as env:
        elevon.Agent(env.observation_space, env.action_space, "ppo").policy.save(folder / "policy.safetensors")
    options = ["--env", "elevon/DroneCourse-v0", "--env-arg", "resolution=[18,32]", "--max-episode-steps", "2"]
    variables = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "MUJOCO_GL"}
    script = f"{prelude}\nimport sys, elevon.cli; sys.exit(elevon.cli.main())"
    command = [sys.executable, "-c", script, "play", ".", "--video", "drone.mp4", *options]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="there is no libOSMesa")
def test_the_drone_is_filmed_with_no_display(tmp_path):
    done = film_the_drone(tmp_path)
    assert done.returncode == 0, done.stderr
    first, _, last = read_mp4(tmp_path / "drone.mp4")[1]
    assert first.std() > 10
    assert np.abs(first.astype(int) - last).mean() > 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_a_missing_system_library_is_named(tmp_path):
    done = film_the_drone(tmp_path, "import ctypes.util; ctypes.util.find_library = lambda name: None")
    assert done.returncode == 2
    assert "apt install libosmesa6" in done.stderr and done.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["policy.safetensors"]
