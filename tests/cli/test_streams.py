"""What reaches standard output, and what happens when nobody reads it."""

import json
import os
import subprocess
import sys

import pytest
from sample_envs import Point, train

from elevon.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses libc, and the lack of a display")

# As a simulator does: from C, from Python, and at exit. pygame complains of the missing display, unless it is told.
CHATTY = """
import atexit, ctypes, gymnasium
printf = ctypes.CDLL(None).printf
printf(b"imported\\n")
atexit.register(printf, b"leaving\\n")

def make():
    print("building")
    return gymnasium.make("Pendulum-v1", render_mode="rgb_array")
"""


def run(arguments, folder, **options):
    hidden = ("DISPLAY", "SDL_", "XDG_RUNTIME")
    variables = {name: value for name, value in os.environ.items() if not any(part in name for part in hidden)}
    command = ["sh", "-c", f'"$0" -m elevon {arguments}', sys.executable]
    return subprocess.run(command, cwd=folder, env=variables, stderr=subprocess.PIPE, text=True, **options)


def test_json_is_alone_on_stdout_and_a_missing_display_makes_no_noise(tmp_path):
    train("Pendulum-v1", steps=2, pixels=True, image_size=8, out=tmp_path / "run")
    (tmp_path / "chatty.py").write_text(CHATTY)
    arguments = "evaluate run --env chatty.py:make --episodes 1 --max-episode-steps 2 --json"
    done = run(arguments, tmp_path, stdout=subprocess.PIPE)
    assert json.loads(done.stdout)["lengths"] == [2]
    assert sorted(done.stderr.split()) == ["building", "imported", "leaving"]


@pytest.mark.parametrize("closed_at_the_start", [False, True])
def test_a_command_needs_no_reader(closed_at_the_start, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = run("presets" + " >&-" * closed_at_the_start, tmp_path, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


class Talking(Point):
    def step(self, action):
        print("step", flush=True)
        return super().step(action)


def test_training_goes_on_when_its_reader_has_gone(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["train", f"{__file__}:Talking", "--steps", "30", "--preset", "ddpg", "--out", str(tmp_path)]) == 0
    assert (tmp_path / "policy.safetensors").exists()
