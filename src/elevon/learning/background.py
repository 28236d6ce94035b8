"""Where an agent's learner runs: in the caller's thread, or in one of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TypeVar

from elevon.learning.learner import Learner
from elevon.networks.layers import Weights
from elevon.processes.interrupts import signals_deferred

Result = TypeVar("Result")


class Foreground:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def call(self, work: Callable[[], Result]) -> Result:
        """Do something with the learner, which no Ctrl-C can cut short."""
        with signals_deferred():
            return work()

    def recording(self) -> AbstractContextManager[None]:
        """Held while a step is added."""
        return signals_deferred()

    def check(self) -> None:
        """Raise what has gone wrong meanwhile."""

    def policy_weights(self) -> Weights:
        return self._learner.policy_weights()

    def keep_up(self, *, learn: bool) -> None:
        """Called after each step."""
        if self._learner.memory.backlog_is_full:
            self.call(self._learner.memory.store_backlog)
        while learn and self._learner.due and self.call(self._learner.learn_block):
            pass

    def close(self) -> None: ...


class Background(Foreground):
    """The caller only adds to the memory's backlog, and reads weights that are replaced whole.

    Everything else queues for one thread, between its blocks of updates, so there is no lock to wait for.
    """

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        learner.compile()
        self._weights = learner.policy_weights()
        self._thread = ThreadPoolExecutor(1, "elevon-learner")
        self._thread.submit(int).result()  # starts it now, and not in the caller's loop
        self._busy = self._learns = False
        self._error: Exception | None = None

    def call(self, work: Callable[[], Result]) -> Result:
        self.check()
        return self._thread.submit(self._publishing, work).result()

    def recording(self) -> AbstractContextManager[None]:
        """Swapping signal handlers is too slow here. A Ctrl-C costs that one step, and breaks the episode."""
        return nullcontext()

    def check(self) -> None:
        if self._error:
            raise self._error

    def policy_weights(self) -> Weights:
        return self._weights

    def keep_up(self, *, learn: bool) -> None:
        self._learns = learn
        if not self._busy and (self._learner.memory.backlog_is_full or (learn and self._learner.due)):
            self._busy = True
            self._thread.submit(self._work)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _publishing(self, work: Callable[[], Result]) -> Result:
        result = work()
        self._weights = self._learner.policy_weights()
        return result

    def _work(self) -> None:
        try:
            self._learner.memory.store_backlog()
            self._busy = self._learns and self._publishing(self._learner.learn_block)
        except Exception as error:
            self._error = error
            return
        with suppress(RuntimeError):  # the agent is closed, or Python is ending
            if self._busy:
                self._thread.submit(self._work)
