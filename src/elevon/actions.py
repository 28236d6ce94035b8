"""The map between an env's action bounds and the [-1, 1] units that everything inside works in."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.errors import ElevonWarning, EnvError, SettingError

LARGEST_BOUND = 1e30  # envs write float32's largest value when they mean "no bound"
DOUBTFUL_BOUND = 1e6  # from here on, a bound is more likely to mean "no bound" than to be an actuator's


class ActionBounds:
    """Flat bounds, with the shape and type in which the env takes its actions.

    Where the user's settings replaced the env's own bounds, `declared` keeps those: the low ones, then the high ones.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, declared: np.ndarray | None = None) -> None:
        self.declared = declared
        self.shape, self.dtype, self.size = low.shape, low.dtype, low.size
        self.integer = low.dtype.kind != "f"
        self.low, self.high = low.astype(np.float64).ravel(), high.astype(np.float64).ravel()
        self.centre, self.half_range = (self.high + self.low) / 2, (self.high - self.low) / 2
        self._rows = self.centre[None], self.half_range[None], self.low[None], self.high[None]

    def to_env(self, unit: np.ndarray) -> np.ndarray:
        """Map actions of shape (..., size) into the bounds, clipping them."""
        centre, half_range, low, high = self._rows  # NumPy is twice as quick with arrays of one shape and type
        action = np.minimum(np.maximum(centre + half_range * unit.astype(np.float64).reshape(-1, self.size), low), high)
        return (np.rint(action) if self.integer else action).astype(self.dtype).reshape(unit.shape[:-1] + self.shape)

    def to_unit(self, action: Any) -> np.ndarray:
        """Map one action from the env's units, clipping it."""
        flat = np.asarray(action, dtype=np.float64).ravel()
        if flat.size != self.size or not np.isfinite(flat).all():
            raise EnvError(f"An action must be {self.size} finite numbers, not {flat.tolist()}.")
        unit = np.divide(flat - self.centre, self.half_range, out=np.zeros(self.size), where=self.half_range > 0)
        return unit.clip(-1, 1).astype(np.float32)

    def exceeds(self, space: spaces.Box) -> bool:
        """Whether these pass the space's bounds by more than rounding. Those that the user replaced do not count."""
        if self.declared is not None and np.array_equal(self.declared, [space.low, space.high]):
            return False
        rounding = 1e-6 * np.maximum(np.abs(self.low), np.abs(self.high))
        return bool(((self.low + rounding < space.low.ravel()) | (self.high - rounding > space.high.ravel())).any())

    def reach(self, space: spaces.Box) -> spaces.Box:
        """What is left of these bounds once an env with this space is protected from them."""
        low, high = (bound.reshape(self.shape) for bound in (self.low, self.high))
        if self.exceeds(space):
            low, high = low.clip(space.low, space.high), high.clip(space.low, space.high)
        return spaces.Box(np.asarray(low, self.dtype), np.asarray(high, self.dtype), dtype=self.dtype.type)

    def describe(self) -> str:
        return f"{self.size} in {describe_ranges(self.low, self.high)}"

    def to_tree(self) -> dict[str, np.ndarray]:
        tree = {name: getattr(self, name).astype(self.dtype).reshape(self.shape) for name in ("low", "high")}
        return tree if self.declared is None else tree | {"declared": self.declared}


def describe_ranges(lows: np.ndarray, highs: np.ndarray) -> str:
    pairs = [f"[{low:g}, {high:g}]" for low, high in zip(lows.flat, highs.flat, strict=True)]
    return pairs[0] if len(set(pairs)) == 1 else " ".join(pairs)


def read_action_space(
    space: spaces.Space[Any], low: Sequence[float] = (), high: Sequence[float] = (), *, advice: str = ""
) -> ActionBounds:
    """The bounds of a Box, with `low` and `high` in place of its own where they are given."""
    if not isinstance(space, spaces.Box):
        discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        kind = f"discrete, {space}" if discrete else f"a {type(space).__name__}"
        raise EnvError(f"The action space is {kind}; Elevon needs a continuous Box.{advice}")
    bounds = []
    for setting, given, declared in (("action_low", low, space.low), ("action_high", high, space.high)):
        bound = per_dimension(setting, given, declared.size).reshape(declared.shape) if given else declared
        for dimension in np.flatnonzero(np.abs(bound.astype(np.float64)) >= LARGEST_BOUND):
            raise EnvError(
                f"Action dimension {dimension} has no real bound ({bound.flat[dimension]:g}). "
                "Give the bounds with the settings action_low and action_high (--action-low, --action-high)."
            )
        bounds.append(bound.astype(declared.dtype))
    for dimension in np.flatnonzero(bounds[0] > bounds[1]):
        raise SettingError(f"action_low is above action_high in dimension {dimension}.")
    if not bounds[0].size:
        raise EnvError("The action space is empty.")
    unreplaced = [bound for bound, given in zip(bounds, (low, high), strict=True) if not given]
    if (largest := np.abs(np.array(unreplaced, np.float64)).max(initial=0)) >= DOUBTFUL_BOUND:
        warnings.warn(
            f"The env's action bounds reach {largest:g}, and exploration covers all of that range. If useful actions "
            "are smaller, give their bounds with action_low and action_high (--action-low, --action-high).",
            ElevonWarning,
            stacklevel=2,
        )
    return ActionBounds(bounds[0], bounds[1], np.stack([space.low, space.high]) if low or high else None)


def per_dimension(setting: str, values: float | Sequence[float], size: int) -> np.ndarray:
    """A setting that is one number, or one number for each action dimension."""
    flat = np.ravel(values)
    if flat.size not in (1, size):
        raise SettingError(f"{setting} has {flat.size} numbers; give one, or one for each of the {size} actions.")
    return np.broadcast_to(flat, size)
