"""Sends a log to the input topics in time order, at once or at a steady pace."""

import asyncio
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nextread.events.records import MAX_RECORD_BYTES
from nextread.streams.tools.sender import Sender

Events = tuple[list[bytes], NDArray[np.int64], NDArray[np.bool_], NDArray[np.uint64]]  # values, ts, clicks, readers

LONGEST_PAUSE_S = 10  # so that a stray time, years from the rest, does not stop the feed
# A worker that has caught up takes each partition as it comes, so the partitions must never be far apart in time.
_STEP = 500
_TICK_S = 0.005


class Pace:
    """When each event is due, in seconds from the start: at `speed` times the log's own pace, or `rate` a second."""

    def __init__(self, *, speed: float | None = None, rate: float | None = None) -> None:
        self._speed = speed
        self._rate = rate
        self._latest_ms: int | None = None
        self._due_s = 0.0

    def schedule(self, ts: NDArray[np.int64]) -> NDArray[np.float64]:
        """For the next events, which are at least one."""
        if self._speed:
            gaps_ms = np.diff(ts, prepend=ts[0] if self._latest_ms is None else self._latest_ms)
            pauses_s = (gaps_ms / (1_000 * self._speed)).clip(0, LONGEST_PAUSE_S)
        else:
            pauses_s = np.full(len(ts), 1 / self._rate if self._rate else 0.0)
        due_s: NDArray[np.float64] = self._due_s + pauses_s.cumsum()
        self._latest_ms = int(ts[-1])
        self._due_s = float(due_s[-1])
        return due_s


async def feed(sender: Sender, batches: Iterator[Events], pace: Pace) -> int:
    """Returns how many events were sent. The next batch is read meanwhile, so that reading leaves no gap."""
    count = 0
    upcoming = await asyncio.to_thread(next, batches, None)
    started = time.monotonic()
    while upcoming is not None:
        values, ts, clicks, readers = upcoming
        reading = asyncio.ensure_future(asyncio.to_thread(next, batches, None))
        due_s = pace.schedule(ts) if values else np.empty(0)
        start = 0
        while start < len(values):
            if (early_s := due_s[start] - (time.monotonic() - started)) > 0:
                await asyncio.sleep(max(early_s, _TICK_S))
            end = min(int(due_s.searchsorted(time.monotonic() - started, "right")), start + _STEP)
            await _send(sender, values[start:end], clicks[start:end], readers[start:end])
            start = end
        count += len(values)
        upcoming = await reading
    return count


async def _send(sender: Sender, values: list[bytes], clicks: NDArray[np.bool_], readers: NDArray[np.uint64]) -> None:
    # The broker would refuse a huge event and end the feed. Cut short, it is still too large for the workers.
    values = [value[: MAX_RECORD_BYTES + 1] for value in values]
    if clicks.any():
        await sender.events("clicks", [values[row] for row in clicks.nonzero()[0]], readers[clicks])
        values = [values[row] for row in (~clicks).nonzero()[0]]
        readers = readers[~clicks]
    await sender.events("impressions", values, readers)
