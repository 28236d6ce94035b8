"""The map from units to an action that is no plain Box: choices, and Dicts and Tuples of choices and Boxes."""

from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.errors import EnvError
from elevon.spaces.actions.bounds import ActionBounds, PlacedPart
from elevon.spaces.actions.choices import Choices, count_scores
from elevon.spaces.actions.packing import PartsPacking, map_parts, part_name, read_packing

MAX_SCORES = 4096


class MixedActions(ActionBounds):
    """The bounds, shape and type are the packed action's. `size` counts the units, of which a choice may have many."""

    packing: PartsPacking

    def __init__(self, packing: PartsPacking, declared: np.ndarray | None = None) -> None:
        super().__init__(packing.space.low, packing.space.high, declared)
        if count_scores((self.high - self.low + 1)[packing.chosen]).sum() > MAX_SCORES:
            raise EnvError(f"The action's choices need more than {MAX_SCORES:,} scores, which is the limit.")
        self.packing = packing
        self.parts = []
        self.size = 0
        for path, part in packing.parts.items():
            if part.low.size:
                own = Choices(part.low, part.high) if part.chosen else ActionBounds(part.low, part.high)
                self.parts.append(PlacedPart(path, own, slice(self.size, self.size + own.size), packing.columns[path]))
                self.size += own.size

    def to_env(self, unit: np.ndarray) -> Any:
        return self.packing.unpack(self.to_packed(unit))

    def to_packed(self, unit: np.ndarray) -> np.ndarray:
        packed = np.empty(unit.shape[:-1] + self.shape, self.dtype)
        for part in self.parts:
            packed[..., part.columns] = part.map.to_packed(unit[..., part.units]).reshape(*unit.shape[:-1], -1)
        return packed

    def to_unit(self, action: Any) -> np.ndarray:
        if (values := self.packing.read(action)) is None:
            raise EnvError(f"An action must be {self.packing.describe()}, not {action!r}.")
        return self.packed_to_unit(values)

    def packed_to_unit(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([part.map.packed_to_unit(values[..., part.columns]) for part in self.parts], axis=-1)

    def mismatch(self, space: spaces.Space[Any]) -> str:
        theirs = read_packing(space)
        if isinstance(theirs, PartsPacking) and _layout(theirs) == _layout(self.packing):
            return ""
        return f"its actions are {self.packing.describe()}, but the env's are {theirs.describe()}"

    def describe(self) -> str:
        described = ((part_name(part.path), part.map.describe()) for part in self.parts)
        return "; ".join(f"{name}: {text}" if name else text for name, text in described)

    def to_tree(self) -> dict[str, Any]:
        parts = map_parts(lambda _, part: [part.low, part.high, part.chosen], self.packing.tree)
        return {"parts": parts, "declared": self.declared}


def _layout(packing: PartsPacking) -> list[tuple[Any, str]]:
    return [(path, repr(part)) for path, part in packing.parts.items()]
