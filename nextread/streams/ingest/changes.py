"""Changes to the catalogue, and editors' rules, go straight to the changelog, ahead of any backlog of views."""

import asyncio
from collections.abc import Coroutine
from contextlib import closing

import msgspec

from nextread.durations import wall_clock_ms
from nextread.engine.rules.commands import Command
from nextread.events.articles import ArticleRecord, PartlyRead
from nextread.events.records import BadRecord
from nextread.events.urls import article_id
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import Gaps, PatientDecoder, read_inputs, record_times
from nextread.streams.ingest.rules import Sent, decide, decode_command
from nextread.streams.log.partition import Partition, Records, skip_gap
from nextread.streams.records import Changes, Rules, SourceOffsets, in_records
from nextread.streams.rejects import Fault

RECORDS_AT_A_TIME = 500
SCANNED_AT_A_TIME = 10_000
MAX_UNSAVED = 100_000  # records that a restart scans again
_REJECTS = "/rejects"  # after a source's name, for the offset below which its faulty records are on `rejected`

Change = tuple[int, int, ArticleRecord]  # with its record's offset and time


class CatalogueIngest:
    """Follows `articles`. Stretches with faulty records are read again apart, so no takedown waits for `rejected`."""

    def __init__(self, context: Context, replica: Replica, decoder: PatientDecoder) -> None:
        self.caught_up = asyncio.Event()
        self._context = context
        self._replica = replica
        self._decoder = decoder
        self._topics = [context.kafka.topic("articles")]
        self._committed = replica.committed.catalogue_offsets
        own = {source: end for source, end in self._committed.items() if source.split("/")[0] in self._topics}
        self._suspect_below = {source: end for source, end in own.items() if not source.endswith(_REJECTS)}
        self._rejected_below = {source: own.get(source + _REJECTS, 0) for source in self._suspect_below}
        self._suspects = asyncio.Event()

    def jobs(self) -> list[Coroutine[None, None, None]]:
        return [self._follow_articles(), self._reject_articles()]

    async def _follow_articles(self) -> None:
        gaps = Gaps(self._context, known=bool(self._committed))
        with closing(read_inputs(self._context, self._replica, self._topics, self._start, gaps.skip)) as reader:
            while True:
                await reader.poll()
                for partition in reader.partitions:
                    if records := partition.take(RECORDS_AT_A_TIME):
                        changes, commands, faults = await self._decode(partition.source, records)
                        await self._accept(partition, changes, commands)
                        await self._note_faults(partition, any_new=bool(faults))
                if not any(partition.behind for partition in reader.partitions):
                    self.caught_up.set()

    def _start(self, source: str) -> int:
        return self._committed.get(source, 0)

    def _has_suspects(self, source: str) -> bool:
        return self._rejected_below.get(source, 0) < self._suspect_below.get(source, 0)

    async def _note_faults(self, partition: Partition, *, any_new: bool) -> None:
        source = partition.source
        if any_new:
            self._suspect_below[source] = partition.position
            self._suspects.set()
        elif not self._has_suspects(source):
            self._rejected_below[source] = max(partition.position, self._rejected_below.get(source, 0))
            if partition.position > self._start(source + _REJECTS) + MAX_UNSAVED:
                await self._write(source + _REJECTS, [], partition.position)

    async def _reject_articles(self) -> None:
        while True:
            self._suspects.clear()
            if any(map(self._has_suspects, self._suspect_below)):
                await self._reject_suspects()
            await self._suspects.wait()

    async def _reject_suspects(self) -> None:
        def start(source: str) -> int:
            return self._rejected_below.get(source, 0)

        with closing(read_inputs(self._context, self._replica, self._topics, start, skip_gap)) as reader:
            while True:
                await reader.poll()
                for partition in reader.partitions:
                    await self._reject_some(partition)
                if not any(each.behind and self._has_suspects(each.source) for each in reader.partitions):
                    return

    async def _reject_some(self, partition: Partition) -> None:
        source = partition.source
        _, _, faults = await self._decode(source, partition.take(RECORDS_AT_A_TIME))
        if faults:
            await self._context.reject(faults)
        had_suspects = self._has_suspects(source)
        self._rejected_below[source] = max(partition.position, self._rejected_below.get(source, 0))
        if faults or (had_suspects and not self._has_suspects(source)):
            await self._write(source + _REJECTS, [], partition.position)

    async def follow_item_updates(self) -> None:
        """Plista sends its changes among the events. This runs ahead of ingest, which reports rejects and gaps."""
        kafka = self._context.kafka
        topics = [kafka.topic("impressions"), kafka.topic("clicks")]
        saved: SourceOffsets = dict(self._committed)
        with closing(read_inputs(self._context, self._replica, topics, self._start, skip_gap)) as reader:
            while True:
                await reader.poll()
                for partition in reader.partitions:
                    changes = await self._item_updates(partition.take(SCANNED_AT_A_TIME))
                    if changes or partition.position > saved.get(partition.source, 0) + MAX_UNSAVED:
                        await self._accept(partition, changes, [])
                        saved[partition.source] = partition.position

    async def _item_updates(self, scanned: Records) -> list[Change]:
        records = scanned.select([row for row, value in enumerate(scanned.values) if value and b'"domainid"' in value])
        if not records:
            return []
        times = record_times(records)
        decoded = await self._decoder.events(self._decoder.values(records), False, times)
        updates = zip(decoded.article_sources, decoded.articles, strict=True)
        return [(records.offsets[row], int(times[row]), update) for (row, _), update in updates]

    async def _decode(self, source: str, records: Records) -> tuple[list[Change], list[Sent], list[Fault]]:
        changes = []
        commands = []
        faults = []
        columns = records.offsets, record_times(records).tolist(), records.keys, self._decoder.values(records)
        for offset, at_ms, key, value in zip(*columns, strict=True):
            try:
                record = await self._read(key, value, f"{source}/{offset}")
                if isinstance(record, ArticleRecord):
                    changes.append((offset, at_ms, record))
                else:
                    commands.append(Sent(offset, at_ms, value, record))
            except BadRecord as bad:
                faults.append(Fault(bad.reason, bad.detail, source, offset, value))
                if isinstance(bad, PartlyRead):
                    changes.append((offset, at_ms, bad.record))
        return changes, commands, faults

    async def _read(self, key: bytes | None, value: bytes | None, position: str) -> ArticleRecord | Command:
        """Only a record that names no article can be about a rule."""
        try:
            return await self._decoder.article(key, value)
        except BadRecord as bad:
            if bad.reason == "no_article" and value:
                command = decode_command(value, self._context.settings, position)
                if command is not None:
                    return command
            raise

    async def _accept(self, partition: Partition, changes: list[Change], commands: list[Sent]) -> None:
        source = partition.source
        faults: list[Fault] = []
        if commands:
            rules, faults = decide(self._replica.engine.rules, source, commands, wall_clock_ms())
            for entry in in_records(rules, Rules) if rules else ():
                await self._context.append(entry)
        refused = await self._refuse_past_limit(source, changes)
        await self._write(source, [change for change in changes if change[0] not in refused], partition.position)
        if faults:
            await self._context.reject(faults)
        # The next decision needs these.
        if commands or any(change.recommendable is not msgspec.UNSET for _, _, change in changes):
            await self._replica.until(lambda: self._start(source) >= partition.position)
            self._context.command_taken.set()

    async def _refuse_past_limit(self, source: str, changes: list[Change]) -> dict[int, ArticleRecord]:
        """Withdrawals are kept for ever, so they are refused here, where all workers need not agree on the limit."""
        limit = self._context.settings.limits.withdrawals
        catalogue = self._replica.engine.catalogue
        new = [(offset, change) for offset, _, change in changes if catalogue.adds_withdrawal(change)]
        refused = dict(new[max(limit - catalogue.withdrawals, 0) :]) if new else {}
        if refused:
            detail = f"limits.withdrawals, {limit:,}, is reached"
            first = refused[min(refused)]
            self._context.alarms.loss(
                "takedown_refused",
                f"{len(refused):,} articles stay in lists, {first.article!r} of {first.site!r} among them, "
                f"since {detail}. Raise it, and withdraw them again.",
            )
            originals = {offset: msgspec.json.encode(change) for offset, change in refused.items()}
            await self._context.reject(
                [Fault("too_many_withdrawals", detail, source, *each) for each in originals.items()]
            )
        return refused

    async def _write(self, source: str, changes: list[Change], end: int) -> None:
        def record(some: list[Change]) -> Changes:
            is_last = some[-1:] == changes[-1:]
            return Changes(source, some, end if is_last else some[-1][0] + 1, self._withdrawn_titles(some))

        for entry in in_records(changes, record):
            await self._context.append(entry)

    def _withdrawn_titles(self, changes: list[Change]) -> dict[int, str]:
        """So that `nextread withdraw` can say what went, and warn of a typo."""
        engine = self._replica.engine
        titles = {}
        for offset, _, change in changes:
            if change.recommendable is False:
                for article in change.article, article_id(change.article, self._context.settings.of_site(change.site)):
                    title = engine.catalogue.entry(change.site, article).title or ""
                    if title or engine.knows(change.site, article):
                        titles[offset] = title
                        break
        return titles
