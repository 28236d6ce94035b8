"""A learner for those who own the loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elevon import storage
from elevon.envs.host import Description, read_reward
from elevon.envs.protocols import as_gymnasium_space
from elevon.errors import ElevonError, EnvError, SettingError
from elevon.experience.noise import NoiseFunction
from elevon.observations import Leaves, advance_window, begin_window, split
from elevon.policy import Policy
from elevon.settings.config import Config
from elevon.settings.files import AlgorithmLike
from elevon.storage import PathLike
from elevon.training.assembly import check_memory
from elevon.training.checkpoint import describe_learner, read_stored
from elevon.training.learner import Learner, check_reward
from elevon.training.setup import gather_config, prepare, read_start, revive


def estimate_value(learner: Learner, window: Leaves, action: Any) -> float:
    if action is None and learner.keeps_replay:
        raise SettingError("This critic values an observation together with an action. Pass both.")
    return learner.value(window, None if action is None else learner.spec.bounds.to_unit(action))


class Agent:
    """Call `act` for an action, and `observe` with what came of it. Any setting can be given by name."""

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
        **settings: Any,
    ) -> None:
        start = read_start(start_from)
        # The caller steps the one env, so frames and repeats are the caller's too.
        gathered = gather_config(algorithm, config, settings, start).replace(n_envs=1)
        spaces = as_gymnasium_space(observation_space), as_gymnasium_space(action_space)
        self._learner, self._config = prepare(gathered, Description(*spaces, None, ()), noise, start)
        check_memory(self._config, self._learner, None)
        self.reset()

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
        return self._learner.policy()

    def act(self, observation: Any, *, explore: bool = True) -> np.ndarray:
        """An action in the env's units. It is computed in NumPy, so it never waits for a compiler."""
        learner = self._learner
        self._window = window = self._window_for(self._frame(observation))
        if not explore:
            return learner.spec.bounds.to_env(learner.exploit(window))
        self._sample = sample = learner.act([0], [window])[0]
        return learner.spec.bounds.to_env(sample)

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
        reward = read_reward(reward)
        frame, next_frame = self._frame(observation), self._frame(next_observation, reward)
        unit = self._unit_action(action)
        window = self._stored_at(frame)
        if window is None:
            window = begin_window(frame, learner.spec.history)
            learner.begin(0, frame)
        learner.record(0, unit, reward, next_frame, bool(terminated))
        self._window = self._stored = advance_window(window, next_frame)
        self._sample = None
        if terminated or truncated:
            self.reset()
        if learn:
            learner.learn()

    def learn(self) -> int:
        """Make the updates that are due, and say how many there were."""
        before = self.updates
        self._learner.learn()
        return self.updates - before

    def reset(self) -> None:
        """Abandon the episode. Its steps are kept, as if it had met a time limit."""
        self._window = self._stored = self._sample = None
        self._learner.noise.restart(0)

    def value(self, observation: Any, action: Any = None) -> float:
        """The critic's estimate, in the task's reward units. PPO's needs no action."""
        frame = self._frame(observation)
        window = self._window if self._window and _ends_with(self._window, frame) else self._window_for(frame)
        return estimate_value(self._learner, window, action)

    def save(self, path: PathLike) -> None:
        """Write one file with all that is needed to go on learning, replay included."""
        learner = self._learner
        episode = {"window": self._window, "stored": self._stored, "sample": self._sample}
        rows = learner.rings.export() if learner.keeps_replay else None
        storage.save(path, "agent", describe_learner(self._config, learner) | {"episode": episode, "rows": rows})

    @classmethod
    def load(cls, path: PathLike, *, noise: NoiseFunction | None = None) -> "Agent":
        stored, agent = read_stored(path, "agent"), cls.__new__(cls)
        agent._config, agent._learner = stored.config, revive(stored, stored.config, noise)
        with storage.reading(path):
            if agent._learner.keeps_replay:
                agent._learner.rings.restore(stored.tree["rows"])
            episode = stored.tree["episode"]
            agent._window, agent._stored, agent._sample = episode["window"], episode["stored"], episode["sample"]
        return agent

    def _frame(self, observation: Any, reward: float = 0.0) -> Leaves:
        try:
            check_reward(reward)
            return split(self._learner.spec.leaves, observation)
        except EnvError as error:
            raise EnvError(f"At step {self.steps + 1:,}, {error}.") from error

    def _stored_at(self, frame: Leaves) -> Leaves | None:
        """The stored history, if this frame is where `observe` left off."""
        return self._stored if self._stored and _ends_with(self._stored, frame) else None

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


def _ends_with(window: Leaves, frame: Leaves) -> bool:
    return all(frames[-1].tobytes() == frame[name].tobytes() for name, frames in window.items())
