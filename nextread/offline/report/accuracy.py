"""The table of models that both commands report: overall figures, precision by period, and t-tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.offline.report.periods import Periods, Scores

LENGTHS = range(1, 6)


def accuracy(models: Mapping[str, Scores], periods: Periods, listed_ms: NDArray[np.int64]) -> dict[str, dict[str, Any]]:
    """Each model's figures, the best mean first. Periods and models with no case are left out."""
    groups = periods.groups(listed_ms)
    series = {name: scores.precisions(groups, 5) for name, scores in models.items() if scores.tally().cases}
    means = {name: float(np.nanmean(precisions)) for name, precisions in series.items()}

    table = {}
    for name in sorted(series, key=lambda name: -means[name]):
        tally = models[name].tally()
        table[name] = {
            **tally.figures(),
            "mean": means[name],
            "by_period": series[name],
            "by_length": [tally.precision(length) for length in LENGTHS],
            "p": {other: models[name].p_against(models[other], groups, 5) for other in series if other != name},
        }
    return table


def describe_periods(periods: Periods, listed_ms: NDArray[np.int64]) -> dict[str, Any]:
    """When each period of `by_period` begins, and how many others were merged into these."""
    groups = periods.groups(listed_ms)
    return {
        "period_starts": [periods.start_ms + period * periods.length_ms for period in groups],
        "merged_periods": len(np.unique(periods.of(listed_ms))) - len(groups),
    }
