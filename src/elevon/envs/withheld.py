"""Env arguments that no file holds: asking for them again, handing them to the env, and keeping them out of errors."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from elevon.errors import EnvError, SettingError
from elevon.settings.env_kwargs import comparable_env_kwargs, withhold_secrets
from elevon.settings.tables import EnvSettings
from elevon.storage.tagged import Withheld


def passed_again(stored: EnvSettings, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """A resumed run's env arguments. Only one whose env has no name may gain any, as its user brings the whole env."""
    arguments = stored.env_kwargs | withhold_secrets(given or {})
    before = comparable_env_kwargs(stored.env_kwargs)
    after = comparable_env_kwargs(arguments)
    for name in given or ():
        is_new = name not in stored.env_kwargs and bool(stored.id)
        if is_new or (name in before and repr(before[name]) != repr(after.get(name))):
            raise SettingError(
                f"A resume takes only env arguments that were not stored, and cannot change {name!r}. "
                "For another env, begin a new run with --start-from."
            )
    return arguments


@contextmanager
def revealed(maker: Any, env_kwargs: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments for an env's id, class or function. An error that quotes a secret among them loses it."""
    withheld = {name: value.value for name, value in env_kwargs.items() if isinstance(value, Withheld)}
    if missing := [name for name, value in withheld.items() if value is None and _needs(maker, name)]:
        flags = " ".join(f"--env-arg {name}=..." for name in missing)
        raise EnvError(
            f"The env had {' and '.join(missing)}, which is not stored, being a secret or no plain data. "
            f"Pass it again in env_kwargs, or as {flags}"
        )
    secrets = {name: value for name, value in withheld.items() if value is not None}
    try:
        yield {name: value for name, value in env_kwargs.items() if name not in withheld} | secrets
    except Exception as error:
        _erase(error, [text for value in secrets.values() for text in _texts(value)])
        raise


def takes(maker: Any, names: Iterable[str]) -> bool:
    try:
        inspect.signature(maker).bind_partial(**dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _needs(maker: Any, name: str) -> bool:
    """A function that has the argument already, or takes no such one, brings its own."""
    return isinstance(maker, str) or (takes(maker, [name]) and name not in getattr(maker, "keywords", ()))


def _texts(secret: Any) -> list[str]:
    """The ways in which a message may quote it, or a secret part of it."""
    parts = withhold_secrets(secret).values() if isinstance(secret, Mapping) else ()
    inner = [text for part in parts if isinstance(part, Withheld) for text in _texts(part.value)]
    return [repr(secret), str(secret), *inner]


def _erase(error: BaseException | None, texts: list[str]) -> None:
    while error:
        for text in texts:
            error.args = tuple(each.replace(text, "...") if isinstance(each, str) else each for each in error.args)
        error = error.__context__
