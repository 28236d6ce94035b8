"""The `elevon` command: arguments in, text out."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import elevon
from elevon.cli import experiments, policies, runs, scoring, streams
from elevon.cli.arguments import Parser
from elevon.errors import ElevonError, ElevonWarning


def build_parser() -> Parser:
    parser = Parser(prog="elevon", description="Train a controller for a continuous-control task, and ship it.")
    parser.add_argument("--version", action="version", version=elevon.__version__)
    parser.commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (runs, scoring, policies, experiments):
        module.add_commands(parser.commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # the last collection would walk all of JAX's objects, for a third of a second
    with streams.surviving_closure():
        return _run(arguments)


def _run(arguments: Sequence[str] | None) -> int:
    parser = build_parser()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            options = parser.parse(arguments)
            if "command" not in options:
                parser.print_help()
                return 0
            return options.command(options) or 0
    except ElevonError as error:
        print(f"elevon: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    ours = issubclass(category, ElevonWarning)
    text = f"elevon: warning: {message}\n" if ours else warnings.formatwarning(message, category, filename, lineno)
    print(text, end="", file=sys.stderr)
