"""Equal periods over a log's span, precision in each, and whether two models really differ."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from nextread.engine.metrics.accuracy import Tally

SIGNIFICANCE = 0.05
FEWEST_CASES = 200  # for a test between two models
# A period is thin if it has under this many cases, or under this share of those in the median case's period.
_THIN_CASES = 50
_THIN_SHARE = 1 / 8
_ROUND_LENGTHS_MS = np.array(
    [
        *(count * unit for unit in (SECOND_MS, MINUTE_MS) for count in (1, 2, 4, 10, 20, 30)),
        *(count * HOUR_MS for count in (1, 2, 4, 6, 12)),
        *(count * DAY_MS for count in (1, 2, 4, 7, 14, 28)),
    ]
)


@dataclass(frozen=True)
class Periods:
    """`count` periods of equal length, one after another from `start_ms`."""

    start_ms: int
    length_ms: int
    count: int

    @classmethod
    def over(cls, times_ms: NDArray[np.int64], count: int, *, exactly: bool) -> Self:
        """Cut the span into `count` periods, or else into about as many of a round length. Stray times add none."""
        start_ms, end_ms = map(int, np.percentile(times_ms, [0.5, 99.5], method="nearest"))
        length_ms = (end_ms - start_ms) // count + 1
        if exactly:
            return cls(start_ms, length_ms, count)
        length_ms = int(_ROUND_LENGTHS_MS[np.abs(np.log(_ROUND_LENGTHS_MS / length_ms)).argmin()])
        return cls(start_ms // length_ms * length_ms, length_ms, end_ms // length_ms - start_ms // length_ms + 1)

    def of(self, times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        """The period of each time. Those outside the span join the first or the last."""
        return ((times_ms - self.start_ms) // self.length_ms).clip(0, self.count - 1)

    def groups(self, times_ms: NDArray[np.int64]) -> dict[int, NDArray[np.int64]]:
        """The indexes of the times in each period. Periods weigh alike, so a thin one takes in those that follow it."""
        periods = self.of(times_ms)
        numbers, places, sizes = np.unique(periods, return_inverse=True, return_counts=True)
        if not len(numbers):
            return {}
        enough = max(_THIN_CASES, _THIN_SHARE * float(np.median(sizes[places])))
        starts = [numbers[0]]
        held = 0
        left = len(periods)
        for number, size in zip(numbers, sizes, strict=True):
            if held >= enough and left >= enough:
                starts.append(number)
                held = 0
            held += size
            left -= size
        return grouped(np.array(starts)[np.searchsorted(starts, periods, "right") - 1])


class Scores(NamedTuple):
    """One model's cases, as `Tally` takes them."""

    ranks: NDArray[np.int8]
    shown: NDArray[np.uint8]

    def tally(self, which: NDArray[np.integer] | NDArray[np.bool_] | slice = slice(None)) -> Tally:
        tally = Tally()
        tally.add(self.ranks[which], self.shown[which])
        return tally

    def precisions(self, groups: dict[int, NDArray[np.int64]], n: int) -> list[float]:
        """The precision in each group; NaN where the model ran on none of its cases' sites."""
        return [tally.precision(n) if tally.cases else np.nan for tally in map(self.tally, groups.values())]

    def p_against(self, other: "Scores", groups: dict[int, NDArray[np.int64]], n: int) -> float | None:
        """`paired_p` of the precisions at `n`. None unless both models had the same cases, and enough of them."""
        cases = self.ranks >= 0
        if np.count_nonzero(cases) < FEWEST_CASES or not np.array_equal(cases, other.ranks >= 0):
            return None
        return paired_p(self.precisions(groups, n), other.precisions(groups, n))


def grouped(codes: NDArray[np.integer]) -> dict[int, NDArray[np.int64]]:
    """The indexes that hold each code, by rising code."""
    order = np.argsort(codes, kind="stable")
    values, starts = np.unique(codes[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))


def paired_p(first: list[float], second: list[float]) -> float | None:
    """The two-tailed p of a paired t-test over periods; None if there is only one."""
    differences = np.subtract(first, second)
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return None
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    if error < 1e-12:  # t is undefined, and all that is known is that each period went the same way: a sign test
        return 2 * 0.5 ** len(differences) if differences.any() else 1.0
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))
