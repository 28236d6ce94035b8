"""Whether an env's code names a function of `np.random` or `random`, which it may call too seldom to be seen at it."""

import dis
import inspect
import random
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


@cache
def names_global_draw(kind: type) -> bool:
    """In its methods, or in the functions and classes of their own modules that they name, and so on."""
    waiting = _methods(kind)
    seen = set(waiting)
    while waiting:
        function = waiting.pop()
        for value in _named(function.__code__, function.__globals__):
            if inspect.isroutine(value) and _is_draw(value):
                return True
            if isinstance(value, type | FunctionType) and value.__module__ == function.__module__:
                found = set(_methods(value) if isinstance(value, type) else [value]) - seen
                seen |= found
                waiting += found
    return False


def _is_draw(routine: Any) -> bool:
    return isinstance(getattr(routine, "__self__", None), np.random.RandomState | random.Random)


def _methods(kind: type) -> list[FunctionType]:
    """Without `__init__`, since an env is seeded while it is built in any case."""
    members = [member for base in kind.__mro__ for name, member in vars(base).items() if name != "__init__"]
    return [member for member in members if isinstance(member, FunctionType)]


def _named(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that the code reads, and what it reads from those that are modules."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            value = namespace.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = vars(value).get(instruction.argval)
        else:
            value = None
        yield value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named(inner, namespace)
