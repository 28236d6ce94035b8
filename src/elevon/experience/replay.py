"""Replay for off-policy learning. N-step returns and history are put together when sampling."""

import math
from typing import NamedTuple

import numpy as np

from elevon.experience.buffer import NO_STEP, STEP, ReplayBuffer
from elevon.experience.hindsight import DESIRED, Hindsight, Relabelled
from elevon.experience.priorities import SumTree
from elevon.spaces.observations import Leaves
from elevon.storage import Tree


class Transitions(NamedTuple):
    obs: Leaves
    action: np.ndarray
    reward: np.ndarray  # the discounted sum over up to n steps
    discount: np.ndarray  # gamma to the number of those steps, or 0 after a termination
    next_obs: Leaves


class Replay:
    """Draws every stored step with the same probability. A sample is the newest of `newest_of` draws."""

    def __init__(
        self, buffer: ReplayBuffer, gamma: float, n_step: int, newest_of: int = 1, hindsight: Hindsight | None = None
    ) -> None:
        self.buffer, self._gamma, self._n_step, self._newest_of = buffer, gamma, n_step, newest_of
        self.hindsight, self._discounts = hindsight, np.array([1, gamma, 0], np.float32)  # by the kind of step

    def sample(self, generator: np.random.Generator, shape: tuple[int, ...]) -> tuple[Transitions, np.ndarray]:
        """Transitions with these leading axes, and their slots."""
        buffer, draws = self.buffer, self.hindsight.farthest_of if self.hindsight else 1
        env, index = self._pick(generator, math.prod(shape) * draws)
        while (unusable := np.flatnonzero(~self._usable(env, index))).size:
            env[unusable], index[unusable] = self._pick(generator, unusable.size)
        if self.hindsight and draws > 1:
            env, index = self.hindsight.farthest(env, index)
        env, index = env.reshape(shape), index.reshape(shape)
        slots = buffer.slots(env, index)
        new = self.hindsight.relabel(generator, env, index, self._n_step) if self.hindsight else None
        reward, kind = self._step(slots, new, 0)
        discount, end, goes_on = self._discounts.take(kind), index + 1, kind == STEP
        for later in range(1, self._n_step):
            step_reward, kind = self._step(buffer.slots(env, end), new, later)
            kind *= goes_on
            reward += (kind != NO_STEP) * discount * step_reward
            discount *= self._discounts.take(kind)
            end, goes_on = end + (kind != NO_STEP), kind == STEP
        obs, next_obs = buffer.windows(env, index), buffer.windows(env, end)
        if new:
            for windows in (obs, next_obs):
                windows[DESIRED].reshape(slots.size, -1, *new.goal.shape[1:])[new.rows] = new.goal[:, None]
        return Transitions(obs, buffer.action.take(slots, axis=0), reward, discount, next_obs), slots

    def following(self, slots: np.ndarray, obs: Leaves) -> Leaves:
        """The observations one step after those of a sample."""
        env, index = self._rows(slots)
        return self.buffer.windows(env, index + 1) | ({DESIRED: obs[DESIRED]} if self.hindsight else {})

    def has_steps(self) -> bool:
        """Whether anything can be sampled. Only a run of resets with no step between them can empty a buffer."""
        buffer = self.buffer
        if buffer.counts[0] > 1 and self._usable(0, buffer.counts[0] - 2):
            return True
        starts = (np.maximum(buffer.oldest, buffer.counts - reach) for reach in (3, buffer.capacity))
        return any(self._usable(*buffer.between(start, buffer.counts)).any() for start in starts)

    def reprioritise(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Hear of the critic's errors on sampled transitions."""

    def state(self) -> Tree:
        """What a checkpoint must keep beside the rows."""
        return {}

    def load_state(self, state: Tree) -> None: ...

    def _step(self, slots: np.ndarray, new: Relabelled | None, later: int) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and kinds of the steps in these slots, which lie `later` steps into their samples."""
        reward, kind = self.buffer.reward.take(slots), self.buffer.kind.take(slots)
        if new:
            reward.flat[new.rows], kind.flat[new.rows] = new.reward[later], new.kind[later]
        return reward, kind

    def _pick(self, generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        (env, index), counts = self._draw(generator, count), self.buffer.counts
        for _ in range(self._newest_of - 1):
            other_env, other_index = self._draw(generator, count)
            newer = other_index - counts.take(other_env) > index - counts.take(env)
            env, index = np.where(newer, other_env, env), np.where(newer, other_index, index)
        return env, index

    def _draw(self, generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        counts = self.buffer.counts
        ends = np.minimum(counts, self.buffer.capacity).cumsum()
        picks = generator.integers(ends[-1], size=count)
        env = ends.searchsorted(picks, side="right") if len(ends) > 1 else np.zeros(count, np.int64)
        return env, picks + (counts - ends).take(env)

    def _rows(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row, env = np.divmod(slots, self.buffer.n_envs)
        newest = self.buffer.counts.take(env) - 1
        return env, newest - (newest - row) % self.buffer.capacity

    def _usable(self, env: np.ndarray | int, index: np.ndarray) -> np.ndarray:
        """Rows with a step whose history has not been overwritten."""
        buffer = self.buffer
        slots = buffer.slots(env, index)
        usable = buffer.kind.take(slots) != NO_STEP
        if buffer.history > 1:
            first_frame = index - np.minimum(buffer.age.take(slots), buffer.history - 1)
            usable &= first_frame >= buffer.counts.take(env) - buffer.capacity
        return usable


class PrioritisedReplay(Replay):
    """Loss-adjusted priorities, max(|error|, 1) ** exponent (Fujimoto et al. 2020). New steps get the highest."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        gamma: float,
        n_step: int,
        exponent: float,
        newest_of: int = 1,
        hindsight: Hindsight | None = None,
    ) -> None:
        super().__init__(buffer, gamma, n_step, newest_of, hindsight)
        self._exponent = exponent
        self.forget_priorities()

    def forget_priorities(self) -> None:
        self._tree, self._highest = SumTree(), 1.0
        self._entered = np.zeros(self.buffer.n_envs, np.int64)  # rows before these counts are in the tree

    def sample(self, generator: np.random.Generator, shape: tuple[int, ...]) -> tuple[Transitions, np.ndarray]:
        buffer = self.buffer
        new = buffer.slots(*buffer.between(np.maximum(self._entered - 1, buffer.oldest), buffer.counts))
        self._tree.set(new, self._highest * (buffer.kind[new] != NO_STEP))
        self._entered = buffer.counts.copy()
        return super().sample(generator, shape)

    def reprioritise(self, slots: np.ndarray, errors: np.ndarray) -> None:
        priorities = np.maximum(np.abs(errors), 1).astype(np.float32) ** np.float32(self._exponent)
        self._highest = float(priorities.max())  # of the latest block, so that one outlier is soon forgotten
        self._tree.set(slots, priorities)

    def state(self) -> Tree:
        priorities = np.trim_zeros(self._tree.leaves, "b").astype(np.float32)
        return {"priorities": priorities, "highest": self._highest, "entered": self._entered.tolist()}

    def load_state(self, state: Tree) -> None:
        self._tree.set(np.arange(len(state["priorities"])), state["priorities"])
        self._highest, self._entered = state["highest"], np.array(state["entered"], np.int64)

    def _draw(self, generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._rows(self._tree.sample(generator.random(count)))
