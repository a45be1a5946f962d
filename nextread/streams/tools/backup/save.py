"""`nextread backup`."""

from contextlib import closing
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from nextread.config.limits import MOST_READERS
from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.errors import UserError
from nextread.streams.changelog.replica import Replica
from nextread.streams.changelog.restore import restore
from nextread.streams.log.interface import Rights
from nextread.streams.tools.backup import file
from nextread.streams.tools.backup.dry_run import EVENTS, DryRun

RIGHTS: Rights = dict.fromkeys((*EVENTS, "articles", "views", "changelog"), ("READ",))


async def save(settings: Settings, path: Path) -> tuple[file.Header, list[str]]:
    """Write a backup. Returns its header, and a sentence on each loss that it met."""
    if settings.kafka.is_partitioned:  # the limit is one worker's, and this command holds all readers
        readers = min(settings.limits.readers * settings.kafka.partitions, MOST_READERS)
        settings = replace(settings, limits=replace(settings.limits, readers=readers))
    with file.replacing(path) as output:
        at_ms = wall_clock_ms()
        replica, losses = await _whole_state(settings)
        if losses:  # what expired under it may have been counted by the workers meanwhile
            del replica
            replica, losses = await _whole_state(settings)
        engine = replica.engine
        sizes = engine.sizes()
        header = file.Header(at_ms, replica.committed, engine.clocks(), sizes["readers"], sizes["articles"])
        file.write(output, header, chain(engine.snapshot(), [b""], engine.save_weights()))
    return header, losses


async def _whole_state(settings: Settings) -> tuple[Replica, list[str]]:
    context = DryRun(settings)
    with closing(context.log):
        await context.log.open_topics(RIGHTS)
        if not await context.changelog_end():
            raise UserError(
                f"No worker has run on {context.log.name}, so there is nothing to back up. Start one first."
            )
        replica = await restore(context, observe=False, whole=True)
        if replica.committed.holders.snapshots and replica.engine.sizes()["evicted_readers"]:
            raise UserError(
                f"The workers hold more than {settings.limits.readers:,} readers, and a backup holds them all. "
                "Raise limits.readers for this command."
            )
        setup = replica.committed.setup
        if not setup or setup == (tuple(replica.engine.model_names), settings.format, settings.top):
            await context.count_waiting(replica)
            return replica, context.losses
    del replica
    # An engine drops what other models have learned, and workers may have been given theirs by flags.
    theirs = replace(settings, models=setup.models, format=setup.format, top=setup.top)
    if theirs == settings:
        raise UserError("This config names models that the workers do not run. Give the config that they have.")
    return await _whole_state(theirs)
