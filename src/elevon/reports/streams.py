"""Printing that never ends the work: not if nobody reads it, and not if the stream cannot encode it."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.EINVAL, errno.EIO)  # a pipe, a pipe on Windows, a terminal


def say(text: str, stream: TextIO | None = None) -> None:
    if stream := stream or sys.stdout:
        with suppress(OSError, ValueError):  # it may be closed, or its disk full
            print(text, file=Survivor(stream), flush=True)


def silence(number: int) -> None:
    """So that the env's own printing, and Python's last flush, do not fail either."""
    if (nowhere := os.open(os.devnull, os.O_WRONLY)) != number:
        os.dup2(nowhere, number)
        os.close(nowhere)
    os.set_inheritable(number, True)


class Survivor:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            with self._unless_gone():
                stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._unless_gone():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._unless_gone():
            self._stream.flush()

    @contextmanager
    def _unless_gone(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
            silence(self._stream.fileno())
