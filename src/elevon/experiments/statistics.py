"""The interquartile mean and its bootstrap interval (Agarwal et al. 2021)."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

RESAMPLES = 9999


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and the highest quarter. A quarter is rounded down to whole values."""
    return float(stats.trim_mean(values, 0.25))


def interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The percentile bootstrap's 95% interval for the interquartile mean. One value has none."""
    if len(values) < 2:
        return None
    result = stats.bootstrap(
        (np.sort(values),),  # so that the order of the values changes nothing
        lambda sample, axis: stats.trim_mean(sample, 0.25, axis),
        n_resamples=RESAMPLES,
        batch=1000,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)
