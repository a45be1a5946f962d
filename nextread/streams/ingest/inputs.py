"""What the readers of input topics share: records' times, gaps, and a decoder that waits for the schema registry."""

import asyncio
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nextread.events.articles import ArticleRecord
from nextread.events.decode import Decoded, Decoder
from nextread.events.registry import RegistryUnavailable
from nextread.events.times import EARLIEST_MS
from nextread.streams.context import Context, now_ms
from nextread.streams.log.reader import Partition

Result = TypeVar("Result")


def record_times(records: list[Any]) -> NDArray[np.int64]:
    """The wall clock stands in for a time that is missing, senseless or in the future."""
    times, now = np.fromiter(map(attrgetter("timestamp"), records), np.float64, len(records)), now_ms()  # None is NaN
    return np.where((times >= EARLIEST_MS) & (times < now), times, now).astype(np.int64)


class Gaps:
    """`known` says that the deployment has read these topics before, so that it should have had their first records."""

    def __init__(self, context: Context, *, known: bool) -> None:
        self._alarms, self._known = context.alarms, known
        self._truncated: set[str] = set()

    def skip(self, partition: Partition, first: int, end: int) -> None:
        name, wanted = f"{partition.topic}/{partition.number}", partition.fetched
        if wanted < first:
            if wanted or self._known:
                self._alarms.gap(f"{first - wanted:,} records of {name} (from offset {wanted}) expired unread.")
            self.skip_quietly(partition, first, end)
        elif partition.source not in self._truncated:
            self._truncated.add(partition.source)
            self._alarms.gap(
                f"The broker cut {name} back from offset {wanted} to {end}. Records below the former are skipped."
            )

    @staticmethod
    def skip_quietly(partition: Partition, first: int, end: int) -> None:
        partition.position = partition.fetched = max(first, partition.fetched)


class PatientDecoder:
    """Waits for the schema registry, since a record that cannot be read for now is not faulty."""

    def __init__(self, context: Context, decoder: Decoder) -> None:
        self._alarms, self._decoder = context.alarms, decoder
        self._has_registry = bool(context.kafka.schema_registry)

    def values(self, records: list[Any]) -> list[bytes | None]:
        if not self._has_registry:
            return list(map(attrgetter("value"), records))
        return [self._decoder.with_header(record.value, record.headers) for record in records]

    async def events(
        self, values: Sequence[bytes | None], clicks: NDArray[np.bool_] | bool, record_ms: NDArray[np.int64]
    ) -> Decoded:
        return await self._patiently(lambda: self._decoder.decode(values, clicks=clicks, record_ms=record_ms))

    async def article(self, record: Any) -> ArticleRecord:
        return await self._patiently(lambda: self._decoder.decode_article(record.key, self.values([record])[0]))

    async def _patiently(self, decode: Callable[[], Result]) -> Result:
        waited = False
        try:
            while True:
                try:
                    return decode()
                except RegistryUnavailable as error:
                    self._alarms.ring("read_refused", f"{error} Retrying.")
                    waited = True
                    await asyncio.sleep(5)
        finally:
            if waited:
                self._alarms.clear("read_refused")
