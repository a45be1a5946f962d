"""Changes to the catalogue go straight to the changelog, so that no backlog of views can delay a takedown."""

import asyncio
from contextlib import closing

from nextread.streams.events.articles import ArticleRecord
from nextread.streams.events.records import BadRecord
from nextread.streams.kafka.context import Context, Fault
from nextread.streams.kafka.inputs import Gaps, PatientDecoder, record_times
from nextread.streams.kafka.ledger import Ledger
from nextread.streams.kafka.reader import Reader
from nextread.streams.kafka.records import MAX_RECORD_BYTES, Changes, Marks, encode

RECORDS_AT_A_TIME = 500
SCANNED_AT_A_TIME = 10_000
MAX_UNMARKED = 100_000  # events that a restart scans again


async def follow_articles(context: Context, ledger: Ledger, decoder: PatientDecoder, caught_up: asyncio.Event) -> None:
    marks, gaps = ledger.catalogue_marks, Gaps(context, known=bool(ledger.catalogue_marks))
    topics = [context.kafka.topic("articles")]
    with closing(Reader(context.cluster, topics, lambda source: marks.get(source, 0), gaps.skip)) as reader:
        while True:
            await reader.poll()
            for partition in reader.partitions:
                if not (records := partition.take(RECORDS_AT_A_TIME)):
                    continue
                changes, faults = [], []
                for record, at_ms in zip(records, record_times(records).tolist(), strict=True):
                    try:
                        changes.append((record.offset, at_ms, await decoder.article(record)))
                    except BadRecord as bad:
                        faults.append(Fault(bad.reason, bad.detail, partition.source, record.offset, record.value))
                if faults:
                    await context.reject(faults)
                await _write(context, partition.source, changes, partition.position)
            if not any(partition.behind for partition in reader.partitions):
                caught_up.set()


async def follow_item_updates(context: Context, ledger: Ledger, decoder: PatientDecoder) -> None:
    """Plista sends its changes among the events. This runs ahead of ingest, which reports the rejects and the gaps."""
    marks: Marks = dict(ledger.catalogue_marks)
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
                    await _write(context, partition.source, changes, partition.position)
                    marks[partition.source] = partition.position


async def _write(context: Context, source: str, changes: list[tuple[int, int, ArticleRecord]], mark: int) -> None:
    entry, half = Changes(source, changes, mark), len(changes) // 2
    if half and len(encode(entry)) > MAX_RECORD_BYTES:
        await _write(context, source, changes[:half], changes[half][0])
        await _write(context, source, changes[half:], mark)
    else:
        await context.append(entry, "changes")
