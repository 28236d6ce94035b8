"""A run's folder: its config, metrics, policies and checkpoint."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from elevon import metrics, shell, storage
from elevon.envs.names import is_code
from elevon.errors import StorageError
from elevon.evaluation import Evaluation
from elevon.policy import Policy, save_policy
from elevon.policy.file import BEST_FILE, LATEST_FILE
from elevon.settings.config import Config
from elevon.settings.files import to_toml
from elevon.storage import PathLike
from elevon.storage.folders import Folder
from elevon.training.report import Progress, Report, Watcher

CONFIG_FILE, CHECKPOINT_FOLDER = "config.toml", "checkpoint"
STATE_FILE, LOCK_FILE = f"{CHECKPOINT_FOLDER}/state.safetensors", f"{CHECKPOINT_FOLDER}/lock"


def command_for(verb: str, folder: PathLike, env_id: str = "") -> str:
    """What to type to do something with a run."""
    return shell.command(verb, folder, env=env_id if is_code(env_id) else "")


def refuse_taken(folder: PathLike, env_id: str = "") -> None:
    path = Path(folder)
    with storage.writing(folder):
        if path.exists() and not path.is_dir():
            raise StorageError(f"{folder} is a file, so it cannot be the run's folder.")
        if (path / STATE_FILE).exists():
            command = command_for("resume", folder, env_id)
            raise StorageError(f"{folder} already holds a run. Choose another folder, or continue it with: {command}")
        for name in (CONFIG_FILE, metrics.METRICS_FILE, LATEST_FILE, BEST_FILE):
            if (path / name).exists():
                raise StorageError(f"{folder} holds a {name}, which a run would overwrite. Choose another folder.")


def claim(folder: PathLike) -> AbstractContextManager[None]:
    """Keep other processes out of a run's folder."""
    taken = f"{folder} is in use by a running job. Once that has stopped: {command_for('resume', folder)}"
    return (folder if isinstance(folder, Folder) else Folder(folder)).hold(LOCK_FILE, taken)


def discard(folder: PathLike) -> None:
    """Remove a run that failed before its first step, so that the same command works once the cause is mended."""
    path = Path(folder)
    with suppress(OSError):
        for file in (path / CHECKPOINT_FOLDER).glob("replay-*.safetensors"):
            file.unlink()
        for name in (CONFIG_FILE, metrics.METRICS_FILE, LATEST_FILE, STATE_FILE, LOCK_FILE):
            (path / name).unlink(missing_ok=True)
        (path / CHECKPOINT_FOLDER).rmdir()
        path.rmdir()


class RunFolder(Watcher):
    """Writes the files that are for people. `metrics_lines` is how much of the metrics a checkpoint vouches for."""

    def __init__(self, path: PathLike, config: Config, metrics_lines: int) -> None:
        self._folder = path
        storage.write_atomically(Path(path, CONFIG_FILE), to_toml(config).encode())
        best, self._metrics_file = Path(path, BEST_FILE), Path(path, metrics.METRICS_FILE)
        with storage.reading(best):
            self._best_score = storage.load(best, "policy")["score"] if best.exists() else None
        with storage.writing(self._metrics_file):
            self._metrics = self._metrics_file.open("ab", buffering=0)
            kept = self._metrics_file.read_bytes().split(b"\n")[:-1][:metrics_lines]
            self._metrics.truncate(sum(map(len, kept)) + len(kept))  # later rows are about to happen again
        self._lines = len(kept)
        if not kept:
            self._append((",".join(metrics.COLUMNS) + "\n").encode())

    @property
    def path(self) -> Path:
        """For the user: as they named it, if that still leads there."""
        return Path(str(self._folder))

    def on_tick(self, progress: Progress) -> None:
        os.fspath(self._folder)  # a folder that is gone ends the run now, and not at its next checkpoint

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
        save_policy(policy, Path(self._folder, LATEST_FILE), score)
        if score is not None and (self._best_score is None or score > self._best_score):
            save_policy(policy, Path(self._folder, BEST_FILE), score)
            self._best_score = score

    def sync_metrics(self) -> int:
        """Make the rows so far safe on disk, and count the lines."""
        with storage.writing(self._metrics_file):
            os.fsync(self._metrics.fileno())
        return self._lines

    def close(self) -> None:
        self._metrics.close()

    def _write_row(self, progress: Progress, values: dict[str, float | None]) -> None:
        counters = {"steps": progress.steps, "updates": progress.updates, "episodes": progress.episodes}
        losses = {name: float(f"{loss:.6g}") for name, loss in progress.losses.items()}
        self._append(metrics.format_row({**counters, "seconds": round(progress.seconds, 3), **losses, **values}))

    def _append(self, row: bytes) -> None:
        with storage.writing(self._metrics_file):
            written = 0
            while written < len(row):
                written += self._metrics.write(row[written:])
        self._lines += 1
