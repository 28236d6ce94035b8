"""Several envs behind one interface. An env is idle from its episode's end until `reset` gives its observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

import numpy as np

from elevon.envs.host import Description, Host, Outcome
from elevon.envs.steps import Observations, SeparateObservations, Steps
from elevon.errors import EnvError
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

    @abstractmethod
    def compute_goals(self, name: str, achieved: np.ndarray, desired: np.ndarray, batched: bool) -> np.ndarray | None:
        """See `goals.compute`."""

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

    def compute_goals(self, name: str, achieved: np.ndarray, desired: np.ndarray, batched: bool) -> np.ndarray | None:
        return self.call("compute_goals", {0: (name, achieved, desired, batched)})[0]

    @cached_property
    def _envs(self) -> np.ndarray:
        return np.arange(self.size)

    def _step_each(self, actions: np.ndarray) -> list[Outcome]:
        return list(self.call("step", {env: (np.asarray(actions[env]),) for env in range(self.size)}).values())


class LocalPool(HostPool):
    def __init__(self, hosts: list[Host]) -> None:
        self.hosts, self.size, self.description = hosts, len(hosts), hosts[0].describe()

    @classmethod
    def build(cls, factories: Sequence[Callable[[], Host]]) -> "LocalPool":
        with ExitStack() as on_failure:
            hosts = []
            for factory in factories:
                hosts.append(factory())
                on_failure.callback(hosts[-1].close)
            if len({id(host.env) for host in hosts}) < len(hosts):
                raise EnvError("The env's function returns the same object each time, so n_envs must be 1.")
            pool = cls(hosts)
            on_failure.pop_all()
        return pool

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        return {env: getattr(self.hosts[env], method)(*values) for env, values in arguments.items()}

    def _step_each(self, actions: np.ndarray) -> list[Outcome]:
        return [host.step(np.asarray(actions[env])) for env, host in enumerate(self.hosts)]

    def close(self) -> None:
        for host in self.hosts:
            host.close()


class WorkerPool(HostPool):
    """The envs, shared out evenly and in order among some processes."""

    def __init__(self, factories: Sequence[Callable[[], Host]], processes: int) -> None:
        self.size = len(factories)
        groups = [group.tolist() for group in np.array_split(np.arange(self.size), min(processes, self.size))]
        self._places = [(worker, place) for worker, group in enumerate(groups) for place in range(len(group))]
        self._firsts = [group[0] for group in groups]
        self._workers: list[Worker] = []
        try:
            for number, group in enumerate(groups):
                factory = partial(LocalPool.build, [factories[env] for env in group])
                self._workers.append(Worker(f"env worker {number}", factory, {"OMP_NUM_THREADS": "1"}))
            self._collect(range(len(groups)))
            self.description = self.call("describe", {0: ()})[0]
        except BaseException:
            self.close()
            raise

    def call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        shares: dict[int, dict[int, tuple[Any, ...]]] = {}
        for env, values in arguments.items():
            worker, place = self._places[env]
            shares.setdefault(worker, {})[place] = values
        for worker, share in shares.items():
            self._workers[worker].send("call", method, share)
        replies = self._collect(shares).items()
        return {self._firsts[worker] + place: result for worker, reply in replies for place, result in reply.items()}

    def _collect(self, workers: Iterable[int]) -> dict[int, Any]:
        results, errors = {}, []
        for worker in workers:
            try:
                results[worker] = self._workers[worker].receive()
            except Exception as error:  # the others' replies must still be read, or they would answer the next call
                errors.append(error)
        if errors:
            raise errors[0]
        return results

    def close(self) -> None:
        close_workers(self._workers)
