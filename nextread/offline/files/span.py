"""Where a log really ends: a few views with wrong clocks may follow it by hours or years."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS

_STRAY_SHARE, _FEWEST_STRAYS = 0.005, 3
_DENSE_VIEWS = 1_000  # from here on, a log's own gaps show how long a silence is usual


class Span:
    def __init__(self) -> None:
        self._views: Counter[int] = Counter()  # by minute

    def add(self, ts: NDArray[np.int64]) -> None:
        minutes, counts = np.unique(ts // MINUTE_MS, return_counts=True)
        self._views.update(dict(zip(minutes.tolist(), counts.tolist(), strict=True)))

    def end_ms(self) -> int:
        """The start of the first unusual silence that only a few views follow; else the end of the last minute."""
        if not self._views:
            return 0
        minutes, counts = np.array(sorted(self._views.items())).T
        total, gaps, before = counts.sum(), np.diff(minutes), counts.cumsum()[:-1]
        few = min(max(_FEWEST_STRAYS, total * _STRAY_SHARE), (total - 1) // 2)
        in_tail = total - before <= few
        usual = gaps[(before > few) & ~in_tail].max(initial=0)
        silences = np.flatnonzero(in_tail & (gaps > max(2 * usual, 5 if total >= _DENSE_VIEWS else 6 * 60)))
        return int(minutes[silences[0] if len(silences) else -1] + 1) * MINUTE_MS
