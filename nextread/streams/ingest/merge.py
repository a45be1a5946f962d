"""The merge by time. It picks which source's next view to take, and never reorders a source."""

import zlib

import numpy as np
from numpy.typing import NDArray

from nextread.events.views import Views
from nextread.kernels.jit import kernel
from nextread.streams.ingest import clocks
from nextread.streams.ingest.clocks import KEPT, SITE_SLOTS, STAMP

_NEVER = np.iinfo(np.int64).max


@kernel
def _turns(
    times: NDArray[np.int64], stamps: NDArray[np.void], behind: NDArray[np.bool_], turns: NDArray[np.int64]
) -> int:
    """Give each view the latest time up to it in its lane, and return the last turn that nothing unread can precede."""
    frontier, row = _NEVER, 0
    for lane in range(len(behind)):
        latest, held = -1, _NEVER
        while row < len(times) and stamps[row]["lane"] == lane:
            if stamps[row]["state"] >= KEPT:
                latest = turns[row] = max(latest, times[row])
            else:
                turns[row] = _NEVER
                held = times[row] if held == _NEVER else held
            row += 1
        frontier = min(frontier, latest if behind[lane] else max(latest, held), _NEVER - 1)
    return frontier


class Merge:
    """The views that wait for their turn. A lane is a source by number."""

    def __init__(self) -> None:
        self._views = Views.of([])
        self._stamps = np.zeros(0, STAMP)
        self._clocks = np.zeros((0, SITE_SLOTS, 2), np.int64)

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, views: Views, stamps: NDArray[np.void]) -> None:
        """Take in views that follow those of their lanes, lane by lane. The caller fills all of `stamps` but `slot`."""
        sites, slots = views.rows["site"], np.zeros(len(views.texts), np.int16)
        for site in np.bincount(sites).nonzero()[0].tolist():
            slots[site] = zlib.crc32(views.texts[site].encode()) % SITE_SLOTS
        stamps["slot"] = slots[sites]
        if len(self):
            views = Views.join([self._views.compact(), views])  # or the texts of those that have left would pile up
            stamps = np.frombuffer(bytearray().join((self._stamps.data, stamps.data)), STAMP)
            order = stamps["lane"].argsort(kind="stable")
            views, stamps = views.take(order), stamps.take(order)
        self._views, self._stamps = views, stamps

    def take(self, behind: NDArray[np.bool_], now_ms: int) -> tuple[Views, NDArray[np.void]]:
        """Release what can go, with its times corrected. `behind[lane]` says that more of the lane is to come."""
        if missing := len(behind) - len(self._clocks):
            self._clocks = np.pad(self._clocks, ((0, missing), (0, 0), (0, 0)))
        views, stamps = self._views, self._stamps
        times, turns = views.rows["ts"].copy(), np.empty(len(stamps), np.int64)
        clocks.correct(times, stamps, behind, self._clocks, now_ms)
        views.rows["ts"] = times
        waits = turns > _turns(times, stamps, behind, turns)
        self._views, self._stamps = views.take(waits), stamps.compress(waits)
        order = turns.argsort(kind="stable")[: len(stamps) - len(self._stamps)]
        return views.take(order), stamps.take(order)

    def waiting(self, lanes: int) -> list[int]:
        """How many views of each lane wait."""
        counts: list[int] = np.bincount(self._stamps["lane"], minlength=lanes).tolist()
        return counts

    def first_offsets(self) -> dict[int, int]:
        return first_offsets(self._stamps)


def first_offsets(stamps: NDArray[np.void]) -> dict[int, int]:
    """The first offset of each lane among `stamps`."""
    if not len(stamps):
        return {}
    lanes, rows = np.unique(stamps["lane"], return_index=True)
    return dict(zip(lanes.tolist(), stamps["offset"][rows].tolist(), strict=True))
