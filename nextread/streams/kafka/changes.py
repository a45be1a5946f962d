"""Changes to the catalogue go straight to the changelog, so that no backlog of views can delay a takedown."""

from contextlib import closing

from nextread.streams.events.articles import ArticleRecord
from nextread.streams.events.records import BadRecord
from nextread.streams.kafka.context import Context, Fault
from nextread.streams.kafka.inputs import Gaps, PatientDecoder
from nextread.streams.kafka.ledger import Ledger
from nextread.streams.kafka.reader import Reader
from nextread.streams.kafka.records import MAX_RECORD_BYTES, Changes, encode

RECORDS_AT_A_TIME = 500


async def follow_articles(context: Context, ledger: Ledger, decoder: PatientDecoder) -> None:
    marks, gaps = ledger.catalogue_marks, Gaps(context, known=bool(ledger.catalogue_marks))
    topics = [context.kafka.topic("articles")]
    with closing(Reader(context.cluster, topics, lambda source: marks.get(source, 0), gaps.skip)) as reader:
        while True:
            await reader.poll()
            for partition in reader.partitions:
                if not (records := partition.take(RECORDS_AT_A_TIME)):
                    continue
                changes, faults = [], []
                for record in records:
                    try:
                        changes.append((partition.source, record.offset, await decoder.article(record)))
                    except BadRecord as bad:
                        faults.append(Fault(bad.reason, bad.detail, partition.source, record.offset, record.value))
                if faults:
                    await context.reject(faults)
                await write_changes(context, changes, {partition.source: partition.position})


async def write_changes(context: Context, changes: list[tuple[str, int, ArticleRecord]], marks: dict[str, int]) -> None:
    """`changes` are in their sources' order. The marks go past them, and at least to `marks`."""
    entry = Changes(changes, {source: offset + 1 for source, offset, _ in changes} | marks)
    if len(changes) > 1 and len(encode(entry)) > MAX_RECORD_BYTES:
        await write_changes(context, changes[: len(changes) // 2], {})
        await write_changes(context, changes[len(changes) // 2 :], marks)
    else:
        await context.append(entry, "changes")
