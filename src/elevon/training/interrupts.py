"""Holding back Ctrl-C and SIGTERM until a run is between two steps."""

import signal
import threading
from types import FrameType
from typing import Any


class Interrupts:
    """The first signal is noted. A second one is raised at once, which frees a run from an env that hangs."""

    def __init__(self) -> None:
        self.pending: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def raise_pending(self) -> None:
        if self.pending is not None:
            raise KeyboardInterrupt if self.pending == signal.SIGINT else SystemExit(128 + self.pending)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.raise_pending()
        self.pending = number
