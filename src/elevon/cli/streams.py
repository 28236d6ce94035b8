"""Standard output that outlives its reader, and standard output that holds one thing alone."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from elevon.reports.streams import Survivor, silence


@contextmanager
def surviving_closure() -> Iterator[None]:
    """Work goes on in silence if nobody reads its output, as after `| head` or `>&-`."""
    with ExitStack() as stack:
        for number, stream, redirect in ((1, sys.stdout, redirect_stdout), (2, sys.stderr, redirect_stderr)):
            if stream is None:  # closed from the start. Its number must not pass to one of the run's files
                silence(number)
                stream = stack.enter_context(os.fdopen(number, "w", closefd=False))
            survivor: Any = Survivor(stream)
            stack.enter_context(redirect(survivor))
            stack.callback(survivor.flush)
        yield


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Divert all that is printed meanwhile, by Python, by C or by a child process."""
    _flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(saved, 1)
        os.close(saved)


def end_stdout() -> None:
    """Divert what is printed from now on, as a simulator does when the process exits."""
    _flush()
    os.dup2(2, 1)


def _flush() -> None:
    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
