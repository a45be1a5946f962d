"""The `Log` on SQLite."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing, suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nextread.config.kafka import ROLES, Kafka, Role
from nextread.durations import wall_clock_ms
from nextread.errors import UserError
from nextread.streams.alarms import Alarms
from nextread.streams.log.interface import (
    NO_TOPIC_ID,
    WORKER_NAME,
    Assignment,
    Member,
    OnGap,
    Reader,
    Rights,
    Start,
    Topic,
)
from nextread.streams.log.partition import skip_gap
from nextread.streams.log.sqlite.database import Database, pack
from nextread.streams.log.sqlite.folder import Folder
from nextread.streams.log.sqlite.reader import SqliteReader, Watcher
from nextread.streams.log.sqlite.upkeep import Upkeep
from nextread.streams.log.sqlite.writer import Writer, lacks_room

ALARM = "write_refused"
UPKEEP_S = 1.0
RETRY_S = 0.2
SCRUB_S = 60.0
SMALL_BYTES = 10_000  # a takedown is no larger, and is taken even when events are refused


class _Opened(NamedTuple):
    watcher: Watcher
    upkeep: Upkeep
    writer: Writer


class SqliteLog:
    """Its methods are described in `Log`. Its worker is alone in the group, and also sees to retention."""

    reachable = True

    def __init__(self, kafka: Kafka, path: Path, alarms: Alarms) -> None:
        self.name = str(path)
        self._kafka = kafka
        self._alarms = alarms
        self._folder = Folder(path)
        self._events = {kafka.topic("impressions"), kafka.topic("clicks")}
        self._opened: _Opened | None = None
        self._has_checked_room = False
        self._counted: Mapping[str, int] = {}
        self._failures: dict[object, str] = {}  # of the writes that are being tried again
        self._upkeep: asyncio.Task[None] | None = None

    @property
    def write_blocked(self) -> bool:
        return bool(self._failures)

    @property
    def short_of_room(self) -> bool:
        return bool(self._opened and self._opened.upkeep.short_of_room)

    def refusal(self, topic: str) -> str:
        if self._is_full and topic in self._events:
            return self._no_room
        return next(iter(self._failures.values()), "")

    @property
    def _is_full(self) -> bool:
        return bool(self._opened and self._opened.upkeep.full)

    @property
    def _no_room(self) -> str:
        return f"The disk of {self.name} is full, so new events are refused. Free some room on it."

    def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
        if self._opened:
            self._opened.watcher.close()
            self._opened.writer.close()
        self._opened = None
        self._folder.unlock()

    def _open(self, create: Sequence[str] = (), *, lock: bool = False) -> _Opened:
        if self._opened and not create:
            return self._opened
        try:
            if create:
                self._folder.make()
            if lock:
                self._folder.lock()
            try:
                return self._connect(create)
            except sqlite3.Error as error:
                if not lacks_room(error):
                    raise
            self._folder.reserve(self._folder.reserved_bytes() * 9 // 10)
            return self._connect(create)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise UserError(
                f"Cannot use {self.name} for data: {reason}. It must be a folder on a local disk with some room, "
                "and its files must belong to this user."
            ) from None

    def _connect(self, create: Sequence[str]) -> _Opened:
        path = self._folder.database
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
            with closing(Database(path)) as first:
                if create:
                    first.create(create)
                if not first.is_new and not self._opened:
                    watcher = Watcher(Database(path), self.name)
                    database = Database(path)
                    upkeep = Upkeep(self._kafka, self._folder, database)
                    self._opened = _Opened(watcher, upkeep, Writer(database, upkeep, watcher.refresh))
        if not self._opened:
            raise UserError(f"No worker has run in {self.name}. Give the same --data as `nextread run` has.")
        self._opened.watcher.refresh()
        return self._opened

    async def open_topics(self, rights: Rights, *, create: bool = False) -> dict[Role, int]:
        self._open([self._kafka.topic(role) for role in ROLES] if create else ())
        return {role: await self.open_by_name(self._kafka.topic(role)) for role in rights}

    async def open_by_name(self, topic: str) -> int:
        if topic not in (topics := self._open().watcher.refresh()):
            near = "".join(f" Did you mean `{name}`?" for name in get_close_matches(topic, topics, 1, 0.75))
            raise UserError(f"The topic `{topic}` does not exist in {self.name}.{near}")
        return 1

    async def open_for_worker(self) -> None:
        writer = self._open([self._kafka.topic(role) for role in ROLES], lock=True).writer
        writer.has_deleted = True  # as the last worker may have, before it was killed
        await self._check_room()
        self._upkeep = asyncio.create_task(self._keep_up(writer))

    async def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        stored = self._open().watcher.refresh()
        missing = Topic(NO_TOPIC_ID, 0, "it does not exist")
        return {name: Topic(stored[name].id, 1) if name in stored else missing for name in topics}

    async def append(
        self,
        topic: str,
        values: Sequence[bytes],
        *,
        keys: Sequence[bytes] | None = None,
        partitions: Sequence[int] | None = None,
    ) -> None:
        opened = self._open()
        if topic not in opened.watcher.topics:
            await self.open_by_name(topic)
        if not values:
            return
        batches = pack(topic, values, keys, wall_clock_ms())
        is_large = topic == self._kafka.topic("articles") and sum(map(len, values)) > SMALL_BYTES
        if topic in self._events or is_large:
            await self._wait_for_room()
        await self._insist(partial(opened.writer.append, batches))

    async def _wait_for_room(self) -> None:
        if not self._has_checked_room:
            await self._check_room()
        while self._is_full:
            await asyncio.sleep(RETRY_S)
            await self._check_room()

    async def _check_room(self) -> None:
        await self._insist(self._open().writer.check_room)
        self._has_checked_room = True
        if self._is_full:
            self._alarms.ring(ALARM, self._no_room, self)
        else:
            self._alarms.clear(ALARM, self)

    async def _insist(self, write: Callable[[], Awaitable[None]]) -> None:
        try:
            while True:
                try:
                    return await write()
                except (sqlite3.Error, OSError) as error:
                    sentence = self._no_room if lacks_room(error) else f"Cannot write to {self.name}: {error}."
                    self._failures[write] = sentence
                    self._alarms.ring(ALARM, sentence, write)
                await asyncio.sleep(RETRY_S)
        finally:
            if self._failures.pop(write, None):
                self._alarms.clear(ALARM, write)

    def read(self, topics: Sequence[str], start: Start, on_gap: OnGap, *, topic_ids: bool = True) -> Reader:
        return SqliteReader(self._open().watcher, topics, start, on_gap, topic_ids=topic_ids)

    async def bounds(self, topic: str, partition: int = 0, *, uncommitted: bool = False) -> tuple[int, int]:
        await self.open_by_name(topic)
        stored = self._open().watcher.topics[topic]
        return stored.first, stored.end

    async def ends(self, topic: str, partitions: Sequence[int]) -> list[int]:
        return [(await self.bounds(topic, partition))[1] for partition in partitions]

    async def trim(self, topic: str, offset: int) -> None:
        writer = self._open().writer
        await self._insist(partial(writer.trim, topic, offset))
        with suppress(sqlite3.Error, OSError):  # the upkeep tries again
            await writer.scrub()

    def release(self, counted: Mapping[str, int]) -> None:
        self._counted = counted

    async def _keep_up(self, writer: Writer) -> None:
        scrubbed_at = -SCRUB_S
        while True:
            await asyncio.sleep(UPKEEP_S)
            await self._check_room()
            await self._insist(lambda: writer.expire(self._counted))
            if writer.has_deleted and time.monotonic() > scrubbed_at + SCRUB_S:
                with suppress(sqlite3.Error, OSError):  # a full disk has its alarm
                    await writer.scrub()
                scrubbed_at = time.monotonic()

    async def take_part(self, member: Member) -> None:
        await member.assign([0])
        views = self._kafka.topic("views")
        with closing(self.read([views], lambda _: member.offsets().get(0, 0), skip_gap)) as reader:
            while True:
                await reader.poll()
                for record in reader.partitions[0].take_each(1):  # HTTP gets its turn between rounds
                    member.receive(0, record.offset, record.value)

    async def assignment(self) -> Assignment:
        return Assignment("", {WORKER_NAME: {0}})
