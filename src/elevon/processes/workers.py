"""An object that lives in a process of its own.

The process is a fresh interpreter, since forking after JAX has started is unsafe. Unlike multiprocessing's spawn, it
does not run the user's script again, so the script needs no `__main__` guard.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

import cloudpickle
import psutil

from elevon.errors import ElevonError, ElevonWarning

CLOSING_SECONDS = 5.0  # for workers to close their objects
LINGERING_SECONDS = 20.0  # that a worker serves on after a signal to stop

_START = "import sys; sys.path[:] = sys.argv[1:]; from elevon.processes.workers import serve; serve()"


class WorkerDied(ElevonError):
    pass


class Worker:
    """Calls methods of `factory()` in another process. Each `send`, and the start itself, has one `receive`.

    A scheduler signals every process of a job at once. The worker then serves on for a while, so that its parent can
    save, unless it `saves_itself`.
    """

    def __init__(
        self,
        name: str,
        factory: Callable[[], Any],
        environment: Mapping[str, str] | None = None,
        *,
        saves_itself: bool = False,
    ) -> None:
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
            # Ctrl-C is for the parent, which saves and then closes its workers. Windows has a flag for that.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self.process.stdin and self.process.stdout
        self._requests = self.process.stdin
        self._replies = self.process.stdout
        self._undertaker = threading.Thread(target=self._await_end, daemon=True)
        self._undertaker.start()
        self._write(pickle.dumps((os.getpid(), saves_itself)) + recipe)

    def send(self, method: str, *arguments: Any) -> None:
        self._write(cloudpickle.dumps((method, arguments)))

    def receive(self) -> Any:
        """The result of the oldest unanswered call. What that call raised is raised here."""
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError) as error:
            raise WorkerDied(f"The process of {self.name} died, with exit status {self.process.wait()}.") from error
        return result_of(reply)

    def interrupt(self) -> None:
        """Ask a worker that saves itself to do so, and end."""
        if sys.platform == "win32":  # where `terminate` gives no warning
            with suppress(OSError):  # there may be no console to carry the event
                return self.process.send_signal(signal.CTRL_BREAK_EVENT)
        self.process.terminate()

    def kill(self) -> None:
        """End it now, with the processes that it has started."""
        if sys.platform == "win32" and self._undertaker.is_alive():
            _kill_descendants(self.process.pid)
        self.process.kill()

    def close(self) -> None:
        close_workers([self])

    def _await_end(self) -> None:
        """What a dead worker had started would run for ever, and may hold open the pipe that `receive` waits on."""
        if self.process.wait() and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def _write(self, message: bytes) -> None:
        with suppress(OSError):  # `receive` reports the death. Windows calls a broken pipe EINVAL
            self._requests.write(message)
            self._requests.flush()


def close_workers(workers: Sequence[Worker]) -> None:
    """They get their time to close side by side. Those that hang are killed then, or at a Ctrl-C."""
    try:
        for worker in workers:
            worker._requests.raw.close()  # type: ignore[attr-defined]  # a flush could wait for a worker that hangs
        deadline = time.monotonic() + CLOSING_SECONDS
        for worker in workers:
            worker._undertaker.join(max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.process.wait()
            worker._undertaker.join()
            worker._replies.close()


def serve() -> None:
    """The worker's side."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the object prints must stay out of the replies
    parent, saves_itself = pickle.load(requests)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    if not saves_itself:
        _linger_after_signals()
    elif sys.platform == "win32":
        signal.signal(signal.SIGBREAK, lambda *_: signal.raise_signal(signal.SIGTERM))
    warned = [] if saves_itself else note_warnings(show=False)
    hosted: Any = None

    def build() -> None:
        nonlocal hosted
        hosted = pickle.load(requests)()

    def reply(work: Callable[[], Any]) -> None:
        replies.write(answer(work, warned))
        replies.flush()
        warned.clear()

    reply(build)
    with suppress(EOFError, OSError):
        while hosted is not None:
            method, arguments = pickle.load(requests)
            reply(partial(methodcaller(method, *arguments), hosted))
    if hasattr(hosted, "close"):
        hosted.close()


def answer(work: Callable[[], Any], warned: Sequence[str] = ()) -> bytes:
    """Its result or its error, pickled for `result_of` in another process. An error also goes as text."""
    try:
        return cloudpickle.dumps((work(), None, warned))
    except Exception as error:
        pickled = b""
        with suppress(Exception):
            pickled = cloudpickle.dumps(error)
        failure = pickled, f"{type(error).__name__}: {error}", traceback.format_exc().rstrip()
        return pickle.dumps((None, failure, warned))


def result_of(reply: tuple[Any, ...]) -> Any:
    result, failure, warned = reply
    for text in warned:
        warnings.warn(text, ElevonWarning, stacklevel=3)
    if failure is None:
        return result
    pickled, text, trace = failure
    try:
        error = pickle.loads(pickled)
    except Exception:  # its class may be in a file that only the worker has imported
        error = RuntimeError(text)
    if not isinstance(error, ElevonError):
        error.add_note(f"In the worker process:\n{trace}")
    raise error


def note_warnings(*, show: bool) -> list[str]:
    """A list that gains each of Elevon's warnings in this process, for its parent to give."""
    noted = list[str]()
    show_warning = warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if is_ours := issubclass(category, ElevonWarning):
            noted.append(str(message))
        if show or not is_ours:
            show_warning(message, category, *rest)

    warnings.showwarning = note  # type: ignore[assignment]
    return noted


def _linger_after_signals() -> None:
    def note(number: int, frame: object) -> None:
        timer = threading.Timer(LINGERING_SECONDS, os._exit, [128 + number])
        timer.daemon = True
        timer.start()

    for number in (signal.SIGINT, signal.SIGTERM):
        before = signal.signal(number, note)
        if sys.platform != "win32":  # an env's own forks must end when it tells them to
            os.register_at_fork(after_in_child=partial(signal.signal, number, before))


def _exit_with_parent(parent: int) -> None:
    if sys.platform == "win32":  # where an orphan keeps its parent's id
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        _kill_descendants(os.getpid())
        os._exit(1)
    else:
        started_by = os.getppid()
        while os.getppid() == started_by and psutil.pid_exists(parent):
            time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
