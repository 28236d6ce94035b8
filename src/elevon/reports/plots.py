"""Learning curves, from the metrics of runs that may still be going."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from elevon import storage
from elevon.errors import SettingError, StorageError
from elevon.metrics import INFO, LOSSES, read_metrics
from elevon.metrics.reader import column_names
from elevon.settings.fields import read_count
from elevon.storage.text import printable

PANELS = {
    "return": "Training return",
    "eval_return": "Evaluation return",
    "eval_success": "Evaluation success rate",
    "value": "Value estimate",
    "critic_loss": "Critic loss",
    "actor_loss": "Actor loss",
}
FORMATS = ("png", "svg")
MOST_POINTS = 1000
MOST_SMOOTHING = 100
MOST_ENVS = 50
MOST_INFO = 48  # panels for the keys of info, which a plot of one env has
# So that memory does not grow with the columns or the runs.
COLUMNS_AT_A_TIME = 8
KEPT_POINTS = 10_000
PANELS_ACROSS = 3  # for one env; several have a row each

Curve = tuple[np.ndarray, np.ndarray]
Metrics = Mapping[str, np.ndarray]
Groups = Mapping[str, Mapping[str, Sequence[Path]]]  # by env and then by label, the runs that make one line

_STYLE = {
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "legend.frameon": False,
    "grid.alpha": 0.25,
    "axes.titlesize": "medium",
}


def check_format(out: Path) -> str:
    if (kind := out.suffix[1:].lower()) not in FORMATS:
        raise SettingError(f"A plot is a .png or an .svg file, not {out}.")
    return kind


def save_figure(draw: Callable[[], Figure], out: Path) -> None:
    kind = check_format(out)
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        draw().savefig(content, format=kind, dpi=120)
    storage.write_atomically(out, content.getvalue())


def draw(groups: Groups, *, x: str = "steps", smooth: int | None = None) -> Figure:
    """One panel for each metric that some run has. `smooth` is the number of episodes in a moving mean."""
    window = None if smooth is None else read_count("smooth", smooth)
    if len(groups) > MOST_ENVS:
        raise SettingError(f"One plot holds up to {MOST_ENVS} envs, not {len(groups)}.")
    curves = {
        (env, label): [_read_curves(folder, x, window, with_info=len(groups) == 1) for folder in folders]
        for env, lines in groups.items()
        for label, folders in lines.items()
    }
    present = dict.fromkeys(name for runs in curves.values() for run in runs for name in run)
    panels = [name for name in PANELS if name in present] + [name for name in present if name not in PANELS][:MOST_INFO]
    if not panels:
        raise StorageError("There is nothing to plot yet: no episode or evaluation has ended.")
    labels = list(dict.fromkeys(label for _, label in curves))
    across = len(panels) if len(groups) > 1 else min(len(panels), PANELS_ACROSS)
    down = -(-len(groups) * len(panels) // across)
    legend_across = max(min(len(labels), across * 42 // (max(map(len, labels)) + 8)), 1)
    figure = Figure(figsize=(4 * across, 3 * down + 0.25 * (2 + len(labels) // legend_across)), layout="constrained")
    for row, (env, lines) in enumerate(groups.items()):
        for column, name in enumerate(panels):
            axes = figure.add_subplot(down, across, row * len(panels) + column + 1)
            for label in lines:
                _draw_line(axes, [run[name] for run in curves[env, label] if name in run], _look(labels.index(label)))
            _dress(axes, name, x)
            if column == 0 and len(groups) > 1:
                axes.set_ylabel(plain(env), fontweight="bold")
    if len(groups) == 1:
        figure.suptitle(plain(next(iter(groups))), fontweight="bold")
    banded = any(len(runs) > 1 for runs in curves.values())
    title = "Lines are medians over seeds, and bands hold the middle half." if banded else None
    add_legend(figure, [Line2D([], [], **_look(number)) for number in range(len(labels))], labels, legend_across, title)
    return figure


def add_legend(figure: Figure, handles: Any, labels: Sequence[str], across: int, title: str | None) -> None:
    figure.legend(handles, list(map(plain, labels)), loc="outside lower center", ncols=across, title=title)


def moving_mean(values: np.ndarray, window: int) -> np.ndarray:
    """The mean of each value and those before it in the window, so that a curve never shows the future."""
    counts = np.minimum(np.arange(1, len(values) + 1), window)
    # A running sum would let one huge loss wipe out the digits of all that follow.
    return np.convolve(values, np.ones(min(window, len(values))))[: len(values)] / counts


def quartiles(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Positions, and the three quartiles at each over the runs that have got that far."""
    positions = np.unique(np.concatenate([positions for positions, _ in curves]))
    positions = positions[_spread(len(positions), MOST_POINTS)]
    # Runs of equal budgets end their last episodes at slightly different steps, and must not drop out one by one.
    positions = positions[positions >= max(own[0] for own, _ in curves)]
    table = np.array([np.interp(positions, *curve) for curve in curves])
    for values, (own, _) in zip(table, curves, strict=True):
        values[positions > own[-1] + np.diff(own[-10:]).max(initial=0)] = np.nan
    return positions, np.nanquantile(table, [0.25, 0.5, 0.75], axis=0)


def _read_curves(folder: Path, x: str, window: int | None, *, with_info: bool) -> dict[str, Curve]:
    info = [name for name in column_names(folder) if name.startswith(INFO)][:MOST_INFO] if with_info else []
    names = [*PANELS, *info]
    curves: dict[str, Curve] = {}
    for start in range(0, len(names), COLUMNS_AT_A_TIME):
        batch = names[start : start + COLUMNS_AT_A_TIME]
        curves |= _curves(read_metrics(folder, {"steps", x, *batch}), batch, x, window)
    return curves


def _curves(metrics: Metrics, names: Sequence[str], x: str, window: int | None) -> dict[str, Curve]:
    curves = {}
    for name in names:
        present = np.isfinite(metrics.get(name, np.nan) + metrics.get(x, np.nan) + metrics["steps"])
        if name in LOSSES:  # rows of the same step repeat them
            present[1:] &= np.diff(metrics["steps"]) != 0
        if present.any():
            values = metrics[name][present]
            if not name.startswith("eval_"):
                values = moving_mean(values, window or min(max(len(values) // 10, 1), MOST_SMOOTHING))
            kept = _spread(len(values), KEPT_POINTS)
            curves[name] = (metrics[x][present][kept], values[kept])
    return curves


def _spread(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def plain(text: str) -> str:
    """Matplotlib would read the user's text between dollar signs as a formula, and SVG has no control characters."""
    return printable(text).replace("$", r"\$")


def _look(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def _draw_line(axes: Axes, curves: Sequence[Curve], look: Mapping[str, Any]) -> None:
    if not curves:
        return
    positions, (low, middle, high) = quartiles(curves)
    axes.plot(positions, middle, marker="o" if len(positions) <= 20 else "", markersize=3, **look)
    if len(curves) > 1:
        axes.fill_between(positions, low, high, color=look["color"], alpha=0.2, linewidth=0)


def _dress(axes: Axes, name: str, x: str) -> None:
    axes.set(title=PANELS.get(name) or plain(name), xlabel=x)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if x == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if name == "eval_success":
        axes.set_ylim(-0.03, 1.03)
    if name == "critic_loss" and axes.dataLim.ymax > 30 * axes.dataLim.ymin > 0:
        axes.set_yscale("log")
