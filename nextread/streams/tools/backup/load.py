"""`nextread restore`: a backup becomes the first snapshot of a new changelog."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import aclosing, closing
from itertools import chain, takewhile
from pathlib import Path

from msgspec.structs import replace

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.engine.metrics.activity import Activity
from nextread.engine.snapshots.partitions import repartition
from nextread.errors import UserError
from nextread.streams.alarms import FatalAlarms
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.holders import Holders
from nextread.streams.changelog.overlap import Overlap
from nextread.streams.changelog.replica import describe_existing, has_topic_ids, read_changelog
from nextread.streams.changelog.snapshots import commit_state_chunks, compress
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import source_bounds
from nextread.streams.log.interface import NO_TOPIC_ID
from nextread.streams.records import Chunk, Manifest, Origin, Restore
from nextread.streams.tools.backup import file
from nextread.streams.tools.backup.dry_run import EVENTS


async def load(settings: Settings, path: Path) -> file.Header:
    """Nothing counts before the last record is written, so a restore that was cut short can be run again."""
    context = Context(settings, Activity(settings), FatalAlarms())
    with file.reading(path) as (header, engine_chunks), closing(context.log):
        await context.log.open_for_worker()
        await _check_empty(context)
        await context.append(Restore(header.at_ms))
        position = await _check_empty(context)  # a worker may have started at the same time
        committed = await _moved(context, header, position)
        await _write_snapshots(context, committed, _chunks(committed, header, engine_chunks))
    return header


def _chunks(committed: CommitState, header: file.Header, saved: Iterator[bytes]) -> Iterator[tuple[int | None, bytes]]:
    """Each chunk, after the partition into whose snapshot it goes; None for the shared one."""
    partitions = committed.origin.partitions
    apart = committed.holders.is_partitioned
    for partition in (None, *range(partitions if apart else 0)):
        state = committed if partition is None else CommitState(committed.origin, committed.position)
        yield from ((partition, chunk) for chunk in commit_state_chunks(state))
    yield from repartition(takewhile(bool, saved), header.committed.origin.partitions, partitions, apart=apart)
    yield from ((None, chunk) for chunk in chain([b""], saved))


async def _write_snapshots(
    context: Context, committed: CommitState, chunks: Iterable[tuple[int | None, bytes]]
) -> None:
    """The shared snapshot's manifest comes last."""
    manifests: dict[int | None, Manifest] = {}
    for partition, chunk in chunks:
        if partition not in manifests:
            manifests[partition] = Manifest(
                secrets.randbits(63), committed.position, 0, 0, wall_clock_ms(), {}, warm=False, partition=partition
            )
        manifest = manifests[partition]
        data = compress(chunk)
        await context.append(Chunk(manifest.snapshot, manifest.chunks, data, partition))
        manifest.chunks += 1
        manifest.size += len(data)
    shared = manifests.pop(None)
    shared.left_out = len(manifests)
    await context.append(*manifests.values(), shared)


async def _check_empty(context: Context) -> int:
    """Return the end of a changelog that holds nothing, or only restores that were cut short."""
    first, end = await context.log.bounds(context.changelog)
    position = first
    is_empty = not first
    async with aclosing(read_changelog(context, first)) as changelog:
        while is_empty and position < end:
            entries, position, _ = await anext(changelog)
            is_empty = all(_is_of_a_restore(entry) for _, _, entry in entries)
    if not is_empty:
        raise UserError(
            f"The deployment on {context.log.name} has a state already, and a restore replaces none. "
            "Restore before the first worker starts: into a new folder, or under a new `kafka.prefix`."
        )
    return end


def _is_of_a_restore(entry: object) -> bool:
    return isinstance(entry, Restore | Chunk) or (isinstance(entry, Manifest) and entry.partition is not None)


async def _moved(context: Context, header: file.Header, position: int) -> CommitState:
    """The backup's commit state, without its leases and all that refers to offsets of other topics than ours."""
    old = header.committed
    topic_ids = await has_topic_ids(context)
    partitions = (await describe_existing(context, context.kafka.topic("views"))).partitions
    bounds = await source_bounds(context, (*EVENTS, "articles"), topic_ids=topic_ids)

    def is_ours(source: str, offset: int) -> bool:
        """Only its id tells that a topic is the very one that the backup was read from."""
        source = "/".join(source.split("/")[:3])
        return source in bounds and not source.endswith(NO_TOPIC_ID) and offset <= bounds[source][1]

    counted = {source: old.counted_below(source) for source in old.source_offsets.get(0, ())}
    counted = {source: offset for source, offset in counted.items() if is_ours(source, offset)}
    held = await source_bounds(context, ("impressions", "clicks"), topic_ids=topic_ids)
    unknown = {source: end for source, (first, end) in held.items() if first < end and source not in counted}
    old.figures.mark_all_unsent()  # the new topic is empty
    return replace(
        old,
        origin=Origin(secrets.randbits(63), old.origin.key, partitions, wall_clock_ms(), topic_ids),
        position=position,
        leases={},
        ended={},
        offsets={},
        source_offsets={partition: dict(counted) for partition in range(partitions) if counted},
        catalogue_offsets={source: end for source, end in old.catalogue_offsets.items() if is_ours(source, end)},
        minutes=replace(old.minutes, unsent=dict.fromkeys(old.minutes.unsent, 0)),
        overlap=Overlap(unknown, header.clocks) if unknown else None,
        snapshot=None,
        bytes_since_snapshot=0,
        bytes_before_snapshot=0,
        holders=Holders(context.kafka.is_partitioned),
    )
