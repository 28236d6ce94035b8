"""Putting envs back mid-episode after a resume: from their own state, or by sending the seed and actions again."""

import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from elevon.envs.host import Outcome
from elevon.envs.pools import HostPool, Pool
from elevon.envs.steps import Steps
from elevon.envs.vector import VectorPool
from elevon.errors import EnvError
from elevon.policy.spec import PolicySpec
from elevon.spaces.observations import Leaves, split
from elevon.storage import Tree

ACTION_LOG_LIMIT = 100_000  # steps of one episode


class Note(NamedTuple):
    text: str
    exact: bool


@dataclass
class _Log:
    seed: int = 0
    fingerprints: list[int] = field(default_factory=list)  # of the reset and of each step's outcome
    actions: bytearray = field(default_factory=bytearray)  # packed, as they were sent


class EnvRestorer:
    """A vector env cannot be driven one env at a time, so only its own state puts it back."""

    def __init__(self, pool: Pool, spec: PolicySpec, *, enabled: bool) -> None:
        self._hosts, self._size, self._spec = pool if isinstance(pool, HostPool) else None, pool.size, spec
        self._vector = pool if isinstance(pool, VectorPool) else None
        self._enabled = enabled and self._hosts is not None
        self._logs: dict[int, _Log] = {}
        self._env_states: dict[int, Tree | None] = {}  # the latest that the envs gave
        self.keeps_env_state = pool.description.keeps_state

    def began(self, seeds: Mapping[int, int], envs: np.ndarray, frames: Leaves) -> None:
        for row, env in enumerate(envs.tolist()) if self._enabled else ():
            self._logs[env] = _Log(seeds[env], [_fingerprint([leaf[row] for leaf in frames.values()])])

    def stepped(self, sent: np.ndarray, frames: Leaves, steps: Steps) -> None:
        for env, log in self._logs.items():
            if len(log.fingerprints) <= ACTION_LOG_LIMIT:
                log.actions += sent[env].tobytes()
                log.fingerprints.append(_fingerprint([leaf[env] for leaf in frames.values()], steps[env]))

    def log(self, env: int) -> Tree:
        if not (log := self._logs.get(env)):
            return {}
        fingerprints = np.array(log.fingerprints, np.uint32)
        return {"seed": log.seed, "fingerprints": fingerprints, "actions": np.array(log.actions)}

    def env_states(self, failure: BaseException | None, in_env: bool) -> Tree:
        """If the envs cannot be asked, the run is saved with what they last said."""
        failed = in_env
        # An env that was interrupted may hang.
        if self.keeps_env_state and (isinstance(failure, Exception) or not in_env):
            try:
                if self._hosts:
                    self._env_states = self._hosts.call("state", dict.fromkeys(range(self._size), ()))
                elif self._vector:
                    self._env_states = {0: self._vector.state()}
            except Exception:
                if failure is None:
                    raise
                failed = True
        return {"env_states": self._env_states, "failed": failed}

    def restore(self, state: Tree) -> tuple[list[int], list[Note]]:
        """The envs that are back in their episodes, and what to tell the user."""
        self._env_states = state["env_states"]
        if self._vector:
            return self._restore_vector(self._vector, state)
        if any(own and "idle" in own for own in self._env_states.values()) or any(
            "seed" not in episode for episode in state["episodes"].values()
        ):
            self._env_states = {}
            return [], [Note("The envs start fresh episodes, since the run had a vector env.", exact=False)]
        restored, notes = [], []
        for env in range(self._size):
            episode, own = state["episodes"].get(env), self._env_states.get(env)
            loaded = own and self._call(env, "load_state", own, episode["seed"] if episode and own["whole"] else None)
            if not episode:
                continue
            log = _Log(episode["seed"], episode["fingerprints"].tolist(), bytearray(episode["actions"]))
            if own and loaded and own["whole"]:
                obstacle, success = "its last step failed" if state["failed"] else "", "restored from its own state"
            else:
                length = episode["length"]
                obstacle, success = self._replay(env, log, length), f"replay matched over {length:,} steps"
                if loaded:  # a wrapper's state does not put the env back, and the replay has moved it on
                    self._call(env, "load_state", own, None)
            if obstacle:
                text = f"Env {env}: {obstacle}, so it starts a fresh episode. All that was learnt is kept."
                notes.append(Note(text, exact=False))
            else:
                self._logs[env] = log
                restored.append(env)
                notes.append(Note(f"Env {env}: {success}.", exact=True))
        return restored, notes

    def _restore_vector(self, pool: VectorPool, state: Tree) -> tuple[list[int], list[Note]]:
        own, running = self._env_states.get(0), sorted(state["episodes"])
        is_current = own and "idle" in own and not state["failed"] and np.flatnonzero(~own["idle"]).tolist() == running
        if own and is_current and pool.load_state(own):
            return running, [Note("The envs are restored from their own state.", exact=True)]
        cause = "their last step failed" if own and state["failed"] else "a vector env cannot be put back mid-episode"
        cure = "" if self.keeps_env_state else " without state_dict and load_state_dict"
        text = f"The envs start fresh episodes, since {cause}{cure}. All that was learnt is kept."
        return [], [Note(text, exact=False)] if running else []

    def _call(self, env: int, method: str, *arguments: Any) -> Any:
        assert self._hosts
        return self._hosts.call(method, {env: arguments})[env]

    def _replay(self, env: int, log: _Log, length: int) -> str:
        """Stops at the first difference, and says where it was."""
        if length > ACTION_LOG_LIMIT:
            return f"its episode is longer than the action log of {ACTION_LOG_LIMIT:,} steps"
        if not self._matches(log.fingerprints[0], self._call(env, "reset", log.seed)):
            return "replay differed at the reset"
        bounds = self._spec.bounds
        actions = np.frombuffer(bytes(log.actions), bounds.dtype).reshape(length, *bounds.shape)
        for step, expected in enumerate(log.fingerprints[1:]):
            outcome = self._call(env, "step", actions[step, ...])
            if not self._matches(expected, outcome.observation, outcome):
                return f"replay differed at step {step + 1:,} of {length:,}"
        return ""

    def _matches(self, fingerprint: int, observation: Any, outcome: Outcome | None = None) -> bool:
        try:
            return _fingerprint(split(self._spec.leaves, observation).values(), outcome) == fingerprint
        except EnvError:
            return False


def _fingerprint(frame: Iterable[np.ndarray], outcome: Outcome | None = None) -> int:
    checksum = zlib.crc32(struct.pack("<d??", *outcome[1:4])) if outcome else 0
    for value in frame:
        checksum = zlib.crc32(value.data, checksum)
    return checksum
