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

# Network sizes and update rates are left out: they change what a trial costs, and a score does not see that.
_SHARED = {
    "actor_lr": {"low": 1e-4, "high": 3e-3, "log": True},
    "critic_lr": {"low": 1e-4, "high": 3e-3, "log": True},
    "gamma": [0.95, 0.98, 0.99, 0.995, 0.999],
}
_OFF_POLICY = _SHARED | {
    "tau": {"low": 0.001, "high": 0.05, "log": True},
    "n_step": [1, 3, 5],
    "scale_inputs": [False, True],
}
DEFAULT_SPACES: dict[str, Mapping[str, Any]] = {
    "ddpg": _OFF_POLICY | {"exploration": ["gaussian", "ou"], "noise_sigma": {"low": 0.05, "high": 1.0, "log": True}},
    "sac": _OFF_POLICY
    | {"temperature": {"low": 0.01, "high": 1.0, "log": True}, "target_entropy": {"low": -2.0, "high": 0.0}},
    "ppo": _SHARED
    | {
        "gae_lambda": {"low": 0.8, "high": 0.99},
        "clip": {"low": 0.1, "high": 0.4},
        "rollout_steps": [512, 1024, 2048, 4096],
        "noise_sigma": {"low": 0.1, "high": 1.0, "log": True},
        "entropy_weight": [0.0, 0.001, 0.01],
    },
}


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
        given = {name: entry for name, entry in DEFAULT_SPACES[config.algorithm.name].items() if name not in kept}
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
