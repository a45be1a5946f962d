"""Ingest: reads every input partition, merges them by time, and deals the views out to `views` in rounds."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from operator import attrgetter
from typing import Any

import faust
import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.events.decode import Decoder
from nextread.events.records import JSON_ERRORS
from nextread.events.views import FORGET, Views
from nextread.streams.agent import FAUST_LOG
from nextread.streams.changelog import warm
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Fault, Restart, now_ms
from nextread.streams.ingest.changes import follow_articles, follow_item_updates, reject_articles
from nextread.streams.ingest.clocks import HOLD_MS, KEPT, REASONS, STAMP
from nextread.streams.ingest.inputs import Gaps, PatientDecoder, record_times
from nextread.streams.ingest.merge import Merge
from nextread.streams.ingest.pace import ROUND_RECORDS, Pace
from nextread.streams.ingest.rounds import Partitioner, first_position
from nextread.streams.log import batches
from nextread.streams.log.reader import Partition, Reader
from nextread.streams.tools.commands import Forget

MAX_UNCOUNTED = 40_000
STALL_S = 20.0
CATALOGUE_S = 30.0
log = logging.getLogger("nextread")


class Ingest(faust.Service):  # type: ignore[misc]
    """Runs on one worker at a time. Two at once would only repeat each other, which the marks undo."""

    logger = FAUST_LOG

    def __init__(
        self, context: Context, replica: Replica, decoder: Decoder, fail: Callable[[BaseException], None]
    ) -> None:
        super().__init__()
        self._context, self._replica, self._fail = context, replica, fail
        self._has_catalogue = asyncio.Event()
        self._decoder, self._has_item_updates = PatientDecoder(context, decoder), decoder.format.preset == "plista"

    @faust.Service.task  # type: ignore[untyped-decorator]
    async def _ingest_views(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CATALOGUE_S):  # so that no list holds what was withdrawn while nobody ingested
                await self._has_catalogue.wait()
                await self._replica.reach((await self._context.cluster.bounds(self._context.changelog))[1])
        while True:
            with closing(Pass(self._context, self._replica, self._decoder)) as one_pass:
                await one_pass.run()
            log.warning("Nothing that ingest sent was counted for %d s, so it sends all that again.", STALL_S)
            await self._check_views()

    async def _check_views(self) -> None:
        """The agents would wait for offsets that `views` may never reach again. A rebalance puts them right."""
        views = self._context.kafka.topic("views")
        for partition, counted in list(self._replica.ledger.offsets.items()):
            if (await self._context.cluster.bounds(views, partition))[1] < counted:
                self._context.alarms.gap(f"{views} was cut back or made again. The input topics are read again.")
                raise Restart(f"The offsets of {views} went back.")

    @faust.Service.task  # type: ignore[untyped-decorator]
    async def _ingest_articles(self) -> None:
        await follow_articles(self._context, self._replica, self._decoder, self._has_catalogue)

    @faust.Service.task  # type: ignore[untyped-decorator]
    async def _reject_articles(self) -> None:
        await reject_articles(self._context, self._replica.ledger, self._decoder)

    @faust.Service.task  # type: ignore[untyped-decorator]
    async def _ingest_item_updates(self) -> None:
        if self._has_item_updates:
            await follow_item_updates(self._context, self._replica, self._decoder)

    async def crash(self, reason: BaseException) -> None:
        self._fail(reason)


class Pass:
    """Ingest from the lowest marks on. One round is in flight at a time, so each partition gets them with no holes."""

    def __init__(self, context: Context, replica: Replica, decoder: PatientDecoder) -> None:
        self._context, self._replica, self._decoder, self._ledger = context, replica, decoder, replica.ledger
        kafka, origin = context.kafka, replica.ledger.origin
        self._commands, self._views = kafka.topic("commands"), kafka.topic("views")
        self._clicks = kafka.topic("clicks") if kafka.topic("clicks") != kafka.topic("impressions") else None
        topics = [kafka.topic("impressions"), *filter(None, [self._clicks]), self._commands]
        gaps = Gaps(context, known=bool(self._ledger.marks))
        self._reader = Reader(context.cluster, topics, self._open_lane, gaps.skip)
        self._lanes = self._reader.partitions
        self._merge, self._dealer = Merge(), Partitioner(origin.deployment, origin.partitions)
        self._pace = Pace()
        self._waiting: dict[tuple[str, int], float] = {}  # the marks that have records above them -> since when

    def close(self) -> None:
        self._reader.close()
        self._context.activity.lag.update(input=0, views=0)

    async def run(self) -> None:
        """Return only if the counting has stalled, as it does when records of `views` are lost."""
        while await self._wait_for_room():
            await self._reader.poll(HOLD_MS / 2000 if len(self._merge) else 1.0)
            started = time.monotonic()
            drawn = await self._draw()
            behind = np.array([lane.behind and lane.topic != self._commands for lane in self._lanes], np.bool_)
            await self._send(behind)
            self._context.activity.lag["input"] = sum([lane.lag for lane in self._lanes]) + len(self._merge)
            if not drawn or not behind.any():
                await asyncio.sleep(started + self._pace.round_s - time.monotonic())

    def _open_lane(self, source: str) -> int:
        self._dealer.sources.append(source)
        self._dealer.sent.append(self._ledger.lowest_mark(source))
        return self._dealer.sent[-1]

    async def _wait_for_room(self) -> bool:
        while True:
            now, uncounted, waiting = time.monotonic(), 0, {}
            since = {} if "write_refused" in self._context.activity.alarms else self._waiting  # repeats would not help
            for lane, sent in zip(self._lanes, self._dealer.sent, strict=True):
                if lane.leader is not None and (mark := self._ledger.lowest_mark(lane.source)) < sent:
                    uncounted += sent - mark
                    waiting[lane.source, mark] = since.get((lane.source, mark), now)
            self._waiting, self._context.activity.lag["views"] = waiting, uncounted
            if min(waiting.values(), default=now) < now - STALL_S:
                return False
            if uncounted < MAX_UNCOUNTED:
                return True
            with suppress(TimeoutError):
                async with asyncio.timeout(1.0):  # Python 3.11's `wait_for` can swallow a cancellation
                    await self._replica.next_change()

    async def _draw(self) -> int:
        """Top up each lane of the merge, and return how many records that took."""
        ready = [(number, lane) for number, lane in enumerate(self._lanes) if lane.position < lane.fetched]
        quotas = [ROUND_RECORDS] * len(self._lanes)
        if sum([lane.fetched - lane.position for _, lane in ready]) + len(self._merge) > ROUND_RECORDS:
            quotas = self._pace.quotas(len(self._lanes))
        waiting, records, counts = self._merge.waiting(len(self._lanes)), [], np.zeros(len(self._lanes), np.int64)
        for number, lane in ready:
            if lane.topic == self._commands:
                await self._obey(number, lane)
            elif quotas[number] > waiting[number]:
                records += (taken := lane.take(quotas[number] - waiting[number]))
                counts[number] = len(taken)
        if records:
            self._pace.note(counts, time.monotonic())
            await self._decode(records, np.arange(len(counts)).repeat(counts))
        return len(records)

    async def _decode(self, records: list[Any], lanes: NDArray[np.int64]) -> None:
        stamps, values, sources = _stamp(records, lanes), self._decoder.values(records), self._dealer.sources
        clicks = np.array([lane.topic == self._clicks for lane in self._lanes])[lanes]
        decoded = await self._decoder.events(values, clicks if clicks.any() else False, stamps["record_ms"])
        if decoded.rejected:
            await self._context.reject(
                [
                    Fault(why, detail, sources[lanes[at]], records[at].offset, values[at])
                    for at, why, detail in decoded.rejected
                ]
            )
        self._context.activity.ignored.update(decoded.ignored)
        views = decoded.views
        stamps = stamps if len(views) == len(stamps) else stamps.take(decoded.sources)
        self._identify(views, stamps)
        if self._ledger.warmed and (known := warm.learned(self._ledger.warmed, views)).any():
            self._context.activity.ignored["warmed"] += int(known.sum())
            views, stamps = views.take(~known), stamps.compress(~known)
        self._merge.add(views, stamps)

    def _identify(self, views: Views, stamps: NDArray[np.void]) -> None:
        firsts = np.array(list(map(first_position, self._dealer.sources)), np.uint64)
        views.rows["position"] = firsts[stamps["lane"]] + stamps["offset"].astype(np.uint64)
        views.key_readers(self._ledger.origin.key)

    async def _obey(self, number: int, lane: Partition) -> None:
        """Commands do not wait for the merge. The engine treats a forgotten reader's older views as anonymous."""
        records, rows, faults = [], [], []
        for record in lane.take(ROUND_RECORDS):
            try:
                command = msgspec.json.decode(record.value or b"", type=Forget)
                rows.append({"kind": FORGET, "site": command.site, "reader": command.forget})
                records.append(record)
            except JSON_ERRORS as error:
                faults.append(Fault("bad_command", str(error), lane.source, record.offset, record.value))
        if faults:
            await self._context.reject(faults)
        views, stamps, ends = Views.of(rows), _stamp(records, number), list(self._dealer.sent)
        views.rows["ts"], ends[number] = stamps["record_ms"], lane.position
        self._identify(views, stamps)
        await self._deal(views, stamps, ends)

    async def _send(self, behind: NDArray[np.bool_]) -> None:
        ends = [lane.position for lane in self._lanes]
        if ends == self._dealer.sent:
            return
        views, stamps = self._merge.take(behind, now_ms())
        for lane, offset in self._merge.first_offsets().items():
            ends[lane] = offset
        await self._deal(views, stamps, ends)
        if len(stamps) and stamps["state"].max() > KEPT:
            for state, reason in REASONS.items():
                self._context.activity.corrected[reason] += int((stamps["state"] == state).sum())

    async def _deal(self, views: Views, stamps: NDArray[np.void], ends: list[int]) -> None:
        for parts in self._dealer.deal(views, stamps, ends):
            by_partition = {partition: batches.single(part, "lz4") for partition, part in enumerate(parts)}
            await self._context.cluster.write(self._views, by_partition)


def _stamp(records: list[Any], lanes: NDArray[np.int64] | int) -> NDArray[np.void]:
    stamps = np.zeros(len(records), STAMP)
    stamps["lane"], stamps["arrived_ms"], stamps["record_ms"] = lanes, now_ms(), record_times(records)
    stamps["offset"] = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
    return stamps
