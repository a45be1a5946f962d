"""The batch consumer: reads whole topics, committed records only, and knows of each partition whether it is behind.

It joins no group and commits nothing, since the changelog says where to start. Each partition holds at most one fetch,
still compressed, until its records are taken.
"""

import asyncio
import itertools
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from nextread.streams.log.cluster import READ_COMMITTED, TROUBLE, Cluster, Topic, check

LONG_POLL_MS = 2_000
DESCRIBE_EVERY_S = 2.0
MAX_FETCH_BYTES = 8 << 20
MAX_PARTITION_BYTES = 1 << 20
MAX_HELD_BYTES = 64 << 20
PATIENCE_S = 10.0  # with a broker whose fetches fail


class Partition:
    """Records from `position` up to `fetched` are here; the broker had them up to `end`."""

    def __init__(self, topic: str, number: int, source: str, position: int, report: Callable[[str], None]) -> None:
        self.topic, self.number, self.source, self._report = topic, number, source, report
        self.position = self.fetched = position
        self.end: int | None = None
        self.leader: int | None = None  # None once its topic is gone
        self.error = 0  # of the last fetch
        self._batches: deque[Any] = deque()
        self._records: list[Any] = []

    @property
    def behind(self) -> bool:
        return self.leader is not None and (self.end is None or self.position < max(self.end, self.fetched))

    @property
    def lag(self) -> int:
        return max((self.end or 0) - self.position, 0) if self.leader is not None else 0

    def receive(self, data: bytes, aborted: list[tuple[int, int]]) -> None:
        """`aborted` holds the producer and first offset of each transaction that was rolled back."""
        batches, starts, rolled_back = MemoryRecords(data), sorted(aborted, key=lambda start: -start[1]), set()
        while batches.has_next():
            batch = batches.next_batch()
            if not batch.validate_crc():
                raise errors.CorruptRecordException
            while starts and starts[-1][1] < batch.next_offset:
                rolled_back.add(starts.pop()[0])
            if batch.is_control_batch:
                if any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch):
                    rolled_back.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in rolled_back):
                self._batches.append(batch)
            self.fetched = max(self.fetched, batch.next_offset)

    def take(self, limit: int) -> list[Any]:
        """The next records, each with an `offset`, `timestamp`, `key` and `value`."""
        records = self._records
        while len(records) < limit and self._batches:
            batch = self._batches.popleft()
            try:
                whole = getattr(batch, "base_offset", -1) >= self.position  # the formats before Kafka 0.11 have none
                records += batch if whole else (record for record in batch if record.offset >= self.position)
            except (ValueError, errors.KafkaError) as error:  # as when a header's name is not UTF-8
                where = f"{self.topic}/{self.number} below offset {batch.next_offset}"
                self._report(f"Records of {where} are skipped, since their batch cannot be read: {error}.")
        taken, self._records = records[:limit], records[limit:]
        self.position = taken[-1].offset + 1 if self._records or self._batches else self.fetched
        return taken

    def drop_unread(self) -> None:
        self._batches.clear()
        self._records, self.fetched = [], self.position


