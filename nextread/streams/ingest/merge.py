"""The merge by time. It picks which source's next view to take, and never reorders a source."""

import numpy as np
from numpy.typing import NDArray

from nextread.events.clocks import KEPT, SITE_SLOTS, STAMP, correct, fill_site_slots
from nextread.events.views import AHEAD, Views
from nextread.kernels.jit import inner, kernel
from nextread.kernels.structs import Longs, Records

_NEVER = np.iinfo(np.int64).max


@inner
def _turns(
    times: NDArray[np.int64], stamps: NDArray[np.void], behind: NDArray[np.bool_], turns: NDArray[np.int64]
) -> int:
    """Give each view its turn: the latest time up to it in its source.

    Return the watermark: the last turn that nothing unread can precede.
    """
    watermark = _NEVER
    row = 0
    for source in range(len(behind)):
        latest = -1
        held = _NEVER  # the time of the first view that waits for witnesses
        while row < len(times) and stamps[row]["source"] == source:
            if stamps[row]["state"] >= KEPT:
                latest = max(latest, times[row])
                turns[row] = latest
            else:
                turns[row] = _NEVER
                held = times[row] if held == _NEVER else held
            row += 1
        watermark = min(watermark, latest if behind[source] else max(latest, held), _NEVER - 1)
    return watermark


@kernel
def _line_up(
    views: Records, stamps: Records, behind: NDArray[np.bool_], clocks: Longs, now_ms: int, times: Longs, turns: Longs
) -> int:
    """Correct the views' times and give each its turn, or `_NEVER` if it must wait. Return how many need not."""
    for row in range(len(views)):
        times[row] = views[row].ts
    correct(times, stamps, behind, clocks, now_ms)
    watermark = _turns(times, stamps, behind, turns)
    released = 0
    for row in range(len(views)):
        views[row].ts = times[row]
        if times[row] > stamps[row].record_ms:
            views[row].flags |= AHEAD
        if turns[row] > watermark:
            turns[row] = _NEVER
        else:
            released += 1
    return released


class Merge:
    """The views that wait for their turn. A source is an input partition, and is known by its number."""

    def __init__(self) -> None:
        self._empty = Views.of([]), np.zeros(0, STAMP)
        self._views, self._stamps = self._empty
        self._clocks = np.zeros((0, SITE_SLOTS, 2), np.int64)

    def __len__(self) -> int:
        return len(self._stamps)

    def add(self, views: Views, stamps: NDArray[np.void]) -> None:
        """Take in each source's next views, source by source. The caller fills all of `stamps` but `slot`."""
        fill_site_slots(stamps, views.rows, *views.texts.items)
        if len(self):
            views = Views.join([self._views.compact(), views])  # or the texts of those that have left would pile up
            stamps = np.frombuffer(bytearray().join((self._stamps.data, stamps.data)), STAMP)
            order = stamps["source"].argsort(kind="stable")
            views = views.take(order)
            stamps = stamps.take(order)
        self._views = views
        self._stamps = stamps

    def take(self, behind: NDArray[np.bool_], now_ms: int) -> tuple[Views, NDArray[np.void]]:
        """Release the views up to the watermark, with times corrected. `behind[source]` says that more is to come."""
        if missing := len(behind) - len(self._clocks):
            self._clocks = np.pad(self._clocks, ((0, missing), (0, 0), (0, 0)))
        views = self._views
        stamps = self._stamps
        times = np.empty(len(stamps), np.int64)
        turns = np.empty(len(stamps), np.int64)
        released = _line_up(views.rows, stamps, behind, self._clocks, now_ms, times, turns)
        order = turns.argsort(kind="stable")
        waiting = order[released:]
        order = order[:released]
        self._views, self._stamps = (views.take(waiting), stamps.take(waiting)) if len(waiting) else self._empty
        return views.take(order), stamps.take(order)

    def waiting(self, sources: int) -> list[int]:
        """How many views of each source wait."""
        if not len(self):
            return [0] * sources
        counts: list[int] = np.bincount(self._stamps["source"], minlength=sources).tolist()
        return counts

    def first_offsets(self) -> dict[int, int]:
        return first_offsets(self._stamps)


def first_offsets(stamps: NDArray[np.void]) -> dict[int, int]:
    """The first offset of each source among `stamps`."""
    if not len(stamps):
        return {}
    sources, rows = np.unique(stamps["source"], return_index=True)
    return dict(zip(sources.tolist(), stamps["offset"][rows].tolist(), strict=True))
