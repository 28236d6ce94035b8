"""Commands that Elevon suggests, written so that they work when they are pasted into the user's shell."""

import os
import re
import shlex
import sys


def command(verb: str, *paths: object, **flags: object) -> str:
    """`command("resume", run, eval_env=name)` is `elevon resume RUN --eval-env NAME`. An empty flag is left out."""
    words = [f"{os.curdir}{os.sep}{path}" if str(path).startswith("-") else str(path) for path in paths]
    given = [flag(name, value) for name, value in flags.items() if value not in (None, "")]
    return " ".join(["elevon", verb, *map(quote, words), *given])


def flag(name: str, value: object) -> str:
    """A flag with its value, which is joined to it if it would be taken for another flag."""
    name = "--" + name.replace("_", "-")
    return quote(f"{name}={value}") if str(value).startswith("-") else f"{name} {quote(str(value))}"


def quote(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Double quotes are the only ones that both cmd and PowerShell know. A backslash is special only before one.
    escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + ('\\"' if found[2] else ""), word)
    return f'"{escaped}"'
