"""A consumer that fills each partition's buffer up to its share, and tells how far behind each one is.

librdkafka puts all partitions in one queue. So that one which is far ahead in time cannot crowd out the others, it is
unassigned while they wait.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from nextread.streams.log.kafka.clients import Clients, dispose
from nextread.streams.log.kafka.runs import Run, error_code, is_unreadable, to_runs
from nextread.streams.log.partition import Partition

MAX_UNPACKED_BYTES = 32_000_000  # of one batch with zstd, whose ratio has no practical bound
# Most producers do not state a batch's size. librdkafka then triples its buffer, and gives up once that passes this.
MAX_BUFFER_BYTES = 3 * MAX_UNPACKED_BYTES
ERROR_BACKOFF_MS = 600
HELD_BYTES = 32 << 20
MIN_SHARE_BYTES = 1 << 20
MESSAGES_AT_A_TIME = 500  # few enough to stay in the processor's cache until they are columns
TIMES_IN_A_ROW = 32
PROBE_EVERY_S = 5.0
WAIT_S = 0.25  # at a time, for a first message
_REST_OF_FETCH_S = 0.001  # after its first message
_PROBES_UNTIL_ASKED, _PROBES_UNTIL_SILENT = 2, 4
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    "max.poll.interval.ms": 86_400_000,
    # A whole fetch is unpacked at once, so fetches are small. A larger batch still comes, by itself.
    "max.partition.fetch.bytes": 64_000,
    "fetch.max.bytes": 256_000,
    "message.max.bytes": 256_000,
    "receive.message.max.bytes": MAX_BUFFER_BYTES,
    "queued.max.messages.kbytes": 4_000,
    "queued.min.messages": 30_000,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": ERROR_BACKOFF_MS,
}
# Views come in a steady trickle, and a fetch for each would cost more than all else that is done with it. So the broker
# gathers them. One broker's answers set the pace of ingest's rounds. Those of several are out of step, and wait twice.
_GATHER_BYTES = 128_000
_GATHER_MS_OF_ONE_BROKER, _GATHER_MS_OF_SEVERAL = 47, 12


def new_consumer(clients: Clients, topics: set[str]) -> Consumer:
    """It never joins the group, but the library wants a name."""
    settings = _SETTINGS | {"group.id": clients.kafka.group}
    if clients.kafka.topic("impressions") in topics:
        gather_ms = _GATHER_MS_OF_ONE_BROKER if len(clients.brokers.live) == 1 else _GATHER_MS_OF_SEVERAL
        settings |= {"fetch.min.bytes": _GATHER_BYTES, "fetch.wait.max.ms": gather_ms}
        settings["max.partition.fetch.bytes"] = _GATHER_BYTES  # or one partition's backlog would be gathered too
    return clients.make(Consumer, settings)


class Fetcher:
    """Fetches some partitions from their `fetched` offsets on. One that fails is set aside until `resume`."""

    def __init__(self, clients: Clients, partitions: list[Partition]) -> None:
        self.made_at_losses = clients.brokers.losses
        self._consumer = new_consumer(clients, {each.topic for each in partitions})
        self._wants_headers = bool(clients.kafka.schema_registry)
        self._partitions = {(each.topic, each.number): each for each in partitions}
        self._names = {each: TopicPartition(each.topic, each.number) for each in partitions}
        self._share = max(HELD_BYTES // max(len(partitions), 1), MIN_SHARE_BYTES)
        self._assigned: set[Partition] = set()
        self._unassigned = set(partitions)  # apart from those that failed
        self._stable_ends: dict[Partition, int] = {}  # where an open transaction, or the end, stopped the last fetch
        self._quiet_probes: Counter[Partition] = Counter()  # since anything came of it
        self._probed_at = time.monotonic()
        self._waiter = ThreadPoolExecutor(1, "fetcher")  # the consumer can wait for a message only by blocking
        self._first: Future[Message | None] | None = None  # until it is taken, the consumer is the waiter's
        self._has_waited = asyncio.Event()

    @property
    def silent(self) -> list[Partition]:
        """The partitions whose fetches get no answer."""
        return [each for each, probes in self._quiet_probes.items() if probes >= _PROBES_UNTIL_SILENT]

    def close(self) -> None:
        self._waiter.submit(self._consumer.close)
        self._waiter.shutdown(wait=False)

    def resume(self, partition: Partition) -> None:
        self._unassigned.add(partition)

    def consume(self) -> list[Run]:
        """What has come, if there is room for it. Does not wait."""
        if self._first:
            if not self._has_waited.is_set():
                return []
            first = self._first.result()
            self._first = None
            if first is not None:
                return self._consume([first])
        if not self._make_room():
            return []
        runs = self._consume([])
        if not runs and time.monotonic() > self._probed_at + PROBE_EVERY_S:
            self._probe()
        return runs

    async def wait(self) -> None:
        """Until a message has come, or for `WAIT_S`. For a caller that has taken all records."""
        if self._first is None:
            self._make_room()
            self._has_waited.clear()
            self._first = self._waiter.submit(self._wait_for_first)
            self._first.add_done_callback(partial(self._wake, asyncio.get_running_loop()))
        await self._has_waited.wait()

    def _wake(self, loop: asyncio.AbstractEventLoop, _first: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._has_waited.set)

    def _wait_for_first(self) -> Message | None:
        first = self._consumer.poll(WAIT_S)
        if first is not None:
            time.sleep(_REST_OF_FETCH_S)
        return first

    def _make_room(self) -> bool:
        """Assign the partitions whose buffers have room. False if nothing should be fetched now."""
        if self._unassigned:
            self._assign([each for each in self._unassigned if each.held_bytes < self._share / 2])
        if full := [each for each in self._assigned if each.held_bytes > self._share]:
            if not any(each.held_bytes < self._share / 4 and _has_more(each) for each in self._assigned):
                return False
            self._unassign(full)
            self._unassigned.update(full)
        return True

    def _consume(self, messages: list[Message]) -> list[Run]:
        """`messages` have come already."""
        self.note_ends()  # first, or what arrives just now would look like a backlog
        runs: list[Run] = []
        for _ in range(TIMES_IN_A_ROW):
            messages += self._consumer.consume(MESSAGES_AT_A_TIME, 0)
            if messages:
                runs += to_runs(messages, headers=self._wants_headers)
            if len(messages) < MESSAGES_AT_A_TIME:
                break
            messages.clear()
        return runs

    def _probe(self) -> None:
        """librdkafka makes most failed fetches look like no traffic. But a partition assigned anew must answer."""
        self._probed_at = time.monotonic()
        self._quiet_probes.update(self._assigned)
        if quiet := [each for each in self._assigned if self._quiet_probes[each] == _PROBES_UNTIL_ASKED]:
            self._unassign(quiet)
            self._unassigned.update(quiet)

    def note_ends(self) -> None:
        for partition in self._assigned:
            if self._stable_ends.get(partition) != partition.fetched:
                _, high = self._consumer.get_watermark_offsets(self._names[partition], cached=True)
                if high >= 0:
                    partition.end = high

    def deliver(self, runs: list[Run]) -> Iterator[tuple[Partition, Message | None]]:
        """Hand each partition its records. Yields those that got anything, with the error that stopped them, if any."""
        for topic, number, records, event in runs:
            partition = self._partitions.get((topic, number))
            if partition is None or partition not in self._assigned:  # an error about the group, or it has failed
                continue
            self._quiet_probes.pop(partition, None)
            if records.offsets:
                partition.receive(records)
            if event is None:
                yield partition, None
            elif error_code(event) == KafkaError._PARTITION_EOF:
                self._reach_end(partition, event.offset() or 0)
                yield partition, None
            else:
                self._unassign([partition])
                yield partition, event

    def _reach_end(self, partition: Partition, end: int) -> None:
        partition.skip_to(end)  # past the markers of transactions, and those that were aborted
        partition.end = end
        self._stable_ends[partition] = end

    def _assign(self, partitions: list[Partition]) -> None:
        if partitions:
            self._consumer.incremental_assign([TopicPartition(p.topic, p.number, p.fetched) for p in partitions])
            self._assigned.update(partitions)
            self._unassigned.difference_update(partitions)

    def _unassign(self, partitions: list[Partition]) -> None:
        """librdkafka drops what it has queued for them."""
        self._consumer.incremental_unassign([self._names[each] for each in partitions])
        self._assigned.difference_update(partitions)


def _has_more(partition: Partition) -> bool:
    return partition.end is None or partition.fetched < partition.end


async def end_of_batch(clients: Clients, partition: Partition, base_offset: int) -> int:
    """The offset after an unreadable batch. The error gives only its first, so this searches for the last."""
    losses = clients.brokers.losses
    consumer = new_consumer(clients, {partition.topic})

    async def is_inside(offset: int) -> bool:
        consumer.assign([TopicPartition(partition.topic, partition.number, offset)])
        while (message := consumer.poll(0)) is None or message.topic() is None:
            clients.report()
            if losses != clients.brokers.losses:
                raise KafkaException(KafkaError(KafkaError.BROKER_NOT_AVAILABLE))
            await asyncio.sleep(0.005)
        return is_unreadable(message) and message.offset() == base_offset

    try:
        inside = max(base_offset, partition.fetched)
        step = 1
        while await is_inside(inside + step):
            inside += step
            step *= 2
        while step := step // 2:
            if await is_inside(inside + step):
                inside += step
        return inside + 1
    finally:
        dispose(consumer.close)
