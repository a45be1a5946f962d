"""Ingest: reads every input partition, merges them by time, and passes the views on in rounds."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from itertools import compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.durations import wall_clock_ms
from nextread.events.clocks import HOLD_MS, KEPT, REASONS
from nextread.events.decode import Decoder
from nextread.events.kinds import Kind
from nextread.events.records import JSON_ERRORS
from nextread.events.site_names import SiteNames
from nextread.events.views import Views
from nextread.streams.changelog import warm
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Restart
from nextread.streams.ingest.backpressure import STALL_S, Backpressure
from nextread.streams.ingest.changes import CatalogueIngest
from nextread.streams.ingest.inputs import Gaps, PatientDecoder, read_inputs, stamp
from nextread.streams.ingest.merge import Merge
from nextread.streams.ingest.pace import ROUND_RECORDS, Pace
from nextread.streams.ingest.rounds import Partitioner, Receiver, Round, first_position, route
from nextread.streams.ingest.screen import Screen
from nextread.streams.log.partition import Partition, Records
from nextread.streams.records import Forget
from nextread.streams.rejects import Fault

CATALOGUE_S = 30.0
logger = logging.getLogger("nextread")


class Ingest:
    """Runs on one worker at a time. Two at once would only repeat each other, which the source offsets undo."""

    def __init__(self, context: Context, replica: Replica, decoder: Decoder, receiver: Receiver) -> None:
        self._receiver = receiver
        self._context = context
        self._replica = replica
        self._decoder = PatientDecoder(context, decoder)
        self._catalogue = CatalogueIngest(context, replica, self._decoder)
        self.catalogue_read = self._catalogue.caught_up
        self._has_item_updates = decoder.format.preset == "plista"

    def jobs(self) -> list[Coroutine[None, None, None]]:
        item_updates = [self._catalogue.follow_item_updates()] if self._has_item_updates else []
        return [self._ingest_views(), *self._catalogue.jobs(), *item_updates]

    async def _ingest_views(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CATALOGUE_S):  # so that no list holds what was withdrawn while nobody ingested
                await self.catalogue_read.wait()
                await self._replica.catch_up()
        while True:
            with closing(Pass(self._context, self._replica, self._decoder, self._receiver)) as one_pass:
                await one_pass.run()
            logger.warning("Nothing that ingest sent was counted for %d s, so it sends all that again.", STALL_S)
            await self._check_views()

    async def _check_views(self) -> None:
        """The agents would wait for offsets that `views` may never reach again. A rebalance puts them right."""
        views = self._context.kafka.topic("views")
        for partition, counted in list(self._replica.committed.offsets.items()):
            [end] = await self._context.log.ends(views, [partition])
            if end < counted:
                sentence = f"{views} was cut back or made again. The input topics are read again."
                self._context.alarms.loss("gap", sentence)
                raise Restart(f"The offsets of {views} went back.")


class Pass:
    """Ingest from the committed source offsets on. One round is in flight at a time, so no partition gets holes.

    A source's number is its place in the reader's `partitions`.
    """

    def __init__(self, context: Context, replica: Replica, decoder: PatientDecoder, receiver: Receiver) -> None:
        self._receiver = receiver
        self._context = context
        self._replica = replica
        self._committed = replica.committed
        self._decoder = decoder
        kafka = context.kafka
        self._commands = kafka.topic("commands")
        self._clicks = kafka.topic("clicks") if kafka.topic("clicks") != kafka.topic("impressions") else None
        topics = [kafka.topic("impressions"), kafka.topic("clicks"), self._commands]
        gaps = Gaps(context, known=bool(self._committed.source_offsets))
        self._reader = read_inputs(context, replica, topics, self._open_source, gaps.skip)
        self._sources = self._reader.partitions
        self._screen = Screen(replica, decoder)
        self._merge = Merge()
        self._partitioner = Partitioner(self._committed.origin.deployment)
        self._pace = Pace()
        self._backpressure = Backpressure(context, replica, self._sources)
        self._first_positions = np.zeros(0, np.uint64)  # by source

    def close(self) -> None:
        self._reader.close()
        self._context.activity.lag.update(input=0, views=0)

    async def run(self) -> None:
        """Return only if the counting has stalled, as it does when records of `views` are lost."""
        while await self._backpressure.wait_for_room(self._partitioner.sent):
            asked = time.monotonic()
            await self._reader.poll(HOLD_MS / 2000 if len(self._merge) else 1.0)
            started = time.monotonic()
            gap_s = self._pace.begin_round(started, started - asked)
            drawn = await self._draw()
            behind = [each.behind and each.topic != self._commands for each in self._sources]
            await self._send(np.array(behind, np.bool_))
            self._context.activity.lag["input"] = sum([source.lag for source in self._sources]) + len(self._merge)
            if gap_s and not (drawn and any(behind)):
                await asyncio.sleep(started + gap_s - time.monotonic())

    def _open_source(self, source: str) -> int:
        self._first_positions = np.append(self._first_positions, np.uint64(first_position(source)))
        self._partitioner.sources.append(source)
        self._partitioner.sent.append(self._committed.counted_below(source))
        return self._partitioner.sent[-1]

    async def _draw(self) -> int:
        """Top up each source's share of the merge, and return how many records that took."""
        count = len(self._sources)
        ready = [(number, source) for number, source in enumerate(self._sources) if source.held]
        quotas = [ROUND_RECORDS] * count
        if sum([source.held for _, source in ready]) + len(self._merge) > ROUND_RECORDS:
            quotas = self._pace.quotas(count)
        waiting = self._merge.waiting(count)
        records = Records()
        counts = [0] * count
        for number, source in ready:
            if source.topic == self._commands:
                await self._obey(number, source)
            elif quotas[number] > waiting[number]:
                counts[number] = min(quotas[number] - waiting[number], source.held)
                records.extend(source.take(counts[number]))
        if any(counts):
            self._pace.note(counts, time.monotonic())
            await self._decode(records, counts)
        return sum(counts)

    async def _decode(self, records: Records, counts: list[int]) -> None:
        """`counts` says how many of the records each source gave."""
        stamps = stamp(records, counts)
        sources = stamps["source"]
        values = self._decoder.values(records)
        on_clicks = [source.topic == self._clicks for source in self._sources]
        clicks = np.array(on_clicks).take(sources) if any(compress(counts, on_clicks)) else False
        decoded = await self._decoder.events(values, clicks, stamps["record_ms"])
        self._screen.note_refusals(decoded.views)
        if decoded.rejected:
            names = self._partitioner.sources
            faults = [
                Fault(reason, detail, names[sources[row]], records.offsets[row], values[row])
                for row, reason, detail in decoded.rejected
            ]
            await self._context.reject(await self._screen.screened(faults))
        if decoded.ignored:
            self._context.activity.ignored.update(decoded.ignored)
        views = decoded.views
        stamps = stamps if len(views) == len(stamps) else stamps.take(decoded.sources)
        self._identify(views, stamps)
        if self._committed.warmed and (known := warm.learned(self._committed.warmed, views)).any():
            self._context.activity.ignored["warmed"] += int(known.sum())
            views = views.take(~known)
            stamps = stamps.compress(~known)
        overlap = self._committed.overlap
        if overlap and (known := overlap.counted(views, stamps, self._partitioner.sources)).any():
            self._context.activity.ignored["restored"] += int(known.sum())
            views = views.take(~known)
            stamps = stamps.compress(~known)
        self._merge.add(views, stamps)

    def _identify(self, views: Views, stamps: NDArray[np.void]) -> None:
        views.rows["position"] = self._first_positions.take(stamps["source"]) + stamps["offset"].view(np.uint64)
        views.key_readers(self._committed.origin.key)

    async def _obey(self, number: int, source: Partition) -> None:
        """Commands do not wait for the merge. The engine treats a forgotten reader's older views as anonymous."""
        records = source.take(ROUND_RECORDS)
        commands = {}
        faults = []
        for row, value in enumerate(records.values):
            try:
                commands[row] = msgspec.json.decode(value or b"", type=Forget)
            except JSON_ERRORS as error:
                faults.append(Fault("bad_command", str(error), source.source, records.offsets[row], value))
        if faults:
            await self._context.reject(faults)
        spelt = SiteNames(self._context.settings).spelt
        views = Views.of(
            [{"kind": Kind.FORGET, "site": spelt(each.site), "reader": each.forget} for each in commands.values()]
        )
        stamps = stamp(records.select(list(commands)), [0] * number + [len(commands)])
        views.rows["ts"] = stamps["record_ms"]
        self._identify(views, stamps)
        ends = list(self._partitioner.sent)
        ends[number] = source.position
        await self._write_rounds(views, stamps, ends)
        self._context.command_taken.set()

    async def _send(self, behind: NDArray[np.bool_]) -> None:
        ends = [source.position for source in self._sources]
        if ends == self._partitioner.sent:
            return
        views, stamps = self._merge.take(behind, wall_clock_ms())
        for number, offset in self._merge.first_offsets().items():
            ends[number] = offset
        await self._write_rounds(views, stamps, ends)
        if np.count_nonzero(stamps["state"] > KEPT):
            for state, reason in REASONS.items():
                self._context.activity.corrected[reason] += int((stamps["state"] == state).sum())

    async def _write_rounds(self, views: Views, stamps: NDArray[np.void], ends: list[int]) -> None:
        partitioner = self._partitioner
        partitions = self._committed.origin.partitions
        route(views, partitions)
        sent = dict(zip(partitioner.sources, partitioner.sent, strict=True))
        own = self._receiver.hand_over(sent, partitioner.spans(ends), Round(views, stamps["record_ms"]))
        others = [partition for partition in range(partitions) if partition not in own]
        for parts in partitioner.split(views, stamps, ends, others):
            await self._context.append_round(parts)
