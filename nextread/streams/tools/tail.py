"""Reads a topic from the side: with no group, so that no consumer is disturbed."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from nextread.config.kafka import Kafka
from nextread.errors import UserError
from nextread.streams.log.kafka.clients import connection
from nextread.streams.log.kafka.topics import open_by_name


class _Minute(msgspec.Struct):
    site: str


async def tail(
    kafka: Kafka, topic: str, partitions: int, *, last: int | None, follow: bool
) -> AsyncGenerator[list[Any], None]:
    """Yield the `last` records by time, or with None all that the topic holds; then, with `follow`, the new ones."""
    shares = [TopicPartition(topic, number) for number in range(partitions)]
    try:
        async with AIOKafkaConsumer(
            **connection(kafka), isolation_level="read_committed", auto_offset_reset="earliest", fetch_max_wait_ms=100
        ) as consumer:
            consumer.assign(shares)
            starts, ends = await consumer.beginning_offsets(shares), await consumer.end_offsets(shares)
            if last is None:
                async for records in _between(consumer, starts, ends):
                    yield records
            elif last:
                yield await _latest(consumer, starts, ends, last)
            for share, end in ends.items():
                consumer.seek(share, end)
            while follow:
                yield _by_time(await consumer.getmany(timeout_ms=1_000))
    except KafkaError as error:
        raise UserError(f"Cannot read `{topic}` at {kafka.broker}: {error}") from None


async def _latest(consumer: Any, starts: dict[Any, int], ends: dict[Any, int], count: int) -> list[Any]:
    found: dict[Any, list[Any]] = {share: [] for share in ends}
    reach = count
    # Transactions and compaction leave offsets with no record, so look further back until there are enough.
    while ends := {share: end for share, end in ends.items() if end > starts[share] and len(found[share]) < count}:
        froms = {share: max(starts[share], end - reach) for share, end in ends.items()}
        async for records in _between(consumer, froms, ends):
            for record in records:
                found[TopicPartition(record.topic, record.partition)].append(record)
        ends, reach = froms, min(reach * 4, 100_000)
    return _by_time(found)[-count:]


async def _between(consumer: Any, starts: dict[Any, int], ends: dict[Any, int]) -> AsyncIterator[list[Any]]:
    for share, start in starts.items():
        consumer.seek(share, start)
    while behind := [share for share, end in ends.items() if await consumer.position(share) < end]:
        records = _by_time(await consumer.getmany(*behind, timeout_ms=100))
        yield [record for record in records if record.offset < ends[TopicPartition(record.topic, record.partition)]]


def _by_time(shares: dict[Any, list[Any]]) -> list[Any]:
    records = [record for share in shares.values() for record in share]
    return sorted(records, key=lambda record: (record.timestamp, record.partition, record.offset))


def recent_sites(kafka: Kafka) -> set[str]:
    """The sites in the latest records of `metrics`; none if we may not read them."""

    async def read(topic: str, partitions: int) -> list[Any]:
        return [each async for some in tail(kafka, topic, partitions, last=10_000, follow=False) for each in some]

    try:
        records = asyncio.run(read(kafka.topic("metrics"), open_by_name(kafka, kafka.topic("metrics"))))
    except UserError:
        return set()
    sites = set()
    for record in records:
        with suppress(ValueError, RecursionError):
            sites.add(msgspec.json.decode(record.value or b"", type=_Minute).site)
    return sites