class Reader:
    """`start(source)` gives the first offset to read. `on_gap(partition, first, end)` hears that the broker does not
    have the next record, and may move the partition on. `partitions` only grows.
    """

    _lines = itertools.count()

    def __init__(
        self,
        cluster: Cluster,
        topics: list[str],
        start: Callable[[str], int],
        on_gap: Callable[[Partition, int, int], None],
    ) -> None:
        self.partitions: list[Partition] = []
        self._cluster, self._topics, self._start, self._on_gap = cluster, topics, start, on_gap
        self._line = f"reader-{next(self._lines)}"
        self._by_leader: dict[int, list[Partition]] = {}
        self._fetches: dict[int, asyncio.Task[None]] = {}
        self._described_at = -DESCRIBE_EVERY_S
        self._failed = False
        self._failing: dict[int, tuple[float, str]] = {}  # leader -> since when, and why
        self._rings = False

    def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        self._cluster.close(self._line)
        if self._rings:
            self._cluster.alarms.clear("read_refused")

    async def poll(self, timeout_s: float | None = None) -> None:
        """Fetch for the partitions that have nothing left, and wait for an answer."""
        if not self._by_leader:
            await asyncio.sleep(0.5 if self._described_at > 0 else 0)
            await self._describe()
        prompt = []
        for leader, partitions in self._by_leader.items():
            empty = [partition for partition in partitions if partition.position == partition.fetched]
            if empty and leader not in self._fetches:
                wait_ms = 0 if any(partition.behind for partition in partitions) else LONG_POLL_MS
                self._fetches[leader] = asyncio.create_task(self._fetch(leader, empty, wait_ms))
                prompt += [] if wait_ms else [self._fetches[leader]]
        if prompt:
            await asyncio.wait(prompt, timeout=0.05)  # one slow broker must not hold up the others
        elif self._fetches and all(partition.position == partition.fetched for partition in self.partitions):
            await asyncio.wait(self._fetches.values(), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if len(self._fetches) > 1:  # a backlog on one broker is likely to be on all, and the merge must know
                await asyncio.wait(self._fetches.values(), timeout=0.003)
        else:
            await asyncio.sleep(0)
        for leader in [leader for leader, fetch in self._fetches.items() if fetch.done()]:
            self._fetches.pop(leader).result()
        # After the fetch, so that records of a topic that was made again are never taken for the old one's.
        if self._failed or time.monotonic() > self._described_at + DESCRIBE_EVERY_S:
            await self._describe()

    async def _fetch(self, leader: int, partitions: list[Partition], wait_ms: int) -> None:
        if not wait_ms:
            random.shuffle(partitions)  # only the first with data is sure to get a batch, however large
        asked, by_topic = {}, defaultdict(list)
        size = min(MAX_PARTITION_BYTES, MAX_HELD_BYTES // len(self.partitions))
        for partition in partitions:
            asked[partition.topic, partition.number] = partition, partition.fetched
            by_topic[partition.topic].append((partition.number, partition.fetched, size))
        request = FetchRequest(wait_ms, 1, MAX_FETCH_BYTES, READ_COMMITTED, list(by_topic.items()))
        try:
            response = await self._cluster.ask(leader, self._line, request)
            failure = response.error_code
            for topic, results in response.topics:
                for number, error, _, stable_end, _, aborted, *_, data in results:
                    partition, offset = asked[topic, number]
                    partition.error, failure = error, failure or error
                    if not error and partition.fetched == offset and partition.leader is not None:
                        partition.end = stable_end
                        if data:
                            partition.receive(data, aborted or [])
            check(failure)
            self._failing.pop(leader, None)
        except TROUBLE as error:
            if not isinstance(error, errors.OffsetOutOfRangeError):  # which is a gap
                self._failing.setdefault(leader, (time.monotonic(), type(error).__name__))
            self._failed = True
            await asyncio.sleep(0.1)

    async def _describe(self) -> None:
        self._failed, asked_at = False, time.monotonic()
        topics = await self._cluster.describe(self._topics)
        self._described_at = time.monotonic()
        if self._described_at > asked_at + DESCRIBE_EVERY_S:  # the cluster was away, which has an alarm of its own
            self._failing.clear()
        known = {partition.source: partition for partition in self.partitions}
        self._by_leader = defaultdict(list)
        for topic, number, source, leader in self._sources(topics):
            if (partition := known.pop(source, None)) is None:
                partition = Partition(topic, number, source, self._start(source), self._cluster.alarms.gap)
                self.partitions.append(partition)
            partition.leader = leader
            if leader >= 0:  # or the partition waits for one
                self._by_leader[leader].append(partition)
        for partition in known.values():
            partition.leader = None
            partition.drop_unread()
        self._check_health(topics)
        for partition in self.partitions:
            if partition.error == errors.OffsetOutOfRangeError.errno and partition.leader is not None:
                partition.error = 0
                await self._find_gap(partition)

    def _sources(self, topics: dict[str, Topic]) -> Iterator[tuple[str, int, str, int]]:
        for name in self._topics:
            for number, leader in sorted(topics[name].leaders.items()):
                yield name, number, f"{name}/{number}/{topics[name].id}", leader

    async def _find_gap(self, partition: Partition) -> None:
        try:
            first, end = await self._cluster.try_bounds(partition.topic, partition.number)
        except TROUBLE:
            return  # the next fetch fails again
        partition.end = end  # or one that was cut back would seem behind for ever
        if not first <= partition.fetched <= end:
            self._on_gap(partition, first, end)

    def _check_health(self, topics: dict[str, Topic]) -> None:
        causes = {name: errors.for_code(topic.error).__name__ for name, topic in topics.items() if topic.error}
        for partition in self.partitions:
            if partition.leader == -1:
                causes[partition.topic] = f"its partition {partition.number} has no leader"
            elif partition.leader is not None and partition.error == errors.TopicAuthorizationFailedError.errno:
                causes[partition.topic] = "the right READ is missing"
        self._failing = {leader: failing for leader, failing in self._failing.items() if leader in self._by_leader}
        for leader, (since, cause) in self._failing.items():
            if time.monotonic() > since + PATIENCE_S:
                causes.setdefault(self._by_leader[leader][0].topic, f"{cause} from broker {leader}")
        for name, cause in causes.items():
            self._cluster.alarms.ring("read_refused", f"The topic {name} cannot be read: {cause}. Retrying.")
        if self._rings and not causes:
            self._cluster.alarms.clear("read_refused")
        self._rings = bool(causes)
