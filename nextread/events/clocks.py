"""Whether a view's time can be believed.

Windows move with the latest view, so one view from a clock that runs ahead would expire every table. There are two
tests: a view cannot be later than its arrival, and the views around it must bear out a jump in time.

    the worker              `correct`, on each input partition
    `Recommender.process`   `StreamClock`, which is `correct` with nothing held back
    files and tables        `Span`, since sorting puts the views in doubt at the end
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from nextread.durations import DAY_MS, MINUTE_MS
from nextread.events.texts import hash_bytes, span
from nextread.events.times import iso
from nextread.kernels.jit import inner, kernel
from nextread.kernels.structs import Bytes, Longs, Records

MAX_AHEAD_OF_RECORD_MS = MINUTE_MS
FAR_MS = 10 * MINUTE_MS
ABSURD_MS = 365 * DAY_MS  # this far ahead of both the present and the other views, a time is no clock's drift
WITNESSES = 9  # views that follow a jump in time, and vote on it
MAX_SEARCH = 2_000  # for witnesses of the same site
HOLD_MS = 500  # the longest that a jump waits for its witnesses
SITE_SLOTS = 1_024  # sites that share a slot share a time so far

_STRAY_SHARE = 0.005
_FEWEST_STRAYS = 3
_DENSE_VIEWS = 1_000  # from here on, a log's own gaps show how long a silence is usual

# What has become of a view's time.
UNCHECKED, SUSPECT, KEPT, AHEAD_OF_RECORD, AHEAD_OF_PARTITION = range(5)
REASONS = {AHEAD_OF_RECORD: "ahead_of_record", AHEAD_OF_PARTITION: "ahead_of_partition"}

STAMP = np.dtype(
    [
        ("source", "<i4"),  # the number of its source
        ("slot", "<i2"),  # of its site
        ("state", "<i2"),
        ("offset", "<i8"),
        ("record_ms", "<i8"),  # capped at the wall clock
        ("arrived_ms", "<i8"),
    ]
)
_SO_FAR, _ITS_RECORD = range(2)  # the columns of `clocks`


def ahead_of_record(times: NDArray[np.int64], record_ms: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The first test of `correct`, by itself."""
    return times > record_ms + MAX_AHEAD_OF_RECORD_MS


def in_the_future(at_ms: int) -> str:
    """Why a view was rejected as `bad_time`."""
    return f"the time {iso(at_ms)} is in the future, and no other views lead up to it; check the sender's clock"


@kernel
def fill_site_slots(stamps: Records, views: Records, data: Bytes, ends: Longs) -> None:
    """Give each view's stamp its `slot`, by a hash of its site's name. `data` and `ends` are the views' texts."""
    for row in range(len(views)):
        start, end = span(data, ends, views[row].site)
        stamps[row]["slot"] = hash_bytes(0, data, start, end) % SITE_SLOTS


@inner
def _witnessed_time(times: NDArray[np.int64], stamps: NDArray[np.void], row: int, end: int, so_far: int) -> int:
    """The time of the first view after `row` if most of those that follow are far behind `row`, else 0.

    Views from long before the time so far are late, and say nothing. Other sites are asked only if the view's own has
    none, and then only if there is a time so far to show that they live in the same age.
    """
    for own_site in (True, False):
        votes = 0
        against = 0
        first = 0
        for other in range(row + 1, min(end, row + MAX_SEARCH)):
            if (stamps[other]["slot"] == stamps[row]["slot"]) == own_site and times[other] >= so_far - FAR_MS:
                votes += 1
                if times[other] < times[row] - FAR_MS:
                    against += 1
                    first = first or times[other]
                if votes == WITNESSES:
                    break
        if votes or not so_far:
            break
    # With no time so far, one late view must not drag the first view back to its own time.
    return first if 2 * against > votes and (so_far or against > 1) else 0


