"""The rules of `clocks.py` for views that are answered at once, as `Recommender.process` does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.events.clocks import (
    ABSURD_MS,
    KEPT,
    MAX_AHEAD_OF_RECORD_MS,
    REASONS,
    SITE_SLOTS,
    STAMP,
    correct,
    fill_site_slots,
)
from nextread.events.views import Views
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Longs, Records


class Checked(NamedTuple):
    """What `StreamClock` made of a batch."""

    views: Views  # with their times corrected
    absurd_ms: list[int]  # the times of the views that were left out
    corrected: dict[str, int]  # by reason


class StreamClock:
    """Checks views that are answered at once, in the order given. The wall clock stands in for a record's time."""

    def __init__(self) -> None:
        self.clocks = np.zeros((1, SITE_SLOTS, 2), np.int64)  # as `correct` takes them
        self.latest_ms = 0  # of any site
        self._behind = np.zeros(1, np.bool_)

    def check(self, views: Views, now_ms: int) -> Checked:
        if not len(views):
            return Checked(views, [], {})
        times = views.rows["ts"].copy()
        latest_ms = self.latest_ms or (int(np.sort(times)[(len(times) - 1) // 2]) if len(times) > 2 else 0)
        horizon_ms = max(now_ms, latest_ms) + ABSURD_MS
        absurd = times > horizon_ms
        absurd_ms = times[absurd].tolist()
        if absurd_ms:
            views = views.take(~absurd)
            times = times[~absurd]
        # Traffic that is dated in the future from its start, as a simulation may be, has no time of arrival.
        is_past = 0 < latest_ms <= now_ms + MAX_AHEAD_OF_RECORD_MS
        stamps = np.zeros(len(times), STAMP)
        stamps["record_ms"] = now_ms if is_past else horizon_ms
        fill_site_slots(stamps, views.rows, *views.texts.items)
        _correct(times, stamps, self._behind, self.clocks, now_ms)
        self.latest_ms = int(times.max(initial=self.latest_ms))
        counts = np.bincount(stamps["state"]).tolist()
        corrected = {REASONS[state]: count for state, count in enumerate(counts) if count and state > KEPT}
        if corrected:
            views.rows["ts"] = times
        return Checked(views, absurd_ms, corrected)


@kernel
def _correct(times: Longs, stamps: Records, behind: NDArray[np.bool_], clocks: Longs, now_ms: int) -> None:
    correct(times, stamps, behind, clocks, now_ms)
