"""A worker's copy of the counted state: the ledger and the engine, kept up with the changelog."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, closing

from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.context import Context, Restart
from nextread.streams.log.reader import Reader
from nextread.streams.records import (
    Changes,
    Commit,
    Entry,
    Lease,
    Manifest,
    Part,
    Report,
    Weights,
    decode,
    unpack_batch,
)

ENTRIES_AT_A_TIME = 200
ENTRY_WEIGHT = 1_500  # a restart takes as long over an entry, however small, as over this many bytes of a large one

Entries = list[tuple[int, int, Part | Entry | None]]  # the offset and size of each


class Outrun(Restart):
    """The state cannot be brought up to date from the changelog, only restored: from `warm`, if that is given."""

    def __init__(self, reason: str, warm: Manifest | None = None) -> None:
        super().__init__(reason)
        self.warm = warm


async def read_changelog(context: Context, start: int) -> AsyncGenerator[Entries]:
    def outrun(*_: object) -> None:
        raise Outrun("The changelog no longer holds this worker's next record.")

    with closing(Reader(context.cluster, [context.changelog], lambda _: start, outrun)) as reader:
        while True:
            await reader.poll()
            if len(reader.partitions) > 1:
                raise Outrun("The changelog was deleted and made again.")
            for partition in reader.partitions:
                records = partition.take(ENTRIES_AT_A_TIME)
                context.activity.lag["changelog"] = partition.lag
                if records:
                    yield [(record.offset, len(record.value or b""), decode(record.value)) for record in records]


class Replica:
    """`ahead[claim]` is the sequence below which the engine holds that claim's segments before they are read."""

    def __init__(self, context: Context, ledger: CommitState, engine: Engine, ahead: dict[int, int]) -> None:
        self.ledger, self.engine, self.ahead = ledger, engine, ahead
        self.on_change: Callable[[], None] = lambda: None
        self._context = context
        self._changed = asyncio.Event()

    async def follow(self, end: int | None = None) -> None:
        """Read the changelog up to `end`, or for ever."""
        if end is not None and self.ledger.position >= end:
            return
        # What a second restore reads has been on the status page already.
        observe = end is None or not self._context.activity.ready
        async with aclosing(read_changelog(self._context, self.ledger.position)) as changelog:
            async for entries in changelog:
                self._read(entries, observe)
                self._changed.set()
                self._changed = asyncio.Event()
                self.on_change()
                if end is not None and self.ledger.position >= end:
                    return

    async def next_change(self) -> None:
        await self._changed.wait()

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self.next_change()

    async def reach(self, position: int) -> None:
        await self.until(lambda: self.ledger.position >= position)

    def _read(self, entries: Entries, observe: bool) -> None:
        ledger, lessons = self.ledger, list[ReplicatedBatch]()
        for offset, size, entry in entries:
            ledger.position = offset + 1
            ledger.bytes_since_snapshot += size + ENTRY_WEIGHT
            match entry:
                case Commit():
                    packed = ledger.count(entry, offset)
                    if packed and entry.sequence >= self.ahead.get(entry.claim, 0):
                        lessons.append(ReplicatedBatch.unpack(unpack_batch(packed)))
                case Lease():
                    ledger.claim(entry, offset)
                case Changes():
                    self._learn(lessons, observe)
                    self.engine.update_articles(ledger.change(entry))
                case Report():
                    ledger.minutes.mark_sent(entry.position)
                case Weights() if not self._context.activity.partitions:  # or it has learned its own
                    self._learn(lessons, observe)
                    self.engine.load_weights(entry.chunk)
                case Manifest():
                    if entry.warm and ledger.warmed is None:
                        raise Outrun("Another worker has learned from files.", entry)
                    ledger.note_snapshot(entry)
        self._learn(lessons, observe)

    def _learn(self, lessons: list[ReplicatedBatch], observe: bool) -> None:
        for _, alike in itertools.groupby(lessons, lambda lesson: (lesson.model_names, lesson.items.shape[2])):
            lesson = ReplicatedBatch.join(list(alike))
            self.engine.apply(lesson)
            if observe:
                self._context.activity.observe_counted(lesson)
        lessons.clear()
