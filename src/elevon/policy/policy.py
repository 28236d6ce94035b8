"""Running a policy with NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elevon.errors import EnvError
from elevon.networks.frame_sharing import bind
from elevon.networks.network import Network
from elevon.policy.file import read_policy, write_policy
from elevon.policy.spec import PolicySpec
from elevon.spaces.observations import Leaves, advance_window, begin_window, split
from elevon.storage import PathLike

_COMING = ""  # in a state, the key of the last actions that the next frame will have. No leaf has this name


class Policy:
    """A trained controller: a raw observation in, a noise-free action for the env out."""

    def __init__(self, spec: PolicySpec, network: Network, weights: Mapping[str, np.ndarray]) -> None:
        # These three, and `step_in_units`, are for the rest of Elevon. They are no part of the public interface.
        self.spec = spec.for_policy()
        self.network = network
        self.weights = weights
        self._forward = bind(network, weights)
        self._state: Leaves | None = None

    @property
    def action_repeat(self) -> int:
        """Env steps for which the caller must hold each action."""
        return self.spec.observation.action_repeat

    @property
    def wrappers(self) -> tuple[str, ...]:
        """The training env's wrappers that changed observations or actions. The target must reproduce them."""
        return self.spec.wrappers

    def reset(self) -> None:
        """Forget the history and the last actions. Call it at the start of each episode."""
        self._state = None

    def __call__(self, observation: Any) -> Any:
        action, self._state = self.step(observation, self._state)
        return action

    def step(self, observation: Any, state: Leaves | None = None) -> tuple[Any, Leaves]:
        """The action, and the state to pass with the next observation. `state=None` starts an episode."""
        unit, state = self.step_in_units(observation, state)
        return self.spec.bounds.to_env(unit), state

    def step_in_units(self, observation: Any, state: Leaves | None) -> tuple[np.ndarray, Leaves]:
        try:
            frame = split(self.spec.leaves, observation)
        except EnvError as error:
            raise EnvError(f"The policy cannot act: {error}.") from error
        if kept := self.spec.last_actions:
            frame[kept.name] = self.spec.first_actions() if state is None else state[_COMING]
        window = begin_window(frame, self.spec.history) if state is None else advance_window(state, frame)
        unit = self._forward({name: frames[None] for name, frames in window.items()})[0]
        if not np.isfinite(unit).all():
            raise EnvError("The policy cannot act: the observation is so large that the network overflows.")
        if kept:
            window[_COMING] = self.spec.next_actions(frame[kept.name], unit)
        return unit, window

    def save(self, path: PathLike) -> None:
        """Write a self-contained policy file."""
        save_policy(self, path)

    def __repr__(self) -> str:
        leaves = "; ".join(leaf.describe() for leaf in self.spec.public)
        return f"<Policy from {leaves} to actions {self.spec.bounds.describe()}>"


def save_policy(policy: Policy, path: PathLike, score: float | None = None) -> None:
    write_policy(path, policy.spec, policy.network, policy.weights, score)


def load_policy(path: PathLike, *, best: bool = False) -> Policy:
    """Open a policy file, or the latest policy of a run's folder, or with `best` the best by evaluation."""
    return Policy(*read_policy(path, best))
