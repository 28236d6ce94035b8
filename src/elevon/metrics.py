"""A run's `metrics.csv`: one row for each episode and each evaluation."""

import csv
import io
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from elevon import storage
from elevon.errors import StorageError
from elevon.storage import PathLike

METRICS_FILE = "metrics.csv"
LOSSES = ("critic_loss", "actor_loss", "value", "saturation", "entropy", "temperature", "kl", "clip_fraction")
COLUMNS = (
    *("steps", "seconds", "updates", "episodes"),
    *("env", "return", "length", "success"),
    *("eval_return", "eval_std", "eval_success"),
    *LOSSES,
)


def format_row(values: Mapping[str, float | None]) -> bytes:
    cells = (values.get(column) for column in COLUMNS)
    return ",".join("" if cell is None else str(cell + 0) for cell in cells).encode() + b"\n"


def read_metrics(folder: PathLike) -> dict[str, np.ndarray]:
    """Each column, with NaN for an empty cell. A last row that is still being written is left out."""
    path = Path(folder) / METRICS_FILE
    with storage.reading(path):
        text = path.read_text("utf-8-sig")
        header, *rows = csv.reader(io.StringIO(text[: text.rfind("\n") + 1]))
        if "steps" not in header:
            raise StorageError(f"{path} is no metrics file: it has no column 'steps'.")
        table = np.array([[float(cell) if cell else math.nan for cell in row] for row in rows if any(row)])
        return dict(zip(header, table.reshape(-1, len(header)).T, strict=True))
