"""Hindsight replay (Andrychowicz et al. 2017): sampled steps get a goal that their episode went on to achieve."""

import math

import numpy as np

from elevon.experience.buffer import NO_STEP, STEP, TERMINAL_STEP
from elevon.experience.goal_rewards import ACHIEVED, DESIRED, GoalEnv, GoalRewards
from elevon.experience.replay import Replay, Transitions

STILL = 0.02  # of the achieved goals' spread
_ENV_STRIDE = 2**44  # keys of rows: env * this + index


def has_moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For achieved goals along the first axis."""
    return _squared_distance(before, after) > STILL**2 * before.var(axis=0).sum()


def _squared_distance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.square(np.subtract(after, before, dtype=np.float32)).reshape(len(before), -1).sum(axis=1)


class Hindsight:
    """A replay with a share of its samples relabelled. Where the env's functions are of no use, just that replay."""

    def __init__(self, replay: Replay, share: float, goals: GoalEnv, farthest_of: int = 1) -> None:
        self._replay = replay
        self._buffer = replay.buffer
        self._share = share
        self._farthest_of = farthest_of
        self.rewards = GoalRewards(replay.buffer, goals)
        self._ends = np.zeros(0, np.int64)  # the sorted keys of episodes' final rows
        self._scanned = np.zeros(self._buffer.n_envs, np.int64)

    def sample(self, generator: np.random.Generator, shape: tuple[int, ...]) -> tuple[Transitions, np.ndarray]:
        is_on = self.rewards.check()["usable"]
        steps, slots = self._relabelled(generator, shape) if is_on else self._replay.sample(generator, shape)
        for name in self.rewards.declared:  # no update reads them
            del steps.extras[name]
        return steps, slots

    def _relabelled(self, generator: np.random.Generator, shape: tuple[int, ...]) -> tuple[Transitions, np.ndarray]:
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
        goal = self.rewards.achieved_by(env, generator.integers(index, end))
        if self._farthest_of == 1 or not rows.size:
            return rows, goal
        moved = has_moved(self._achieved(env, start), goal)  # a goal met from the start teaches an arm to touch nothing
        return rows[moved], goal[moved]

    def _outcomes(
        self, env: np.ndarray, index: np.ndarray, goal: np.ndarray, kinds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As the replay's, had these been the goals. `kinds` are the stored ones."""
        inside = np.logical_and.accumulate(kinds != NO_STEP)
        later, sample = inside.nonzero()
        rewards = np.zeros(kinds.shape, np.float32)
        rewards[inside], over = self.rewards.outcomes(env[sample], index[sample] + later, goal[sample])
        if over is not None:
            kinds[inside] = np.where(over, TERMINAL_STEP, STEP)
        return rewards, kinds

    def _achieved(self, env: np.ndarray, index: np.ndarray) -> np.ndarray:
        return self._buffer.frames[ACHIEVED].take(self._buffer.slots(env, index), axis=0)

    def _episodes(self, env: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the first row that is still held, and of the last so far, of each step's episode."""
        buffer = self._buffer
        newest = np.maximum(self._buffer.counts - 1, 0)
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
