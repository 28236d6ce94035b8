"""Versioned files that are written whole or not at all, and hold data only."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from elevon.errors import StorageError
from elevon.storage.arrays import check_arrays, write_arrays
from elevon.storage.disk import PathLike, reading, replacing, write_atomically, writing
from elevon.storage.upgrades import VERSIONS, upgrade

__all__ = [
    "VERSIONS",
    "NewerFormat",
    "PathLike",
    "Tree",
    "check_storable",
    "check_version",
    "load",
    "reading",
    "save",
    "write_atomically",
    "writing",
]

Tree = dict[str, Any]


class NewerFormat(StorageError):
    """A file that is sound, and so must not be replaced as a damaged one would be."""


def check_storable(value: Any) -> None:
    """Raise what `save` would raise for this value."""
    _encode(value, {})


def save(path: PathLike, kind: str, tree: Tree) -> None:
    """Store nested dicts, lists, tuples, numbers, text and arrays as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}
    header = {"elevon": kind, "version": str(VERSIONS[kind]), "tree": json.dumps(_encode(tree, arrays))}
    with replacing(path) as file:
        write_arrays(file, arrays, header)


def load(path: PathLike, *kinds: str) -> Tree:
    """Read what `save` wrote, provided that it is one of `kinds`."""
    with reading(path):
        if not Path(path).is_file():
            raise StorageError(f"Cannot read {path}: there is no such file.")
    with reading(path), safetensors.safe_open(path, framework="numpy") as file:
        header = file.metadata() or {}
        kind = header.get("elevon")
        if kind not in kinds:
            found = f"an Elevon {kind} file" if kind in VERSIONS else "not Elevon's"
            raise StorageError(f"{path} is no {kinds[0]} file: it is {found}.")
        check_version(path, kind, version := int(header["version"]))
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        check_arrays(arrays, header)
        return upgrade(kind, version, _decode(json.loads(header["tree"]), arrays))


def check_version(path: PathLike, kind: str, version: int) -> None:
    if version > VERSIONS[kind]:
        raise NewerFormat(
            f"{path} has {kind} format {version}, from a newer Elevon; this one reads up to {VERSIONS[kind]}. "
            "Upgrade Elevon."
        )


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.dtype.itemsize <= 8:
        key = str(len(arrays))
        arrays[key] = np.asarray(value)
        return {"scalar" if isinstance(value, np.generic) else "array": key}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise StorageError(
        f"Cannot store a {type(value).__name__}: use dicts, lists, tuples, numbers, text and numeric NumPy arrays."
    )


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dict":
        return {_decode(key, arrays): _decode(item, arrays) for key, item in content}
    if tag == "tuple":
        return tuple(_decode(content, arrays))
    array = arrays.pop(content)  # each is used once, so a file never stands for more than its size
    return array if tag == "array" else array[()]
