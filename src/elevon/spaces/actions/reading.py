"""The map for an env's action space and the user's settings, or for what a file holds."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.errors import ElevonWarning, EnvError, SettingError
from elevon.spaces.actions.bounds import ActionBounds
from elevon.spaces.actions.mixed import MixedActions
from elevon.spaces.actions.packing import KeyPath, Part, PartsPacking, map_parts, read_packing

LARGEST_BOUND = 1e30  # envs write float32's largest value when they mean "no bound"
DOUBTFUL_BOUND = 1e6  # from here on, a bound is more likely to mean "no bound" than to be an actuator's


def read_action_space(space: spaces.Space[Any], low: Sequence[float] = (), high: Sequence[float] = ()) -> ActionBounds:
    """Where `low` and `high` are given, they replace the bounds of all Boxes' values, one Box after another."""
    packing = read_packing(space)
    own = packing.space
    declared = np.stack([own.low, own.high]) if low or high else None
    if not isinstance(packing, PartsPacking):
        return ActionBounds(*_box_bounds(own.low, own.high, low, high), declared)
    amounts = ~packing.chosen
    lows, highs = np.stack([own.low, own.high])
    if amounts.any():
        lows[amounts], highs[amounts] = _box_bounds(lows[amounts], highs[amounts], low, high)
    elif low or high:
        raise SettingError(f"action_low and action_high are the bounds of a Box, and {space} has none.")

    def bounded(path: KeyPath, part: Part) -> Part:
        columns = packing.columns[path]
        like = part.low
        least, most = (ends[columns].astype(like.dtype).reshape(like.shape) for ends in (lows, highs))
        return Part(least, most, part.chosen)

    return MixedActions(PartsPacking(map_parts(bounded, packing.tree)) if low or high else packing, declared)


def bounds_from_tree(tree: dict[str, Any]) -> ActionBounds:
    if "parts" in tree:
        bounds: ActionBounds = MixedActions(PartsPacking(map_parts(_stored_part, tree["parts"])), tree["declared"])
    else:
        bounds = ActionBounds(**tree)
    if not (np.isfinite(bounds.half_range) & (bounds.half_range >= 0)).all():
        raise ValueError("its action bounds are no finite ranges")
    return bounds


def _stored_part(path: KeyPath, fields: list[Any]) -> Part:
    low, high, chosen = fields
    if (low.shape, low.dtype) != (high.shape, high.dtype) or (chosen and low.dtype.kind not in "iu"):
        raise ValueError("a part of its action has bounds that do not fit it")
    return Part(low, high, bool(chosen))


def _box_bounds(
    own_low: np.ndarray, own_high: np.ndarray, low: Sequence[float], high: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    bounds = []
    for setting, given, declared in (("action_low", low, own_low), ("action_high", high, own_high)):
        bound = per_dimension(setting, given, declared.size).reshape(declared.shape) if given else declared
        if (unbounded := np.abs(bound.astype(np.float64)) >= LARGEST_BOUND).any():
            dimension = unbounded.argmax()
            raise EnvError(
                f"Action dimension {dimension} has no real bound ({bound.flat[dimension]:g}). "
                "Give the bounds with the settings action_low and action_high (--action-low, --action-high)."
            )
        bounds.append(bound.astype(declared.dtype))
    if (crossed := bounds[0] > bounds[1]).any():
        raise SettingError(f"action_low is above action_high in dimension {crossed.argmax()}.")
    if not bounds[0].size:
        raise EnvError("The action space is empty.")
    unreplaced = [bound for bound, given in zip(bounds, (low, high), strict=True) if not given]
    if (largest := np.abs(np.array(unreplaced, np.float64)).max(initial=0)) >= DOUBTFUL_BOUND:
        warnings.warn(
            f"The env's action bounds reach {largest:g}, and exploration covers all of that range. If useful actions "
            "are smaller, give their bounds with action_low and action_high (--action-low, --action-high).",
            ElevonWarning,
            stacklevel=3,
        )
    return bounds[0], bounds[1]


def per_dimension(setting: str, values: float | Sequence[float], size: int) -> np.ndarray:
    """A setting that is one number, or one number for each action dimension."""
    flat = np.ravel(values)
    if flat.size not in (1, size):
        raise SettingError(f"{setting} has {flat.size} numbers; give one, or one for each of the {size} actions.")
    return np.broadcast_to(flat, size)
