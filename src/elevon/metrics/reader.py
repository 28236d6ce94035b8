"""Reading the metrics of a run that may still be going, a little at a time."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from elevon import storage
from elevon.errors import StorageError
from elevon.metrics.columns import METRICS_FILE, read_cells
from elevon.storage import PathLike

BLOCK_BYTES = 2**20

Columns = dict[str, np.ndarray]


def read_metrics(folder: PathLike, names: Collection[str] | None = None) -> Columns:
    """Each column, or those of `names` that it has, with NaN for an empty cell. A half-written row is left out."""
    blocks = [block for _, block in MetricsReader(folder, names).new_rows()]
    return {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def column_names(folder: PathLike) -> list[str]:
    path = Path(folder, METRICS_FILE)
    with storage.reading(path), path.open("rb") as file:
        return read_cells(file.readline())


class MetricsReader:
    """Follows the file. It goes back to the first row when that has gained a column, or a resume has cut it."""

    def __init__(self, folder: PathLike, names: Collection[str] | None = None) -> None:
        self._folder = folder
        self._names = names
        self._header = self._last_line = b""
        self._offset = self._rows = 0

    def new_rows(self) -> Iterator[tuple[int, Columns]]:
        """Blocks of rows, each with the number of its first. The last block is empty."""
        path = Path(self._folder, METRICS_FILE)
        with storage.reading(path), path.open("rb") as file:
            header = read_cells(self._find_place(file))
            if "steps" not in header:
                raise StorageError(f"{path} is no metrics file: it has no column 'steps' between commas.")
            wanted = {name: place for place, name in enumerate(header) if self._names is None or name in self._names}
            while lines := [line for line in file.readlines(BLOCK_BYTES) if line.endswith(b"\n")]:
                table = _read_numbers(lines, list(wanted.values()))
                self._offset += sum(map(len, lines))
                self._last_line = lines[-1]
                first = self._rows
                self._rows += len(table)
                yield first, {name: column.copy() for name, column in zip(wanted, table.T, strict=True)}
                file.seek(self._offset)
        yield self._rows, {name: np.empty(0) for name in wanted}

    def _find_place(self, file: BinaryIO) -> bytes:
        header = file.readline()
        file.seek(self._offset - len(self._last_line))
        if header != self._header or file.read(len(self._last_line)) != self._last_line:
            self._header = self._last_line = header
            self._offset = len(header)
            self._rows = 0
        file.seek(self._offset)
        return header


def _read_numbers(lines: list[bytes], places: list[int]) -> np.ndarray:
    rows = [line for line in lines if line.strip(b",\r\n")]
    if not rows:
        return np.empty((0, len(places)))
    try:
        return np.loadtxt(
            rows, comments=None, delimiter=",", converters=_number, usecols=places, ndmin=2, quotechar='"'
        )
    except ValueError as error:  # whose number of a row counts from this block
        raise ValueError(error.__cause__ or "a row has fewer cells than the header") from error


def _number(cell: str) -> float:
    return float(cell or "nan")
