"""The action that an export gives when it cannot trust its input."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from elevon.errors import SettingError
from elevon.spaces.actions.bounds import ActionBounds
from elevon.spaces.actions.packing import read_packing
from elevon.spaces.actions.reading import per_dimension


def nearest_to_zero(low: np.ndarray, high: np.ndarray) -> tuple[float, ...]:
    return tuple(np.clip(0.0, low, high).ravel().tolist())


def read_safe_action(
    values: Sequence[float] | None, bounds: ActionBounds, space: spaces.Space[object]
) -> tuple[float, ...]:
    """A packed action in the env's units. Zero may lie past a Box's bounds, as for a speed with a lower limit."""
    if values is None:
        raise SettingError(
            "The env declares a safe_action, but a wrapper changes the units of its actions. Give it in the "
            "wrapper's units, with the setting safe_action (--safe-action)."
        )
    if not values:
        return ()
    action = per_dimension("safe_action", values, bounds.low.size).astype(np.float64)
    own = read_packing(space).space
    low = np.where(bounds.chosen, bounds.low, np.minimum(bounds.low, own.low.ravel()).clip(max=0))
    high = np.where(bounds.chosen, bounds.high, np.maximum(bounds.high, own.high.ravel()).clip(min=0))
    whole = bounds.packing.whole.ravel()
    rounded = action.astype(np.float32)  # so that 0.1 fits a float32 bound of 0.1
    fits = (low.astype(np.float32) <= rounded) & (rounded <= high.astype(np.float32)) & ~(whole & (action % 1 != 0))
    if not fits.all():
        place = int(np.argmin(fits))
        kind = "a whole number" if whole[place] else "a number"
        raise SettingError(
            f"safe_action is {action[place]:g} in dimension {place}, but must be {kind} from {low[place]:g} to "
            f"{high[place]:g}."
        )
    return tuple(action.tolist())
