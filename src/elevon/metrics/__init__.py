"""A run's `metrics.csv`: one row for each episode and each evaluation."""

from elevon.metrics.columns import COLUMNS, EVALUATION_INFO, INFO, LOSSES, METRICS_FILE
from elevon.metrics.reader import MetricsReader, read_metrics
from elevon.metrics.writer import MetricsWriter

__all__ = [
    "COLUMNS",
    "EVALUATION_INFO",
    "INFO",
    "LOSSES",
    "METRICS_FILE",
    "MetricsReader",
    "MetricsWriter",
    "read_metrics",
]
