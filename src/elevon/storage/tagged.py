"""Python's values in what both JSON and TOML hold. Any other is a table whose one key names its type."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from elevon.errors import StorageError

Tree = dict[str, Any]

ARRAY, SCALAR = "(array)", "(scalar)"
_TUPLE, _NONE, _DICT, _WITHHELD = "(tuple)", "(none)", "(dict)", "(not stored)"
_TAGS = {ARRAY, SCALAR, _TUPLE, _NONE, _DICT, _WITHHELD}


class Withheld:
    """A value that is neither shown nor stored. From a file, it comes back without one."""

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __repr__(self) -> str:
        return "<not stored>"


def encode(value: Any, encode_array: Callable[[Any], Any]) -> Any:
    """`encode_array` gets NumPy's arrays and scalars."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.dtype.itemsize <= 8:
        return encode_array(value)
    if isinstance(value, str | int | float):
        return value
    if value is None:
        return {_NONE: True}
    if isinstance(value, Withheld):
        return {_WITHHELD: True}
    if isinstance(value, tuple | list):
        items = [encode(item, encode_array) for item in value]
        return {_TUPLE: items} if isinstance(value, tuple) else items
    if not isinstance(value, Mapping):
        raise StorageError(
            f"Cannot store a {type(value).__name__}: use dicts, lists, tuples, numbers, text and numeric NumPy arrays."
        )
    if all(isinstance(key, str) and key not in _TAGS for key in value):
        return {key: encode(item, encode_array) for key, item in value.items()}
    return {_DICT: encode([list(pair) for pair in value.items()], encode_array)}


def decode(value: Any, decode_array: Callable[[Any], np.ndarray]) -> Any:
    """`decode_array` gets what stands under `ARRAY` or `SCALAR`."""
    if isinstance(value, list):
        return [decode(item, decode_array) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or _TAGS.isdisjoint(value):
        return {key: decode(item, decode_array) for key, item in value.items()}
    ((tag, content),) = value.items()
    if tag == _NONE:
        return None
    if tag == _WITHHELD:
        return Withheld()
    if tag in (ARRAY, SCALAR):
        return decode_array(content) if tag == ARRAY else decode_array(content)[()]
    items = decode(content, decode_array)
    return tuple(items) if tag == _TUPLE else dict(items)
