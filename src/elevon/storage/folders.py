"""A folder that a long job writes to, which stays the same folder whatever happens to its name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import filelock
import psutil

from elevon.errors import StorageError
from elevon.storage.disk import PathLike, remove_partial_files, writing


class Folder(os.PathLike[str]):
    """Make it before an env can change the working folder. While it is held, it also follows a rename.

    `Path(folder)` is where it is now, so take that anew for each file.
    """

    def __init__(self, path: PathLike) -> None:
        self._given = Path(path)
        with writing(path):  # the working folder may be gone
            self._path = self._given.absolute()
        self._lock_name = ""
        self._lock: BinaryIO | None = None

    def __fspath__(self) -> str:
        if self._lock and not self._holds_lock(self._path):
            self._path = self._find(self._lock)
        return str(self._path)

    def __str__(self) -> str:
        """The user's own name for it, as long as that leads there."""
        try:
            return str(self._given if self._given.absolute() == self._path else self._path)
        except OSError:
            return str(self._path)

    @contextmanager
    def hold(self, lock_name: str, when_taken: str) -> Iterator[None]:
        """Keep other processes out. The system lifts the lock if this one is killed."""
        file = self._path / lock_name
        lock = filelock.FileLock(file, blocking=False)
        try:
            with writing(self):
                file.parent.mkdir(parents=True, exist_ok=True)
                try:
                    lock.acquire()
                except filelock.Timeout as error:
                    raise StorageError(when_taken) from error
                self._lock_name = lock_name
                self._lock = file.open("rb")
                for folder in {self._path, file.parent}:
                    remove_partial_files(folder)
            with self._lock:
                yield
        finally:
            self._lock = None
            lock.release()

    def _holds_lock(self, path: Path) -> bool:
        assert self._lock
        try:
            return os.path.samestat(os.fstat(self._lock.fileno()), (path / self._lock_name).stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _find(self, lock: BinaryIO) -> Path:
        """The system knows the present name of a file that is open."""
        for file in psutil.Process().open_files():
            if file.fd == lock.fileno():
                path = Path(file.path.removesuffix(self._lock_name))
                if self._holds_lock(path):
                    return path
        raise StorageError(f"{self} was deleted, or moved to another disk, while it was being written.")