@inner
def correct(
    times: NDArray[np.int64],
    stamps: NDArray[np.void],
    behind: NDArray[np.bool_],
    clocks: NDArray[np.int64],
    now_ms: int,
) -> None:
    """Check the unchecked views, and correct their times in place. A source's rows are adjacent and in order.

    `clocks[source, slot]` holds the time so far and its record's time. A view is in doubt if its time has moved far
    more than its record's, which never happens on a live site, however quiet, but all the time in a slow site's old
    log. A view in doubt that has too few views after it waits, and the rest of its source with it.
    """
    for row in range(len(times)):
        stamp = stamps[row]
        if stamp["state"] == UNCHECKED and times[row] > stamp["record_ms"] + MAX_AHEAD_OF_RECORD_MS:
            times[row] = stamp["record_ms"]
            stamp["state"] = SUSPECT
    start = 0
    while start < len(times):
        source = stamps[start]["source"]
        end = start
        while end < len(times) and stamps[end]["source"] == source:
            end += 1
        for row in range(start, end):
            stamp = stamps[row]
            if stamp["state"] >= KEPT:
                continue
            suspect = stamp["state"] == SUSPECT
            slot = stamp["slot"]
            so_far = clocks[source, slot, _SO_FAR]
            state = AHEAD_OF_RECORD if suspect else KEPT
            lag = stamp["record_ms"] - times[row]
            if so_far:
                lag_so_far = clocks[source, slot, _ITS_RECORD] - so_far
                in_doubt = times[row] - so_far > FAR_MS and lag_so_far - lag > FAR_MS
            else:
                in_doubt = suspect or lag > FAR_MS
            if in_doubt or not so_far:
                too_few = end - row <= WITNESSES
                if in_doubt and too_few and (behind[source] or now_ms < stamp["arrived_ms"] + HOLD_MS):
                    break
                witnessed = _witnessed_time(times, stamps, row, end, so_far)
                if witnessed or (suspect and too_few and so_far > 0):
                    times[row] = so_far or witnessed
                    state = AHEAD_OF_PARTITION
            stamp["state"] = state
            if times[row] > so_far:
                clocks[source, slot, _SO_FAR] = times[row]
                clocks[source, slot, _ITS_RECORD] = stamp["record_ms"]
        start = end


class Span:
    """Where a whole log really ends: a few views with wrong clocks may follow it by hours or years."""

    def __init__(self) -> None:
        self._views: Counter[int] = Counter()  # by minute

    def add(self, times: NDArray[np.int64]) -> None:
        minutes, counts = np.unique(times // MINUTE_MS, return_counts=True)
        self._views.update(dict(zip(minutes.tolist(), counts.tolist(), strict=True)))

    def end_ms(self) -> int:
        """The start of the first unusual silence that only a few views follow; else the end of the last minute."""
        if not self._views:
            return 0
        minutes, counts = np.array(sorted(self._views.items())).T
        total = counts.sum()
        gaps = np.diff(minutes)
        before = counts.cumsum()[:-1]
        few = min(max(_FEWEST_STRAYS, total * _STRAY_SHARE), (total - 1) // 2)
        in_tail = total - before <= few
        usual = gaps[(before > few) & ~in_tail].max(initial=0)
        silences = np.flatnonzero(in_tail & (gaps > max(2 * usual, 5 if total >= _DENSE_VIEWS else 6 * 60)))
        return int(minutes[silences[0] if len(silences) else -1] + 1) * MINUTE_MS

    def past_end_ms(self, now_ms: int) -> int:
        """The end of a log that live views will follow, which cannot lie in the future."""
        return min(self.end_ms(), now_ms + MAX_AHEAD_OF_RECORD_MS)

    def horizon_ms(self, now_ms: int) -> int:
        """The first minute from which views are rejected: they are in the future, and the log does not lead there."""
        minutes, counts = np.array(sorted(self._views.items()) or [(0, 0)]).T
        median_ms = int(minutes[np.searchsorted(counts.cumsum(), counts.sum() / 2)]) * MINUTE_MS
        horizon_ms = max(self.end_ms(), now_ms + MAX_AHEAD_OF_RECORD_MS)
        horizon_ms = min(horizon_ms, max(median_ms, now_ms) + ABSURD_MS)
        return -(-horizon_ms // MINUTE_MS) * MINUTE_MS

    def minutes_from(self, start_ms: int) -> dict[int, int]:
        """The count of views in each minute from `start_ms` on, by the minute's first millisecond."""
        return {minute * MINUTE_MS: count for minute, count in self._views.items() if minute * MINUTE_MS >= start_ms}
