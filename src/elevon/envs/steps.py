"""What a pool's envs answer: arrays with an env axis for learning, and each env's own values for whoever wants them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from elevon.envs.host import Outcome
from elevon.errors import EnvError
from elevon.spaces.observations import Leaf, Leaves


class BadValue(EnvError):
    """One env's observation or reward cannot be learnt from."""

    def __init__(self, env: int, cause: object) -> None:
        super().__init__(f"in env {env}, {cause}")
        self.env = env


class Observations(Mapping[int, Any]):
    """Of the envs in `envs`, which is ascending. They hold until the pool is next called."""

    envs: np.ndarray

    def __iter__(self) -> Iterator[int]:
        return iter(self.envs.tolist())

    def __len__(self) -> int:
        return len(self.envs)

    @abstractmethod
    def frames(self, leaves: tuple[Leaf, ...]) -> Leaves:
        """Checked copies, with a row for each of `envs`."""

    def _take(self, leaf: Leaf, env: int) -> np.ndarray:
        try:
            return leaf.take(self[env])
        except EnvError as error:
            raise BadValue(env, error) from error


class SeparateObservations(Observations):
    def __init__(self, envs: np.ndarray, values: Mapping[int, Any]) -> None:
        self.envs, self._values = envs, values

    def __getitem__(self, env: int) -> Any:
        return self._values[env]

    def frames(self, leaves: tuple[Leaf, ...]) -> Leaves:
        return {leaf.name: np.array([self._take(leaf, env) for env in self._values]) for leaf in leaves}


class Steps(Mapping[int, Outcome]):
    """`reward` and `terminated` have a row for each of the observations' envs. `ended` lists those that are done."""

    def __init__(
        self,
        observations: Observations,
        reward: np.ndarray,
        terminated: np.ndarray,
        ended: list[int],
        outcome: Callable[[int], Outcome],
    ) -> None:
        self.observations, self.reward, self.terminated, self.ended = observations, reward, terminated, ended
        self._outcome = outcome

    def __getitem__(self, env: int) -> Outcome:
        return self._outcome(env)

    def __iter__(self) -> Iterator[int]:
        return iter(self.observations)

    def __len__(self) -> int:
        return len(self.observations)
