"""The commands that make and compare many runs."""

from pathlib import Path
from typing import Any

import elevon
from elevon.cli.arguments import (
    Commands,
    Options,
    Parser,
    add_code_flags,
    add_command,
    add_setting_flags,
    add_vary_flag,
    given_code,
    given_settings,
    read_axes,
)
from elevon.errors import SettingError

_ENV_HELP = "A Gymnasium id, file.py:name or package.module:name."


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, sweep, "elevon sweep ENV... --seeds N --out DIR [--preset NAME...] [settings]")
    parser.add_argument("env", nargs="+", metavar="ENV", help=_ENV_HELP)
    parser.add_argument("--seeds", required=True, metavar="N", help="Runs of each variant on each env.")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--preset", metavar="NAME", help="Presets or .toml files to compare.", **several)
    parser.add_argument("--config", metavar="FILE", help="Config files, each laid over each preset.", **several)
    add_vary_flag(
        parser,
        "Values to compare, as in --vary gamma 0.9 0.99, --vary hidden 64,64 256,256 or --vary env-arg g=5 g=10.",
    )
    _add_shared_arguments(parser)

    parser = add_command(commands, tune, "elevon tune ENV --trials N --out DIR [--preset NAME] [settings]")
    parser.add_argument("env", metavar="ENV", help=_ENV_HELP)
    parser.add_argument("--trials", required=True, metavar="N", help="The study's total of trials.")
    parser.add_argument("--preset", metavar="NAME", help="The design to start from; the default is auto.")
    parser.add_argument("--config", metavar="FILE", help="A TOML file of settings to start from.")
    parser.add_argument("--space", metavar="FILE", help="A TOML file of what to search, in place of the default.")
    parser.add_argument("--no-prune", action="store_true", help="Let every trial spend its whole budget.")
    parser.add_argument("--finalists", default=3, metavar="N", help="The best trials to check again: 3.")
    parser.add_argument("--seeds", default=3, metavar="N", help="Fresh seeds for each of them: 3.")
    _add_shared_arguments(parser)

    parser = add_command(commands, plot)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="The folder of a run, a sweep or a study, or a trace.")
    parser.add_argument("--out", metavar="FILE", help="A .png or .svg file; the default is in or beside the first RUN.")
    parser.add_argument("--x", choices=("steps", "seconds"), default="steps", help="The horizontal axis.")
    parser.add_argument("--smooth", metavar="N", help="Episodes in the moving mean; the default is a tenth, up to 100.")


def sweep(options: Options) -> int:
    """Train with several seeds, and compare presets, files, envs or values.

    The same command again finishes what is missing. The exit status is 1 if a run failed.
    """
    vary: dict[str, list[Any]] = {}
    for name, values in read_axes(options.vary):
        crossed = [earlier | value for earlier in vary.get(name, ()) for value in values.values()]
        vary[name] = crossed or list(values.values())
    result = elevon.sweep(options.env, options.preset, vary=vary, **_shared_options(options))
    return int(any(run.error for run in result.runs))


def tune(options: Options) -> None:
    """Search for settings, and write the best as a config file.

    The same command again continues the study. A setting that has a flag here is not searched.
    """
    search = {name: getattr(options, name) for name in ("trials", "space", "finalists")}
    elevon.tune(options.env, options.preset, prune=not options.no_prune, **search, **_shared_options(options))


def plot(options: Options) -> None:
    """Draw learning curves, of runs that are still going too, or traces side by side."""
    from elevon.experiments.curves import group_runs
    from elevon.reports.plots import save_figure, save_plot
    from elevon.reports.traces import draw_traces

    paths = list(map(Path, options.runs))
    are_traces = {path.suffix.lower() == ".csv" and not path.is_dir() for path in paths}
    if len(are_traces) > 1:
        raise SettingError("Traces and learning curves do not fit in one plot. Plot each kind by itself.")
    if True in are_traces:
        out = Path(options.out or paths[0].with_suffix(".png"))
        save_figure(lambda: draw_traces({str(path): path for path in paths}), out)
    else:
        out = Path(options.out or paths[0] / "plot.png")
        save_plot(group_runs(paths), out, x=options.x, smooth=options.smooth)
    print(f"Wrote {out}.")


def _add_shared_arguments(parser: Parser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder for all the runs.")
    parser.add_argument("--first-seed", default=0, metavar="N", help="The first run's seed: 0.")
    parser.add_argument("--score-episodes", default=20, metavar="N", help="Episodes that score each final policy: 20.")
    parser.add_argument("--processes", metavar="N", help="Runs at a time; the default is one for each core.")
    parser.add_argument("--ray", metavar="ADDRESS", help="Do the runs on this Ray cluster.")
    parser.add_argument("--start-from", metavar="RUN", help="Fine-tune this run, agent or policy in every run.")
    parser.add_argument("--data", action="append", help="Start every run from this trace or Minari dataset.")
    add_code_flags(parser)
    parser.add_argument("--quiet", action="store_true", help="Print no progress.")
    add_setting_flags(parser, "seed", "render")


def _shared_options(options: Options) -> dict[str, Any]:
    names = ("out", "config", "seeds", "first_seed", "score_episodes", "processes", "ray", "start_from", "data")
    shared = {name: getattr(options, name) for name in names} | {"progress": not options.quiet}
    return shared | given_code(options) | given_settings(options)
