"""Where the drone course's obstacles stand. Each is built around an opening, so every layout can be flown."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

CHECKPOINTS = (7.0, 17.0, 27.5, 45.0, 57.0)
HALF_WIDTH, CEILING = 4.0, 5.0

COLUMN_ROWS, COLUMNS_PER_ROW, COLUMN_GAP = (10.0, 15.0), 3, 2.6
BAR_ROWS, BARS_PER_ROW, BAR_GAP, BAR_RADIUS = (20.5, 25.0), 3, 2.0, 0.25
WINDOW_WIDTH, WINDOW_HEIGHT = 2.4, 2.2
CURVE_PANELS = 6
HALF_THICKNESS = 0.15

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Obstacle:
    """A box or a cylinder along its own z axis, given by the half sizes of the box around it.

    It reaches from floor to ceiling or from wall to wall: the depth camera relies on that.
    """

    kind: Literal["column", "bar", "jamb", "sill", "curve"]
    centre: Point
    half_size: Point
    orientation: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)


@dataclass
class Layout:
    """One episode's course. Every layout has the same kinds of obstacle in the same order."""

    start: Point
    obstacles: list[Obstacle] = field(default_factory=list)
    openings: list[Point] = field(default_factory=list)
    """The middle of a way through each row of obstacles, in the order of flight."""


def draw_layout(rng: np.random.Generator) -> Layout:
    layout = Layout(start=(rng.uniform(-1, 1), 0.0, CEILING / 2 + rng.uniform(-0.5, 0.5)))
    for y in COLUMN_ROWS:
        _add_columns(layout, rng, y + rng.uniform(-0.5, 0.5))
    for y in BAR_ROWS:
        _add_bars(layout, rng, y + rng.uniform(-0.5, 0.5))
    _add_window(layout, rng, rng.uniform(33, 39))
    _add_curve(layout, rng, rng.uniform(48, 50))
    return layout


def _beside_gap(
    rng: np.random.Generator, low: float, high: float, gap: float, width: float, radius: float, count: int
) -> list[float]:
    """Centres for `count` cylinders between `low` and `high`, one in each equal share of what the gap leaves."""
    before = max(0.0, gap - width / 2 - radius - low)
    after = max(0.0, high - (gap + width / 2 + radius))
    shares = (np.arange(count) + rng.uniform(0.15, 0.85, count)) / count * (before + after)
    return [low + share if share < before else high - (before + after - share) for share in shares.tolist()]


def _add_columns(layout: Layout, rng: np.random.Generator, y: float) -> None:
    # The gap is at most 3 m to the side of the last one, so that the camera sees it from there.
    last_x = (layout.openings or [layout.start])[-1][0]
    reach = HALF_WIDTH - COLUMN_GAP / 2
    gap, radius = rng.uniform(max(-reach, last_x - 3), min(reach, last_x + 3)), rng.uniform(0.3, 0.45)
    for x in _beside_gap(rng, -HALF_WIDTH, HALF_WIDTH, gap, COLUMN_GAP, radius, COLUMNS_PER_ROW):
        centre = (x, y + rng.uniform(-0.4, 0.4), CEILING / 2)
        layout.obstacles.append(Obstacle("column", centre, (radius, radius, CEILING / 2)))
    layout.openings.append((gap, y, CEILING / 2))


def _add_bars(layout: Layout, rng: np.random.Generator, y: float) -> None:
    gap = rng.uniform(BAR_GAP / 2 + 0.2, CEILING - BAR_GAP / 2 - 0.2)
    across = (math.sqrt(0.5), 0.0, math.sqrt(0.5), 0.0)
    for z in _beside_gap(rng, 0.0, CEILING, gap, BAR_GAP, BAR_RADIUS, BARS_PER_ROW):
        layout.obstacles.append(Obstacle("bar", (0.0, y, z), (BAR_RADIUS, BAR_RADIUS, HALF_WIDTH), across))
    layout.openings.append((0.0, y, gap))


def _add_window(layout: Layout, rng: np.random.Generator, y: float) -> None:
    frame = 0.3
    left = rng.uniform(frame - HALF_WIDTH, HALF_WIDTH - frame - WINDOW_WIDTH)
    sill = rng.uniform(frame, CEILING - frame - WINDOW_HEIGHT)
    right, lintel = left + WINDOW_WIDTH, sill + WINDOW_HEIGHT
    for x0, x1 in ((-HALF_WIDTH, left), (right, HALF_WIDTH)):
        centre, half_size = ((x0 + x1) / 2, y, CEILING / 2), ((x1 - x0) / 2, HALF_THICKNESS, CEILING / 2)
        layout.obstacles.append(Obstacle("jamb", centre, half_size))
    for z0, z1 in ((0.0, sill), (lintel, CEILING)):
        # A little thinner than the jambs, because faces that coincide flicker when drawn.
        centre, half_size = (0.0, y, (z0 + z1) / 2), (HALF_WIDTH, HALF_THICKNESS - 0.01, (z1 - z0) / 2)
        layout.obstacles.append(Obstacle("sill", centre, half_size))
    layout.openings.append(((left + right) / 2, y, (sill + lintel) / 2))


def _add_curve(layout: Layout, rng: np.random.Generator, y: float) -> None:
    """A quarter circle that leaves one side wall and bends forward, with a passage along the other."""
    side, radius = (1 if rng.random() < 0.5 else -1), rng.uniform(4.6, 5.2)
    sweep = math.pi / 2 / CURVE_PANELS
    half_size = ((radius + HALF_THICKNESS) * math.tan(sweep / 2), HALF_THICKNESS, CEILING / 2)
    for panel in range(CURVE_PANELS):
        angle = (panel + 0.5) * sweep
        centre = (side * (radius * math.sin(angle) - HALF_WIDTH), y + radius * (1 - math.cos(angle)), CEILING / 2)
        turn = (math.cos(angle / 2), 0.0, 0.0, side * math.sin(angle / 2))
        layout.obstacles.append(Obstacle("curve", centre, half_size, turn))
    layout.openings.append((side * (radius + HALF_THICKNESS) / 2, y + radius, CEILING / 2))
