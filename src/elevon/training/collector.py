"""Stepping envs for a learner, and putting them back mid-episode after a resume."""

import struct
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from elevon.envs.host import Outcome
from elevon.envs.pools import HostPool, Pool
from elevon.errors import EnvError
from elevon.observations import Leaves, advance_window, begin_window, split
from elevon.randomness import Stream, derived_seed
from elevon.storage import Tree
from elevon.training.learner import Learner, check_reward

ACTION_LOG_LIMIT = 100_000  # steps of one episode


class Ended(NamedTuple):
    env: int
    total: float
    length: int
    success: bool | None


class Note(NamedTuple):
    text: str
    exact: bool


@dataclass
class Episode:
    seed: int
    window: Leaves
    fingerprints: list[int]  # of the reset and of each step's outcome
    actions: bytearray = field(default_factory=bytearray)  # as they were sent
    total: float = 0.0
    length: int = 0


class Collector:
    """An env is reset only when its next action is wanted, so there are no spare resets."""

    def __init__(self, pool: Pool, learner: Learner) -> None:
        self._pool, self._learner, self._spec = pool, learner, learner.spec
        self._running: dict[int, Episode] = {}
        self._begun = [0] * pool.size
        self._unsent: np.ndarray | None = None  # chosen, but not yet recorded: a step that fails draws no new noise
        self._env_states: dict[int, Tree | None] = {}  # the latest that the envs gave
        self.keeps_env_state = pool.description.keeps_state
        self.in_env = False  # while this is set, the learner is whole whatever happens to the env

    @property
    def between_episodes(self) -> bool:
        return not self._running

    def step(self) -> list[Ended]:
        """One step of every env that is ready."""
        learner = self._learner
        if len(self._running) < self._pool.size:
            self._begin_episodes()
        envs = sorted(self._running)
        if self._unsent is None and envs:
            self._unsent = learner.act(envs, [self._running[env].window for env in envs])
        chosen = self._unsent if self._unsent is not None else np.zeros((0, self._spec.bounds.size))
        sent = self._spec.bounds.to_env(chosen)
        self.in_env = True
        outcomes = self._pool.step({env: sent[row, ...] for row, env in enumerate(envs)})
        frames = [self._checked(env, outcomes[env].observation, outcomes[env].reward) for env in envs]
        self.in_env, self._unsent = False, None
        ended = []
        for row, env in enumerate(envs):
            outcome, episode, frame = outcomes[env], self._running[env], frames[row]
            learner.record(env, chosen[row], outcome.reward, frame, outcome.terminated)
            episode.total += outcome.reward
            episode.length += 1
            if outcome.terminated or outcome.truncated:
                ended.append(Ended(env, episode.total, episode.length, outcome.success))
                del self._running[env]
                continue
            episode.window = advance_window(episode.window, frame)
            if episode.length <= ACTION_LOG_LIMIT:
                episode.actions += sent[row].tobytes()
                episode.fingerprints.append(_fingerprint(frame, outcome))
        return ended

    def state(self, failure: BaseException | None = None) -> Tree:
        """`failure` is what has stopped the run, if anything has."""
        up_to_date = self._read_env_states(failure) and not self.in_env
        episodes = {
            env: vars(episode)
            | {"fingerprints": np.array(episode.fingerprints, np.uint32), "actions": np.array(episode.actions)}
            for env, episode in self._running.items()
        }
        state = {"begun": list(self._begun), "episodes": episodes, "unsent": self._unsent}
        return state | {"env_states": self._env_states, "failed": not up_to_date}

    def restore(self, state: Tree) -> list[Note]:
        """Put each env back where it was, or leave it to start afresh. Returns what to tell the user."""
        self._begun, self._env_states, notes = list(state["begun"]), state["env_states"], []
        for env in range(self._pool.size):
            stored, own = state["episodes"].get(env), self._env_states.get(env)
            episode = stored and Episode(
                **stored | {"fingerprints": stored["fingerprints"].tolist(), "actions": bytearray(stored["actions"])}
            )
            loaded = own and self._call(env, "load_state", own, episode.seed if episode and own["whole"] else None)
            if own and loaded and own["whole"]:
                obstacle, success = "its last step failed" if state["failed"] else "", "restored from its own state"
            elif episode:
                obstacle, success = self._replay(env, episode), f"replay matched over {episode.length:,} steps"
                if loaded:  # a wrapper's state does not put the env back, and the replay has moved it on
                    self._call(env, "load_state", own, None)
            if episode and not obstacle:
                self._running[env] = episode
                notes.append(Note(f"Env {env}: {success}.", exact=True))
            elif episode:
                text = f"Env {env}: {obstacle}, so it starts a fresh episode. All that was learnt is kept."
                notes.append(Note(text, exact=False))
        if self._running.keys() == state["episodes"].keys():
            self._unsent = state["unsent"]
        return notes

    def _begin_episodes(self) -> None:
        idle = [env for env in range(self._pool.size) if env not in self._running]
        seeds = {env: derived_seed(self._learner.seed, Stream.EPISODES, env, self._begun[env]) for env in idle}
        self.in_env = True
        frames = {env: self._checked(env, observation) for env, observation in self._pool.reset(seeds).items()}
        self.in_env = False
        for env, frame in frames.items():
            self._learner.begin(env, frame)
            self._learner.noise.restart(env)
            self._begun[env] += 1
            self._running[env] = Episode(seeds[env], begin_window(frame, self._spec.history), [_fingerprint(frame)])

    def _checked(self, env: int, observation: Any, reward: float | None = None) -> Leaves:
        try:
            check_reward(reward or 0.0)
            return split(self._spec.leaves, observation)
        except EnvError as error:
            moment = "the reset before step" if reward is None else "step"
            place = sorted(self._running).index(env) if env in self._running else 0
            raise EnvError(f"At {moment} {self._learner.steps + 1 + place:,}, in env {env}, {error}.") from error

    def _read_env_states(self, failure: BaseException | None) -> bool:
        """False if the envs cannot be asked. The run is then saved with what they last said."""
        if not (self.keeps_env_state and isinstance(self._pool, HostPool)):
            return True
        if self.in_env and not isinstance(failure, Exception):
            return False  # interrupted inside an env, which may hang
        try:
            self._env_states = self._pool.call("state", dict.fromkeys(range(self._pool.size), ()))
        except Exception:
            if failure is None:
                raise
            return False
        return True

    def _call(self, env: int, method: str, *arguments: Any) -> Any:
        return isinstance(self._pool, HostPool) and self._pool.call(method, {env: arguments})[env]

    def _replay(self, env: int, episode: Episode) -> str:
        """Send the episode's seed and actions again. Stops at the first difference, and says where it was."""
        if not isinstance(self._pool, HostPool):
            return "a vector env cannot be put back mid-episode"
        if episode.length > ACTION_LOG_LIMIT:
            return f"its episode is longer than the action log of {ACTION_LOG_LIMIT:,} steps"
        if not self._matches(episode.fingerprints[0], self._call(env, "reset", episode.seed)):
            return "replay differed at the reset"
        bounds = self._spec.bounds
        actions = np.frombuffer(bytes(episode.actions), bounds.dtype).reshape(episode.length, *bounds.shape)
        for step, expected in enumerate(episode.fingerprints[1:]):
            outcome = self._call(env, "step", actions[step, ...])
            if not self._matches(expected, outcome.observation, outcome):
                return f"replay differed at step {step + 1:,} of {episode.length:,}"
        return ""

    def _matches(self, fingerprint: int, observation: Any, outcome: Outcome | None = None) -> bool:
        try:
            return _fingerprint(split(self._spec.leaves, observation), outcome) == fingerprint
        except EnvError:
            return False


def _fingerprint(frame: Leaves, outcome: Outcome | None = None) -> int:
    checksum = zlib.crc32(struct.pack("<d??", *outcome[1:4])) if outcome else 0
    for value in frame.values():
        checksum = zlib.crc32(value.data, checksum)
    return checksum
