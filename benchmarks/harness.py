"""What the benchmarks share: their command line, seeds, kept results and tables."""

import argparse
import json
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
RESULTS = REPOSITORY / "benchmarks" / "results"

Result = dict[str, Any]


class Parser(argparse.ArgumentParser):
    """A script's command line, under its docstring."""

    def __init__(self, description: str | None = None, **options: Any) -> None:
        super().__init__(description=description, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    @cached_property
    def _commands(self) -> Any:
        return self.add_subparsers(required=True)

    def add_command(self, name: str, function: Callable[..., None]) -> "Parser":
        command = self._commands.add_parser(name)
        command.set_defaults(function=function)
        return command

    def run_command(self) -> None:
        """Call the command's function, with its options by name."""
        arguments = vars(self.parse_args())
        arguments.pop("function")(**arguments)

    def add_cases(self, names: Collection[str]) -> None:
        """`cases` becomes the names that were asked for, or all. The part of a name before a slash is its group."""
        self.add_argument(
            "cases", nargs="*", action=_Cases, const=names, metavar="CASE", help=f"or a group, from: {', '.join(names)}"
        )

    def add_seeds(self, count: int | None, first: int = 0) -> None:
        """With no `count`, each case has its own."""
        self.add_argument("--seeds", type=at_least_one, default=count, metavar="N")
        self.add_argument("--first-seed", type=int, default=first, metavar="N", help="tune on seeds from 100 up")

    def add_steps(self) -> None:
        self.add_argument("--steps", type=at_least_one, metavar="N", help="in place of each case's budget")

    def add_config(self) -> None:
        self.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings, laid over auto")

    def add_repeats(self) -> None:
        self.add_argument("--repeats", type=at_least_one, default=3, metavar="N")

    def add_results(self, name: str) -> None:
        self.add_argument(
            "--results",
            type=Path,
            default=RESULTS / name,
            metavar="FOLDER",
            help="results are kept here, and the same command again finishes what is missing",
        )


class _Cases(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, words: Any, option_string: Any = None) -> None:
        chosen = []
        for word in words:
            named = [name for name in self.const if f"{name}/".startswith(f"{word}/")]
            if not named:
                parser.error(f"There is no case {word!r}; --help lists them.")
            chosen += named
        setattr(namespace, self.dest, list(dict.fromkeys(chosen or self.const)))


def at_least_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def seeds(options: argparse.Namespace, usual: int = 1) -> range:
    return range(options.first_seed, options.first_seed + (options.seeds or usual))


def recipe_name(options: argparse.Namespace) -> str:
    """Changes with the config's text, so that an edited one is measured again."""
    if options.config is None:
        return "auto"
    return f"{options.config.stem}-{zlib.crc32(options.config.read_bytes()):08x}"


def kept(folder: Path, measure: Callable[..., Result], *arguments: Any) -> Result:
    """The folder's result, which is measured if it has none. Its name must tell apart whatever changes the result."""
    file = folder / "result.json"
    if not file.exists():
        result = measure(*arguments)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".partial")
        unfinished.write_text(json.dumps(result), "utf-8")
        unfinished.replace(file)
    return json.loads(file.read_text("utf-8"))


def print_head(*titles: str) -> None:
    """Begin a table in Markdown, as the docs have it."""
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def listed(values: Iterable[float], form: str = ",.1f") -> str:
    """A cell with a value for each seed."""
    return "; ".join(format(value, form) for value in values)


def column(results: Sequence[Result], key: str) -> list[Any]:
    return [result[key] for result in results]


def use_test_helpers() -> None:
    """Lets a script import what the tests share."""
    sys.path.insert(0, str(REPOSITORY / "tests"))
