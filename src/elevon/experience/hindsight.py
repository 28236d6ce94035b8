"""Hindsight replay (Andrychowicz et al. 2017): sampled steps get a goal that their episode went on to achieve."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from elevon.errors import ElevonError, ElevonWarning
from elevon.experience.buffer import NO_STEP, STEP, TERMINAL_STEP
from elevon.experience.replay import Replay, Transitions
from elevon.storage import Tree

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
CHECKED_STEPS = 256
MISMATCH_SHARE = 0.02  # goals are stored as float32, which can put one on the other side of a threshold
STILL = 0.02  # of the achieved goals' spread
_ENV_STRIDE = 2**44  # keys of rows: env * this + index

# From an env's method's name, achieved and desired goals, and whether to make one call: its values, or None without it.
GoalFunction = Callable[[str, np.ndarray, np.ndarray, bool], Any]


def has_moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For achieved goals along the first axis."""
    return _squared_distance(before, after) > STILL**2 * before.var(axis=0).sum()


def _squared_distance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.square(np.subtract(after, before, dtype=np.float32)).reshape(len(before), -1).sum(axis=1)


class Hindsight:
    """Before the first use, it checks that the env's functions give what the env gave."""

    def __init__(self, replay: Replay, share: float, function: GoalFunction, farthest_of: int = 1) -> None:
        self._replay = replay
        self._buffer = replay.buffer
        self._share = share
        self._function = function
        self._farthest_of = farthest_of
        self.verdict: Tree | None = None
        self._ends = np.zeros(0, np.int64)  # the sorted keys of episodes' final rows
        self._scanned = np.zeros(self._buffer.n_envs, np.int64)

    def sample(self, generator: np.random.Generator, shape: tuple[int, ...]) -> tuple[Transitions, np.ndarray]:
        """As the replay's, with a share of the samples relabelled."""
        self.verdict = self.verdict or self._check()
        if not self.verdict["usable"]:
            return self._replay.sample(generator, shape)
        env, index = self._farthest(*self._replay.pick(generator, math.prod(shape) * self._farthest_of))
        rewards, kinds = self._replay.outcomes(env, index)
        rows, goal = self._new_goals(generator, env, index)
        if rows.size:
            rewards[:, rows], kinds[:, rows] = self._outcomes(env[rows], index[rows], goal, kinds[:, rows])
        rewards, kinds = rewards.reshape(-1, *shape), kinds.reshape(-1, *shape)
        steps, slots = self._replay.transitions(env.reshape(shape), index.reshape(shape), rewards, kinds)
        for windows in (steps.obs, steps.next_obs):
            windows[DESIRED].reshape(slots.size, -1, *goal.shape[1:])[rows] = goal[:, None]
        if steps.following_obs:
            steps.following_obs[DESIRED] = steps.obs[DESIRED]
        return steps, slots

    def _farthest(self, env: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each `farthest_of` steps, the one whose achieved goal is furthest from where its episode leaves it."""
        _, end = self._episodes(env, index)
        distance = _squared_distance(self._achieved(env, index), self._achieved(env, end))
        chosen = np.arange(0, len(env), self._farthest_of) + distance.reshape(-1, self._farthest_of).argmax(axis=1)
        return env[chosen], index[chosen]

    def _new_goals(
        self, generator: np.random.Generator, env: np.ndarray, index: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which of these steps are relabelled, and a goal for each of those."""
        rows = np.flatnonzero(generator.random(env.size) < self._share)
        env, index = env[rows], index[rows]
        start, end = self._episodes(env, index)
        goal = self._achieved(env, generator.integers(index, end) + 1)
        if self._farthest_of == 1 or not rows.size:
            return rows, goal
        moved = has_moved(self._achieved(env, start), goal)  # a goal met from the start teaches an arm to touch nothing
        return rows[moved], goal[moved]

    def _outcomes(
        self, env: np.ndarray, index: np.ndarray, goal: np.ndarray, kinds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As the replay's, had these been the goals. `kinds` are the stored ones."""
        assert self.verdict
        inside = np.logical_and.accumulate(kinds != NO_STEP)
        later, sample = inside.nonzero()
        goals = self._achieved(env[sample], index[sample] + later + 1), goal[sample]
        rewards = np.zeros(kinds.shape, np.float32)
        rewards[inside] = self._function("compute_reward", *goals, self.verdict["batched"])
        if self.verdict["terminates"]:
            over = self._function("compute_terminated", *goals, self.verdict["batched"])
            kinds[inside] = np.where(over, TERMINAL_STEP, STEP)
        return rewards, kinds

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
            return {"usable": False, "batched": False, "terminates": False}
        names = ["compute_reward", *["compute_terminated"] * terminates]
        batched = all(self._takes_batches(name, *trial) for name in names)
        return {"usable": True, "batched": batched, "terminates": terminates}

    def _takes_batches(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> bool:
        try:
            together = np.asarray(self._function(name, achieved, desired, True))
        except Exception:
            return False
        singly = self._function(name, achieved, desired, False)
        return together.shape == singly.shape and np.allclose(together, singly, rtol=1e-4, atol=1e-6)
