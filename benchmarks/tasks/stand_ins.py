"""Envs with the spaces that the presets expect, which need neither MuJoCo nor a renderer."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

EPISODE_STEPS, SIDE = 48, 64


class Dot(gymnasium.Env):
    """A point to be steered to the origin."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space: gymnasium.Space[Any] = Box(-1, 1, (3,))
        self.action_space = Box(-1, 1, (3,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.position = np.clip(self.position + 0.1 * action, -1, 1)
        return self.observe(), -float(self.position @ self.position), False, False, {}

    def observe(self) -> Any:
        return self.position.copy()

    def render(self) -> np.ndarray:
        return self.picture(SIDE, SIDE)[..., None].repeat(3, axis=-1).astype(np.uint8) * 255

    def picture(self, rows: int, columns: int) -> np.ndarray:
        down = np.linspace(-1, 1, rows)[:, None] - self.position[0]
        across = np.linspace(-1, 1, columns) - self.position[1]
        return np.hypot(down, across) < 0.3 + 0.1 * self.position[2]


class WatchedDot(Dot):
    """With the drone course's spaces."""

    def __init__(self, resolution: tuple[int, int] = (72, 128)) -> None:
        super().__init__()
        self.resolution = tuple(resolution)
        self.observation_space = Dict(depth=Box(-1, 1, self.resolution), velocity=Box(-1, 1, (3,)))

    def observe(self) -> Any:
        return {"depth": self.picture(*self.resolution).astype(np.float32), "velocity": self.position.copy()}
