"""The two corrections that keep one wrong clock from expiring every table."""

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inner, kernel

MAX_AHEAD_OF_RECORD_MS = MINUTE_MS
FAR_MS = 10 * MINUTE_MS
WITNESSES = 9  # views that follow a jump in time, and vote on it
MAX_SEARCH = 2_000  # for witnesses of the same site
HOLD_MS = 500  # the longest that a jump waits for its witnesses
SITE_SLOTS = 1_024  # sites that share a slot share a time so far

# What has become of a view's time.
UNCHECKED, SUSPECT, KEPT, AHEAD_OF_RECORD, AHEAD_OF_PARTITION = range(5)
REASONS = {AHEAD_OF_RECORD: "ahead_of_record", AHEAD_OF_PARTITION: "ahead_of_partition"}

STAMP = np.dtype(
    [
        ("lane", "<i4"),  # the number of its source
        ("slot", "<i2"),  # of its site
        ("state", "<i2"),
        ("offset", "<i8"),
        ("record_ms", "<i8"),  # capped at the wall clock
        ("arrived_ms", "<i8"),
    ]
)


@inner
def _witnessed_time(times: NDArray[np.int64], stamps: NDArray[np.void], row: int, end: int, so_far: int) -> int:
    """The time of the first view after `row` if most of those that follow are far behind `row`, else 0.

    Views from long before the time so far are late, and say nothing. Other sites are asked only if the view's own has
    none, and then only if there is a time so far to show that they live in the same age.
    """
    for own_site in (True, False):
        votes = against = first = 0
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


@kernel
def correct(
    times: NDArray[np.int64],
    stamps: NDArray[np.void],
    behind: NDArray[np.bool_],
    clocks: NDArray[np.int64],
    now_ms: int,
) -> None:
    """Check the views that are not yet, in place. A lane's rows are adjacent and in order.

    `clocks[lane, slot]` holds the time so far and its record's time. A view is in doubt if its time has moved far more
    than its record's, which never happens on a live site, however quiet, but all the time in a slow site's old log.
    A view in doubt that has too few views behind it waits, and the rest of its lane with it.
    """
    for row in range(len(times)):
        stamp = stamps[row]
        if stamp["state"] == UNCHECKED and times[row] > stamp["record_ms"] + MAX_AHEAD_OF_RECORD_MS:
            times[row] = stamp["record_ms"]
            stamp["state"] = SUSPECT
    start = 0
    while start < len(times):
        lane, end = stamps[start]["lane"], start
        while end < len(times) and stamps[end]["lane"] == lane:
            end += 1
        for row in range(start, end):
            stamp = stamps[row]
            if stamp["state"] >= KEPT:
                continue
            suspect, slot = stamp["state"] == SUSPECT, stamp["slot"]
            so_far, so_far_record_ms = clocks[lane, slot, 0], clocks[lane, slot, 1]
            state = AHEAD_OF_RECORD if suspect else KEPT
            lag = stamp["record_ms"] - times[row]
            if so_far:
                in_doubt = times[row] - so_far > FAR_MS and so_far_record_ms - so_far - lag > FAR_MS
            else:
                in_doubt = suspect or lag > FAR_MS
            if in_doubt or not so_far:
                too_few = end - row <= WITNESSES
                if in_doubt and too_few and (behind[lane] or now_ms < stamp["arrived_ms"] + HOLD_MS):
                    break
                witnessed = _witnessed_time(times, stamps, row, end, so_far)
                if witnessed or (suspect and too_few and so_far > 0):
                    times[row], state = so_far or witnessed, AHEAD_OF_PARTITION
            stamp["state"] = state
            if times[row] > so_far:
                clocks[lane, slot, 0], clocks[lane, slot, 1] = times[row], stamp["record_ms"]
        start = end
