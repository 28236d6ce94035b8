"""Checksums of the user's code and its data files, so that an experiment never pools the runs of two versions."""

import ast
import inspect
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

from elevon import storage
from elevon.envs.own_files import OwnFiles
from elevon.errors import SettingError
from elevon.experiments.records import read_record, record_file, write_record
from elevon.metrics import METRICS_FILE
from elevon.storage import PathLike

_SCRIPT = "the script's code (Python {}.{})".format(*sys.version_info)  # each version has its own bytecode


class Sources:
    def __init__(self, code: Any) -> None:
        self._files = OwnFiles(code, anywhere=True)
        self._modules = {file: _module_checksum(file) for file in self._files.modules}

    @contextmanager
    def recorded(self, folder: PathLike) -> Iterator[None]:
        """Refuse a folder whose runs had other sources. One that has no run yet, or no record, gets a record."""
        now = self._checksums()
        record = read_record(folder, "sources")
        if record is None or not any(Path(folder).rglob(METRICS_FILE)):
            record = {"checksums": now}
            write_record(folder, "sources", record)
        file = record_file(folder, "sources")
        with storage.reading(file):
            stored = dict(record["checksums"])
        if changed := [name for name in now if stored.get(name, now[name]) != now[name]]:
            raise SettingError(
                f"Since the runs in {folder} were made, {' and '.join(changed)} changed. Choose another folder, or "
                f"delete {file} if the change cannot affect a run."
            )
        try:
            yield
        finally:
            # A data file that changed meanwhile is one that the env writes, such as its log.
            logs = {name for name, checksum in self._data_checksums().items() if checksum != now[name]}
            if logs & stored.keys():
                write_record(folder, "sources", {"checksums": {name: stored[name] for name in stored.keys() - logs}})

    def refuse_edits(self) -> None:
        """A run that starts now would import the files as they are now."""
        for file, checksum in self._modules.items():
            if _module_checksum(file) != checksum:
                raise SettingError(f"{file} changed between two runs. Undo that to go on, or choose another folder.")

    def _checksums(self) -> dict[str, int]:
        """By names that stay when the project moves."""
        checksums = defaultdict(int, self._data_checksums())
        for file, root in self._files.modules.items():
            checksums[file.relative_to(root).as_posix()] += self._modules[file]
        for definition in set(self._files.definitions):
            checksums[_SCRIPT] += zlib.crc32(repr(_outline(definition)).encode())
        return checksums

    def _data_checksums(self) -> dict[str, int]:
        checksums: dict[str, int] = defaultdict(int)
        for file in self._files.data - self._files.modules.keys():
            checksums[file.name] += _file_checksum(file)
        return checksums


def _module_checksum(file: Path) -> int:
    """Comments and layout do not count."""
    with suppress(OSError, SyntaxError, ValueError):
        return zlib.crc32(ast.unparse(ast.parse(file.read_bytes())).encode())
    return 0


def _file_checksum(file: Path) -> int:
    checksum = 0
    with suppress(OSError), file.open("rb") as stream:
        for block in iter(partial(stream.read, 2**20), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _outline(value: Any) -> Any:
    """A definition's bytecode and the constants that it uses. The rest of a script, such as its seeds, may change."""
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        return _outline(value.__code__), _constant((value.__defaults__, value.__kwdefaults__, *cells, *used))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_outline(each) for each in value.co_consts]
    if isinstance(value, type):
        return _constant({name: member for name, member in vars(value).items() if not name.startswith("_")})
    return _constant(value)


def _constant(value: Any) -> Any:
    """Lists and other objects are left out, since they often hold state."""
    if isinstance(value, dict):
        return {str(key): _constant(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    return value if isinstance(value, int | float | str) else None
