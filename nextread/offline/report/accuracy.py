"""The table of models that both commands report: overall figures, precision by period, and t-tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.offline.report.periods import Periods, Scores, grouped, paired_p

LENGTHS = range(1, 6)


def accuracy(models: Mapping[str, Scores], periods: Periods, listed_ms: NDArray[np.int64]) -> dict[str, dict[str, Any]]:
    """Each model's figures, the best mean first. Periods and models with no case are left out."""
    groups = grouped(periods.of(listed_ms))
    series = {name: scores.precisions(groups, 5) for name, scores in models.items() if scores.tally().cases}
    means = {name: float(np.nanmean(precisions)) for name, precisions in series.items()}

    def p(one: str, other: str) -> float | None:
        same_cases = np.array_equal(models[one].ranks >= 0, models[other].ranks >= 0)
        return paired_p(series[one], series[other]) if same_cases else None

    table = {}
    for name in sorted(series, key=lambda name: -means[name]):
        tally = models[name].tally()
        table[name] = {
            **tally.figures(),
            "mean": means[name],
            "by_period": series[name],
            "by_length": [tally.precision(length) for length in LENGTHS],
            "p": {other: p(name, other) for other in series if other != name},
        }
    return table


def period_starts(periods: Periods, listed_ms: NDArray[np.int64]) -> list[int]:
    """When each period of `by_period` begins."""
    return [periods.start_ms + period * periods.length_ms for period in np.unique(periods.of(listed_ms)).tolist()]
