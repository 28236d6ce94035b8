"""A user's project: an env's file, a module that it imports, and a data file that it names."""

import os
import signal
import time

import numpy as np

import elevon

ENV = "target.py:Target"
TINY = {"steps": 96, "hidden": 8, "batch_size": 8, "warmup_steps": 32, "random_steps": 32, "eval_episodes": 1}
TINY_FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]

_TARGET = """
import json, os, time
from pathlib import Path

import gymnasium
import numpy as np

from rewards import closeness


class Target(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, fault=""):
        self.goal = json.loads((Path(__file__).parent / "data/goal.json").read_text())
        self.fault, self.steps = fault, 0
        if fault == "wander":
            os.chdir(Path(__file__).parent / "data")

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        self.steps, self.left = self.steps + 1, self.left - 1
        if self.fault == "raise":
            raise RuntimeError("the rotor came off")
        if self.fault == "crash":
            os._exit(7)
        # Past step 70 the env all but stops, and says so, so that a test can act in the middle of the run.
        if self.steps > 70 and "LINGER_IN" in os.environ and Path(os.environ["LINGER_IN"]).is_dir():
            Path(os.environ["LINGER_IN"], str(os.getpid())).touch()
            time.sleep(1)
        reward = closeness(float(action[0]), self.goal)
        observation = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return observation, reward, False, not self.left, {"is_success": reward > -0.5}
"""


def write_project(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "data/goal.json").write_text("0.3")
    (folder / "rewards.py").write_text("def closeness(action, goal):\n    return -abs(action - goal)\n")
    (folder / "target.py").write_text(_TARGET)
    return folder


def lingering(folder, count, command):
    """The ids of the runs' processes, once `count` of them are in the middle of training."""
    deadline = time.monotonic() + 180
    while len(ids := [int(path.name) for path in folder.iterdir()]) < count:
        assert command.poll() is None, command.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return ids


def press_ctrl_c(command):
    """A terminal signals the whole group, so the command must lead its own."""
    os.killpg(command.pid, signal.SIGINT)


def same_weights(one, other):
    first, second = (elevon.load_policy(folder).weights for folder in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)
