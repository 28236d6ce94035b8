"""A learner for those who own the loop."""

import math
import numbers
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from elevon import storage
from elevon.envs.host import Description, read_reward
from elevon.envs.protocols import as_gymnasium_space
from elevon.errors import ElevonError, ElevonWarning, EnvError, SettingError
from elevon.experience.noise import NoiseFunction
from elevon.networks.custom import Networks
from elevon.observations import Leaves, advance_window, begin_window, split
from elevon.policy import Policy
from elevon.settings.config import Config
from elevon.settings.fields import COUNT_OR_ZERO, read_count
from elevon.settings.files import AlgorithmLike
from elevon.storage import PathLike
from elevon.training.background import Background, Foreground, Result
from elevon.training.checkpoint import describe_learner, read_stored
from elevon.training.collector import check_reward
from elevon.training.configuration import complete_config, gather_config, read_start
from elevon.training.factory import new_learner, revive
from elevon.training.interrupts import signals_deferred
from elevon.training.learner import Learner
from elevon.training.limits import check_size
from elevon.training.user_code import UserCode

BREAKS_TO_WARN = 30  # more steps that break an episode than steps that go on with one
_ONLY_ENV = np.zeros(1, np.int64)


def estimate_value(learner: Learner, window: Leaves, action: Any) -> float:
    if action is None and learner.keeps_replay:
        raise SettingError("This critic values an observation together with an action. Pass both.")
    return learner.value(_as_only_env(window), None if action is None else learner.spec.bounds.to_unit(action)[None])


