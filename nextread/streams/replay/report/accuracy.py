"""The table of models that both commands report: overall figures, precision by period, and t-tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.streams.replay.report.periods import Periods, Scores, grouped, paired_p

LENGTHS = range(1, 6)


def accuracy(models: Mapping[str, Scores], periods: Periods, listed_ms: NDArray[np.int64]) -> dict[str, dict[str, Any]]:
    """Each model's figures, the best mean first. A period with no case is left out."""
    groups = grouped(periods.of(listed_ms))
    series = {name: scores.precisions(groups, 5) for name, scores in models.items()}
    table = {}
    for name in sorted(models, key=lambda name: -sum(series[name])):
        tally = models[name].tally()
        table[name] = {
            **tally.figures(),
            "mean": sum(series[name]) / max(len(groups), 1),
            "by_period": series[name],
            "by_length": [tally.precision(length) for length in LENGTHS],
            "p": {other: paired_p(series[name], series[other]) for other in models if other != name},
        }
    return table


def period_starts(periods: Periods, listed_ms: NDArray[np.int64]) -> list[int]:
    """When each period of `by_period` begins."""
    return [periods.start_ms + period * periods.length_ms for period in np.unique(periods.of(listed_ms)).tolist()]
