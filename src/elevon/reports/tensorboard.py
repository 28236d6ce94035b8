"""A run's metrics, copied for TensorBoard."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from math import isnan
from pathlib import Path
from typing import Any

from elevon.errors import import_extra
from elevon.metrics import COLUMNS, EVALUATION_INFO, INFO, LOSSES, MetricsReader
from elevon.policy import Policy
from elevon.runs.report import Callback, Progress, Report
from elevon.storage import PathLike

TENSORBOARD_FOLDER = "tensorboard"
FLUSH_SECONDS = 5


class TensorBoardCallback(Callback):
    """Follows `metrics.csv`. A resume drops that file's rows from after the checkpoint, so it copies it afresh."""

    def __init__(self, folder: PathLike) -> None:
        self._library = import_extra("tensorboardX", "tensorboard")
        self._folder = folder
        self._writer: Any = None
        self._metrics = MetricsReader(folder)
        self._copied_rows = 0
        self._began = 0.0
        self._copied_steps = -1

    def on_episode(self, report: Report) -> None:
        self._open(report)  # other envs may yet end on this step

    def on_evaluation(self, progress: Progress, policy: Policy) -> None:
        self.on_tick(progress)

    def on_tick(self, progress: Progress) -> None:
        self._open(progress)
        self._copy_new_rows()

    def close(self) -> None:
        if self._writer is not None:
            with self._writer:
                self._copy_new_rows()

    def _open(self, progress: Progress) -> None:
        if self._writer is None:
            events = Path(self._folder, TENSORBOARD_FOLDER)
            for earlier in events.glob("events.out.tfevents.*"):
                with suppress(PermissionError):  # on Windows, while TensorBoard has it open
                    earlier.unlink()
            self._writer = self._library.SummaryWriter(str(events), flush_secs=FLUSH_SECONDS)
            self._began = time.time() - progress.seconds

    def _copy_new_rows(self) -> None:
        for steps, group in groupby(self._new_rows(), lambda row: int(row["steps"])):
            rows = list(group)
            # TensorBoard keeps one point for a step, so envs that end together each get one of their own transitions.
            episode_steps = steps - sum("return" in row for row in rows)
            for row in rows:
                episode_steps += "return" in row
                for column, value in row.items():
                    tag = _tag(column)
                    if tag and not (tag.startswith("learning/") and steps == self._copied_steps):
                        step = episode_steps if tag.startswith("episode/") else steps
                        self._writer.add_scalar(tag, value, step, self._began + row["seconds"])
                self._copied_steps = steps

    def _new_rows(self) -> Iterator[dict[str, float]]:
        for first, block in self._metrics.new_rows():
            start = max(self._copied_rows - first, 0)
            for values in zip(*(column[start:].tolist() for column in block.values()), strict=True):
                self._copied_rows += 1
                yield {name: value for name, value in zip(block, values, strict=True) if not isnan(value)}


def _tag(column: str) -> str | None:
    if column in ("return", "length", "success") or column.startswith(INFO):
        return f"episode/{column}"
    if column in ("eval_return", "eval_std", "eval_success") or column.startswith(EVALUATION_INFO):
        return f"evaluation/{column.removeprefix('eval_')}"
    return f"learning/{column}" if column in LOSSES or column not in COLUMNS else None
