"""Joining a Ray cluster, and stepping envs on it as actors."""

import logging
import os
import pickle
import socket
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from elevon.envs.adapters.copies import Copies
from elevon.envs.adapters.single import SingleEnv
from elevon.envs.bundle import FileBundle
from elevon.errors import ElevonError, ElevonWarning, SettingError, import_extra
from elevon.processes.workers import WorkerDied, answer, result_of

CONNECT_SECONDS = CLOSE_SECONDS = 5.0


def check_address(address: Any) -> None:
    """Ray starts a cluster of its own for `local`, or for no address at all."""
    meant = (os.environ.get("RAY_ADDRESS") or address) if address == "auto" else address
    if meant == "auto":
        return
    advice = "Start a cluster with 'ray start', and give its address: HOST:PORT, ray://HOST:PORT or auto."
    if meant == "local":
        raise SettingError(f"Elevon never starts Ray, so the address cannot be 'local'. {advice}")
    try:
        parts = urlsplit(meant if meant.startswith("ray://") else f"//{meant}")
        host, port = parts.hostname, parts.port
    except (AttributeError, ValueError):
        host = port = None
    if not (host and port):
        raise SettingError(f"{meant!r} is no Ray address. {advice}")
    try:  # Ray itself would keep trying for many minutes
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        raise ElevonError(f"No Ray cluster answers at {meant}: {error.strerror or error}.") from error


@contextmanager
def connect(address: str, cpus: int) -> Iterator[Any]:
    """Gives the module `ray`. A connection that the user has made is used, and left open."""
    check_address(address)
    ray = import_extra("ray", "ray")
    with ExitStack() as stack:
        if not ray.is_initialized():
            _keep_to_the_cluster(ray)
            try:
                ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError, ImportError) as error:
                raise ElevonError(f"Cannot join the Ray cluster at {address}: {first_line(error)}") from error
            stack.callback(ray.shutdown)
        if (present := ray.cluster_resources().get("CPU", 0)) < cpus:
            message = (
                f"This needs {cpus} CPUs and the Ray cluster has {present:g}, so it waits for the cluster to grow."
            )
            warnings.warn(message, ElevonWarning, stacklevel=3)
        yield ray


def _keep_to_the_cluster(ray: Any) -> None:
    """By default, Ray gathers usage reports, and under `uv run` it uploads the whole working folder."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if "RAY_ENABLE_UV_RUN_RUNTIME_ENV" not in os.environ:  # which Ray reads on import, so it is too late to set
        ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def pickled(work: Any) -> bytes:
    """Work travels as bytes, since a node can unpickle it only after it has unpacked the user's modules."""
    try:
        return cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError) as error:
        raise ElevonError(f"The env cannot be sent to the cluster: {error}.") from error


class RayCopies(Copies):
    """Each env in an actor of its own, which takes one CPU."""

    def __init__(self, address: str, factories: list[Callable[[], SingleEnv]], bundle: FileBundle) -> None:
        self.size = size = len(factories)
        recipes = list(map(pickled, factories))
        self._actors: list[Any] = []
        self._connection = ExitStack()
        self._ray = ray = self._connection.enter_context(connect(address, size))
        try:
            actor_class = ray.remote(num_cpus=1, enable_task_events=False)(_EnvActor)
            shared = ray.put(bundle)
            self._actors = [actor_class.remote() for _ in range(size)]
            self._collect({env: actor.open.remote(shared, recipes[env]) for env, actor in enumerate(self._actors)})
            self.description = self.call("describe", {0: ()})[0]
        except BaseException:
            self.close()
            raise

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        # As bytes, because Ray hands over arrays that are read-only.
        calls = {env: self._actors[env].call.remote(method, pickle.dumps(values)) for env, values in arguments.items()}
        return self._collect(calls)

    def close(self) -> None:
        actors = self._actors
        self._actors = []
        with self._connection, suppress(self._ray.exceptions.RayError):
            self._ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=CLOSE_SECONDS)
            for actor in actors:
                self._ray.kill(actor)

    def _collect(self, calls: Mapping[int, Any]) -> dict[int, Any]:
        results = {}
        for env, call in calls.items():
            try:
                reply = self._ray.get(call)
            except self._ray.exceptions.RayError as error:
                raise WorkerDied(f"The Ray actor of env {env} died: {first_line(error)}") from error
            results[env] = result_of(pickle.loads(reply))
        return results


class _EnvActor:
    def __init__(self) -> None:
        self._stack = ExitStack()

    def open(self, bundle: FileBundle, recipe: bytes) -> bytes:
        def build() -> None:
            bundle.unpack(Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="elevon-"))))
            self._host = pickle.loads(recipe)()
            self._stack.callback(self._host.close)

        return answer(build)

    def call(self, method: str, arguments: bytes) -> bytes:
        return answer(lambda: getattr(self._host, method)(*pickle.loads(arguments)))

    def close(self) -> None:
        self._stack.close()
