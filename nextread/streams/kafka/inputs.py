"""What can go wrong in reading an input topic, apart from its records: a gap, or a schema registry that is away."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nextread.streams.events.articles import ArticleRecord
from nextread.streams.events.decode import Decoded, Decoder
from nextread.streams.events.registry import RegistryUnavailable
from nextread.streams.kafka.context import Context
from nextread.streams.kafka.reader import Partition

Result = TypeVar("Result")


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
            partition.position = partition.fetched = first
        elif partition.source not in self._truncated:
            self._truncated.add(partition.source)
            self._alarms.gap(
                f"The broker cut {name} back from offset {wanted} to {end}. Records below the former are skipped."
            )


class PatientDecoder:
    """Waits for the schema registry, since a record that cannot be read for now is not faulty."""

    def __init__(self, context: Context, decoder: Decoder) -> None:
        self._alarms, self._decoder = context.alarms, decoder

    async def events(
        self, values: Sequence[bytes | None], clicks: NDArray[np.bool_] | bool, record_ms: NDArray[np.int64]
    ) -> Decoded:
        return await self._patiently(lambda: self._decoder.decode(values, clicks=clicks, record_ms=record_ms))

    async def article(self, record: Any) -> ArticleRecord:
        return await self._patiently(lambda: self._decoder.decode_article(record.key, record.value))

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
