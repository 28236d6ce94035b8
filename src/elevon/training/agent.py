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
    return learner.value(window, None if action is None else learner.interface.bounds.to_unit(action))


class Agent:
    """Call `act` for an action, and `observe` with what came of it. Any setting can be given by name."""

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
        window = self._window_for(self._frame(observation))
        if self._window is None:
            learner.noise.restart(0)
        self._window, self._acted = window, True
        self._sample = learner.act([0], [window])[0] if explore else None
        return learner.interface.bounds.to_env(self._sample if self._sample is not None else learner.exploit(window))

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
        frame, next_frame = self._frame(observation), self._frame(next_observation, reward := read_reward(reward))
        unit = self._unit_action(action)
        follows_on = self._stored is not None and _same(self._stored, frame)
        if not follows_on:
            if not (self._acted and self._window and _same(_newest(self._window), frame)):
                self._window = begin_window(frame, learner.interface.history)
            learner.begin(0, frame)
        learner.record(0, unit, reward, next_frame, bool(terminated))
        assert self._window
        self._window, self._stored = advance_window(self._window, next_frame), next_frame
        self._acted, self._sample = False, None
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
        self._window: Leaves | None = None
        self._stored: Leaves | None = None  # the observation from which the learner expects the next step
        self._sample: np.ndarray | None = None  # the latest exploring action, before clipping
        self._acted = False  # whether `act` has been called on the window's newest frame

    def value(self, observation: Any, action: Any = None) -> float:
        """The critic's estimate, in the task's reward units. PPO's needs no action."""
        frame = self._frame(observation)
        is_current = self._window is not None and _same(_newest(self._window), frame)
        return estimate_value(
            self._learner, self._window if is_current and self._window else self._window_for(frame), action
        )

    def save(self, path: PathLike) -> None:
        """Write one file with all that is needed to go on learning, replay included."""
        learner = self._learner
        episode = {"window": self._window, "stored": self._stored, "sample": self._sample, "acted": self._acted}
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
            agent._window, agent._stored = episode["window"], episode["stored"]
            agent._sample, agent._acted = episode["sample"], episode["acted"]
        return agent

    def _frame(self, observation: Any, reward: float = 0.0) -> Leaves:
        try:
            check_reward(reward)
            return split(self._learner.interface.leaves, observation)
        except EnvError as error:
            raise EnvError(f"At step {self.steps + 1:,}, {error}.") from error

    def _window_for(self, frame: Leaves) -> Leaves:
        if self._window is None:
            return begin_window(frame, self._learner.interface.history)
        already_in = not self._acted and _same(_newest(self._window), frame)  # `observe` has put it there
        return self._window if already_in else advance_window(self._window, frame)

    def _unit_action(self, action: Any) -> np.ndarray:
        bounds = self._learner.interface.bounds
        unit = bounds.to_unit(action)
        if self._sample is not None and np.allclose(bounds.to_unit(bounds.to_env(self._sample)), unit, atol=1e-5):
            return self._sample
        if not self._learner.keeps_replay:
            raise ElevonError(
                "PPO learns only from its own exploring actions. Pass observe the one that act just gave."
            )
        return unit


def _newest(window: Leaves) -> Leaves:
    return {name: frames[-1] for name, frames in window.items()}


def _same(first: Leaves, second: Leaves) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
