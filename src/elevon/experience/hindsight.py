"""Hindsight replay (Andrychowicz et al. 2017): sampled steps get a goal that their episode went on to achieve."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from elevon.errors import ElevonError, ElevonWarning
from elevon.experience.buffer import NO_STEP, STEP, TERMINAL_STEP, ReplayBuffer
from elevon.storage import Tree

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
CHECKED_STEPS = 256
MISMATCH_SHARE = 0.02  # goals are stored as float32, which can put one on the other side of a threshold
STILL = 0.02  # of the achieved goals' spread
_ENV_STRIDE = 2**44  # keys of rows: env * this + index

# From an env's method's name, achieved and desired goals, and whether to make one call: its values, or None without it.
GoalFunction = Callable[[str, np.ndarray, np.ndarray, bool], Any]


class Relabelled(NamedTuple):
    """For the samples in `rows` of the flat batch: the goal, and the rewards and kinds of the next n steps."""

    rows: np.ndarray
    goal: np.ndarray
    reward: np.ndarray  # (n, samples)
    kind: np.ndarray


def has_moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For achieved goals along the first axis."""
    return _squared_distance(before, after) > STILL**2 * before.var(axis=0).sum()


def _squared_distance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.square(np.subtract(after, before, dtype=np.float32)).reshape(len(before), -1).sum(axis=1)


class Hindsight:
    """Before the first use, it checks that the env's functions give what the env gave."""

    def __init__(self, buffer: ReplayBuffer, share: float, function: GoalFunction, farthest_of: int = 1) -> None:
        self._buffer, self._share, self._function, self.farthest_of = buffer, share, function, farthest_of
        self._verdict: Tree | None = None
        self._ends = np.zeros(0, np.int64)  # the sorted keys of episodes' final rows
        self._scanned = np.zeros(buffer.n_envs, np.int64)

    def farthest(self, env: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each `farthest_of` steps, the one whose achieved goal is furthest from where its episode leaves it."""
        _, end = self._episodes(env, index)
        distance = _squared_distance(self._achieved(env, index), self._achieved(env, end)).reshape(-1, self.farthest_of)
        chosen = np.arange(0, len(env), self.farthest_of) + distance.argmax(axis=1)
        return env[chosen], index[chosen]

    def relabel(
        self, generator: np.random.Generator, env: np.ndarray, index: np.ndarray, n_step: int
    ) -> Relabelled | None:
        buffer, verdict = self._buffer, self._verdict or self._check()
        rows = np.flatnonzero(generator.random(env.size) < self._share)
        if not (verdict["usable"] and rows.size):
            return None
        env, index = env.ravel()[rows], index.ravel()[rows]
        start, end = self._episodes(env, index)
        goal = self._achieved(env, generator.integers(index, end) + 1)
        if self.farthest_of > 1:  # a goal that was met from the start would teach an arm to touch nothing
            moved = has_moved(self._achieved(env, start), goal)
            if not moved.any():
                return None
            rows, env, index, end, goal = (array[moved] for array in (rows, env, index, end, goal))
        steps = index + np.arange(n_step)[:, None]
        inside = steps < end
        achieved = buffer.frames[ACHIEVED].take(buffer.slots(env, steps + 1)[inside], axis=0)
        desired = goal.take(inside.nonzero()[1], axis=0)
        reward, kind = np.zeros(steps.shape, np.float32), np.full(steps.shape, NO_STEP, np.uint8)
        reward[inside] = self._function("compute_reward", achieved, desired, verdict["batched"])
        if verdict["terminates"]:
            over = self._function("compute_terminated", achieved, desired, verdict["batched"])
            kind[inside] = np.where(over, TERMINAL_STEP, STEP)
        else:
            kind[inside] = buffer.kind.take(buffer.slots(env, steps)[inside])
        return Relabelled(rows, goal, reward, kind)

    def state(self) -> Tree | None:
        return self._verdict

    def load_state(self, state: Tree | None) -> None:
        self._verdict = state

    def _achieved(self, env: np.ndarray, index: np.ndarray) -> np.ndarray:
        return self._buffer.frames[ACHIEVED].take(self._buffer.slots(env, index), axis=0)

    def _episodes(self, env: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the first row that is still held, and of the last so far, of each step's episode."""
        buffer, newest = self._buffer, np.maximum(self._buffer.counts - 1, 0)
        new_env, new_index = buffer.between(np.minimum(np.maximum(self._scanned, buffer.oldest), newest), newest)
        self._scanned = newest
        if (final := buffer.kind.take(buffer.slots(new_env, new_index)) == NO_STEP).any():
            held = self._ends % _ENV_STRIDE >= buffer.oldest.take(self._ends // _ENV_STRIDE)
            keys = [self._ends[held], (new_env * _ENV_STRIDE + new_index)[final]]
            self._ends = np.sort(np.concatenate(keys), kind="stable")
        first_key = env * _ENV_STRIDE
        places = self._ends.searchsorted(first_key + index)
        ends = np.concatenate([[-1], self._ends, [np.iinfo(np.int64).max]])
        start, end = ends.take(places) + 1 - first_key, ends.take(places + 1) - first_key
        return np.maximum(start, buffer.oldest.take(env)), np.minimum(end, newest.take(env))

    def _check(self) -> Tree:
        buffer = self._buffer
        env, index = buffer.between(buffer.oldest, buffer.counts)
        steps = np.flatnonzero(buffer.kind.take(buffer.slots(env, index)) != NO_STEP)
        steps = steps[:: max(len(steps) // CHECKED_STEPS, 1)]
        slots = buffer.slots(env[steps], index[steps])
        achieved = buffer.frames[ACHIEVED][buffer.slots(env[steps], index[steps] + 1)]
        self._verdict = {"usable": False, "batched": False, "terminates": False}
        try:
            given = self._function("compute_reward", achieved, buffer.frames[DESIRED][slots], False)
            wrong = np.flatnonzero(~np.isclose(given, buffer.reward[slots], rtol=1e-3, atol=1e-4))
            if len(wrong) > MISMATCH_SHARE * len(steps):
                raise ValueError(
                    f"it gave {given[wrong[0]]:.4g} where the env gave {buffer.reward[slots][wrong[0]]:.4g}"
                )
            # Goals that are met are in the trial too, since early on every real reward may be the same.
            trial = np.concatenate([achieved] * 2), np.concatenate([buffer.frames[DESIRED][slots], achieved])
            terminates = self._function("compute_terminated", *trial, False) is not None
        except ElevonError:
            raise
        except Exception as error:
            warnings.warn(
                f"Hindsight replay stays off: compute_reward(achieved_goal, desired_goal, {{}}) does not give the "
                f"env's rewards ({type(error).__name__}: {error}). It cannot see info, action_repeat or a reward "
                "wrapper.",
                ElevonWarning,
                stacklevel=2,
            )
            return self._verdict
        names = ["compute_reward", *["compute_terminated"] * terminates]
        batched = all(self._takes_batches(name, *trial) for name in names)
        self._verdict = {"usable": True, "batched": batched, "terminates": terminates}
        return self._verdict

    def _takes_batches(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> bool:
        try:
            together = np.asarray(self._function(name, achieved, desired, True))
        except Exception:
            return False
        singly = self._function(name, achieved, desired, False)
        return together.shape == singly.shape and np.allclose(together, singly, rtol=1e-4, atol=1e-6)
