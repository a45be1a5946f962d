"""How a worker comes by its state: from the changelog's first record, or from a snapshot, and then to the end."""

import asyncio
import logging
import secrets
from collections import defaultdict
from contextlib import aclosing
from itertools import takewhile

from nextread.durations import wall_clock_ms
from nextread.engine.engine import Engine
from nextread.errors import UserError
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.fill import fill
from nextread.streams.changelog.replica import Outrun, Replica, describe_existing, has_topic_ids, read_changelog
from nextread.streams.changelog.snapshots import read_commit_state, unpacked_chunks
from nextread.streams.changelog.warm import free_sites
from nextread.streams.context import Context
from nextread.streams.records import Chunk, Manifest, Origin, Report, Restore

MAX_OPEN_SNAPSHOTS = 3
FIRST_LOOK_BACK = 16  # records
logger = logging.getLogger("nextread")


async def restore(
    context: Context, warm: Manifest | None = None, *, observe: bool = True, whole: bool = False
) -> Replica:
    """`warm` is a snapshot to start from, whatever comes before it. `observe` is as for `Replica.follow`.

    Partitions with snapshots of their own are left absent, unless the state is to be `whole`.
    """
    views = context.kafka.topic("views")
    while True:
        partitions = (await describe_existing(context, views)).partitions
        first, end = await context.log.bounds(context.changelog)
        try:
            if not end:
                deployment, key = secrets.randbits(63), secrets.randbits(63)
                origin = Origin(deployment, key, partitions, wall_clock_ms(), await has_topic_ids(context))
                await context.append(origin)  # of workers that start together, the first one's counts
            warm = warm if warm and warm.position >= first else None
            start = await _latest_snapshot(context, first, end) if context.kafka.is_partitioned and not warm else first
            replica = await (_from_snapshot(context, start, end, warm) if start or warm else _from_start(context))
            await replica.follow(await context.changelog_end(), observe=observe)
            if whole:
                await fill(context, replica, sorted(replica.engine.partitions.absent), replica.follow)
        except Outrun as outrun:
            warm = outrun.warm
            continue
        replica.engine.check_limits()
        if partitions < replica.committed.origin.partitions:
            raise UserError(
                f"The topic `{views}` has {partitions} partitions, but this deployment began with "
                f"{replica.committed.origin.partitions}. Add partitions to it, up to that number."
            )
        context.activity.figures = replica.committed.figures
        return replica


def _new_engine(context: Context, origin: Origin) -> Engine:
    def ring(model: str, error: BaseException) -> None:
        if "model_failed" not in context.activity.alarms:  # it may fail on every view
            logger.error("The model %s raised an exception.", model, exc_info=error)
            sentence = f"The model {model} raised {error!r:.200}. Where it does, the most read fill its lists."
            context.alarms.loss("model_failed", sentence)

    return Engine(context.settings, key=origin.key, wall_clock=wall_clock_ms, in_steps=True, on_model_error=ring)


async def _latest_snapshot(context: Context, first: int, end: int) -> int:
    """Its position, or else `first`. The partitions' snapshots keep much of the log that a start need not read."""
    records = FIRST_LOOK_BACK
    while end > first:
        start = max(end - records, first)
        found = []
        async with aclosing(read_changelog(context, start)) as changelog:
            async for entries, position, _ in changelog:
                before_end = [entry for offset, _, entry in entries if offset < end]
                found += [each.snapshot for each in before_end if isinstance(each, Report)]
                found += [each.position for each in before_end if isinstance(each, Manifest) and each.partition is None]
                if position >= end:
                    break
        if found:
            return max(first, *found)
        end = start
        records *= 4
    return first


async def _from_start(context: Context) -> Replica:
    async with aclosing(read_changelog(context, 0)) as changelog:
        offset, _, origin = next(iter((await anext(changelog)).entries), (0, 0, None))
    if isinstance(origin, Restore):
        return await _from_snapshot(context, 0, await context.changelog_end(), None)
    if not isinstance(origin, Origin):
        raise UserError(
            f"The topic `{context.changelog}` holds records that are not nextread's. "
            "Name another in `kafka.topics.changelog`, or set `kafka.prefix`. If it is a copy of a trimmed changelog, "
            "move the state with `nextread backup` and `nextread restore` instead."
        )
    return Replica(context, CommitState(origin, offset + 1), _new_engine(context, origin), {})


async def _from_snapshot(context: Context, first: int, end: int, wanted: Manifest | None) -> Replica:
    """Take the first whole snapshot whose position is still in the log. Older ones go as soon as there is a newer."""
    chunks: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    async with aclosing(read_changelog(context, wanted.position if wanted else first)) as changelog:
        position = first
        while position < end:
            entries, position, _ = await anext(changelog)
            for _, _, entry in entries:
                if isinstance(entry, Chunk) and entry.partition is None:
                    chunks[entry.snapshot][entry.index] = entry.data
                    if len(chunks) > MAX_OPEN_SNAPSHOTS:
                        del chunks[next(iter(chunks))]  # left by a worker that crashed
                elif isinstance(entry, Manifest) and entry.partition is None:
                    own = chunks.pop(entry.snapshot, {})
                    if entry.position >= first and wanted in (None, entry) and len(own) == entry.chunks:
                        return await asyncio.to_thread(_load, context, entry, own)
    if not first:
        raise UserError(f"A restore into {context.log.name} has not finished. Wait for it, or run it again.")
    raise UserError(
        f"The changelog `{context.changelog}` has lost its records below offset {first} and holds no whole snapshot, "
        "so the state cannot be restored. Restore a backup into a new deployment, or start with an empty changelog."
    )


def _load(context: Context, manifest: Manifest, chunks: dict[int, bytes]) -> Replica:
    unpacked = unpacked_chunks(manifest, chunks)
    committed = read_commit_state(unpacked)
    engine = _new_engine(context, committed.origin)
    for note in engine.restore(takewhile(bool, unpacked)):
        logger.warning("%s", note)
    for chunk in filter(None, unpacked):
        engine.load_weights(chunk)
    for note in free_sites(committed.warmed or {}, engine, manifest.at_ms):
        logger.warning("%s", note)
    return Replica(context, committed, engine, manifest.ahead)
