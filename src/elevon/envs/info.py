"""What an env says in `info`: whether it has succeeded, and numbers such as the terms of its reward."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from elevon.errors import ElevonWarning

MAX_KEYS = 64
MAX_DEPTH = 4

# What Gymnasium and Stable-Baselines3 add. `episode` holds the time on the clock, which no two runs share.
_BOOKKEEPING = frozenset({"episode", "TimeLimit.truncated", "final_obs", "final_info", "terminal_observation"})
_SCALARS = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")})


def read_success(info: Mapping[str, Any]) -> bool | None:
    """None if the env does not say. `success` is a common word, so it counts only as a yes or a no."""
    if (said := info.get("is_success")) is not None:
        return bool(said)
    said = info.get("success")
    return bool(said) if said is not None and _as_number(said) in (0, 1) else None


class InfoMeans:
    """The mean of each finite number in `info`, over the steps that have it. Nested keys are joined by dots."""

    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}  # a sum and a count

    def add(self, info: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> None:
        for key, value in info.items():
            name = f"{prefix}{key}"
            if type(value) in _SCALARS:
                number = float(value)
            elif isinstance(value, dict):
                if depth < MAX_DEPTH and name not in _BOOKKEEPING:
                    self.add(value, f"{name}.", depth + 1)
                continue
            else:
                number = _as_number(value)
            if number - number != 0:  # not finite, or no number
                continue
            if total := self.totals.get(name):
                total[0] += number
                total[1] += 1
            elif _admits(name, self.totals):
                self.totals[name] = [number, 1]

    def take(self) -> dict[str, float]:
        """The means so far, and a fresh start."""
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}


class VectorInfo:
    """The same for a vector env, whose `info` has an array for each key, and beside it a mask of who gave it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._totals: dict[str, np.ndarray] = {}
        self._listed: dict[int, InfoMeans] = defaultdict(InfoMeans)

    def add(self, info: Any, live: np.ndarray) -> None:
        """`live` marks the envs that took a real step."""
        if not len(info):
            return
        if not isinstance(info, Mapping):  # one for each env, as DictInfoToList gives it
            for env in np.flatnonzero(live).tolist():
                said = info[env] or {}
                self._listed[env].add(said.get("final_info", said))
            return
        restarted = info.get("_final_info", np.zeros(self._size, bool))  # the rest of their info is the reset's
        for said, envs in ((info, live & ~restarted), (info.get("final_info", {}), live & restarted)):
            for name, values, given in self._columns(said, "", 1) if envs.any() else ():
                if name not in self._totals and _admits(name, self._totals):
                    self._totals[name] = np.zeros((2, self._size))
                if (total := self._totals.get(name)) is not None:
                    counted = envs & given & np.isfinite(values)
                    total[0] += np.where(counted, values, 0)
                    total[1] += counted

    def take(self, env: int) -> dict[str, float]:
        means = {name: float(sums[env] / counts[env]) for name, (sums, counts) in self._totals.items() if counts[env]}
        for total in self._totals.values():
            total[:, env] = 0
        return means | self._listed[env].take()

    def state(self) -> dict[str, Any]:
        return deepcopy({"totals": self._totals, "listed": {env: means.totals for env, means in self._listed.items()}})

    def load_state(self, state: dict[str, Any]) -> None:
        self._totals = deepcopy(state["totals"])
        for env, totals in state["listed"].items():
            self._listed[env].totals = deepcopy(totals)

    def _columns(self, info: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, np.ndarray, Any]]:
        for key, value in info.items() if isinstance(info, Mapping) else ():
            name = f"{prefix}{key}"
            if name in _BOOKKEEPING or (str(key).startswith("_") and key[1:] in info):
                continue
            if isinstance(value, Mapping):
                yield from self._columns(value, f"{name}.", depth + 1) if depth < MAX_DEPTH else ()
            elif getattr(value, "size", None) == self._size:
                values, given = np.ravel(value), np.asarray(info.get(f"_{key}", True))
                if values.dtype == object:  # as Gymnasium keeps NumPy's booleans
                    values = np.array([_as_number(item) for item in values])
                if values.dtype.kind in "biuf" and (values.dtype.kind != "f" or np.isfinite(values).any()):
                    yield name, values, given


def _as_number(value: Any) -> float:
    """NaN for anything but one number."""
    is_array = getattr(value, "size", None) == 1 and getattr(getattr(value, "dtype", None), "kind", "O") in "biuf"
    return float(value.item() if is_array else value) if is_array or isinstance(value, int | float) else np.nan


def _admits(name: str, known: Mapping[str, Any]) -> bool:
    if len(known) >= MAX_KEYS and name not in _BOOKKEEPING:
        message = f"The env's info has more than {MAX_KEYS} numbers. Only the first {MAX_KEYS} are reported."
        warnings.warn(message, ElevonWarning, stacklevel=2)
    return len(known) < MAX_KEYS and name not in _BOOKKEEPING
