"""An env's arguments in a stored file, from which they must come back as they were given.

TOML has no tuple, no None and no key but text, so each of those is a table whose one key names the type.
"""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import tomli_w

from elevon.errors import SettingError

_TUPLE, _NONE, _DICT = _TYPES = "(tuple)", "(none)", "(dict)"


def plain_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The env arguments that every stored file can hold."""
    return read_env_kwargs(write_env_kwargs(env_kwargs))


def write_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As TOML can hold them. Those that are not plain data are left out."""
    written = {}
    for name, value in env_kwargs.items():
        with suppress(TypeError, ValueError, RecursionError):
            text = tomli_w.dumps({name: _write(value)})
            written[name] = json.loads(json.dumps(tomllib.loads(text)[name]))  # TOML has dates, which JSON lacks
    return written


def read_env_kwargs(written: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {name: _read(value) for name, value in written.items()}
    except (TypeError, ValueError) as error:
        raise SettingError(f"In env_kwargs, {_TUPLE} needs a list, and {_DICT} a list of pairs.") from error


def _write(value: Any) -> Any:
    if value is None:
        return {_NONE: True}
    if isinstance(value, tuple | list):
        items = list(map(_write, value))
        return {_TUPLE: items} if isinstance(value, tuple) else items
    if not isinstance(value, Mapping):
        return value.item() if isinstance(value, np.generic) else value
    if all(isinstance(key, str) and key not in _TYPES for key in value):
        return {key: _write(item) for key, item in value.items()}
    return {_DICT: [[_write(key), _write(item)] for key, item in value.items()]}


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {_NONE}:
        return None
    if value.keys() == {_TUPLE}:
        return tuple(_read(value[_TUPLE]))
    if value.keys() == {_DICT}:
        return dict(_read(value[_DICT]))
    return {key: _read(item) for key, item in value.items()}
