"""Running a policy with NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elevon.errors import EnvError
from elevon.networks.frame_sharing import bind
from elevon.networks.network import Network
from elevon.observations import Leaves, advance_window, begin_window, split
from elevon.policy.env_spec import EnvSpec
from elevon.policy.file import read_policy, write_policy
from elevon.storage import PathLike

_COMING = ""  # in a state, the key of the last actions that the next frame will have. No leaf has this name


class Policy:
    """A trained controller: a raw observation in, a noise-free action for the env out."""

    def __init__(self, spec: EnvSpec, network: Network, weights: Mapping[str, np.ndarray]) -> None:
        self._spec, self._network, self._weights = spec.for_policy(), network, weights
        self._forward = bind(network, weights)
        self._state: Leaves | None = None

    @property
    def action_repeat(self) -> int:
        """Env steps for which the caller must hold each action."""
        return self._spec.observation.action_repeat

    @property
    def wrappers(self) -> tuple[str, ...]:
        """The training env's wrappers that changed observations or actions. The target must reproduce them."""
        return self._spec.wrappers

    def reset(self) -> None:
        """Forget the history and the last actions. Call it at the start of each episode."""
        self._state = None

    def __call__(self, observation: Any) -> Any:
        action, self._state = self.step(observation, self._state)
        return action

    def step(self, observation: Any, state: Leaves | None = None) -> tuple[Any, Leaves]:
        """The action, and the state to pass with the next observation. `state=None` starts an episode."""
        unit, state = self._step_in_units(observation, state)
        return self._spec.bounds.to_env(unit), state

    def _step_in_units(self, observation: Any, state: Leaves | None) -> tuple[np.ndarray, Leaves]:
        try:
            frame = split(self._spec.leaves, observation)
        except EnvError as error:
            raise EnvError(f"The policy cannot act: {error}.") from error
        if kept := self._spec.last_actions:
            frame[kept.name] = self._spec.first_actions() if state is None else state[_COMING]
        window = begin_window(frame, self._spec.history) if state is None else advance_window(state, frame)
        unit = self._forward({name: frames[None] for name, frames in window.items()})[0]
        if not np.isfinite(unit).all():
            raise EnvError("The policy cannot act: the observation is so large that the network overflows.")
        if kept:
            window[_COMING] = self._spec.next_actions(frame[kept.name], unit)
        return unit, window

    def save(self, path: PathLike) -> None:
        """Write a self-contained policy file."""
        save_policy(self, path)

    def __repr__(self) -> str:
        leaves = "; ".join(leaf.describe() for leaf in self._spec.public)
        return f"<Policy from {leaves} to actions {self._spec.bounds.describe()}>"


def save_policy(policy: Policy, path: PathLike, score: float | None = None) -> None:
    write_policy(path, policy._spec, policy._network, policy._weights, score)


def load_policy(path: PathLike, *, best: bool = False) -> Policy:
    """Open a policy file, or the latest policy of a run's folder, or with `best` the best by evaluation."""
    return Policy(*read_policy(path, best))
