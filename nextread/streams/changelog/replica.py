"""A worker's copy of the committed state and of the engine, kept up with the changelog."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, closing
from typing import NamedTuple

from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.context import Context, Restart
from nextread.streams.log.interface import NO_TOPIC_ID, Topic
from nextread.streams.records import (
    Changes,
    Chunk,
    Commit,
    Entry,
    Examples,
    FiguresSent,
    Holder,
    Lease,
    Manifest,
    Pages,
    Part,
    Plan,
    Report,
    Rules,
    Weights,
    decode,
    unpack_batch,
)

ENTRIES_AT_A_TIME = 200
VIEWS_AT_A_TIME = 50_000  # repetitive views pack so well that a few commits can hold more than the engine takes
ENTRY_WEIGHT = 1_500  # a restart takes as long over an entry, however small, as over this many bytes of a large one


class Entries(NamedTuple):
    """A stretch of the changelog."""

    entries: list[tuple[int, int, Part | Entry | None]]  # with the offset and size of each
    position: int  # after them
    lag: int  # records still to read


class Outrun(Restart):
    """The state cannot be brought up to date from the changelog, only restored: from `warm`, if that is given."""

    def __init__(self, reason: str, warm: Manifest | None = None) -> None:
        super().__init__(reason)
        self.warm = warm


async def read_changelog(context: Context, start: int, *, shows_lag: bool = True) -> AsyncGenerator[Entries]:
    def outrun(*_: object) -> None:
        raise Outrun("The changelog no longer holds this worker's next record.")

    topic_ids = await has_topic_ids(context)
    with closing(context.log.read([context.changelog], lambda _: start, outrun, topic_ids=topic_ids)) as reader:
        while True:
            await reader.poll()
            if len(reader.partitions) > 1:
                raise Outrun("The changelog was deleted and made again.")
            for partition in reader.partitions:
                records = partition.take(ENTRIES_AT_A_TIME)
                if shows_lag:
                    context.activity.lag["changelog"] = partition.lag
                if partition.position > start:
                    start = partition.position
                    pairs = zip(records.offsets, records.values, strict=True)
                    entries = [(offset, len(value or b""), decode(value)) for offset, value in pairs]
                    yield Entries(entries, partition.position, partition.lag)


async def has_topic_ids(context: Context) -> bool:
    return (await describe_existing(context, context.changelog)).id != NO_TOPIC_ID


async def describe_existing(context: Context, name: str) -> Topic:
    """Wait for a broker that has not yet heard of one of our topics."""
    while not (topic := (await context.log.describe([name]))[name]).partitions:
        await context.log.bounds(name)  # which insists, and rings
    return topic


class Replica:
    """`ahead[lease]` is the sequence below which the engine holds that lease's commits before they are read."""

    def __init__(self, context: Context, committed: CommitState, engine: Engine, ahead: dict[int, int]) -> None:
        self.committed = committed
        self.engine = engine
        self.ahead = ahead
        self.token = secrets.randbits(63)  # by which it knows the examples of its own engine
        self.lag = 0  # records of the changelog that wait
        self.on_change: Callable[[], None] = lambda: None
        self._context = context
        self._changed = asyncio.Event()
        self.partitioned = asyncio.Event()
        self._note_partitioning()

    async def follow(self, end: int | None = None, *, observe: bool = True) -> None:
        """Read the changelog up to `end`, or for ever. With `observe`, its views go to the status page too."""
        if end is not None and self.committed.position >= end:
            return
        async with aclosing(read_changelog(self._context, self.committed.position)) as changelog:
            async for stretch in changelog:
                self.take(stretch, observe=observe)
                if end is not None and self.committed.position >= end:
                    return

    def take(self, stretch: Entries, *, observe: bool) -> None:
        """Take in the next stretch of the changelog, and tell those who wait."""
        self._read(stretch, observe)
        self._changed.set()
        self._changed = asyncio.Event()
        self.on_change()

    async def next_change(self) -> None:
        await self._changed.wait()

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self.next_change()

    async def reach(self, position: int) -> None:
        await self.until(lambda: self.committed.position >= position)

    async def catch_up(self) -> None:
        """Wait until all that the changelog holds now has been read back."""
        await self.reach(await self._context.changelog_end())

    def _read(self, stretch: Entries, observe: bool) -> None:
        committed = self.committed
        batches: list[ReplicatedBatch] = []
        for offset, size, entry in stretch.entries:
            committed.position = offset + 1
            if not isinstance(entry, Chunk | Manifest):
                committed.bytes_since_snapshot += size + ENTRY_WEIGHT
            match entry:
                case Commit():
                    packed = committed.count(entry, offset)
                    if packed and entry.sequence >= self.ahead.get(entry.lease, 0):
                        batches.append(ReplicatedBatch.unpack(unpack_batch(packed)))
                        if sum(map(len, batches)) >= VIEWS_AT_A_TIME:
                            self._apply(batches, observe)
                case Lease():
                    committed.grant(entry, offset)
                case Changes():
                    self._apply(batches, observe)
                    self.engine.update_articles(committed.change(entry))
                case Pages():
                    self._apply(batches, observe)
                    self.engine.update_pages(entry.site, entry.records)
                case Rules():
                    self._apply(batches, observe)
                    self.engine.update_rules(entry.rules)
                case Report():
                    committed.minutes.mark_sent(entry.position)
                case FiguresSent():
                    committed.figures.mark_sent(entry.position)
                case Examples() if entry.sender != self.token:
                    self._apply(batches, observe)
                    self.engine.learn_examples(entry.chunk)
                case Weights() if not self._context.state.trains:
                    self._apply(batches, observe)
                    self.engine.load_weights(entry.chunk)
                case Holder() | Plan():
                    self._apply(batches, observe)
                    committed.holders.take(entry)
                    self._note_partitioning()
                case Manifest():
                    if entry.warm and committed.warmed is None:
                        raise Outrun("Another worker has learned from files.", entry)
                    committed.note_snapshot(entry)
        self._apply(batches, observe)
        committed.position = stretch.position
        self.lag = stretch.lag

    def _note_partitioning(self) -> None:
        if self.committed.holders.is_partitioned and not self.partitioned.is_set():
            self.engine.partitions.divide(self.committed.origin.partitions)
            self.partitioned.set()

    def _apply(self, batches: list[ReplicatedBatch], observe: bool) -> None:
        for batch in ReplicatedBatch.join_alike(batches):
            self.engine.apply(batch)
            if observe:
                self._context.activity.observe_counted(batch)
        batches.clear()
