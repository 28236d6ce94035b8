"""All that a policy remembers within an episode, and the one rule by which that changes from step to step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elevon.spaces.observations import Leaf, Leaves

Rows = slice | np.ndarray  # of the envs

ALL_ENVS = slice(None)


@dataclass(frozen=True)
class CarriedLeaf(Leaf):
    """An input that no env gives, since the policy keeps it itself. It is zero at an episode's start."""

    critic_only: bool = False

    def advance(self, value: np.ndarray, action: np.ndarray, frames: Leaves) -> np.ndarray:
        """Its value once `action`, in units, has led to `frames`. Each array has an env axis."""
        raise NotImplementedError


class LastActions(CarriedLeaf):
    """Oldest first, and in [-1, 1]."""

    def advance(self, value: np.ndarray, action: np.ndarray, frames: Leaves) -> np.ndarray:
        newest = np.minimum(np.maximum(action, -1), 1)
        return np.concatenate([value[:, 1:], newest[:, None]], axis=1, dtype=np.float32)

    def describe(self) -> str:
        return f"its last {self.shape[0]} actions"


class Carry:
    """For each leaf a window of shape (envs, history, *leaf.shape), oldest first. An episode's first frame fills it.

    `begin` and `advance` work in place, and give the new frames with the carried leaves among them.
    """

    action: np.ndarray  # what was chosen on these windows, in units. `observe` needs it

    def __init__(self, leaves: tuple[Leaf, ...], history: int, envs: int = 1) -> None:
        self.windows = {leaf.name: np.zeros((envs, history, *leaf.shape), leaf.dtype) for leaf in leaves}
        self._carried = [leaf for leaf in leaves if isinstance(leaf, CarriedLeaf)]
        self._history = history

    @property
    def newest(self) -> Leaves:
        return {name: window[:, -1] for name, window in self.windows.items()}

    def begin(self, rows: Rows, frames: Leaves) -> Leaves:
        count = len(next(iter(frames.values())))
        frames = frames | {leaf.name: np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self._carried}
        for name, window in self.windows.items():
            window[rows] = frames[name][:, None]
        return frames

    def advance(self, rows: Rows, action: np.ndarray, frames: Leaves) -> Leaves:
        for leaf in self._carried:
            frames = frames | {leaf.name: leaf.advance(self.windows[leaf.name][rows, -1], action, frames)}
        self.push(rows, frames)
        return frames

    def push(self, rows: Rows, frames: Leaves) -> None:
        for name, window in self.windows.items():
            if self._history > 1:
                window[rows, :-1] = window[rows, 1:]
            window[rows, -1] = frames[name]

    def observe(self, frames: Leaves, first: np.ndarray) -> Self:
        """The next carry, with a frame for every env. `first` marks those that begin an episode."""
        following = self.copy()
        beginning = np.count_nonzero(first)
        if beginning < len(first):
            following.advance(ALL_ENVS, self.action, frames)
        if beginning:
            following.begin(first, {name: frame[first] for name, frame in frames.items()})
        return following

    def revised(self, frames: Leaves) -> Self:
        """With a later reading in place of the newest."""
        revised = self.copy()
        for name, frame in frames.items():
            revised.windows[name][:, -1] = frame
        return revised

    def ends_with(self, frames: Leaves) -> bool:
        return all(self.windows[name][:, -1].tobytes() == frame.tobytes() for name, frame in frames.items())

    def load(self, windows: Leaves) -> None:
        for name, window in self.windows.items():
            window[...] = windows[name]

    def copy(self) -> Self:
        other = object.__new__(type(self))  # a fifth of the time that copy.copy takes
        vars(other).update(vars(self), windows={name: window.copy() for name, window in self.windows.items()})
        return other


def window_offsets(age: np.ndarray, history: int) -> np.ndarray:
    """The rule for stored steps: how far back each frame of a window lies, `age` steps into an episode."""
    return np.minimum(np.arange(history - 1, -1, -1), age[..., None])


def carried_along(leaf: CarriedLeaf, frames: Leaves, action: np.ndarray, goes_on: np.ndarray) -> np.ndarray:
    """Its value in each row of whole episodes, from the action that led to each. All episodes advance side by side."""
    values = np.zeros((len(goes_on), *leaf.shape), leaf.dtype)
    has_next = np.append(goes_on[1:], False)
    rows = np.flatnonzero(~goes_on)
    while len(rows := rows[has_next[rows]] + 1):
        values[rows] = leaf.advance(values[rows - 1], action[rows], {name: x[rows] for name, x in frames.items()})
    return values
