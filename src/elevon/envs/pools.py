"""Several envs behind one interface. Everything is keyed by the env's index, since any of them may be idle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from elevon.envs.host import Description, Host, Outcome


class Pool(ABC):
    size: int
    description: Description

    @abstractmethod
    def reset(self, seeds: Mapping[int, int]) -> dict[int, Any]:
        """Begin episodes in idle envs. One that is left out of the answer is not ready: ask again after a step."""

    @abstractmethod
    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]: ...

    def abandon(self) -> None:  # noqa: B027
        """Give up all running episodes, so that every env is idle."""

    @abstractmethod
    def close(self) -> None: ...


class HostPool(Pool):
    """Envs that can be called one by one, wherever they live, and so can be put back mid-episode."""

    @abstractmethod
    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Call a method of each of these `Host`s."""

    def reset(self, seeds: Mapping[int, int]) -> dict[int, Any]:
        return self.call("reset", {env: (seed,) for env, seed in seeds.items()})

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]:
        return self.call("step", {env: (action,) for env, action in actions.items()})


class LocalPool(HostPool):
    def __init__(self, hosts: list[Host]) -> None:
        self.hosts, self.size, self.description = hosts, len(hosts), hosts[0].describe()

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        return {env: getattr(self.hosts[env], method)(*values) for env, values in arguments.items()}

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]:
        return {env: self.hosts[env].step(action) for env, action in actions.items()}

    def close(self) -> None:
        for host in self.hosts:
            host.close()


class WorkerPool(HostPool):
    """Each env in a process of its own."""

    def __init__(self, factories: list[Callable[[], Host]]) -> None:
        from elevon.processes import Worker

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
        for worker in self._workers:
            worker.close()
