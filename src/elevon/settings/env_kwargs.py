"""An env's arguments in a stored file. Each comes back as it was given, or must be passed again."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import tomli_w

from elevon.errors import SettingError, StorageError
from elevon.storage.tagged import ARRAY, Withheld, decode, encode

MAX_CHARACTERS = 500_000  # of all arguments together: half of what a config file may hold

_SECRET_WORD = (
    r"(pass(word|wd|phrase|code)|pwd|secrets?|token|credentials?|auth(orization)?|cookie"
    r"|(api|access|auth|licen[cs]e|private|secret)[_-]?key)[\d_]{0,8}"
)
_SECRET_NAME = re.compile(f"{_SECRET_WORD}$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(rf"://[^/\s:@]*:[^/\s@]+@|{_SECRET_WORD}=[^\s&;]", re.IGNORECASE)


def is_secret(name: Any, value: Any) -> bool:
    """By its name, by a name inside it, or as text such as scheme://user:password@host or host?token=value."""
    if value is None or isinstance(value, bool) or (isinstance(value, str) and not value):
        return False
    if _SECRET_NAME.search(str(name)):
        return True
    if isinstance(value, Mapping):
        return any(is_secret(key, item) for key, item in value.items())
    if isinstance(value, tuple | list):
        return any(is_secret("", item) for item in value)
    return isinstance(value, str) and bool(_SECRET_IN_TEXT.search(value))


def withhold_secrets(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: Withheld(value) if not isinstance(value, Withheld) and is_secret(name, value) else value
        for name, value in env_kwargs.items()
    }


def write_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As TOML holds them. Of one that is not plain data, or is too large, only the name is kept."""
    written = {}
    room = MAX_CHARACTERS
    for name, value in env_kwargs.items():
        try:
            plain = json.loads(json.dumps(encode(value, _write_array)))
            size = len(tomli_w.dumps({name: plain}).encode())
        except (StorageError, ValueError, RecursionError):
            size = room + 1
        if size > room:
            written[name] = encode(Withheld(), _write_array)
        else:
            written[name] = plain
            room -= size
    return written


def read_env_kwargs(written: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {name: decode(value, _read_array) for name, value in written.items()}
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise SettingError(
            "In env_kwargs, (tuple) needs a list, (dict) a list of pairs, and (array) a dtype, a shape and values."
        ) from error


def plain_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as they come back from a file."""
    return read_env_kwargs(write_env_kwargs(env_kwargs))


def copy_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a file holds are copied."""
    stored = comparable_env_kwargs(env_kwargs)
    return {name: deepcopy(value) if name in stored else value for name, value in env_kwargs.items()}


def comparable_env_kwargs(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a file holds, in a form for `==`."""
    plain = plain_env_kwargs(env_kwargs)
    return write_env_kwargs({name: value for name, value in plain.items() if not isinstance(value, Withheld)})


def _write_array(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    if array.size > MAX_CHARACTERS:
        raise ValueError("too large")
    return {ARRAY: {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}}


def _read_array(table: Mapping[str, Any]) -> np.ndarray:
    if np.dtype(table["dtype"]).kind not in "biuf":
        raise TypeError("not numeric")
    return np.array(table["values"], table["dtype"]).reshape(table["shape"])
