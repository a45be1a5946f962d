"""Follows topics as they gain partitions, vanish and are made again, and deals with what stops a partition.

librdkafka reads on in a topic that was deleted and made again, from the old offset and with no error. So records wait
until the topic's id has been checked. A check holds for less time than librdkafka pauses on a topic that is gone.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message

from nextread.streams.log.interface import NO_TOPIC_ID, OnGap, Start, Topic
from nextread.streams.log.kafka.admin import PROBLEMS, Admin
from nextread.streams.log.kafka.clients import Clients
from nextread.streams.log.kafka.fetcher import ERROR_BACKOFF_MS, MAX_UNPACKED_BYTES, Fetcher, end_of_batch
from nextread.streams.log.kafka.runs import Run, error_code, is_unreadable
from nextread.streams.log.partition import Partition, source_name

DESCRIBE_EVERY_S = 2.0
CHECK_HOLDS_S = 0.8 * ERROR_BACKOFF_MS / 1000
PATIENCE_S = 5.0  # with a problem, before it rings
SEARCH_S = 60.0  # for the end of an unreadable batch, before it starts over
_BACKLOG_GRACE_S = 0.005
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION, KafkaError.OFFSET_OUT_OF_RANGE)


class KafkaReader:
    """The log's `Reader` on Kafka."""

    def __init__(
        self, clients: Clients, admin: Admin, topics: Sequence[str], start: Start, on_gap: OnGap, *, topic_ids: bool
    ) -> None:
        self.partitions: list[Partition] = []
        self._clients = clients
        self._admin = admin
        self._topics = list(dict.fromkeys(topics))
        self._start = start
        self._on_gap = on_gap
        self._uses_ids = topic_ids
        self._fetcher: Fetcher | None = None
        self._ids_seen: dict[str, list[str]] = {name: [] for name in topics}  # the latest last
        self._checked_at = -DESCRIBE_EVERY_S
        self._unchecked: list[Run] = []
        self._failures: dict[Partition, Message] = {}  # of the partitions that are set aside
        self._problems: dict[str, tuple[float, str]] = {}  # topic or partition -> since when, and what

    def close(self) -> None:
        self._drop_fetcher()
        self._clients.alarms.clear("read_refused", self)

    async def poll(self, timeout_s: float | None = None) -> None:
        await self._clients.connect()
        started = time.monotonic()
        while not (await self._receive() or any(partition.held for partition in self.partitions)):
            waited_s = time.monotonic() - started
            if timeout_s is not None and waited_s >= timeout_s:
                return
            await (self._fetcher.wait() if self._fetcher and not self._unchecked else asyncio.sleep(0))
        await asyncio.sleep(0)

    async def _receive(self) -> bool:
        """Return whether anything may have changed."""
        self._clients.report()
        if self._fetcher and self._fetcher.made_at_losses != self._clients.brokers.losses:
            self._drop_fetcher()
        had_backlog = self._has_backlog()
        if self._fetcher and not self._unchecked:
            self._unchecked = self._fetcher.consume()
        check_holds_s = CHECK_HOLDS_S if self._unchecked else DESCRIBE_EVERY_S
        if must_check := not self._fetcher or time.monotonic() > self._checked_at + check_holds_s:
            if not await self._check_topics():
                return False
            await self._retry_failures()
        if not self._unchecked:
            return must_check
        self._deliver()
        if self._fetcher and len(self.partitions) > 1 and self._has_backlog() and not had_backlog:
            await asyncio.sleep(_BACKLOG_GRACE_S)  # a backlog on one broker is likely on all, and the merge must know
            self._fetcher.note_ends()
        return True

    def _has_backlog(self) -> bool:
        return any(partition.fetched < (partition.end or 0) for partition in self.partitions if partition.exists)

    def _deliver(self) -> None:
        runs = self._unchecked
        self._unchecked = []
        for partition, failure in self._fetcher.deliver(runs) if self._fetcher else ():
            if failure is not None:
                self._failures[partition] = failure
                if is_unreadable(failure) or error_code(failure) in _OUT_OF_RANGE:
                    self._checked_at = -DESCRIBE_EVERY_S  # nothing is gained by waiting
            elif self._problems:
                self._problems.pop(str(partition), None)

    async def _check_topics(self) -> bool:
        """Bring `partitions` up to date. False if the topics' ids could not be confirmed."""
        asked_at = time.monotonic()
        try:
            topics = await self._admin.describe(self._topics)
        except KafkaException as error:
            self._report_problems(dict.fromkeys(self._topics, error.args[0].name()))
            await asyncio.sleep(0.2)
            return False
        if not self._uses_ids:
            topics = {name: topic._replace(id=NO_TOPIC_ID) for name, topic in topics.items()}
        if stale := [name for name, topic in topics.items() if self._is_stale(name, topic)]:
            self._report_problems(dict.fromkeys(stale, "a broker gives no id for it, or that of a deleted topic"))
            await asyncio.sleep(0.2)
            return False
        self._report_problems({name: topic.problem for name, topic in topics.items()})
        if self._update_partitions(topics):
            self._drop_fetcher()
        if self._fetcher is None:
            self._fetcher = Fetcher(self._clients, [partition for partition in self.partitions if partition.exists])
        self._checked_at = asked_at
        return True

    def _is_stale(self, name: str, topic: Topic) -> bool:
        if not self._uses_ids or not topic.partitions:
            return False
        seen = self._ids_seen[name]
        if topic.id not in (NO_TOPIC_ID, *seen):
            seen.append(topic.id)
        return [topic.id] != seen[-1:]

    def _update_partitions(self, topics: dict[str, Topic]) -> bool:
        """Return whether any has come or gone."""
        before = {partition.source for partition in self.partitions if partition.exists}
        known = {partition.source for partition in self.partitions}
        now = set()
        for name in self._topics:
            for number in range(topics[name].partitions):
                now.add(source := source_name(name, number, topics[name].id))
                if source not in known:
                    self.partitions.append(Partition(name, number, topics[name].id))
                    self.partitions[-1].skip_to(self._start(source))
        for partition in self.partitions:
            partition.exists = partition.source in now
            if not partition.exists:
                partition.drop_unread()
        return now != before

    def _drop_fetcher(self) -> None:
        if self._fetcher:
            self._fetcher.close()
        self._fetcher = None
        self._unchecked = []
        self._failures.clear()
        self._problems = {name: problem for name, problem in self._problems.items() if name in self._topics}

    async def _retry_failures(self) -> None:
        for partition, failure in list(self._failures.items()):
            with suppress(KafkaException, TimeoutError):  # the next check tries again
                if await self._mend(partition, failure) and self._fetcher:
                    del self._failures[partition]
                    self._fetcher.resume(partition)

    async def _mend(self, partition: Partition, failure: Message) -> bool:
        """Return whether the partition can be fetched again."""
        if error_code(failure) in _OUT_OF_RANGE:
            first, end = await self._admin.bounds(partition.topic, partition.number)
            partition.end = end  # or one that was cut back would seem behind for ever
            if not first <= partition.fetched <= end:
                self._on_gap(partition, first, end)
            return first <= partition.fetched <= end
        if is_unreadable(failure):
            async with asyncio.timeout(SEARCH_S):
                end = await end_of_batch(self._clients, partition, failure.offset() or 0)
            self._clients.alarms.loss(
                "gap",
                f"{end - partition.fetched:,} records of {partition} (from offset {partition.fetched}) are skipped, "
                f"since their batch is faulty or unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB.",
            )
            partition.skip_to(end)
        elif error := failure.error():
            self._problems.setdefault(str(partition), (time.monotonic(), PROBLEMS.get(error.code(), error.name())))
        return True

    def _report_problems(self, of_topics: dict[str, str]) -> None:
        now = time.monotonic()
        for name, problem in of_topics.items():
            since, _ = self._problems.pop(name, (now, ""))
            if problem:
                self._problems[name] = since, problem
        for partition in self._fetcher.silent if self._fetcher else ():
            self._problems.setdefault(str(partition), (now, "its leader does not answer fetches"))
        if self._clients.brokers.trouble:  # it has an alarm of its own, and a refusal is not told a second time
            self._problems = {name: (now, what) for name, (_, what) in self._problems.items()}
        if lasting := [(name, what) for name, (since, what) in self._problems.items() if now > since + PATIENCE_S]:
            self._clients.alarms.ring("read_refused", "The topic {} cannot be read: {}.".format(*lasting[0]), self)
        else:
            self._clients.alarms.clear("read_refused", self)
