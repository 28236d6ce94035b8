"""Search spaces: for each setting, a list of choices or a range."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from elevon.errors import SettingError
from elevon.settings.config import Config
from elevon.settings.fields import field_types
from elevon.settings.files import read_toml
from elevon.settings.tables import RunSettings
from elevon.storage import PathLike


@dataclass(frozen=True)
class Span:
    """Whole numbers if its ends are."""

    low: float
    high: float
    log: bool

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


Space = dict[str, Span | list[Any]]


def read_search_space(given: PathLike | Mapping[str, Any] | None, config: Config, fixed: Mapping[str, Any]) -> Space:
    """The user's space, or else the algorithm's own without the settings that are `fixed`."""
    if given is None:
        kept = {*fixed, "scale_inputs"} if config.run.started_from else fixed  # a start's networks cannot change
        given = {name: entry for name, entry in config.algorithm.search_space.items() if name not in kept}
    entries = read_toml(given) if isinstance(given, str | os.PathLike) else given
    try:
        if not (isinstance(entries, Mapping) and entries):
            raise SettingError("there is no setting to search.")
        return {name: _read_entry(name, entry, config, fixed) for name, entry in entries.items()}
    except SettingError as error:
        raise SettingError(f"In {'the search space' if entries is given else given}: {error}") from error


def extremes(space: Space) -> list[dict[str, Any]]:
    """Each choice and each end of a range, alone."""
    values = {name: [entry.low, entry.high] if isinstance(entry, Span) else entry for name, entry in space.items()}
    return [{name: value} for name in values for value in values[name]]


def describe_space(space: Space) -> dict[str, Any]:
    return {name: dataclasses.asdict(entry) if isinstance(entry, Span) else entry for name, entry in space.items()}


def plain_value(config: Config, name: str) -> Any:
    """A setting's value as a TOML file gives it back."""
    value = getattr(config, name)
    return list(value) if isinstance(value, tuple) else value


def _read_entry(name: str, entry: Any, config: Config, fixed: Mapping[str, Any]) -> Span | list[Any]:
    def read(value: Any) -> Any:
        return plain_value(config.replace(**{name: value}), name)

    if name in fixed:
        raise SettingError(f"{name} is both set and searched.")
    if name in ("id", "env_kwargs", "max_episode_steps", *field_types(RunSettings)):
        raise SettingError(f"{name} must be the same in every trial, or their scores could not be compared.")
    if isinstance(entry, list | tuple) and entry:
        return list(map(read, entry))
    if not (isinstance(entry, Mapping) and entry.keys() - {"log"} == {"low", "high"}):
        raise SettingError(f"{name} needs a list of choices, or a range such as {{low = 0.1, high = 1, log = true}}.")
    low = read(entry["low"])
    high = read(entry["high"])
    log = entry.get("log", False)
    if not {type(low), type(high)} <= {int, float}:
        raise SettingError(f"{name} is not one number, so it needs a list of choices.")
    if low >= high or not isinstance(log, bool) or (log and low <= 0):
        raise SettingError(f"{name} needs low below high. log is true or false, and with it low must be above 0.")
    return Span(low, high, log)
