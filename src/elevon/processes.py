"""An object that lives in a process of its own.

The process is a fresh interpreter, since forking after JAX has started is unsafe. Unlike multiprocessing's spawn, it
does not run the user's script again, so the script needs no `__main__` guard.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from elevon.errors import ElevonError

_START = "import sys; sys.path[:] = sys.argv[1:]; from elevon.processes import serve; serve()"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerDied(ElevonError):
    pass


class Worker:
    """Calls methods of `factory()` in another process. Each `send`, and the start itself, has one `receive`."""

    def __init__(self, name: str, factory: Callable[[], Any], environment: Mapping[str, str] | None = None) -> None:
        try:
            recipe = cloudpickle.dumps(factory)
        except (TypeError, pickle.PicklingError) as error:
            raise ElevonError(f"The work for {name} cannot be sent to another process: {error}.") from error
        self.name = name
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(environment or {})},
            start_new_session=True,  # Ctrl-C is for the parent, which saves and then closes its workers
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        self._write(recipe)

    def send(self, method: str, *arguments: Any) -> None:
        self._write(cloudpickle.dumps((method, arguments)))

    def receive(self) -> Any:
        """The result of the oldest unanswered call. What that call raised is raised here."""
        try:
            succeeded, result = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError) as error:
            raise WorkerDied(f"The process of {self.name} died, with exit status {self.process.wait()}.") from error
        if not succeeded:
            raise _unpack(*result)
        return result

    def close(self, patience: float = 5.0) -> None:
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        self.process.wait()
        self._replies.close()

    def _write(self, message: bytes) -> None:
        with suppress(BrokenPipeError):  # `receive` reports the death
            self._requests.write(message)
            self._requests.flush()


def serve() -> None:
    """The worker's side."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the object prints must stay out of the replies
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    hosted: Any = None
    try:
        hosted = pickle.load(requests)()
        _reply(replies, True, None)
    except Exception as error:
        _reply(replies, False, _pack(error))
    with suppress(EOFError, BrokenPipeError):
        while hosted is not None:
            method, arguments = pickle.load(requests)
            try:
                _reply(replies, True, getattr(hosted, method)(*arguments))
            except Exception as error:
                _reply(replies, False, _pack(error))
    if hasattr(hosted, "close"):
        hosted.close()


def _reply(replies: IO[bytes], succeeded: bool, result: Any) -> None:
    replies.write(cloudpickle.dumps((succeeded, result)))
    replies.flush()


def _pack(error: Exception) -> tuple[bytes, str, str]:
    """The error pickled, if it can be, then as text, and its traceback."""
    pickled = b""
    with suppress(Exception):
        pickled = cloudpickle.dumps(error)
    return pickled, f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)).rstrip()


def _unpack(pickled: bytes, text: str, trace: str) -> Exception:
    try:
        error = pickle.loads(pickled)
    except Exception:  # its class may be in a file that only the worker has imported
        error = RuntimeError(text)
    if not isinstance(error, ElevonError):
        error.add_note(f"In the worker process:\n{trace}")
    return error


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
