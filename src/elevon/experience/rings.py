"""One ring of rows for each env. A row holds an observation, once, and the step that was taken from it."""

import numpy as np

from elevon.observations import Leaf, Leaves, window_offsets
from elevon.storage import Tree

# What followed a row's observation. An episode's final observation, and the newest one, have NO_STEP.
NO_STEP, STEP, TERMINAL_STEP = 0, 1, 2


class Rings:
    """Rows have absolute indices, which count from the run's start. Memory grows only as rows arrive."""

    def __init__(self, leaves: tuple[Leaf, ...], n_actions: int, n_envs: int, capacity: int, history: int) -> None:
        self.n_envs, self.capacity, self.history = n_envs, capacity, history
        self.counts = [0] * n_envs
        self.frames = {leaf.name: np.zeros((0, *leaf.shape), leaf.dtype) for leaf in leaves}
        self.action = np.zeros((0, n_actions), np.float32)
        self.reward = np.zeros(0, np.float32)
        self.kind = np.zeros(0, np.uint8)
        self.age = np.zeros(0, np.uint16)  # steps since the episode began, counted no further than the history

    @property
    def columns(self) -> list[np.ndarray]:
        return [*self.frames.values(), self.action, self.reward, self.kind, self.age]

    @property
    def row_bytes(self) -> int:
        return sum(column.itemsize * int(np.prod(column.shape[1:])) for column in self.columns)

    def slots(self, env: np.ndarray | int, index: np.ndarray) -> np.ndarray:
        """Where rows lie in the columns."""
        return index % self.capacity * self.n_envs + env

    def oldest(self, env: int) -> int:
        return max(0, self.counts[env] - self.capacity)

    def begin(self, env: int, frame: Leaves) -> None:
        self._append(env, frame, 0)

    def record(self, env: int, action: np.ndarray, reward: float, next_frame: Leaves, terminated: bool) -> None:
        slot = (self.counts[env] - 1) % self.capacity * self.n_envs + env
        self.action[slot], self.reward[slot] = action, reward
        self.kind[slot] = TERMINAL_STEP if terminated else STEP
        self._append(env, next_frame, min(self.age.item(slot) + 1, self.history))

    def windows(self, env: np.ndarray | int, index: np.ndarray) -> Leaves:
        """The observations at these rows, each with its history: (*index.shape, history, *leaf.shape)."""
        slots = self.slots(env, index)[..., None]
        if self.history > 1:
            offsets = window_offsets(self.age[slots[..., 0]], self.history)
            slots = self.slots(np.asarray(env)[..., None], index[..., None] - offsets)
        return {name: column.take(slots, axis=0) for name, column in self.frames.items()}

    def export(self, since: list[int] | None = None, until: list[int] | None = None) -> Tree:
        """The rows that changed between two sets of counts, or all. The row that was newest then is among them."""
        pieces = []
        for env, count in enumerate(until or self.counts):
            start = max(since[env] - 1 if since else 0, self.oldest(env))
            slots = self.slots(env, np.arange(start, count))
            pieces.append({"start": start, "columns": [column[slots] for column in self.columns]})
        return {"envs": pieces}

    def restore(self, tree: Tree) -> None:
        """Take in what `export` gave, oldest first."""
        for env, piece in zip(range(self.n_envs), tree["envs"], strict=True):
            start, length = piece["start"], len(piece["columns"][0])
            if length > self.capacity:
                raise ValueError("it holds more rows than its buffer")
            self.counts[env] = start + length
            self._reserve(min(self.counts[env], self.capacity))
            slots = self.slots(env, np.arange(start, start + length))
            for column, rows in zip(self.columns, piece["columns"], strict=True):
                column[slots] = rows

    def _append(self, env: int, frame: Leaves, age: int) -> None:
        row = self.counts[env] % self.capacity
        slot = row * self.n_envs + env
        if slot >= len(self.kind):
            self._reserve(min(row + row // 8 + 64, self.capacity))
        for name, column in self.frames.items():
            column[slot] = frame[name]
        self.kind[slot], self.age[slot] = NO_STEP, age
        self.counts[env] += 1

    def _reserve(self, rows: int) -> None:
        if rows * self.n_envs > len(self.kind):
            for column in self.columns:
                # In place, so that no second copy is ever held. Nothing keeps a view of a column.
                column.resize((rows * self.n_envs, *column.shape[1:]), refcheck=False)
