"""Any action as one array, and back."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.errors import EnvError
from elevon.spaces.observations import MAX_NESTING, KeyPath

MAX_PARTS = 256
MAX_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Part:
    """One array of an action. Its bounds have its shape and type."""

    low: np.ndarray
    high: np.ndarray
    chosen: bool  # whether its values name options, and are no amounts

    def __repr__(self) -> str:
        """All that another env must share. A Box's bounds may differ."""
        if not self.chosen:
            return f"Box(shape={self.low.shape}, {self.low.dtype})"
        return f"Choice({self.low.tolist()} to {self.high.tolist()})"


def map_parts(function: Callable[[KeyPath, Any], Any], tree: Any, path: KeyPath = ()) -> Any:
    """The same dicts and tuples around other contents. It takes Dict and Tuple spaces too."""
    if len(path) > MAX_NESTING:
        raise EnvError(f"The action is nested more than {MAX_NESTING} deep, which is the limit.")
    inner = tree.spaces if isinstance(tree, spaces.Dict | spaces.Tuple) else tree
    if isinstance(inner, dict):
        return {key: map_parts(function, part, (*path, key)) for key, part in inner.items()}
    if isinstance(inner, tuple):
        return tuple(map_parts(function, part, (*path, index)) for index, part in enumerate(inner))
    return function(path, tree)


def part_name(path: KeyPath) -> str:
    return ".".join(map(str, path))


class Packing:
    """That of a Box, whose actions are arrays already. `space` holds the packed actions."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.chosen = np.zeros(space.shape, bool)
        self.whole = np.full(space.shape, space.low.dtype.kind != "f")

    def pack(self, action: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        return action

    def unpack(self, packed: np.ndarray) -> Any:
        """Axes before the action's own are kept in every part, as a vector env wants them."""
        return packed

    def read(self, action: Any) -> np.ndarray | None:
        """A user's action, packed as doubles, or None if it is none. A Box's values may pass its bounds."""
        try:
            values = self._doubles(action)
        except (LookupError, OverflowError, TypeError, ValueError):
            return None
        allowed = np.where(self.chosen, np.rint(values).clip(self.space.low, self.space.high), values)
        return values if np.isfinite(values).all() and (values == allowed).all() else None

    def describe(self) -> str:
        return f"finite numbers in the shape {self.space.shape}"

    def _doubles(self, action: Any) -> np.ndarray:
        return np.asarray(action, np.float64).reshape(self.space.shape)


class PartsPacking(Packing):
    """The parts' values, one after another and each in row-major order. `tree` nests the parts as the env does."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self.parts: dict[KeyPath, Part] = {}
        map_parts(self.parts.setdefault, tree)
        parts = list(self.parts.values())
        sizes = [part.low.size for part in parts]
        if len(parts) > MAX_PARTS:
            raise EnvError(f"The action has more than {MAX_PARTS} parts, which is the limit.")
        if not sum(sizes):
            raise EnvError("The action space is empty.")
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self.columns = {path: slice(*ends) for path, ends in zip(self.parts, edges, strict=True)}
        dtype = _common_type(parts)
        low = np.concatenate([part.low.ravel().astype(dtype) for part in parts])
        high = np.concatenate([part.high.ravel().astype(dtype) for part in parts])
        self.space = spaces.Box(low, high, dtype=dtype.type)
        self.chosen = np.repeat([part.chosen for part in parts], sizes)
        self.whole = np.repeat([part.low.dtype.kind != "f" for part in parts], sizes)

    def pack(self, action: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        return self._joined(action, batch, self.space.dtype)

    def unpack(self, packed: np.ndarray) -> Any:
        def take(path: KeyPath, part: Part) -> Any:
            values = packed[..., self.columns[path]].astype(part.low.dtype).reshape(packed.shape[:-1] + part.low.shape)
            return values[()] if part.chosen else values  # a Discrete is a number, which envs use as a key

        return map_parts(take, self.tree)

    def describe(self) -> str:
        return repr(self.tree)

    def _doubles(self, action: Any) -> np.ndarray:
        return self._joined(action, (), np.float64)

    def _joined(self, action: Any, batch: tuple[int, ...], dtype: Any) -> np.ndarray:
        arrays = [
            np.asarray(functools.reduce(operator.getitem, path, action), dtype).reshape(*batch, part.low.size)
            for path, part in self.parts.items()
        ]
        return np.concatenate(arrays, axis=-1)


def read_packing(space: spaces.Space[Any]) -> Packing:
    sizes: list[int] = []
    map_parts(lambda _, part: sizes.append(math.prod(part.shape or ())), space)
    if sum(sizes) > MAX_VALUES:
        raise EnvError(f"The action has {sum(sizes):,} values; the limit is {MAX_VALUES:,}.")
    return Packing(space) if isinstance(space, spaces.Box) else PartsPacking(map_parts(_read_part, space))


def _read_part(path: KeyPath, space: spaces.Space[Any]) -> Part:
    if isinstance(space, spaces.Box):
        return Part(space.low, space.high, chosen=False)
    if isinstance(space, spaces.MultiBinary):
        return Part(np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype), chosen=True)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        last = space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)
        return Part(np.array(space.start, space.dtype), np.array(last, space.dtype), chosen=True)
    what = f"Part {part_name(path)!r} of the action" if path else "The action"
    raise EnvError(
        f"{what} is a {type(space).__name__} space. Elevon acts in Box, Discrete, MultiDiscrete and MultiBinary, "
        "nested in Dict and Tuple."
    )


def _common_type(parts: list[Part]) -> np.dtype:
    """A narrow one that holds every value, so that a trace has no more digits than the env got."""
    ends = [end for part in parts if part.chosen for end in (part.low.min(initial=0), part.high.max(initial=0))]
    return np.result_type(*map(np.min_scalar_type, ends), *(part.low.dtype for part in parts if not part.chosen))
