"""Holding back Ctrl-C, SIGTERM and a closed terminal's SIGHUP until a run is between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNALS = [number.value for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def _settable_signals() -> list[int]:
    """Only the main thread may set a handler."""
    return _SIGNALS if threading.current_thread() is threading.main_thread() else []


class Interrupts:
    """The first signal is noted. A Ctrl-C after it is raised at once, which frees a run from an env that hangs."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self._held = True
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        for number in _settable_signals():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that can be dropped at any moment."""
        self._held = False
        try:
            self.raise_pending()
            yield
        finally:
            self._held = True

    def raise_pending(self) -> None:
        if self.pending is not None:
            raise KeyboardInterrupt if self.pending == signal.SIGINT else SystemExit(128 + self.pending)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # A closing terminal, a scheduler and a sweep send the others more than once, which must not cut a save short.
        urgent = not self._held or (self.pending is not None and number == signal.SIGINT)
        self.pending = self.pending or number
        self._held = True
        if urgent:
            self.raise_pending()


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Run the caller's own handlers of these signals afterwards, since one that raises would leave work half done."""
    caught: dict[int, FrameType | None] = {}
    handlers: dict[int, Any] = {}
    try:
        for number in _settable_signals():
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, caught.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in caught.items():
            handlers[number](number, frame)
