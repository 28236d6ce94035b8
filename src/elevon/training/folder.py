"""A run's folder: its config, metrics, policies and checkpoint."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from elevon import metrics, storage
from elevon.envs.names import is_code
from elevon.errors import StorageError
from elevon.evaluation import Evaluation
from elevon.policy import Policy
from elevon.policy.file import BEST_FILE, LATEST_FILE, save_policy
from elevon.settings.config import Config
from elevon.settings.files import to_toml
from elevon.storage import PathLike
from elevon.training.report import Progress, Report, Watcher

CONFIG_FILE, CHECKPOINT_FOLDER = "config.toml", "checkpoint"
STATE_FILE = f"{CHECKPOINT_FOLDER}/state.safetensors"


def command_for(verb: str, folder: PathLike, env_id: str = "") -> str:
    """What to type to do something with a run."""
    return shlex.join(["elevon", verb, str(folder), *(["--env", env_id] if is_code(env_id) else [])])


def refuse_taken(folder: PathLike, env_id: str = "") -> None:
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise StorageError(f"{path} is a file, so it cannot be the run's folder.")
    if any((path / name).exists() for name in (STATE_FILE, CONFIG_FILE, metrics.METRICS_FILE, LATEST_FILE, BEST_FILE)):
        command = command_for("resume", path, env_id)
        raise StorageError(f"{path} already holds a run. Choose another folder, or continue it with: {command}")


@contextmanager
def claim(folder: PathLike) -> Iterator[None]:
    """Keep other processes out of a run's folder. The system lifts the lock if this one is killed."""
    lock = filelock.FileLock(Path(folder) / CHECKPOINT_FOLDER / "lock", blocking=False)
    try:
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        command = command_for("resume", folder)
        raise StorageError(f"{folder} is in use by a running job. Once that has stopped: {command}") from error
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


class RunFolder(Watcher):
    """Writes the files that are for people. `metrics_bytes` is how much of the metrics a checkpoint vouches for."""

    def __init__(self, path: PathLike, config: Config, metrics_bytes: int) -> None:
        self.path = Path(path)
        storage.write_atomically(self.path / CONFIG_FILE, to_toml(config).encode())
        best = self.path / BEST_FILE
        self._best_score = storage.load(best, "policy")["score"] if best.exists() else None
        with self._writing():
            self._metrics = (self.path / metrics.METRICS_FILE).open("ab", buffering=0)
            # Rows from after the checkpoint are about to happen again.
            self._size = self._metrics.truncate(min(metrics_bytes, self._metrics.tell()))
        if not self._size:
            self._append((",".join(metrics.COLUMNS) + "\n").encode())

    def on_episode(self, report: Report) -> None:
        episode = {"env": report.env, "return": report.episode_return, "length": report.episode_length}
        self._write_row(report, episode | {"success": report.success})

    def on_evaluation(self, progress: Progress, policy: Policy) -> None:
        result = progress.evaluation
        assert result
        self._write_row(
            progress, {"eval_return": result.mean, "eval_std": result.std, "eval_success": result.success_rate}
        )
        self.save_policy(policy, result)

    def save_policy(self, policy: Policy, evaluation: Evaluation | None = None) -> None:
        score = evaluation.mean if evaluation else None
        save_policy(policy, self.path / LATEST_FILE, score)
        if score is not None and (self._best_score is None or score > self._best_score):
            save_policy(policy, self.path / BEST_FILE, score)
            self._best_score = score

    def sync_metrics(self) -> int:
        """Make the rows so far safe on disk, and give their size."""
        with self._writing():
            os.fsync(self._metrics.fileno())
        return self._size

    def close(self) -> None:
        self._metrics.close()

    def _write_row(self, progress: Progress, values: dict[str, float | None]) -> None:
        counters = {"steps": progress.steps, "updates": progress.updates, "episodes": progress.episodes}
        losses = {name: float(f"{loss:.6g}") for name, loss in progress.losses.items()}
        self._append(metrics.format_row({**counters, "seconds": round(progress.seconds, 3), **losses, **values}))

    def _append(self, row: bytes) -> None:
        with self._writing():
            written = 0
            while written < len(row):
                written += self._metrics.write(row[written:])
        self._size += len(row)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot write {self.path / metrics.METRICS_FILE}: {error.strerror}.") from error
