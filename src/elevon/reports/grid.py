"""Policies' scores over a grid of conditions, as a table and as a picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from elevon.evaluation.scoring import Evaluation, format_return, format_success
from elevon.reports.tables import format_interval, format_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 36

Grid = Mapping[tuple[tuple[str, ...], str], Evaluation]  # by a label from each axis, such as mass=0.8, and a policy


def table(grid: Grid) -> str:
    rows = [
        {
            "condition": " ".join(labels),
            "policy": name,
            "mean": format_return(score.mean),
            "95% interval": format_interval(score.interval),
            "worst": format_return(min(score.returns)),
            "success": format_success(score),
            "action change": "" if score.action_change is None else f"{score.action_change:.3g}",
        }
        for (labels, name), score in grid.items()
    ]
    return format_table(rows, text_columns=("condition", "policy"))


def draw_grid(grid: Grid) -> "Figure":
    """The first axis runs along each panel, and each combination of the others has a panel."""
    from matplotlib.figure import Figure

    from elevon.reports.plots import PANELS_ACROSS, plain

    along = list(dict.fromkeys(labels[0] for labels, _ in grid))
    panels = list(dict.fromkeys(labels[1:] for labels, _ in grid))
    names = list(dict.fromkeys(name for _, name in grid))
    across = min(len(panels), PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(max(3.6 * across, 6), 3 * down + 0.8), layout="constrained")
    setting = along[0].partition("=")[0] if len({label.partition("=")[0] for label in along}) == 1 else ""
    for place, rest in enumerate(panels):
        axes = figure.add_subplot(down, across, place + 1, sharey=figure.axes[0] if place else None)
        for number, name in enumerate(names):
            scores = [grid[(label, *rest), name] for label in along]
            errors = [score.interval[1] - score.mean if score.interval else 0 for score in scores]
            positions = [index + 0.05 * (number - (len(names) - 1) / 2) for index in range(len(along))]
            axes.errorbar(positions, [score.mean for score in scores], errors, marker="o", markersize=4, capsize=2)
        axes.set_xticks(range(len(along)), [plain(label.removeprefix(f"{setting}=")) for label in along])
        axes.set(title=plain(" ".join(rest)), xlabel=plain(setting), ylabel="" if place % across else "return")
    handles: Any = figure.axes[0].containers
    figure.legend(
        handles,
        list(map(plain, names)),
        loc="outside lower center",
        ncols=min(len(names), 3),
        frameon=False,
        title="Means, with their 95% intervals",
    )
    return figure
