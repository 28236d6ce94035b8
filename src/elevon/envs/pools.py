"""Several envs behind one interface. An env is idle from its episode's end until `reset` gives its observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from elevon.envs.host import Description, Host, Outcome
from elevon.envs.steps import Observations, SeparateObservations, Steps
from elevon.processes import Worker, close_workers


class Pool(ABC):
    size: int
    description: Description

    @abstractmethod
    def reset(self, seeds: Mapping[int, int]) -> Observations:
        """Begin episodes in idle envs. One that is left out of the answer is not ready: ask again after a step."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Steps:
        """`actions` has a row for every env. An idle env's is not used, and that env is left out of the answer."""

    def abandon(self) -> None:  # noqa: B027
        """Give up all running episodes, so that every env is idle."""

    @abstractmethod
    def close(self) -> None: ...


class HostPool(Pool):
    """Envs that can be called one by one, wherever they live, and so can be put back mid-episode."""

    @abstractmethod
    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Call a method of each of these `Host`s."""

    def reset(self, seeds: Mapping[int, int]) -> Observations:
        """Every env that is asked is ready at once, so none is idle at a step."""
        envs = sorted(seeds)
        return SeparateObservations(np.array(envs), self.call("reset", {env: (seeds[env],) for env in envs}))

    def step(self, actions: np.ndarray) -> Steps:
        outcomes = self._step_each(actions)
        return Steps(
            SeparateObservations(self._envs, {env: outcome.observation for env, outcome in enumerate(outcomes)}),
            np.array([outcome.reward for outcome in outcomes]),
            np.array([outcome.terminated for outcome in outcomes]),
            [env for env, outcome in enumerate(outcomes) if outcome.terminated or outcome.truncated],
            outcomes.__getitem__,
        )

    @cached_property
    def _envs(self) -> np.ndarray:
        return np.arange(self.size)

    def _step_each(self, actions: np.ndarray) -> list[Outcome]:
        return list(self.call("step", {env: (np.asarray(actions[env]),) for env in range(self.size)}).values())


class LocalPool(HostPool):
    def __init__(self, hosts: list[Host]) -> None:
        self.hosts, self.size, self.description = hosts, len(hosts), hosts[0].describe()

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        return {env: getattr(self.hosts[env], method)(*values) for env, values in arguments.items()}

    def _step_each(self, actions: np.ndarray) -> list[Outcome]:
        return [host.step(np.asarray(actions[env])) for env, host in enumerate(self.hosts)]

    def close(self) -> None:
        for host in self.hosts:
            host.close()


class WorkerPool(HostPool):
    """Each env in a process of its own."""

    def __init__(self, factories: list[Callable[[], Host]]) -> None:
        self.size = len(factories)
        self._workers: list[Worker] = []
        try:
            for env, factory in enumerate(factories):
                self._workers.append(Worker(f"env worker {env}", factory, {"OMP_NUM_THREADS": "1"}))
            self._collect(list(range(self.size)))
            self.description = self.call("describe", {0: ()})[0]
        except BaseException:
            self.close()
            raise

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        for env, values in arguments.items():
            self._workers[env].send(method, *values)
        return self._collect(list(arguments))

    def _collect(self, envs: list[int]) -> dict[int, Any]:
        results, errors = {}, []
        for env in envs:
            try:
                results[env] = self._workers[env].receive()
            except Exception as error:  # the others' replies must still be read, or they would answer the next call
                errors.append(error)
        if errors:
            raise errors[0]
        return results

    def close(self) -> None:
        close_workers(self._workers)
