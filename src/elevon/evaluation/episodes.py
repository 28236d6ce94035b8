"""Playing a number of episodes in a pool."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.data.traces import TraceWriter
from elevon.envs.info import Numbers
from elevon.envs.pools import Pool
from elevon.envs.steps import Steps
from elevon.errors import ElevonWarning, EnvError
from elevon.evaluation.controllers import Controller
from elevon.policy import Policy
from elevon.randomness import Stream, derived_seed
from elevon.spaces.actions import read_packing

# For an env that declares no time limit. An episode is played to its end, up to a year of minutes and more. If the
# first long one reaches that, the env is taken to be endless, and all its episodes are scored on a shorter stretch.
LONGEST_EPISODE = 1_000_000  # shared among up to ten envs of a vector env
STEP_LIMIT = 10_000


class Endless(Exception):
    """The first episode to pass `STEP_LIMIT` has found no end."""


@dataclass
class PlayedEpisode:
    number: int
    observation: Any
    state: Any = None
    total: float = 0.0
    length: int = 0
    actions: bytearray = field(default_factory=bytearray)  # packed, in the type of their bounds
    success: bool | None = None
    info: Numbers = field(default_factory=dict)


class Player:
    """Each env gets a fixed share of the episodes, since taking the first to end would favour short ones."""

    def __init__(self, actor: Policy | Controller, pool: Pool, reach: spaces.Box, trace: TraceWriter | None) -> None:
        self._actor = actor
        self._pool = pool
        self._trace = trace
        self._packing = read_packing(pool.description.action_space)
        self._dtype = reach.dtype
        longest = max(LONGEST_EPISODE // pool.size, LONGEST_EPISODE // 10)
        self._limit = pool.description.episode_limit or (STEP_LIMIT if pool.is_endless else longest)
        self._actions = [np.zeros(reach.shape, reach.dtype).clip(reach.low, reach.high)] * pool.size  # while idle
        self._next_number = list(range(pool.size))
        self._running: dict[int, PlayedEpisode] = {}

    def play(self, count: int, seed: int) -> list[PlayedEpisode]:
        self._pool.abandon()
        ended: dict[int, PlayedEpisode] = {}
        while len(ended) < count:
            self._reset_idle_envs(seed)
            steps = self._pool.step(self._act())
            for row, env in enumerate(steps.observations):
                episode = self._running[env]
                if self._record(steps, row, env) and episode.number < count:
                    ended[episode.number] = episode
        return [ended[number] for number in range(count)]

    def _reset_idle_envs(self, seed: int) -> None:
        idle = [env for env in range(self._pool.size) if env not in self._running]
        if idle:
            seeds = {env: derived_seed(seed, Stream.EVALUATION, self._next_number[env]) for env in idle}
            for env, observation in self._pool.reset(seeds).items():
                self._begin(env, observation)

    def _begin(self, env: int, observation: Any, state: Any = None) -> None:
        self._running[env] = PlayedEpisode(self._next_number[env], observation, state)
        if self._trace:
            self._trace.observe(self._next_number[env], observation)
        self._next_number[env] += self._pool.size

    def _act(self) -> np.ndarray:
        for env, episode in self._running.items():
            action, episode.state = self._actor.step(episode.observation, episode.state)
            self._actions[env] = self._packing.pack(action)
            episode.actions += np.asarray(self._actions[env], self._dtype).tobytes()
            episode.length += 1
        return np.array(self._actions)

    def _record(self, steps: Steps, row: int, env: int) -> bool:
        """Whether the env's episode is over."""
        episode = self._running[env]
        reward, terminated, truncated = steps.outcome(row)
        if not np.isfinite(reward):
            raise EnvError(f"At step {episode.length} of an evaluation, the reward is {reward}.")
        episode.observation = steps.observations[env]
        episode.total += reward
        cut = not (terminated or truncated) and episode.length >= self._limit
        if episode.length > STEP_LIMIT and not self._pool.description.episode_limit:
            self._follow_long(episode.length, ended=terminated or truncated, cut=cut)
        if self._trace:
            ending = terminated, truncated or cut
            self._trace.act(episode.number, self._actions[env], reward, ending, steps.info.of(env))
            self._trace.observe(episode.number, episode.observation)
        if not (terminated or truncated or cut):
            return False
        del self._running[env]
        episode.success, episode.info = self._pool.summary(env)
        if cut:
            message = f"Evaluation stopped an episode at its limit of {self._limit:,} steps; max_episode_steps sets it."
            warnings.warn(message, ElevonWarning, stacklevel=2)
            if not self._pool.give_up(env):
                self._begin(env, episode.observation, episode.state)
        return True

    def _follow_long(self, length: int, *, ended: bool, cut: bool) -> None:
        if self._pool.is_endless is not None:
            return
        if ended or cut:
            self._pool.is_endless = cut
        if cut:
            raise Endless
        if length == 10 * STEP_LIMIT:
            warnings.warn(
                f"An episode has gone on for {length:,} steps, and evaluation waits up to {self._limit:,} for its "
                "end. If the env has none, max_episode_steps spares that wait.",
                ElevonWarning,
                stacklevel=2,
            )
