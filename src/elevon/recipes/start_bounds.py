"""The action bounds of a run that starts from another. Networks work in shares of the range, so bounds set the size."""

import warnings
from typing import Any

import numpy as np

from elevon.errors import ElevonWarning, EnvError
from elevon.settings.tables import EnvSettings
from elevon.spaces.actions import ActionBounds, describe_ranges, read_packing


def inherited_bounds(source: ActionBounds, space: Any, given: EnvSettings) -> dict[str, list[float]]:
    """The limits that the source was given. Under other bounds of the env's, only the user can say what is meant."""
    amounts = ~source.chosen
    own = read_packing(space).space
    limit = np.array([source.low, source.high])[:, amounts]
    now = np.array([own.low.ravel(), own.high.ravel()], np.float64)[:, amounts]
    then = limit if source.declared is None else source.declared.reshape(2, -1)[:, amounts].astype(np.float64)
    share = _same_share(limit, then, now)
    inherited = {}
    for side, name in enumerate(("action_low", "action_high")):
        if getattr(given, name):
            continue
        if not _same(then[side], now[side]):
            raise EnvError(_choice(limit, share, now))
        if not _same(limit[side], now[side]):
            inherited[name] = limit[side].tolist()
    _warn_of_rescaling(limit, share, given)
    return inherited


def _same(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, atol=0))


def _same_share(limit: np.ndarray, then: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The part of the new range that the limit was of the old one. It is NaN where a range has no end."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return now[0] + (limit - then[0]) / (then[1] - then[0]) * (now[1] - now[0])


def _choice(limit: np.ndarray, share: np.ndarray, now: np.ndarray) -> str:
    ways = []
    if (now[0] <= limit[0]).all() and (limit[1] <= now[1]).all():
        ways.append(f"For actions of the same size, give {_settings(limit)}.")
    if np.isfinite(share).all():
        ways.append(f"For the same share of the range, give {_settings(share)}.")
    return (
        f"start_from's actions lie in {describe_ranges(*limit)}, and this env has other bounds than its env had, "
        f"{describe_ranges(*now)}. {' '.join(ways) or 'Give action_low and action_high.'}"
    )


def _settings(bounds: np.ndarray) -> str:
    low, high = (", ".join(f"{bound:.7g}" for bound in side) for side in bounds)
    return f"action_low=[{low}], action_high=[{high}]"


def _warn_of_rescaling(limit: np.ndarray, share: np.ndarray, given: EnvSettings) -> None:
    for side, bound in enumerate((given.action_low, given.action_high)):
        if len(bound) in (1, limit.shape[1]) and not (_same(bound, limit[side]) or _same(bound, share[side])):
            warnings.warn(
                f"start_from's actions lie in {describe_ranges(*limit)}. They keep their share of the range that you "
                "gave, and so change in size.",
                ElevonWarning,
                stacklevel=2,
            )
            return
