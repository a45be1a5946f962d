"""Holds ingest back while too much of what it has sent is not yet counted, and notices when the counting stalls."""

import asyncio
import time
from contextlib import suppress

from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.log.partition import Partition

MAX_UNCOUNTED = 40_000
STALL_S = 20.0
LOOK_S = 0.5


class Backpressure:
    """Compares how far each of `sources` has been sent with the committed source offsets."""

    def __init__(self, context: Context, replica: Replica, sources: list[Partition]) -> None:
        self._context = context
        self._replica = replica
        self._sources = sources
        self._waiting: dict[tuple[str, int], float] = {}  # committed offsets with records sent above them -> since when
        self._room_until = 0  # this sum of the sent offsets, even if nothing more is counted
        self._looked_at = 0.0

    async def wait_for_room(self, sent: list[int]) -> bool:
        """Wait until little enough is uncounted. False if the counting has stalled."""
        while sum(sent) >= self._room_until or time.monotonic() > self._looked_at + LOOK_S:
            uncounted = self._look(sent)
            if min(self._waiting.values(), default=self._looked_at) < self._looked_at - STALL_S:
                return False
            if uncounted >= MAX_UNCOUNTED:
                with suppress(TimeoutError):
                    async with asyncio.timeout(1.0):  # Python 3.11's `wait_for` can swallow a cancellation
                        await self._replica.next_change()
        return True

    def _look(self, sent: list[int]) -> int:
        """Return how many records are uncounted."""
        log = self._context.log
        since = self._waiting if log.reachable and not log.write_blocked else {}  # else repeats would not help
        self._waiting = {}
        self._looked_at = time.monotonic()
        uncounted = 0
        for source, end in zip(self._sources, sent, strict=True):
            if end and source.exists and (counted := self._replica.committed.counted_below(source.source)) < end:
                uncounted += end - counted
                self._waiting[source.source, counted] = since.get((source.source, counted), self._looked_at)
        self._room_until = sum(sent) + MAX_UNCOUNTED - uncounted
        self._context.activity.lag["views"] = uncounted
        return uncounted
