"""A trace: a CSV with one row for each observation of some episodes.

A row holds the action taken at its observation, and what came of it. An episode's last row holds its final observation
alone. The action bounds, which only a plot needs, are in a small file beside it.
"""

import codecs
import csv
import itertools
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from gymnasium import spaces

from elevon import storage
from elevon.errors import SettingError, StorageError
from elevon.observations import Leaf
from elevon.settings.files import read_toml
from elevon.storage import PathLike
from elevon.storage.disk import replacing
from elevon.storage.text import printable

MAX_COLUMNS = 16_384  # a spreadsheet's
MAX_INFO_COLUMNS = 256
MAX_TITLE_LINES = 20
MAX_VALUES = MAX_COLUMNS - MAX_INFO_COLUMNS  # of observation and action

_COLUMN = re.compile(r"(episode|reward|terminated|truncated)\Z|(obs|action|info)\.")
_WORDS = {"": math.nan, "true": 1.0, "false": 0.0}


def column_name(leaf: Leaf) -> str:
    """Before the index of each of its values."""
    return f"obs.{leaf.name}" if leaf.path else "obs"


def bounds_file(trace: Path) -> Path:
    return trace.with_suffix(".bounds.toml")


@dataclass
class _Row:
    values: list[Any]  # arrays and numbers, in the header's order
    info: Mapping[str, float] = field(default_factory=dict)


class TraceWriter:
    """Takes the steps of episodes that may run side by side. Images are left out."""

    def __init__(self, path: Path, leaves: tuple[Leaf, ...], action_space: spaces.Box) -> None:
        if path.suffix.lower() != ".csv":
            raise SettingError(f"A trace's name must end in .csv, and {path.name!r} does not.")
        self._path = path
        self._leaves = [leaf for leaf in leaves if not leaf.axes]
        self._action_space = action_space
        sizes = {column_name(leaf): leaf.size for leaf in self._leaves} | {"action": action_space.low.size}
        if (count := sum(sizes.values())) > MAX_VALUES:
            raise SettingError(f"A trace would need {count:,} columns; the limit is {MAX_VALUES:,}.")
        self._header = [f"{name}.{index}" for name, size in sizes.items() for index in range(size)]
        self._header += ["reward", "terminated", "truncated"]
        self._rows: dict[int, list[_Row]] = defaultdict(list)

    def observe(self, episode: int, observation: Any) -> None:
        self._rows[episode].append(_Row([leaf.take(observation) for leaf in self._leaves]))

    def act(
        self, episode: int, action: np.ndarray, reward: float, ending: tuple[bool, bool], info: Mapping[str, float]
    ) -> None:
        row = self._rows[episode][-1]
        row.values += [action.clip(self._action_space.low, self._action_space.high), float(reward), *map(int, ending)]
        row.info = dict(info)

    def save(self, episodes: int) -> None:
        """Those from `episodes` on only kept a vector env busy."""
        rows = [(episode, row) for episode in range(episodes) for row in self._rows[episode]]
        keys = list(dict.fromkeys(key for _, row in rows for key in row.info))[:MAX_INFO_COLUMNS]
        info_names = {key: printable(f"info.{key}") for key in keys}
        names = [printable(name) for name in self._header]
        with replacing(self._path) as file:
            writer = csv.DictWriter(codecs.getwriter("utf-8")(file), ["episode", *names, *info_names.values()])
            writer.writeheader()
            for episode, row in rows:
                # NumPy gives the fewest digits that give each value back in its own type.
                cells = (cell for value in row.values for cell in np.ravel(value).astype(str).tolist())
                info = {name: row.info.get(key) for key, name in info_names.items()}
                writer.writerow({"episode": episode, **dict(zip(names, cells, strict=False)), **info})
        bounds = {f"action_{side}": getattr(self._action_space, side).ravel().tolist() for side in ("low", "high")}
        storage.write_atomically(bounds_file(self._path), tomli_w.dumps(bounds).encode())


