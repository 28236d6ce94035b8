"""The files that describe an experiment: versioned TOML for Elevon, and CSV for people."""

import csv
import io
import json
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w

from elevon import storage
from elevon.errors import ElevonWarning, StorageError
from elevon.storage import PathLike, toml
from elevon.storage.folders import Folder
from elevon.storage.text import spreadsheet_text
from elevon.storage.upgrades import upgrade

MAX_RECORD_BYTES = 64_000_000
_LOCK_FILE = ".lock"


def record_file(folder: PathLike, kind: str) -> Path:
    return Path(folder, f"{kind}.toml")


def write_record(folder: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    record = {"format": storage.VERSIONS[kind]} | {name: value for name, value in content.items() if value is not None}
    text = tomli_w.dumps({"checksum": _checksum(record), **record})
    storage.write_atomically(record_file(folder, kind), text.encode())


def read_record(folder: PathLike, kind: str) -> dict[str, Any] | None:
    file = record_file(folder, kind)
    if not file.exists():
        return None
    with storage.reading(file):
        if file.stat().st_size > MAX_RECORD_BYTES:
            raise StorageError(f"{file} is larger than {MAX_RECORD_BYTES:,} bytes, which is the limit.")
        record = toml.parse(file.read_text("utf-8-sig"))
        storage.check_version(file, kind, version := record.pop("format"))
        if "checksum" in record and record.pop("checksum") != _checksum({"format": version, **record}):
            raise ValueError("its values do not match its checksum. Undo the edit, or delete that line to keep it")
        return upgrade(kind, version, record)


@contextmanager
def claim_folder(folder: Folder, kind: str) -> Iterator[dict[str, Any] | None]:
    """Keep other processes out of a sweep's or a study's folder. Gives its record, unless it is new."""
    with storage.writing(folder):
        others = set(Path(folder).glob("[!.]*")) - {record_file(folder, "sources")}
        if others and record_file(folder, kind) not in others:
            raise StorageError(f"{folder} is not empty, and holds no {kind}. Choose another folder.")
    with folder.hold(_LOCK_FILE, f"{folder} is in use by a running {kind}."):
        yield read_record(folder, kind)


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in (header, *rows))
    try:
        storage.write_atomically(file, text.getvalue().encode(errors="replace"))
    except StorageError as error:  # on Windows, a spreadsheet that shows the file keeps it from being replaced
        if not isinstance(error.__cause__, PermissionError):
            raise
        warnings.warn(
            f"{error} If another program has it open, close it; the same command writes it again.",
            ElevonWarning,
            stacklevel=2,
        )


def _checksum(record: Mapping[str, Any]) -> int:
    """Of the values, so that comments and line endings do not count."""
    return zlib.crc32(json.dumps(record, sort_keys=True, default=str).encode())


def _cell(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value
