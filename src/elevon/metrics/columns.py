"""The columns that every run has. Others follow them, in the order in which they first have a value."""

import csv

METRICS_FILE = "metrics.csv"
LOSSES = ("critic_loss", "actor_loss", "value", "saturation", "entropy", "temperature", "kl", "clip_fraction")
COLUMNS = (
    *("steps", "seconds", "updates", "episodes"),
    *("env", "return", "length", "success"),
    *("eval_return", "eval_std", "eval_success"),
    *LOSSES,
)
# Before each key of the env's info.
INFO = "info."
EVALUATION_INFO = "eval_info."


def read_cells(line: bytes) -> list[str]:
    """Those of one line, as Elevon or a spreadsheet has saved it. A line that is no CSV has none."""
    text = line.decode("utf-8-sig", "replace")
    try:
        return [] if "\0" in text else next(csv.reader([text]), [])
    except csv.Error:
        return []
