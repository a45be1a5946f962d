"""What the leader does for the whole deployment: the topics `metrics` and `figures`, snapshots and saved weights."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress

from xxhash import xxh3_64_intdigest

from nextread.durations import wall_clock_ms
from nextread.streams.changelog.figures import FiguresPublisher
from nextread.streams.changelog.replica import Replica, describe_existing
from nextread.streams.changelog.snapshots import write_snapshot
from nextread.streams.context import Context
from nextread.streams.log.partition import source_name
from nextread.streams.records import Report, SourceOffsets, Weights

REPORT_S = 1.0
SOONEST_REPORT_S = 0.05  # after a command
WEIGHTS_S = 60.0
WEIGHT_SITES = 4
SHORT_OF_ROOM_BYTES = 100_000  # of changelog, which a snapshot then replaces


class LeaderTasks:
    """`seal` puts all of this worker's own work so far into commits."""

    def __init__(self, context: Context, replica: Replica, seal: Callable[[], None]) -> None:
        self._context = context
        self._replica = replica
        self._committed = replica.committed
        self._seal = seal
        self._reported: SourceOffsets = {}
        self._saved_weights: dict[str, int] = {}  # a checksum for each site
        self._weights_turn = 0

    def jobs(self) -> list[Coroutine[None, None, None]]:
        return [
            self._report_often(),
            FiguresPublisher(self._context, self._committed).run(),
            self._save_weights_often(),
            self._snapshot_when_due(),
            self._trim_changelog(),
            self._release_counted(),
        ]

    async def _report_often(self) -> None:
        while True:
            await self.report()
            with suppress(TimeoutError):
                async with asyncio.timeout(REPORT_S) as timeout:
                    await self._context.command_taken.wait()
                    self._context.command_taken.clear()
                    timeout.reschedule(asyncio.get_running_loop().time() + REPORT_S)  # an erasure waits for a commit
                    await asyncio.sleep(SOONEST_REPORT_S)
                    await self._replica.until(lambda: self._obeyed() != self._reported)

    def _obeyed(self) -> SourceOffsets:
        committed = self._committed
        prefix = self._context.kafka.topic("commands") + "/"
        commands = [source for source in committed.source_offsets.get(0, ()) if source.startswith(prefix)]
        return committed.catalogue_offsets | {source: committed.counted_below(source) for source in commands}

    async def report(self) -> None:
        """Publish the accuracy that has changed, and tell waiting commands how far their topics have been obeyed."""
        committed = self._committed
        kafka = self._context.kafka
        position = committed.position
        minutes = list(committed.minutes.records(self._context.settings.top))
        done = self._obeyed()
        if minutes:
            keys, values = zip(*minutes, strict=True)
            await self._context.log.append(kafka.topic("metrics"), values, keys=keys)
        moved = {source: offset for source, offset in done.items() if offset != self._reported.get(source)}
        if moved or minutes:
            await self._context.append(
                Report(position, moved, committed.snapshot.position if committed.snapshot else 0)
            )
            self._reported = done

    async def _save_weights_often(self) -> None:
        while True:
            await asyncio.sleep(WEIGHTS_S)
            await self.save_weights(WEIGHT_SITES)

    async def save_weights(self, limit: int | None = None) -> None:
        """Write the weights that have changed. Under a `limit` sites take turns, or many would swamp the log."""
        sites = list(self._replica.engine.clocks())
        for _ in sites[:limit]:
            site = sites[self._weights_turn % len(sites)]
            self._weights_turn += 1
            for chunk in self._replica.engine.save_weights(site):
                if self._saved_weights.get(site) != (digest := xxh3_64_intdigest(chunk)):
                    await self._context.append(Weights(chunk))
                    self._saved_weights[site] = digest

    async def _snapshot_when_due(self) -> None:
        kafka = self._context.kafka
        while True:
            await asyncio.sleep(1)
            min_bytes = SHORT_OF_ROOM_BYTES if self._context.log.short_of_room else kafka.snapshot_min_bytes
            if self._committed.snapshot_due(wall_clock_ms(), kafka.snapshot_every, min_bytes):
                await write_snapshot(self._context, self._replica, self._seal)

    async def _trim_changelog(self) -> None:
        """Apart from the snapshot itself, so that the next leader makes up for one that crashed in between."""
        trimmed = 0
        while self._context.kafka.trim_changelog:
            await asyncio.sleep(1)
            if (needed := self._committed.first_needed()) > trimmed:
                await self._context.log.trim(self._context.changelog, needed)
                trimmed = needed

    async def _release_counted(self) -> None:
        committed = self._committed
        views = self._context.kafka.topic("views")
        views_id = (await describe_existing(self._context, views)).id
        while True:
            events = {source: committed.counted_below(source) for source in committed.source_offsets.get(0, ())}
            parts = {source_name(views, partition, views_id): end for partition, end in committed.offsets.items()}
            self._context.log.release(committed.catalogue_offsets | events | parts)
            await asyncio.sleep(1)
