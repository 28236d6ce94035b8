"""The episode in an agent's loop, as far as the caller's observations show it."""

import warnings
from dataclasses import dataclass

import numpy as np

from elevon.errors import ElevonWarning
from elevon.policy.spec import PolicySpec
from elevon.spaces.observations import Leaves, advance_window, begin_window
from elevon.storage import Tree

BREAKS_TO_WARN = 30  # more steps that break an episode than steps that go on with one


@dataclass
class Episode:
    spec: PolicySpec
    detect_resets: bool
    window: Leaves | None = None  # the history on which the agent acts; None between episodes
    stored: Leaves | None = None  # the history that `observe` left, from which the learner expects the next step
    sample: np.ndarray | None = None  # the latest exploring action, before clipping
    acted: np.ndarray | None = None  # the latest action of either kind
    breaks: int = 0

    def to_tree(self) -> Tree:
        return {name: value for name, value in vars(self).items() if name != "spec"}

    def end(self) -> None:
        self.window = self.stored = self.sample = self.acted = None

    def window_for(self, frame: Leaves) -> Leaves:
        """The history to act on, also for a caller who never calls `observe`."""
        if self.window is None:
            return first_window(self.spec, frame)
        return self.stored_at(frame) or self.after(self.window, self.acted, frame)

    def stored_at(self, frame: Leaves) -> Leaves | None:
        """The stored history, if this frame is where `observe` left off, or a later reading of that."""
        if self.stored is None or ends_with(self.stored, frame):
            return self.stored
        if self.detect_resets:
            return None
        return self.stored | {name: np.concatenate([self.stored[name][:-1], x[None]]) for name, x in frame.items()}

    def after(self, window: Leaves, action: np.ndarray | None, frame: Leaves) -> Leaves:
        if leaf := self.spec.last_actions:
            last = window[leaf.name][-1]
            frame = frame | {leaf.name: last if action is None else self.spec.next_actions(last, action)}
        return advance_window(window, frame)

    def count(self, *, goes_on: bool) -> None:
        """Hear whether a step goes on from the last."""
        if self.stored is None or self.breaks >= BREAKS_TO_WARN:
            return
        self.breaks = max(self.breaks + (-1 if goes_on else 1), 0)
        if self.breaks >= BREAKS_TO_WARN:
            warnings.warn(
                "Most observations are not the next_observation of the step before, so each starts an episode of its "
                "own. If your loop reads its sensors anew, pass Agent detect_resets=False: an episode then ends only "
                "at terminated, truncated or reset().",
                ElevonWarning,
                stacklevel=3,
            )


def first_window(spec: PolicySpec, frame: Leaves) -> Leaves:
    last_actions = {spec.last_actions.name: spec.first_actions()} if spec.last_actions else {}
    return begin_window(frame | last_actions, spec.history)


def ends_with(window: Leaves, frame: Leaves) -> bool:
    return all(window[name][-1].tobytes() == value.tobytes() for name, value in frame.items())
