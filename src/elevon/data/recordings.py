"""Reading what `data` names: traces and Minari datasets, as columns of numbers. No env is needed yet."""

import os
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elevon.data.traces import read_trace
from elevon.errors import SettingError, StorageError, import_extra

_MINARI_ID = re.compile(r"[\w/-]+-v\d+")


@dataclass(frozen=True)
class Recording:
    """A row for each observation, episode after episode, as in a trace."""

    name: str
    columns: dict[str, np.ndarray]  # a trace has obs.0, obs.1, ..., where a dataset has one array, obs
    lengths: np.ndarray  # each episode's rows
    lines: np.ndarray | None = None  # where each row stood in its trace

    def place(self, row: int) -> str:
        if self.lines is not None:
            return f"Line {self.lines[row]:,} of {self.name}"
        episode = self.lengths.cumsum().searchsorted(row, side="right")
        return f"Step {row - self.lengths[:episode].sum():,} of episode {episode:,} of {self.name}"

    def checksum(self) -> int:
        total = 0
        for array in (self.lengths, *(self.columns[name] for name in sorted(self.columns))):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
        return total


Data = tuple[Recording, ...]


def read_data(data: Any) -> Data:
    """A trace's path, a Minari dataset or its id, or a list of these. None gives no recordings."""
    if isinstance(data, list) and not data:
        raise SettingError("data is an empty list.")
    if data is None:
        return ()
    return tuple(map(_read, data if isinstance(data, list | tuple) else [data]))


def _read(source: Any) -> Recording:
    if isinstance(source, Recording):
        return source
    if hasattr(source, "iterate_episodes"):
        return _from_minari(source)
    if not isinstance(source, str | os.PathLike):
        raise SettingError(
            f"data takes a trace's path, a Minari dataset or its id, or a list of these, not a {type(source).__name__}."
        )
    if isinstance(source, str) and _MINARI_ID.fullmatch(source) and not Path(source).is_file():
        return _from_minari(_load_minari(source))
    trace = read_trace(source)
    if np.any(trace.columns.get("action_repeat", 1) > 1):
        raise StorageError(
            f"{source} was traced under action_repeat, so each of its rows is several of the env's steps. "
            "data needs a trace of single steps."
        )
    order = np.concatenate(trace.episodes)
    lengths = np.array([len(rows) for rows in trace.episodes])
    columns = {name: column[order] for name, column in trace.columns.items() if not name.startswith("info.")}
    return Recording(os.fspath(source), columns, lengths, trace.lines[order])


def _load_minari(name: str) -> Any:
    minari = import_extra("minari", "minari")
    try:
        return minari.load_dataset(name)
    except FileNotFoundError as error:
        raise StorageError(f"No Minari dataset {name} is on this machine. Fetch it: minari download {name}") from error
    except (ImportError, OSError, ValueError) as error:
        raise StorageError(f"Cannot read the Minari dataset {name}: {error}") from error


def _from_minari(dataset: Any) -> Recording:
    episodes = []
    try:
        for episode in dataset.iterate_episodes():
            steps = dict(_named("action", episode.actions))
            steps |= {"reward": episode.rewards, "terminated": episode.terminations}
            # The final observation has no step.
            padded = {name: np.concatenate([x, np.full((1, *x.shape[1:]), np.nan)]) for name, x in steps.items()}
            episodes.append(dict(_named("obs", episode.observations)) | padded)
            if len(set(map(len, episodes[-1].values()))) > 1:
                raise ValueError(f"episode {len(episodes) - 1:,} has not one more observation than it has steps")
        if not episodes:
            raise ValueError("it has no episodes")
        columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    except (KeyError, OSError, ValueError) as error:
        raise StorageError(f"Cannot read the Minari dataset {dataset.id}: {error}") from error
    return Recording(dataset.id, columns, np.array([len(episode["reward"]) for episode in episodes]))


def _named(name: str, values: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays of numbers within dicts and tuples, under the names that a trace gives them."""
    if isinstance(values, Mapping | tuple):
        for key, part in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from _named(f"{name}.{key}", part)
    elif (array := np.asarray(values)).dtype.kind in "biuf":
        yield name, array
