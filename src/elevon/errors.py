"""The errors that a user can mend, and the wording that they share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class ElevonError(Exception):
    """Something that the user can mend. The message says what, in one line."""


class SettingError(ElevonError, ValueError):
    """A setting, preset or config file is wrong."""


class EnvError(ElevonError, ValueError):
    """An env cannot be built, has an unsupported space, or returned something that cannot be learnt from."""


class StorageError(ElevonError):
    """A file cannot be read or written."""


class DivergenceError(ElevonError):
    """Learning has blown up."""


class ElevonWarning(UserWarning):
    """The work goes on, but probably not as the user hopes."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about a misspelt name, or nothing if no name is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[matches[0]]!r}?" if matches else ""


def missing_extra(what: str, extra: str) -> ElevonError:
    return ElevonError(f'{what} needs the {extra!r} extra. In Elevon\'s folder, run: pip install ".[{extra}]"')


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(f"This uses {module}, and so", extra) from error
