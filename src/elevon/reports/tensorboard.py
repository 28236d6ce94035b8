"""A run's metrics, copied for TensorBoard."""

import time
from pathlib import Path
from typing import Any

from elevon import storage
from elevon.errors import import_extra
from elevon.metrics import COLUMNS, LOSSES, METRICS_FILE
from elevon.policy import Policy
from elevon.storage import PathLike
from elevon.training.report import Progress, Report, Watcher

TENSORBOARD_FOLDER = "tensorboard"
FLUSH_SECONDS = 5

_TAGS = {
    **{column: f"episode/{column}" for column in ("return", "length", "success")},
    **{f"eval_{name}": f"evaluation/{name}" for name in ("return", "std", "success")},
    **{column: f"learning/{column}" for column in LOSSES},
}


class TensorBoardWatcher(Watcher):
    """Follows `metrics.csv`. A resume drops that file's rows from after the checkpoint, so it copies it afresh."""

    def __init__(self, folder: PathLike) -> None:
        self._library = import_extra("tensorboardX", "tensorboard")
        self._folder = folder
        self._writer: Any = None
        self._copied_bytes = 0
        self._began = 0.0
        self._losses_at = -1

    def on_episode(self, report: Report) -> None:
        if self._writer is None:
            self.on_tick(report)

    def on_evaluation(self, progress: Progress, policy: Policy) -> None:
        self.on_tick(progress)

    def on_tick(self, progress: Progress) -> None:
        if self._writer is None:
            events = Path(self._folder, TENSORBOARD_FOLDER)
            for earlier in events.glob("events.out.tfevents.*"):
                earlier.unlink()
            self._writer = self._library.SummaryWriter(str(events), flush_secs=FLUSH_SECONDS)
            self._began = time.time() - progress.seconds
        self._copy_new_rows()

    def close(self) -> None:
        if self._writer is not None:
            with self._writer:
                self._copy_new_rows()

    def _copy_new_rows(self) -> None:
        path = Path(self._folder, METRICS_FILE)
        with storage.reading(path), path.open("rb") as file:
            file.seek(self._copied_bytes or len(file.readline()))
            lines = [line.rstrip().split(b",") for line in file if line.endswith(b"\n")]
            rows = [{name: float(cell) for name, cell in zip(COLUMNS, line, strict=True) if cell} for line in lines]
            self._copied_bytes = file.tell()
        for row in rows:
            steps = int(row["steps"])
            for column in row.keys() & _TAGS.keys() - set(LOSSES if steps == self._losses_at else ()):
                self._writer.add_scalar(_TAGS[column], row[column], steps, self._began + row["seconds"])
            self._losses_at = steps
