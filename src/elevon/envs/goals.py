"""The functions with which a goal env says what a step would have earned under another goal."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from elevon.envs.interior import Interior

LARGEST_GUARDED = 4096  # values in an array that is put back

_FUNCTIONS = ("compute_reward", "compute_terminated")


def has_goals(env: Any, space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Dict):
        return False
    achieved, desired = space.get("achieved_goal"), space.get("desired_goal")
    is_pair = isinstance(achieved, spaces.Box) and isinstance(desired, spaces.Box) and achieved.shape == desired.shape
    return is_pair and Interior(env).method("compute_reward") is not None


def compute(
    env: Any,
    name: str,
    achieved: np.ndarray,
    desired: np.ndarray,
    batched: bool,
    infos: Sequence[Mapping[str, Any]] | None = None,
) -> np.ndarray | None:
    """One value for each pair of goals, or None if the env has no such method. The env is left as it was."""
    interior = Interior(env)
    if (method := interior.method(name)) is None:
        return None
    said = np.full(len(achieved), {}) if infos is None else np.array(infos, object)
    with _untouched([*interior.parts, getattr(method, "__self__", None)]), suppress(NotImplementedError):
        if batched:
            return np.asarray(method(achieved, desired, said))
        return np.array([np.asarray(method(*step)).item() for step in zip(achieved, desired, said, strict=True)])
    return None


def info_keys(env: Any, space: Any) -> tuple[str, ...] | None:
    """The keys of `info` that the two functions ask for, with a goal that is met and one that is not, if that shows."""
    if not has_goals(env, space):
        return ()
    if Interior(env).is_remote:
        return None
    asked: dict[str, None] = {}
    goal = np.zeros((1, *space["desired_goal"].shape), space["desired_goal"].dtype)
    for name, achieved, answer in itertools.product(_FUNCTIONS, (goal, goal + 100), (1.0, None)):
        with suppress(Exception):  # the check before the first update tells of it
            compute(env, name, achieved, goal, False, [_Listening(asked, answer)])
    return tuple(asked)


class _Listening(dict[str, Any]):
    """Notes each key that is asked for. It has `answer` for every key, or none."""

    def __init__(self, asked: dict[str, None], answer: float | None) -> None:
        self._asked = asked
        self._answer = answer

    def __contains__(self, key: Any) -> bool:
        self._asked[key] = None
        return self._answer is not None

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return self._answer

    def __bool__(self) -> bool:
        return True

    def get(self, key: str, default: Any = None) -> Any:
        return self._answer if key in self else default


@contextmanager
def _untouched(parts: list[Any]) -> Iterator[None]:
    """Puts back attributes, small arrays and generators. AntMaze's compute_terminated draws a new goal."""
    saved = [(vars(part), dict(vars(part))) for part in parts if isinstance(getattr(part, "__dict__", None), dict)]
    values = [value for _, attributes in saved for value in attributes.values()]
    arrays = [value for value in values if isinstance(value, np.ndarray) and value.size <= LARGEST_GUARDED]
    contents = [(array, array.copy()) for array in arrays if array.flags.writeable]
    states = [(value, value.bit_generator.state) for value in values if isinstance(value, np.random.Generator)]
    try:
        yield
    finally:
        for live, attributes in saved:
            live.update(attributes)
        for array, content in contents:
            array[...] = content
        for generator, state in states:
            generator.bit_generator.state = state
