"""Files that are written whole or not at all, and errors that name them."""

import csv
import itertools
import os
import shutil
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import safetensors

from elevon.errors import StorageError

PathLike = str | os.PathLike[str]

# Windows cannot replace a file that a reader or a virus scanner has open, so it gets these pauses to let go.
RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 2.0) if sys.platform == "win32" else ()
_PARTIAL = ".elevon-{}.partial"


def write_atomically(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that then takes the place of `path`. A crash or a full disk leaves either the old one or the new one."""
    with staging(path) as partial, writing(path), partial.open("wb") as file:
        yield file
        file.flush()
        flush_to_disk(file.fileno())


@contextmanager
def staging(path: PathLike) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place if all goes well. Each writer gets one of its own."""
    target = Path(path)
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.absolute().parent / _PARTIAL.format(os.urandom(8).hex())
        partial.touch(exist_ok=False)
    try:
        yield partial
        with writing(target):
            _rename(partial, partial.parent / target.name)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # so that files reach the disk in order; Windows cannot open a folder
        folder = os.open(partial.parent, os.O_RDONLY)
        try:
            flush_to_disk(folder)
        finally:
            os.close(folder)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left, in a folder to which nobody is writing."""
    for partial in folder.glob(_PARTIAL.format("*")):
        partial.unlink(missing_ok=True)


def flush_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # some file systems have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def keep_copy(path: Path) -> Path:
    """Copy a user's file that is about to be replaced, as `NAME.kept-N.SUFFIX`."""
    copies = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    copy = next(name for name in copies if not name.exists())
    with replacing(copy) as file, path.open("rb") as original:
        shutil.copyfileobj(original, file)
    return copy


def _rename(partial: Path, target: Path) -> None:
    for pause in RETRY_SECONDS:
        with suppress(PermissionError):
            partial.replace(target)
            return
        time.sleep(pause)
    partial.replace(target)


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
        raise StorageError(f"{path} is cut short, was edited, or is no Elevon file ({error}).") from error
    except UnicodeDecodeError as error:
        raise StorageError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise StorageError(f"{path} is damaged or was edited: it is not valid TOML ({error}).") from error
    except csv.Error as error:
        raise StorageError(f"{path} is not valid CSV: {error}.") from error
    except KeyError as error:
        raise StorageError(f"{path} is damaged or was edited: it lacks {error}.") from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise StorageError(f"{path} is damaged or was edited: {str(error).rstrip('.?')}.") from error
