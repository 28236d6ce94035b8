"""Adding rows to a run's metrics, and columns when a row needs them."""

import codecs
import csv
import functools
import io
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from elevon import storage
from elevon.errors import ElevonWarning
from elevon.metrics.columns import COLUMNS, METRICS_FILE, read_cells
from elevon.storage import PathLike
from elevon.storage.disk import flush_to_disk, keep_copy, replacing
from elevon.storage.text import printable, spreadsheet_text

MAX_COLUMNS = 256  # each new one has the file written again


class MetricsWriter:
    """A checkpoint vouches for the file's first `lines`, up to `steps`. Later ones will happen again, so they go."""

    def __init__(self, folder: PathLike, lines: int, steps: float = math.inf) -> None:
        self._folder = folder
        self._warned = False
        self._rewrite(lines, steps, COLUMNS)
        self._file = self._open()

    def write(self, values: Mapping[str, float | None]) -> None:
        cells = {_heading(name): str(value + 0) for name, value in values.items() if value is not None}
        if new := cells.keys() - self._columns:
            self._widen([name for name in cells if name in new])
        row = (",".join([cells.get(name, "") for name in self._columns]) + "\n").encode()
        with storage.writing(self._file.name):
            written = 0
            while written < len(row):
                written += self._file.write(row[written:])
        self.lines += 1

    def flush_to_disk(self) -> None:
        with storage.writing(self._file.name):
            flush_to_disk(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    @property
    def _path(self) -> Path:
        return Path(self._folder, METRICS_FILE)

    def _open(self) -> io.FileIO:
        with storage.writing(path := self._path):
            return path.open("ab", buffering=0)

    def _rewrite(self, lines: int, steps: float, columns: Sequence[str]) -> None:
        """Keep the rows that are sound, under a header that gains those of the columns that it lacks."""
        path = self._path
        written = 1
        with replacing(path) as file, path.open("rb") if path.exists() else io.BytesIO() as old:
            first = old.readline()
            header = read_cells(first)
            if "steps" not in header or not first.endswith(b"\n"):
                header = []
            is_damaged = bool(first) and not header
            added = [name for name in columns if name not in header]
            table = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
            table.writerow(header + added)
            rows = (read_cells(line) for line in old if line.strip(b",\r\n"))
            for row in itertools.islice(rows, max(lines - 1, 0) if header else 0):
                if (at := _steps_of(row, header)) is None:
                    is_damaged = True
                elif at <= steps:  # lost lines let later ones move up
                    table.writerow(row + [""] * len(added))
                    written += 1
            kept = f" The file as it was is kept as {keep_copy(path).name}." if is_damaged else ""
        self._columns = header + added
        self.lines = written
        if self.lines < lines:
            warnings.warn(
                f"{path} is cut short or damaged: it lacks {lines - self.lines:,} of the run's {lines - 1:,} rows. "
                f"The run goes on without them, and learns the same.{kept}",
                ElevonWarning,
                stacklevel=2,
            )

    def _widen(self, names: list[str]) -> None:
        room = max(MAX_COLUMNS - len(self._columns), 0)
        if len(names) > room and not self._warned:
            self._warned = True
            message = f"{METRICS_FILE} holds up to {MAX_COLUMNS} columns, so {names[room]} and later ones are left out."
            warnings.warn(message, ElevonWarning, stacklevel=2)
        if not (added := names[:room]):
            return
        self._file.close()  # Windows cannot replace a file that is open
        try:
            self._rewrite(self.lines, math.inf, self._columns + added)
        finally:
            self._file = self._open()


def _steps_of(row: list[str], header: list[str]) -> float | None:
    """None for a row that is not sound."""
    try:
        return float(dict(zip(header, row, strict=True))["steps"])
    except ValueError:
        return None


@functools.lru_cache(4 * MAX_COLUMNS)
def _heading(name: str) -> str:
    return spreadsheet_text(printable(name))