@dataclass(frozen=True)
class Trace:
    columns: dict[str, np.ndarray]  # NaN for an empty cell
    episodes: list[np.ndarray]  # the rows of each
    bounds: dict[str, tuple[float, float]]  # by an action's column, where they are known
    lines: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of each row in its file, from 1


def read_trace(path: PathLike) -> Trace:
    """Also one that the user has logged, or saved from a spreadsheet. Columns that a trace lacks are passed over."""
    path = Path(path)
    with storage.reading(path):
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                columns, lines = _read_columns(path, file)
        except UnicodeDecodeError as error:
            raise StorageError(f"{path} is not UTF-8 text. Save it again as CSV with that encoding.") from error
        except csv.Error as error:
            raise StorageError(f"{path} is not valid CSV: {error}.") from error
    numbers = columns.pop("episode")
    _, first_rows, which, counts = np.unique(numbers, return_index=True, return_inverse=True, return_counts=True)
    episodes = np.split(np.argsort(which, kind="stable"), np.cumsum(counts)[:-1])
    in_order = [episodes[index] for index in np.argsort(first_rows)]
    return Trace(columns, in_order, _read_bounds(bounds_file(path)), lines)


def _read_columns(path: Path, lines: Iterator[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    above, delimiter, header = _find_header(path, lines)
    wanted = {index: name for index, name in enumerate(header) if _COLUMN.match(name)}
    if len(set(wanted.values())) < len(wanted):
        raise StorageError(f"{path} has the column {max(wanted.values(), key=header.count)!r} twice.")
    values, rows, episode = array("d"), csv.reader(lines, delimiter=delimiter), header.index("episode")
    numbers, marks = array("q"), dict[str, str]()  # the first cell with each decimal mark
    for row in rows:
        if not "".join(row).strip():
            continue
        numbers.append(above + rows.line_num)
        where = f"Line {numbers[-1]:,} of {path}"
        if "".join(row[len(header) :]).strip():
            raise StorageError(f"{where} has {len(row)} cells, but the header has {len(header)}.")
        row += [""] * (len(header) - len(row))
        if not row[episode].strip():
            raise StorageError(f"{where} has no episode.")
        for index, name in wanted.items():
            try:
                values.append(_number(row[index]))
            except ValueError:
                if not name.startswith("info."):
                    raise StorageError(f"{where} has {row[index]!r} for {name}, which is no number.") from None
                values.append(math.nan)
            if (mark := "," if "," in row[index] else ".") not in marks and mark in row[index] and name[:5] != "info.":
                marks[mark] = f"{row[index]!r} for {name} in line {numbers[-1]:,}"
    if len(marks) > 1:
        raise StorageError(
            f"{path} has {' but '.join(marks.values())}. Save it with one decimal mark, and none between thousands."
        )
    if not values:
        raise StorageError(f"{path} has no steps.")
    columns = dict(zip(wanted.values(), np.frombuffer(values).reshape(-1, len(wanted)).T, strict=True))
    return columns, np.array(numbers)


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Its line's number, its delimiter and its names. A title may stand above it."""
    for number, line in enumerate(itertools.islice(lines, MAX_TITLE_LINES), 1):
        delimiter = max(",;\t", key=line.count)
        names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter), [])]
        header = [kind.lower() + dot + rest for kind, dot, rest in (name.partition(".") for name in names)]
        if "episode" in header and any(name.startswith(("obs.", "action.")) for name in header):
            return number, delimiter, header
    raise StorageError(
        f"{path} is no trace: it has no header with episode, obs.0 and action.0. For a run, name its folder."
    )


def _number(cell: str) -> float:
    word = cell.strip().lower()
    return _WORDS[word] if word in _WORDS else float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _read_bounds(file: Path) -> dict[str, tuple[float, float]]:
    if not file.exists():
        return {}
    with storage.reading(file):
        stored = read_toml(file)
        pairs = zip(stored["action_low"], stored["action_high"], strict=True)
        return {f"action.{index}": (float(low), float(high)) for index, (low, high) in enumerate(pairs)}
