"""Reads a topic from the side: with no group, so that no consumer is disturbed."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, closing, suppress

import msgspec

from nextread.config.kafka import Kafka
from nextread.errors import UserError
from nextread.streams.log.interface import Log, Reader
from nextread.streams.log.opening import log_for_command
from nextread.streams.log.partition import Record, skip_gap

_AT_A_TIME = 10_000


class _Minute(msgspec.Struct):
    site: str


async def tail(log: Log, topic: str, *, last: int | None, follow: bool) -> AsyncGenerator[list[Record]]:
    """Yield the `last` records by time, or with None all that the topic holds; then, with `follow`, the new ones."""
    starts, ends = await all_bounds(log, topic, await log.open_by_name(topic))
    if last is None:
        async with aclosing(_between(log, topic, starts, ends)) as batches:
            async for records in batches:
                yield records
    elif last:
        yield await _latest(log, topic, starts, ends, last)
    if follow:
        with closing(read_from(log, topic, ends)) as reader:
            while True:
                await reader.poll()
                yield take_all(reader)


async def latest(log: Log, topic: str, count: int) -> list[Record]:
    return [record async for records in tail(log, topic, last=count, follow=False) for record in records]


async def all_bounds(
    log: Log, topic: str, partitions: int, *, uncommitted: bool = False
) -> tuple[list[int], list[int]]:
    """Each partition's first offset, and each one's end."""
    bounds = await asyncio.gather(*(log.bounds(topic, number, uncommitted=uncommitted) for number in range(partitions)))
    return [first for first, _ in bounds], [end for _, end in bounds]


def read_from(log: Log, topic: str, starts: list[int]) -> Reader:
    """A partition that is not among `starts` is new, and is read whole."""

    def start(source: str) -> int:
        number = int(source.split("/")[1])
        return starts[number] if number < len(starts) else 0

    return log.read([topic], start, skip_gap, topic_ids=False)


def take_all(reader: Reader) -> list[Record]:
    return _by_time(record for partition in reader.partitions for record in partition.take_each(_AT_A_TIME))


async def _latest(log: Log, topic: str, firsts: list[int], ends: list[int], count: int) -> list[Record]:
    found: list[list[Record]] = [[] for _ in ends]
    reach = count
    while True:  # transactions and compaction leave offsets with no record, so look further back until there are enough
        shares = zip(firsts, ends, found, strict=True)
        starts = [max(first, end - reach) if len(own) < count else end for first, end, own in shares]
        if starts == ends:
            return _by_time(record for own in found for record in own)[-count:]
        async for records in _between(log, topic, starts, ends):
            for record in records:
                found[record.partition].append(record)
        ends = starts
        reach = min(reach * 4, 100_000)


async def _between(log: Log, topic: str, starts: list[int], ends: list[int]) -> AsyncGenerator[list[Record]]:
    wanted = {number: end for number, (start, end) in enumerate(zip(starts, ends, strict=True)) if start < end}
    with closing(read_from(log, topic, starts)) as reader:
        while wanted:
            await reader.poll()
            yield [record for record in take_all(reader) if record.offset < wanted.get(record.partition, 0)]
            for partition in reader.partitions:
                at_its_end = partition.exists and not partition.behind  # sooner than wanted, if it was cut back
                if at_its_end or partition.position >= wanted.get(partition.number, 0):
                    wanted.pop(partition.number, None)


def _by_time(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (record.timestamp, record.partition, record.offset))


def recent_sites(kafka: Kafka) -> set[str]:
    """The sites in the latest records of `metrics`; none if we may not read them."""

    async def read() -> list[Record]:
        with log_for_command(kafka) as log:
            await log.describe([kafka.topic("metrics")])  # a broker that is away is an error all the same
            with suppress(UserError):
                return await latest(log, kafka.topic("metrics"), 10_000)
        return []

    sites = set()
    for record in asyncio.run(read()):
        with suppress(ValueError, RecursionError):
            sites.add(msgspec.json.decode(record.value or b"", type=_Minute).site)
    return sites
