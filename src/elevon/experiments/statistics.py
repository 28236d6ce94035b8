"""The interquartile mean (Agarwal et al. 2021), and an interval that covers it."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

# If 3 seeds in 10 fail, that moves the interquartile mean, and yet 5 seeds show no failure one time in six.
FEWEST_SEEDS = 10


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and the highest quarter. A quarter is rounded down to whole values."""
    return float(stats.trim_mean(values, 0.25))


def interval(values: Sequence[float]) -> tuple[float, float] | None:
    """A 95% interval for the interquartile mean, or None if there are too few values for one.

    It spans Student's interval for the mean and the sign test's for the median. A bootstrap's is far too narrow when
    some seeds learn a task and others do not.
    """
    if len(values) < FEWEST_SEEDS:
        return None
    ordered = np.sort(values)
    margin = stats.t.ppf(0.975, len(values) - 1) * ordered.std(ddof=1) / np.sqrt(len(values))
    rank = int(stats.binom.ppf(0.025, len(values), 0.5))
    ends = (ordered.mean() - margin, ordered.mean() + margin, ordered[rank - 1], ordered[-rank])
    return float(min(ends)), float(max(ends))
