"""A parser that fails in one line, and a flag for every setting."""

import argparse
import ast
import dataclasses
import re
import sys
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn

from elevon import shell
from elevon.errors import SettingError, nearest
from elevon.settings.algorithms import ALGORITHMS
from elevon.settings.fields import field_types
from elevon.settings.tables import EnvSettings, ObservationSettings, RunSettings

Options = argparse.Namespace
Commands = Any  # argparse's own class for them is private

_PREFIX = "setting:"
_FLAG_OF = {"env_kwargs": "--env-arg"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # an abbreviation would break when a flag is added
        self._negative_number_matcher = re.compile(r"^-\.?\d")  # argparse takes -1e3 for a flag

    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*?)' \(choose from (.*)\)", message):
            known = wrong[2].replace("'", "").split(", ")
            message = f"{wrong[1]!r} is not one of {', '.join(known)}.{nearest(wrong[1], known)}"
        raise SettingError(f"{message[0].upper()}{message[1:]}" + ("" if message[-1] in ".?" else "."))

    def parse(self, arguments: Sequence[str] | None) -> Options:
        options, unknown = self.parse_known_args(arguments)
        if unknown:
            word, flags = unknown[0].partition("=")[0], getattr(options, "parser", self)._option_string_actions
            self.error(f"There is no {'flag' if word.startswith('-') else 'place for'} {word!r}.{nearest(word, flags)}")
        options.typed = " ".join(map(shell.quote, ["elevon", *(sys.argv[1:] if arguments is None else arguments)]))
        return options


def add_command(commands: Commands, run: Callable[[Options], int | None], usage: str | None = None) -> Parser:
    """A command with the function's name and docstring."""
    summary = (run.__doc__ or "").splitlines()[0]
    parser: Parser = commands.add_parser(run.__name__, help=summary, description=run.__doc__, usage=usage)
    parser.set_defaults(command=run, parser=parser)
    return parser


def add_setting_flags(parser: Parser, *left_out: str) -> None:
    """Values stay text here. The settings read them, exactly as they read a file's."""
    seen = {"id", *left_out}
    tables = {"run": RunSettings, "env": EnvSettings, "observation": ObservationSettings} | {
        f"algorithm ({name})": table for name, table in ALGORITHMS.items()
    }
    groups: dict[str, Any] = {}
    for title, table in tables.items():
        for field in dataclasses.fields(table):
            if field.name in seen:
                continue
            seen.add(field.name)
            owners = [name for name, other in ALGORITHMS.items() if field.name in field_types(other)]
            heading = f"settings of {', '.join(owners)}" if owners else f"{title} settings"
            if heading not in groups:
                groups[heading] = parser.add_argument_group(heading)
            _add_flag(groups[heading], field.name, field_types(table)[field.name], field.metadata["help"])


def given_settings(options: Options) -> dict[str, Any]:
    values = {name.removeprefix(_PREFIX): value for name, value in vars(options).items() if name.startswith(_PREFIX)}
    for name in values.keys() & {"env_kwargs", "read_as"}:
        values[name] = read_pairs(values[name])
    return values


def read_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    """NAME=VALUE words. A value that is no number, list, true or false is text."""
    values = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise SettingError(f"{pair!r} must have the form NAME=VALUE.")
        try:
            values[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
        except (SyntaxError, TypeError, ValueError):
            values[name] = text
    return values


def _add_flag(group: Any, name: str, kind: Any, help: str) -> None:
    flag = _FLAG_OF.get(name, "--" + name.replace("_", "-"))
    common = {"dest": _PREFIX + name, "default": argparse.SUPPRESS, "help": help}
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is bool:
        group.add_argument(flag, action=argparse.BooleanOptionalAction, **common)
    elif origin is dict:
        group.add_argument(flag, action="append", metavar="NAME=VALUE", **common)
    elif tuple in (origin, *map(typing.get_origin, arguments)):
        group.add_argument(flag, nargs="*" if str in arguments else "+", metavar="X", **common)
    else:
        group.add_argument(flag, metavar="|".join(arguments) if origin is Literal else "N", **common)
