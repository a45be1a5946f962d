"""Changes to the catalogue go straight to the changelog, so that no backlog of views can delay a takedown."""

import asyncio
from contextlib import closing
from typing import Any

import msgspec

from nextread.events.articles import ArticleRecord
from nextread.events.records import BadRecord
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Fault
from nextread.streams.ingest.inputs import Gaps, PatientDecoder, record_times
from nextread.streams.log.reader import Partition, Reader
from nextread.streams.records import MAX_RECORD_BYTES, Changes, Marks, encode

RECORDS_AT_A_TIME = 500
SCANNED_AT_A_TIME = 10_000
MAX_UNMARKED = 100_000  # records that a restart scans again
_REJECTS = "/rejects"  # after a source's name, for the mark below which its faulty records are on `rejected`

Change = tuple[int, int, ArticleRecord]  # with its record's offset and time


async def follow_articles(
    context: Context, replica: Replica, decoder: PatientDecoder, caught_up: asyncio.Event
) -> None:
    marks = replica.ledger.catalogue_marks
    topics, gaps = [context.kafka.topic("articles")], Gaps(context, known=bool(marks))
    with closing(Reader(context.cluster, topics, lambda source: marks.get(source, 0), gaps.skip)) as reader:
        while True:
            await reader.poll()
            for partition in reader.partitions:
                if records := partition.take(RECORDS_AT_A_TIME):
                    changes, _ = await _decode(decoder, partition.source, records)
                    await _accept(context, replica, partition, changes)
            if not any(partition.behind for partition in reader.partitions):
                caught_up.set()


async def reject_articles(context: Context, ledger: CommitState, decoder: PatientDecoder) -> None:
    """A second pass with marks of its own, so that no takedown waits while `rejected` refuses writes."""
    marks: Marks = dict(ledger.catalogue_marks)
    topics = [context.kafka.topic("articles")]
    reader = Reader(context.cluster, topics, lambda source: marks.get(source + _REJECTS, 0), Gaps.skip_quietly)
    with closing(reader):
        while True:
            await reader.poll()
            for partition in reader.partitions:
                _, faults = await _decode(decoder, partition.source, partition.take(RECORDS_AT_A_TIME))
                if faults:
                    await context.reject(faults)
                if faults or partition.position > marks.get(partition.source + _REJECTS, 0) + MAX_UNMARKED:
                    await _write(context, partition.source + _REJECTS, [], partition.position)
                    marks[partition.source + _REJECTS] = partition.position


async def follow_item_updates(context: Context, replica: Replica, decoder: PatientDecoder) -> None:
    """Plista sends its changes among the events. This runs ahead of ingest, which reports the rejects and the gaps."""
    marks: Marks = dict(replica.ledger.catalogue_marks)
    topics = list({context.kafka.topic("impressions"), context.kafka.topic("clicks")})
    with closing(Reader(context.cluster, topics, lambda source: marks.get(source, 0), Gaps.skip_quietly)) as reader:
        while True:
            await reader.poll()
            for partition in reader.partitions:
                records = [each for each in partition.take(SCANNED_AT_A_TIME) if b'"domainid"' in (each.value or b"")]
                changes = []
                if records:
                    times = record_times(records)
                    decoded = await decoder.events(decoder.values(records), False, times)
                    updates = zip(decoded.article_sources, decoded.articles, strict=True)
                    changes = [(records[at].offset, int(times[at]), update) for (at, _), update in updates]
                if changes or partition.position > marks.get(partition.source, 0) + MAX_UNMARKED:
                    await _accept(context, replica, partition, changes)
                    marks[partition.source] = partition.position


async def _decode(decoder: PatientDecoder, source: str, records: list[Any]) -> tuple[list[Change], list[Fault]]:
    changes, faults = [], []
    for record, at_ms in zip(records, record_times(records).tolist(), strict=True):
        try:
            changes.append((record.offset, at_ms, await decoder.article(record)))
        except BadRecord as bad:
            faults.append(Fault(bad.reason, bad.detail, source, record.offset, record.value))
    return changes, faults


async def _accept(context: Context, replica: Replica, partition: Partition, changes: list[Change]) -> None:
    """Withdrawals are kept for ever, so they are refused here, where all workers need not agree on the limit."""
    source, limit, catalogue = partition.source, context.settings.limits.withdrawals, replica.engine.catalogue
    new = [(at, change) for at, _, change in changes if catalogue.adds_withdrawal(change)]
    if refused := dict(new[max(limit - catalogue.withdrawals, 0) :]):
        detail, first = f"limits.withdrawals, {limit:,}, is reached", refused[min(refused)]
        context.alarms.loss(
            "takedown_refused",
            f"{len(refused):,} articles stay in lists, {first.article!r} of {first.site!r} among them, since {detail}. "
            "Raise it, and withdraw them again.",
        )
        originals = {at: msgspec.json.encode(change) for at, change in refused.items()}
        await context.reject([Fault("too_many_withdrawals", detail, source, *each) for each in originals.items()])
    await _write(context, source, [change for change in changes if change[0] not in refused], partition.position)
    if any(change.recommendable is not msgspec.UNSET for _, _, change in changes):  # the next count must include them
        await replica.until(lambda: replica.ledger.catalogue_marks.get(source, 0) >= partition.position)


async def _write(context: Context, source: str, changes: list[Change], mark: int) -> None:
    entry, half = Changes(source, changes, mark), len(changes) // 2
    if half and len(encode(entry)) > MAX_RECORD_BYTES:
        await _write(context, source, changes[:half], changes[half][0])
        await _write(context, source, changes[half:], mark)
    else:
        await context.append(entry, "changes")
