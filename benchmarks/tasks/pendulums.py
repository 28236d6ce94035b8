"""Pendulum-v1 without its velocity, and with frames that cost next to nothing."""

from functools import cache

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from PIL import Image

SIDE, ANGLES, TORQUES = 64, 1440, 221
LARGEST_TORQUE, EPISODE_STEPS = 2.0, 200


def without_velocity() -> gymnasium.Env:
    space = gymnasium.spaces.Box(-1, 1, (2,))
    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), lambda obs: obs[:2], space)


def quickly_drawn(render_mode: str = "rgb_array") -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(QuicklyDrawn(render_mode), EPISODE_STEPS)


class QuicklyDrawn(PendulumEnv):
    """A frame is made of Pendulum-v1's own, shrunk to 64x64: one of the rod, and one of the torque's arrow."""

    def render(self) -> np.ndarray:
        rod = _rod(round(self.state[0] / (2 * np.pi) * ANGLES) % ANGLES)
        if self.last_u is None:
            return rod
        shade = _arrow(round((float(self.last_u) / LARGEST_TORQUE + 1) / 2 * (TORQUES - 1)))
        return (rod * shade + 0.5).astype(np.uint8)


@cache
def _rod(index: int) -> np.ndarray:
    return _real_frame(2 * np.pi * index / ANGLES, None)


@cache
def _arrow(index: int) -> np.ndarray:
    """The share of the light that the arrow lets through."""
    torque = np.linspace(-LARGEST_TORQUE, LARGEST_TORQUE, TORQUES)[index]
    return np.minimum((_without_rod(torque) + 1) / (_without_rod(0.0) + 1), 1)


def _without_rod(torque: float) -> np.ndarray:
    """On a white ground, the lighter of two frames has the rod of neither."""
    return np.maximum(_real_frame(0, torque), _real_frame(np.pi, torque)).astype(np.float32)


def _real_frame(angle: float, torque: float | None) -> np.ndarray:
    env = PendulumEnv("rgb_array")
    env.state = np.array([angle, 0])
    env.last_u = torque
    return np.asarray(Image.fromarray(env.render()).resize((SIDE, SIDE), Image.Resampling.BOX))
