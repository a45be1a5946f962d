"""Reading. A write of this process wakes its readers at once; those of other processes are looked for."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress

import cramjam
import msgspec

from nextread.errors import UserError
from nextread.streams.log.interface import NO_TOPIC_ID, OnGap, Start
from nextread.streams.log.partition import Partition, Records
from nextread.streams.log.sqlite.database import STEP_BYTES, Database, StoredTopic

LOOK_S = 0.05


class Watcher:
    """The topics as they were last seen. It reads on the event loop, since a writer never blocks a reader."""

    def __init__(self, database: Database, name: str) -> None:
        self.topics: dict[str, StoredTopic] = {}
        self.readers: set[SqliteReader] = set()
        self._database = database
        self._name = name
        self._looking: asyncio.TimerHandle | None = None

    def close(self) -> None:
        if self._looking:
            self._looking.cancel()
        self._database.close()

    def refresh(self) -> dict[str, StoredTopic]:
        before = self.topics
        self.topics = self._database.topics()
        moved = {name for name, topic in self.topics.items() if topic != before.get(name)}
        for reader in self.readers:
            if not moved.isdisjoint(reader.topics):
                reader.woken.set()
        return self.topics

    def add(self, reader: "SqliteReader") -> None:
        self.readers.add(reader)
        self.refresh()
        if not self._looking:
            self._look()

    def _look(self) -> None:
        self._looking = asyncio.get_running_loop().call_later(LOOK_S, self._look) if self.readers else None
        with suppress(sqlite3.Error):  # a fault that lasts stops the writes too, which ring
            self.refresh()

    def fetch(self, name: str, offset: int) -> Records:
        try:
            return self._database.fetch(self.topics[name], offset)
        except (sqlite3.DatabaseError, cramjam.DecompressionError, msgspec.DecodeError) as error:
            raise UserError(
                f"The topic `{name}` in {self._name} cannot be read: {error}. "
                "Check the disk. If the file is damaged, restore a backup into a new folder."
            ) from None


class SqliteReader:
    """The log's `Reader` on SQLite."""

    def __init__(
        self, watcher: Watcher, topics: Sequence[str], start: Start, on_gap: OnGap, *, topic_ids: bool
    ) -> None:
        self.partitions: list[Partition] = []
        self.topics = list(dict.fromkeys(topics))
        self.woken = asyncio.Event()
        self._watcher = watcher
        self._start = start
        self._on_gap = on_gap
        self._uses_ids = topic_ids

    def close(self) -> None:
        self._watcher.readers.discard(self)

    async def poll(self, timeout_s: float | None = None) -> None:
        if self not in self._watcher.readers:
            self._watcher.add(self)
        await asyncio.sleep(0)
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while not (self._receive() or any(partition.held for partition in self.partitions)):
            self.woken.clear()
            try:
                async with asyncio.timeout(deadline and deadline - time.monotonic()):
                    await self.woken.wait()
            except TimeoutError:
                return

    def _receive(self) -> bool:
        """Return whether anything has changed."""
        topics = self._watcher.topics
        before = [(partition.fetched, partition.end) for partition in self.partitions]
        if len(self.partitions) < len(self.topics):
            known = {partition.topic for partition in self.partitions}
            for name in (name for name in self.topics if name in topics and name not in known):
                self.partitions.append(Partition(name, 0, topics[name].id if self._uses_ids else NO_TOPIC_ID))
                self.partitions[-1].skip_to(self._start(self.partitions[-1].source))
        for partition in self.partitions:
            self._fill(partition, topics[partition.topic])
        return before != [(partition.fetched, partition.end) for partition in self.partitions]

    def _fill(self, partition: Partition, topic: StoredTopic) -> None:
        partition.end = topic.end
        if not topic.first <= partition.fetched <= topic.end:
            self._on_gap(partition, topic.first, topic.end)
        if topic.first <= partition.fetched < topic.end and partition.held_bytes < 4 * STEP_BYTES:
            records = self._watcher.fetch(topic.name, partition.fetched)
            latest = topic if partition.fetched in records.offsets[:1] else self._watcher.refresh()[topic.name]
            if latest.first > partition.fetched:  # it was trimmed since it was last seen
                self._fill(partition, latest)
            else:
                partition.receive(records)
                if partition.fetched > topic.end:
                    partition.end = self._watcher.refresh()[topic.name].end
