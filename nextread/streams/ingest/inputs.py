"""What the readers of input topics share: records' times, gaps, and a decoder that waits for the schema registry."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nextread.config.kafka import Role
from nextread.durations import wall_clock_ms
from nextread.events.articles import ArticleRecord
from nextread.events.clocks import STAMP
from nextread.events.decode import Decoded, Decoder
from nextread.events.readers import Sender
from nextread.events.registry import RegistryUnavailable
from nextread.events.times import EARLIEST_MS
from nextread.kernels.jit import kernel
from nextread.streams.changelog.replica import Replica, describe_existing
from nextread.streams.context import Context
from nextread.streams.log.interface import NO_TOPIC_ID, OnGap, Reader, Start
from nextread.streams.log.partition import Partition, Records, longs, skip_gap, source_name

Result = TypeVar("Result")

REGISTRY_RETRY_S = 5


def read_inputs(context: Context, replica: Replica, topics: list[str], start: Start, on_gap: OnGap) -> Reader:
    """Sources keep their names if the broker gains topic ids, or all their records would count again."""
    return context.log.read(topics, start, on_gap, topic_ids=replica.committed.origin.topic_ids)


async def source_bounds(context: Context, roles: Sequence[Role], *, topic_ids: bool) -> dict[str, tuple[int, int]]:
    """The first offset and the end of each source of these topics."""
    bounds = {}
    for name in {context.kafka.topic(role) for role in roles}:
        topic = await describe_existing(context, name)
        for number in range(topic.partitions):
            source = source_name(name, number, topic.id if topic_ids else NO_TOPIC_ID)
            bounds[source] = await context.log.bounds(name, number)
    return bounds


def stamp(records: Records, counts: Sequence[int]) -> NDArray[np.void]:
    """A `STAMP` for each record. `counts` says how many of them each source gave, source by source."""
    stamps = np.zeros(len(records.offsets), STAMP)
    _fill_stamps(stamps, longs(counts), records.offsets, records.times_ms, wall_clock_ms())
    return stamps


@kernel
def _fill_stamps(
    stamps: NDArray[np.void], counts: Sequence[int], offsets: Sequence[int], times_ms: Sequence[int], now_ms: int
) -> None:
    start = 0
    for source in range(len(counts)):
        for row in range(start, start + counts[source]):
            stamps[row]["source"] = source
            stamps[row]["offset"] = offsets[row]
            # The wall clock stands in for a time that is missing, senseless or in the future.
            stamps[row]["record_ms"] = times_ms[row] if EARLIEST_MS <= times_ms[row] < now_ms else now_ms
            stamps[row]["arrived_ms"] = now_ms
        start += counts[source]


def record_times(records: Records) -> NDArray[np.int64]:
    return stamp(records, [len(records)])["record_ms"].copy()


class Gaps:
    """`known` says that the deployment has read these topics before, so that it should have had their first records."""

    def __init__(self, context: Context, *, known: bool) -> None:
        self._alarms = context.alarms
        self._known = known
        self._truncated: set[str] = set()

    def skip(self, partition: Partition, first: int, end: int) -> None:
        wanted = partition.fetched
        if wanted < first:
            if wanted or self._known:
                sentence = f"{first - wanted:,} records of {partition} (from offset {wanted}) expired unread."
                self._alarms.loss("gap", sentence)
            skip_gap(partition, first, end)
        elif partition.source not in self._truncated:
            self._truncated.add(partition.source)
            sentence = f"{partition} was cut back from offset {wanted} to {end}."
            self._alarms.loss("gap", f"{sentence} Records below the former are skipped.")


class PatientDecoder:
    """Waits for the schema registry, since a record that cannot be read for now is not faulty."""

    def __init__(self, context: Context, decoder: Decoder) -> None:
        self._alarms = context.alarms
        self._decoder = decoder

    def values(self, records: Records) -> list[bytes | None]:
        if not records.headers:
            return records.values
        pairs = zip(records.values, records.headers, strict=True)
        return [value and self._decoder.with_header(value, headers or ()) for value, headers in pairs]

    async def events(
        self, values: Sequence[bytes | None], clicks: NDArray[np.bool_] | bool, record_ms: NDArray[np.int64]
    ) -> Decoded:
        return await self._patiently(lambda: self._decoder.decode(values, clicks=clicks, record_ms=record_ms))

    async def senders(self, values: Sequence[bytes | None]) -> list[Sender | None]:
        return await self._patiently(lambda: self._decoder.senders(values))

    async def article(self, key: bytes | None, value: bytes | None) -> ArticleRecord:
        return await self._patiently(lambda: self._decoder.decode_article(key, value))

    async def _patiently(self, decode: Callable[[], Result]) -> Result:
        try:
            while True:
                try:
                    return decode()
                except RegistryUnavailable as error:
                    self._alarms.ring("read_refused", str(error), decode)
                    await asyncio.sleep(REGISTRY_RETRY_S)
        finally:
            self._alarms.clear("read_refused", decode)
