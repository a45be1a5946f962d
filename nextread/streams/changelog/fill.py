"""How a running worker comes by a partition's readers: from their snapshot, and then from the commits since."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing

from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.errors import UserError
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.replica import Entries, Outrun, Replica, read_changelog
from nextread.streams.changelog.snapshots import read_commit_state, unpacked_chunks
from nextread.streams.context import Context
from nextread.streams.records import Chunk, Commit, Lease, Manifest, unpack_batch, unpack_body

VIEWS_A_STEP = 5_000


async def fill(
    context: Context,
    replica: Replica,
    partitions: list[int],
    reach: Callable[[int], Awaitable[None]],
    is_wanted: Callable[[int], bool] = lambda _: True,
) -> None:
    """Return once the engine holds each partition that is still wanted. `reach` waits for the replica at an offset."""
    holders = replica.committed.holders
    await drop_remains(replica, partitions)
    while partitions := [each for each in partitions if is_wanted(each) and not replica.engine.partitions.holds(each)]:
        fills = [_Fill(replica, partition, holders.snapshots[partition]) for partition in partitions]
        oldest = min(fills, key=lambda each: each.manifest.position)
        try:
            await _read_for(context, replica, fills, oldest.manifest.position, is_wanted)
        except Outrun:
            first, _ = await context.log.bounds(context.changelog)
            await reach(await context.changelog_end())
            if holders.snapshots[oldest.partition].position < first:
                raise UserError(
                    f"The changelog `{context.changelog}` has lost the snapshot of partition {oldest.partition}, "
                    "so its readers cannot be restored. Restore a backup into a new deployment, or start with an empty "
                    "changelog."
                ) from None
            await drop_remains(replica, partitions)


async def _read_for(
    context: Context, replica: Replica, fills: list["_Fill"], start: int, is_wanted: Callable[[int], bool]
) -> None:
    """One reading of the changelog serves all."""
    async with aclosing(read_changelog(context, start, shows_lag=False)) as changelog:
        while fills:
            stretch = await anext(changelog)
            for each in list(fills):
                if not is_wanted(each.partition):
                    await drop(replica, each.partition)
                    fills.remove(each)
                elif await each.take(stretch):
                    fills.remove(each)


async def drop(replica: Replica, partition: int) -> None:
    await _in_turns(replica.engine.partitions.drop(partition))


async def drop_remains(replica: Replica, partitions: Iterable[int]) -> None:
    """Drop what a fill or a drop that was cut short has left of these."""
    for partition in sorted(replica.engine.partitions.absent.intersection(partitions)):
        await drop(replica, partition)


async def _in_turns(steps: Iterator[None]) -> None:
    for _ in steps:
        await asyncio.sleep(0)


class _Fill:
    """Takes the changelog from a snapshot's position, until it meets the replica."""

    def __init__(self, replica: Replica, partition: int, manifest: Manifest) -> None:
        self.partition = partition
        self.manifest = manifest
        self._replica = replica
        self._chunks: dict[int, bytes] = {}
        self._then: CommitState | None = None  # once the snapshot is loaded: the leases, as far as it has followed
        self._waiting: deque[tuple[int, Commit | Lease]] = deque()
        self._batches: list[ReplicatedBatch] = []

    async def take(self, stretch: Entries) -> bool:
        """Return whether the engine now holds the partition."""
        for offset, _, entry in stretch.entries:
            if isinstance(entry, Commit | Lease) and offset >= self.manifest.position:
                self._waiting.append((offset, entry))
            elif isinstance(entry, Chunk) and entry.snapshot == self.manifest.snapshot and not self._then:
                self._chunks[entry.index] = entry.data
        if not self._then and len(self._chunks) == self.manifest.chunks:
            self._then = await self._load()
        return self._then is not None and await self._follow(self._then, stretch.position)

    async def _load(self) -> CommitState:
        chunks = unpacked_chunks(self.manifest, self._chunks)
        then = read_commit_state(chunks)
        await _in_turns(self._replica.engine.partitions.load(self.partition, chunks))
        return then

    async def _follow(self, then: CommitState, read_to: int) -> bool:
        """Follow what waits, but nothing that the replica has yet to read. Return whether the two have met."""
        committed = self._replica.committed
        views = 0
        while self._waiting and self._waiting[0][0] < committed.position:
            offset, entry = self._waiting.popleft()
            if isinstance(entry, Lease):
                then.grant(entry, offset)
            elif (body := then.accept(entry)) and self._concerns_us(then, entry):
                batch = ReplicatedBatch.unpack(unpack_batch(unpack_body(body).batch))
                self._batches.append(batch.take(batch.views.rows["partition"] == self.partition))
                views += len(batch)
            if views >= VIEWS_A_STEP:
                self._flush()
                views = 0
                await asyncio.sleep(0)
        self._flush()
        if read_to < committed.position:
            return False
        self._replica.engine.partitions.admit(self.partition)  # in one turn with the last commit, so none is missed
        return True

    def _concerns_us(self, then: CommitState, commit: Commit) -> bool:
        is_in_snapshot = commit.sequence < self.manifest.ahead.get(commit.lease, 0)
        return self.partition in then.leases[commit.lease].partitions and not is_in_snapshot

    def _flush(self) -> None:
        for batch in ReplicatedBatch.join_alike(filter(len, self._batches)):
            self._replica.engine.follow(batch, self.partition)
        self._batches.clear()