class Agent:
    """Call `act` for an action, and `observe` with what came of it. Any setting can be given by name.

    An `observation` that is not the last `next_observation` starts a new episode, unless `detect_resets` is false.
    With `background`, the agent learns in a thread of its own until it is closed, as at the end of a `with` block.
    """

    _runner: Foreground
    _window: Leaves | None  # the history on which the agent acts; None between episodes
    _stored: Leaves | None  # the history that `observe` left, from which the learner expects the next step
    _sample: np.ndarray | None  # the latest exploring action, before clipping

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        algorithm: AlgorithmLike | None = None,
        *,
        config: PathLike | None = None,
        start_from: Any = None,
        noise: NoiseFunction | None = None,
        networks: Networks | None = None,
        implementation: type | None = None,
        detect_resets: bool = True,
        background: bool = False,
        **settings: Any,
    ) -> None:
        start = read_start(start_from)
        # The caller steps the one env, so frames and repeats are the caller's too.
        gathered = gather_config(algorithm, config, settings, start).replace(n_envs=1)
        spaces = as_gymnasium_space(observation_space), as_gymnasium_space(action_space)
        completed, spec = complete_config(gathered, Description(*spaces, None, ()), start)
        check_size(completed, spec)
        self._learner = new_learner(completed, spec, UserCode(noise, networks, implementation), start)
        self._config = completed.replace(threads=self._learner.engine.threads)
        self._open(detect_resets, background)
        self.reset()

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        try:
            self.close()
        except Exception:
            if kind is None:
                raise

    @property
    def config(self) -> Config:
        return self._config

    @property
    def steps(self) -> int:
        return self._learner.steps

    @property
    def updates(self) -> int:
        return self._learner.updates

    @property
    def losses(self) -> Mapping[str, float]:
        """The metrics of the latest block of updates. It is empty until learning starts."""
        return dict(self._learner.losses)

    @property
    def policy(self) -> Policy:
        """A snapshot, which later learning does not change."""
        return self._call(self._learner.policy)

    def act(self, observation: Any, *, explore: bool = True) -> np.ndarray:
        """An action in the env's units. It is computed in NumPy, so it never waits for a compiler."""
        learner = self._learner
        self._runner.check()
        self._window = window = self._window_for(self._frame(observation))
        if not explore:
            unit = learner.actor.exploit(self._runner.policy_weights(), _as_only_env(window), learner.steps)[0]
        else:
            self._sample = unit = learner.actor.explore(_as_only_env(window), learner.steps)[0]
        return learner.spec.bounds.to_env(unit)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        *,
        learn: bool = True,
    ) -> None:
        """Store a step, and make the updates that are due unless `learn` is false."""
        learner = self._learner
        self._runner.check()
        reward = read_reward(reward)
        frame, next_frame = self._frame(observation), self._frame(next_observation, reward)
        unit = self._unit_action(action)
        memory, window = learner.memory, self._stored_at(frame)
        self._count_breaks(window)
        with signals_deferred():
            if window is None:
                window = begin_window(frame, learner.spec.history)
                memory.begin(_ONLY_ENV, _as_only_env(frame))
            elif window is not self._stored:
                memory.revise(_as_only_env(frame))
            ending = np.array([bool(terminated)])
            memory.record(_ONLY_ENV, unit[None], np.array([reward]), _as_only_env(next_frame), ending)
            self._window = self._stored = advance_window(window, next_frame)
            self._sample = None
            if terminated or truncated:
                self.reset()
        self._runner.keep_up(learn=learn)

    def learn(self, *, updates: int | None = None, seconds: float | None = None) -> int:
        """Make the updates that are due, and say how many there were. It stops after the block that reaches a limit."""
        before = self.updates
        last = math.inf if updates is None else before + read_count("updates", updates, COUNT_OR_ZERO)
        if not (seconds is None or (isinstance(seconds, numbers.Real) and seconds >= 0)):
            raise SettingError(f"seconds must be a number, and at least 0, not {seconds!r}.")
        end = math.inf if seconds is None else time.monotonic() + seconds
        while self.updates < last and time.monotonic() < end and self._call(self._learner.learn_block):
            pass
        return self.updates - before

    def close(self) -> None:
        """End learning in the background. The agent still works, and learns in the caller's thread."""
        runner, self._runner = self._runner, Foreground(self._learner)
        runner.close()
        runner.check()

    def reset(self) -> None:
        """Abandon the episode. Its steps are kept, as if it had met a time limit."""
        self._window = self._stored = self._sample = None
        self._learner.noise.restart(_ONLY_ENV)

    def value(self, observation: Any, action: Any = None) -> float:
        """The critic's estimate, in the task's reward units. PPO's needs no action."""
        frame = self._frame(observation)
        window = self._window if self._window and _ends_with(self._window, frame) else self._window_for(frame)
        return self._call(lambda: estimate_value(self._learner, window, action))

    def save(self, path: PathLike) -> None:
        """Write one file with all that is needed to go on learning, replay included."""
        learner = self._learner
        episode = {"window": self._window, "stored": self._stored, "sample": self._sample}
        own = {"episode": episode, "detect_resets": self._detect_resets}

        def write() -> None:
            rows = learner.rings.views() if learner.keeps_replay else []
            storage.save(path, "agent", describe_learner(self._config, learner) | own | {"rows": rows})

        self._call(write)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        noise: NoiseFunction | None = None,
        networks: Networks | None = None,
        implementation: type | None = None,
        background: bool = False,
    ) -> "Agent":
        """Code is not stored, so pass again whatever the agent was given."""
        stored, agent = read_stored(path, "agent"), cls.__new__(cls)
        agent._config, agent._learner = (
            stored.config,
            revive(stored, stored.config, UserCode(noise, networks, implementation)),
        )
        with storage.reading(path):
            for piece in stored.tree["rows"]:
                agent._learner.rings.restore(piece)
            episode = stored.tree["episode"]
            agent._window, agent._stored, agent._sample = episode["window"], episode["stored"], episode["sample"]
            detect_resets = stored.tree["detect_resets"]
        agent._open(detect_resets, background)
        return agent

    def _call(self, work: Callable[[], Result]) -> Result:
        return self._runner.call(work)

    def _open(self, detect_resets: bool, background: bool) -> None:
        self._detect_resets, self._breaks = bool(detect_resets), 0
        self._runner = (Background if background else Foreground)(self._learner)

    def _count_breaks(self, window: Leaves | None) -> None:
        """`window` is None where the step does not go on from the last."""
        if self._stored is None or self._breaks >= BREAKS_TO_WARN:
            return
        self._breaks = max(self._breaks + (1 if window is None else -1), 0)
        if self._breaks >= BREAKS_TO_WARN:
            warnings.warn(
                "Most observations are not the next_observation of the step before, so each starts an episode of its "
                "own. If your loop reads its sensors anew, pass Agent detect_resets=False: an episode then ends only "
                "at terminated, truncated or reset().",
                ElevonWarning,
                stacklevel=3,
            )

    def _frame(self, observation: Any, reward: float = 0.0) -> Leaves:
        try:
            check_reward(reward)
            return split(self._learner.spec.leaves, observation)
        except EnvError as error:
            raise EnvError(f"At step {self.steps + 1:,}, {error}.") from error

    def _stored_at(self, frame: Leaves) -> Leaves | None:
        """The stored history, if this frame is where `observe` left off, or a later reading of that."""
        if self._stored is None or _ends_with(self._stored, frame):
            return self._stored
        if self._detect_resets:
            return None
        return {name: np.concatenate([frames[:-1], frame[name][None]]) for name, frames in self._stored.items()}

    def _window_for(self, frame: Leaves) -> Leaves:
        if self._window is None:
            return begin_window(frame, self._learner.spec.history)
        return self._stored_at(frame) or advance_window(self._window, frame)

    def _unit_action(self, action: Any) -> np.ndarray:
        bounds = self._learner.spec.bounds
        unit = bounds.to_unit(action)
        if self._sample is not None and np.abs(bounds.to_unit(bounds.to_env(self._sample)) - unit).max() < 1e-5:
            return self._sample
        if not self._learner.keeps_replay:
            raise ElevonError(
                "PPO learns only from its own exploring actions. Pass observe the one that act just gave."
            )
        return unit


def _as_only_env(leaves: Leaves) -> Leaves:
    return {name: value[None] for name, value in leaves.items()}


def _ends_with(window: Leaves, frame: Leaves) -> bool:
    return all(frames[-1].tobytes() == frame[name].tobytes() for name, frames in window.items())
