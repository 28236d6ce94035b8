"""The map between a Box's bounds and the [-1, 1] units that everything inside works in."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from elevon.errors import EnvError
from elevon.spaces.actions.choices import Choices
from elevon.spaces.actions.packing import KeyPath, Packing, read_packing


class PlacedPart(NamedTuple):
    """One array of an action, with its place in the env's Dicts and Tuples, in the units and in the packed action."""

    path: KeyPath
    map: "ActionBounds | Choices"
    units: slice
    columns: slice


class ActionBounds:
    """Flat bounds, with the shape and type in which the env takes its actions.

    Where the user's settings replaced the env's own bounds, `declared` keeps those: the low ones, then the high ones.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, declared: np.ndarray | None = None) -> None:
        self.declared = declared
        self.shape = low.shape
        self.dtype = low.dtype
        self.size = low.size
        self.integer = low.dtype.kind != "f"
        self.low, self.high = low.astype(np.float64).ravel(), high.astype(np.float64).ravel()
        self.centre = (self.high + self.low) / 2
        self.half_range = (self.high - self.low) / 2
        self._rows = self.centre[None], self.half_range[None], self.low[None], self.high[None]

    @cached_property
    def packing(self) -> Packing:
        return Packing(self._box(self.low, self.high))

    @cached_property
    def parts(self) -> list[PlacedPart]:
        return [PlacedPart((), self, slice(0, self.size), slice(0, self.size))]

    @property
    def chosen(self) -> np.ndarray:
        """Which of the values name options."""
        return self.packing.chosen.ravel()

    def to_env(self, unit: np.ndarray) -> Any:
        """Map actions of shape (..., size) into the bounds, clipping them."""
        centre, half_range, low, high = self._rows  # NumPy is twice as quick with arrays of one shape and type
        action = np.minimum(np.maximum(centre + half_range * unit.astype(np.float64).reshape(-1, self.size), low), high)
        return (np.rint(action) if self.integer else action).astype(self.dtype).reshape(unit.shape[:-1] + self.shape)

    to_packed = to_env

    def to_unit(self, action: Any) -> np.ndarray:
        """Map one action from the env's units, clipping it."""
        flat = np.asarray(action, dtype=np.float64).ravel()
        if flat.size != self.size or not np.isfinite(flat).all():
            raise EnvError(f"An action must be {self.size} finite numbers, not {flat.tolist()}.")
        return self.packed_to_unit(flat)

    def packed_to_unit(self, values: np.ndarray) -> np.ndarray:
        """The same for any number of actions, whose values lie along the last axis."""
        unit = np.divide(values - self.centre, self.half_range, out=np.zeros(values.shape), where=self.half_range > 0)
        return unit.clip(-1, 1).astype(np.float32)

    def mismatch(self, space: spaces.Space[Any]) -> str:
        """How an env's actions differ from these, other than in their bounds."""
        if not isinstance(space, spaces.Box):
            return f"its actions are a Box of shape {self.shape}, but the env's are {read_packing(space).describe()}"
        if space.shape != self.shape:
            return f"its actions have shape {self.shape}, but the env's have {space.shape}"
        return ""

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
        return self._box(low, high)

    def describe(self) -> str:
        return f"{self.size} in {describe_ranges(self.low, self.high)}"

    def to_tree(self) -> dict[str, Any]:
        tree = {name: getattr(self, name).astype(self.dtype).reshape(self.shape) for name in ("low", "high")}
        return tree if self.declared is None else tree | {"declared": self.declared}

    def _box(self, low: np.ndarray, high: np.ndarray) -> spaces.Box:
        low, high = (np.asarray(bound, self.dtype).reshape(self.shape) for bound in (low, high))
        return spaces.Box(low, high, dtype=self.dtype.type)


def describe_ranges(lows: np.ndarray, highs: np.ndarray) -> str:
    pairs = [f"[{low:g}, {high:g}]" for low, high in zip(lows.flat, highs.flat, strict=True)]
    return pairs[0] if len(set(pairs)) == 1 else " ".join(pairs)
