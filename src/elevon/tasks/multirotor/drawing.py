"""A picture of one episode, from behind and above its target."""

import numpy as np
from PIL import Image, ImageDraw

from elevon.tasks.multirotor.physics import POSITION, ROTATION
from elevon.tasks.multirotor.task import TARGET_POSITION

WIDTH, HEIGHT, OVERSAMPLING = 480, 368, 2
SKY, GRID, SHADOW, TARGET = "#eef3f8", "#c9d3dd", "#a9b4c0", "#2fae66"
FRAME, FRONT, BACK = "#26303a", "#e4572e", "#2e7fe4"
SMALLEST_ARM = 0.12  # a smaller drone is magnified, to be seen at the distances that it flies
FLOOR, TILE = -0.8, 0.5

_CAMERA = np.array([-2.6, -0.9, 1.1])  # from the target
_AHEAD = -_CAMERA / np.linalg.norm(_CAMERA)
_RIGHT = np.cross(_AHEAD, [0, 0, 1]) / np.hypot(*_AHEAD[:2])
_AXES = np.array([_RIGHT, np.cross(_AHEAD, _RIGHT), _AHEAD])
_HUBS = np.array([[1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]]) / np.sqrt(2)
_ANGLES = np.linspace(0, 2 * np.pi, 25)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis=1)


def draw(episode: np.ndarray, arm: float) -> np.ndarray:
    target, arm = episode[TARGET_POSITION], max(arm, SMALLEST_ARM)
    image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), SKY)
    pen = ImageDraw.Draw(image)

    def line(points: np.ndarray, colour: str, width: int) -> None:
        seen = (points - target - _CAMERA) @ _AXES.T
        pixels = image.width * seen[:, :2] / np.maximum(seen[:, 2:], 0.1) + np.divide(image.size, 2)
        pen.line(pixels.ravel().tolist(), colour, width * OVERSAMPLING)

    below = np.array([*np.round(target[:2] / TILE) * TILE, target[2] + FLOOR])
    for across in np.arange(-2, 2.1, TILE):
        line(below + np.array([[-2, across, 0], [2, across, 0]]), GRID, 1)
        line(below + np.array([[across, -2, 0], [across, 2, 0]]), GRID, 1)
    centre, to_world = episode[POSITION], arm * episode[ROTATION].reshape(3, 3).T
    discs = [centre + (hub + 0.45 * _CIRCLE) @ to_world for hub in _HUBS]
    for disc in discs:
        line(np.column_stack([disc[:, :2], np.full(len(disc), below[2])]), SHADOW, 1)
    for axis in 0.06 * np.eye(3):
        line(np.array([target - axis, target + axis]), TARGET, 2)
    for hub, disc in zip(_HUBS, discs, strict=True):
        line(np.array([centre, centre + hub @ to_world]), FRAME, 3)
        line(disc, FRONT if hub[0] > 0 else BACK, 2)
    return np.array(image.reduce(OVERSAMPLING))
