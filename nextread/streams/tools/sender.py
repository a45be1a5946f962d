"""Writes events and catalogue records to the input topics, as a publisher's own producer would."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.partitioner import DefaultPartitioner
from numpy.typing import NDArray

from nextread.config.kafka import Kafka, Role
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.streams.log.kafka.clients import connection

PATIENCE_S = 60
_BATCH_BYTES = 256_000


class Sender:
    """Use with `async with`; all is durable once that ends. `partitions` is what `open_topics` returns."""

    def __init__(self, kafka: Kafka, partitions: dict[Role, int]) -> None:
        self._kafka, self._partitions = kafka, partitions
        self._unconfirmed: list[asyncio.Future[Any]] = []
        self._turn = 0

    async def __aenter__(self) -> Self:
        self._producer = AIOKafkaProducer(
            **connection(self._kafka), enable_idempotence=True, max_batch_size=_BATCH_BYTES
        )
        with self._explained():
            await self._producer.start()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                await self.confirm()
        finally:
            with suppress(TimeoutError, KafkaError):  # stopping waits for ever on a batch that cannot be sent
                await asyncio.wait_for(self._producer.stop(), 2)

    async def events(self, role: Role, values: Sequence[bytes], readers: NDArray[np.uint64]) -> None:
        """`readers` are hashes, 0 for none. A reader keeps to one partition, so their events stay in order."""
        turns = np.arange(self._turn, self._turn + len(values), dtype=np.uint64)
        targets = np.where(readers > 0, readers, turns) % np.uint64(self._partitions[role])
        self._turn += len(values)
        for partition in np.unique(targets).tolist():
            rows = (targets == partition).nonzero()[0].tolist()
            await self._send(role, partition, ((None, values[row]) for row in rows))

    async def articles(self, records: Iterable[ArticleRecord]) -> None:
        partitions, choose = list(range(self._partitions["articles"])), DefaultPartitioner()
        shares = defaultdict(list)
        for record in records:
            key = f"{record.site}/{record.article}".encode()
            partition = choose(key, partitions, partitions) if len(partitions) > 1 else 0
            shares[partition].append((key, msgspec.json.encode(record)))
        for partition, share in shares.items():
            await self._send("articles", partition, share)

    async def confirm(self) -> None:
        """Wait until all that was sent is durable."""
        waiting, self._unconfirmed = self._unconfirmed, []
        with self._explained():
            await asyncio.wait_for(asyncio.gather(*waiting), PATIENCE_S)

    async def _send(self, role: Role, partition: int, records: Iterable[tuple[bytes | None, bytes]]) -> None:
        for batch in self._batches(records):
            with self._explained():
                sent = await self._producer.send_batch(batch, self._kafka.topic(role), partition=partition)
            self._unconfirmed.append(sent)
        if len(self._unconfirmed) > 1_000:
            await self.confirm()

    def _batches(self, records: Iterable[tuple[bytes | None, bytes]]) -> Iterator[Any]:
        # Stamped with the wall clock, or the broker's retention would delete an old log at once.
        batch, now_ms = self._producer.create_batch(), time.time_ns() // 1_000_000
        for key, value in records:
            if batch.append(timestamp=now_ms, key=key, value=value) is None:
                yield batch
                batch = self._producer.create_batch()
                batch.append(timestamp=now_ms, key=key, value=value)
        yield batch

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (KafkaError, TimeoutError) as error:
            cause = str(error) or f"no answer in {PATIENCE_S} s"
            raise UserError(
                f"The broker at {self._kafka.broker} did not take a write ({cause}). Earlier events stay on the topics."
            ) from None
