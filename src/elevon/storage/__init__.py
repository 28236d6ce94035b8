"""Versioned files that are written whole or not at all, and hold data only."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from elevon.errors import StorageError
from elevon.storage.upgrades import VERSIONS, upgrade

PathLike = str | os.PathLike[str]
Tree = dict[str, Any]


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace `path`, so that a crash or a full disk leaves either the old file or the new one."""
    target = Path(path)
    partial = target.parent / f".{target.name}.partial"
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    with suppress(OSError):  # so that files reach the disk in order; Windows cannot open a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_storable(value: Any) -> None:
    """Raise what `save` would raise for this value."""
    _encode(value, {})


def save(path: PathLike, kind: str, tree: Tree) -> None:
    """Store nested dicts, lists, tuples, numbers, text and arrays as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}
    header = {"elevon": kind, "version": str(VERSIONS[kind]), "tree": json.dumps(_encode(tree, arrays))}
    write_atomically(path, safetensors.numpy.save(arrays, metadata=header))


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
        return upgrade(kind, version, _decode(json.loads(header["tree"]), file, set(file.keys())))


def check_version(path: PathLike, kind: str, version: int) -> None:
    if version > VERSIONS[kind]:
        raise StorageError(
            f"{path} has {kind} format {version}, from a newer Elevon; this one reads up to {VERSIONS[kind]}. "
            "Upgrade Elevon."
        )


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its contents are put together."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except safetensors.SafetensorError as error:
        raise StorageError(f"{path} is cut short, or is no Elevon file ({error}).") from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise StorageError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        key = str(len(arrays))
        arrays[key] = np.asarray(value, order="C")  # safetensors scrambles any other order
        return {"array" if isinstance(value, np.ndarray) else "scalar": key}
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


def _decode(value: Any, file: Any, unread: set[str]) -> Any:
    if isinstance(value, list):
        return [_decode(item, file, unread) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dict":
        return {_decode(key, file, unread): _decode(item, file, unread) for key, item in content}
    if tag == "tuple":
        return tuple(_decode(content, file, unread))
    unread.remove(content)  # each array is read once, so a file never takes more memory than its size
    array = file.get_tensor(content)
    return array if tag == "array" else array[()]
