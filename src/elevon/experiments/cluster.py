"""Jobs on a Ray cluster. An actor starts each as a local job of its node, and the run's folder travels both ways."""

import dataclasses
import math
import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from elevon.envs.bundle import FileBundle, portable_name
from elevon.envs.remote import CLOSE_SECONDS, first_line, pickled
from elevon.errors import ElevonError
from elevon.experiments.jobs import Job, LocalRun, Status, one_line
from elevon.storage import write_atomically, writing

ATTEMPTS = 4
POLL_SECONDS = 0.5
GPU_PARTS = 10_000  # the finest that Ray divides a resource


class Cluster:
    def __init__(self, ray: Any, bundle: FileBundle) -> None:
        self._ray = ray
        self._bundle = ray.put(bundle)
        self._actor_class = ray.remote(_RunActor)
        # Ray gives an actor a GPU of its own choosing only if the actor reserves one, or a share of one.
        self._gpus = int(ray.cluster_resources().get("GPU", 0)) if _jax_may_use_gpu() else 0

    @property
    def cpus(self) -> int:
        """Those of the nodes that can take a run."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return int(sum(node.get("CPU", 0) for node in nodes if node.get("GPU") or not self._gpus))

    def start(self, job: Job, together: int) -> "RemoteRun":
        to_a_gpu = math.ceil(together / self._gpus) if self._gpus else 0
        share = GPU_PARTS // to_a_gpu / GPU_PARTS if to_a_gpu else 0
        actor_class = self._actor_class.options(num_cpus=job.config.run.threads or 1, num_gpus=share)
        return RemoteRun(self._ray, partial(actor_class.remote, to_a_gpu), self._bundle, job)


def _jax_may_use_gpu() -> bool:
    """Judged by this machine, whose packages the nodes must have too."""
    return os.environ.get("JAX_PLATFORMS") != "cpu" and bool(entry_points(group="jax_plugins"))


class _Abandoned(Exception):
    pass


class RemoteRun:
    """As `LocalRun`, but on a node. If that dies, the job starts again from what this machine has of it."""

    def __init__(self, ray: Any, new_actor: Callable[[], Any], bundle: Any, job: Job) -> None:
        self._ray = ray
        self._new_actor = new_actor
        self._bundle = bundle
        self._folder = job.folder
        self._job = pickled(dataclasses.replace(job, env=portable_name(job.env)))
        self._status = Status()
        self._training = False
        self._stopping = threading.Event()
        self._abandoned = threading.Event()
        self._thread = threading.Thread(target=self._attend, daemon=True)
        self._thread.start()

    @property
    def over(self) -> bool:
        return self._status.over

    def status(self) -> Status:
        return self._status

    def stop(self) -> None:
        self._stopping.set()

    def close(self, patience: float) -> None:
        self._thread.join(patience)
        self._abandoned.set()
        self._thread.join()

    def _attend(self) -> None:
        try:
            self._status = self._run_somewhere()
        except _Abandoned:
            self._status = Status(over=True, error="It was stopped.")
        except Exception as error:
            self._status = Status(over=True, error=one_line(getattr(error, "cause", error)))

    def _run_somewhere(self) -> Status:
        errors = self._ray.exceptions
        losses: list[str] = []
        while len(losses) < ATTEMPTS and not self._stopping.is_set():
            actor = self._new_actor()
            try:
                status = self._run_on(actor)
            except errors.RayTaskError:
                raise
            except errors.RayError as error:
                losses.append(first_line(error))
            else:
                notes = ["Its node or actor was lost, so it was run again."] if losses else []
                return dataclasses.replace(status, warnings=[*status.warnings, *notes])
            finally:
                self._ray.wait([actor.close.remote()], timeout=CLOSE_SECONDS if self._training else POLL_SECONDS)
                self._ray.kill(actor)
                self._training = False
        raise ElevonError(f"Its actor was lost {len(losses)} times. {losses[-1]}") if losses else _Abandoned

    def _run_on(self, actor: Any) -> Status:
        self._get(actor.open.remote(self._bundle))
        for name in _files_in(self._folder):
            self._get(actor.write.remote(name, (self._folder / name).read_bytes()))
        self._get(actor.start.remote(self._job))
        self._training = True
        told = False
        while not (status := self._get(actor.status.remote(POLL_SECONDS))).over:
            self._status = status
            if self._stopping.is_set() and not told:
                told = True
                self._get(actor.stop.remote())
        self._fetch(actor)
        return status

    def _fetch(self, actor: Any) -> None:
        """The folder is replaced only by a whole one."""
        folder = self._folder
        incoming, outgoing = (folder.with_name(f".{folder.name}.{word}") for word in ("incoming", "outgoing"))
        for leftover in (incoming, outgoing):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            with writing(folder):
                incoming.mkdir(parents=True)
                for name in self._get(actor.files.remote()):
                    write_atomically(incoming / name, self._get(actor.read.remote(name)))
                with suppress(FileNotFoundError):
                    folder.rename(outgoing)
                incoming.rename(folder)
            shutil.rmtree(outgoing, ignore_errors=True)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)

    def _get(self, call: Any) -> Any:
        """A job that has not begun to train has nothing to save, so it stops without waiting for a free CPU."""
        while not (self._abandoned.is_set() or (self._stopping.is_set() and not self._training)):
            with suppress(self._ray.exceptions.GetTimeoutError):
                return self._ray.get(call, timeout=POLL_SECONDS)
        raise _Abandoned


class _RunActor:
    """`neighbours` is the number of runs that share its GPU, or 0 if it has none."""

    def __init__(self, neighbours: int) -> None:
        self._stack = ExitStack()
        self._neighbours = neighbours
        if not neighbours:  # or every run on a node would take that node's first GPU
            os.environ.setdefault("JAX_PLATFORMS", "cpu")

    def open(self, bundle: FileBundle) -> None:
        root = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="elevon-")))
        bundle.unpack(root / "bundle")
        self._folder = root / "run"

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self._folder / name, content)

    def start(self, pickled_job: bytes) -> None:
        job = dataclasses.replace(pickle.loads(pickled_job), folder=self._folder)
        self._run = LocalRun(job, job.config.run.threads or 1, self._neighbours or 1)
        self._stack.callback(self._run.close, 0)

    def status(self, patience: float) -> Status:
        self._run.wait(patience)
        return self._run.status()

    def stop(self) -> None:
        self._run.stop()

    def files(self) -> list[str]:
        return _files_in(self._folder)

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def close(self) -> None:
        self._stack.close()


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
