"""Versioned files that are written whole or not at all, and hold data only."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from elevon.errors import StorageError
from elevon.storage import tagged
from elevon.storage.arrays import check_arrays, write_arrays
from elevon.storage.disk import PathLike, reading, replacing, write_atomically, writing
from elevon.storage.tagged import Tree
from elevon.storage.upgrades import VERSIONS, upgrade
from elevon.storage.upgrades.tags import read_tree

__all__ = [
    "VERSIONS",
    "NewerFormat",
    "PathLike",
    "Tree",
    "check_storable",
    "check_version",
    "kind_of",
    "load",
    "reading",
    "save",
    "write_atomically",
    "writing",
]


class NewerFormat(StorageError):
    """A file that is sound, and so must not be replaced as a damaged one would be."""


def check_storable(value: Any) -> None:
    """Raise what `save` would raise for this value."""
    _encode(value, {})


def save(path: PathLike, kind: str, tree: Tree) -> None:
    """Store nested dicts, lists, tuples, numbers, text and arrays as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode(tree, arrays))
    header = {"elevon": kind, "version": str(VERSIONS[kind]), "tags": "bracketed", "tree": text}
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
        # Each array is used once, so a file never stands for more than its size.
        return upgrade(kind, version, tagged.decode(read_tree(header), arrays.pop))


def kind_of(path: PathLike) -> str | None:
    """None for anything but a file that `save` wrote."""
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, framework="numpy") as file:
        return (file.metadata() or {}).get("elevon")
    return None


def check_version(path: PathLike, kind: str, version: int) -> None:
    if not isinstance(version, int) or version < 1:
        raise StorageError(f"{path} is damaged or was edited: there is no {kind} format {version!r}.")
    if version > VERSIONS[kind]:
        raise NewerFormat(
            f"{path} has {kind} format {version}, from a newer Elevon; this one reads up to {VERSIONS[kind]}. "
            "Upgrade Elevon."
        )


def _encode(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    def set_aside(array: Any) -> dict[str, str]:
        key = str(len(arrays))
        arrays[key] = np.asarray(array)
        return {tagged.SCALAR if isinstance(array, np.generic) else tagged.ARRAY: key}

    return tagged.encode(tree, set_aside)
