"""Counts what waits on the input topics as a worker would, but in memory only. The deployment notices nothing."""

import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from nextread.config.kafka import Role
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.events.decode import Decoder
from nextread.streams.alarms import FatalAlarms
from nextread.streams.changelog.replica import Entries, Replica
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import source_bounds
from nextread.streams.ingest.service import Ingest
from nextread.streams.processor import PartitionProcessor
from nextread.streams.records import Entry, Lease
from nextread.streams.rejects import Fault
from nextread.streams.tasks import running

EVENTS: tuple[Role, ...] = ("impressions", "clicks", "commands")


class _Losses(FatalAlarms):
    def __init__(self) -> None:
        self.sentences: list[str] = []

    def loss(self, name: str, sentence: str) -> None:
        self.sentences.append(sentence)


class DryRun(Context):
    """A context that reads the log, and from `count_waiting` on hands its writes straight to their readers."""

    def __init__(self, settings: Settings) -> None:
        settings = replace(settings, kafka=replace(settings.kafka, recommendations=False))
        alarms = _Losses()
        super().__init__(settings, Activity(settings), alarms)
        self.losses = alarms.sentences
        self._replica: Replica | None = None

    async def count_waiting(self, replica: Replica) -> None:
        """Bring the replica past every record that the input topics hold now."""
        committed = replica.committed
        bounds = await source_bounds(self, EVENTS, topic_ids=committed.origin.topic_ids)
        ends = {source: end for source, (first, end) in bounds.items() if first < end}
        partitions = list(range(committed.origin.partitions))
        lease = committed.position
        self._replica = replica
        await self.append(Lease(secrets.randbits(63), partitions))
        processor = PartitionProcessor(self, replica, lease, dict.fromkeys(partitions, 0))
        replica.on_change = processor.check
        ingest = Ingest(self, replica, Decoder(self.settings), processor)
        async with running(*processor.jobs()):
            async with running(*ingest.jobs()):
                await ingest.catalogue_read.wait()
                await replica.until(lambda: all(committed.counted_below(each) >= end for each, end in ends.items()))
            processor.close()
            await replica.until(lambda: processor.settled)

    async def append(self, *entries: Entry) -> None:
        assert self._replica, "a dry run starts no deployment"
        start = self._replica.committed.position
        numbered = [(offset, 0, entry) for offset, entry in enumerate(entries, start)]
        self._replica.take(Entries(list(numbered), start + len(entries), 0), observe=False)

    async def changelog_end(self) -> int:
        return self._replica.committed.position if self._replica else await super().changelog_end()

    async def reject(self, faults: Sequence[Fault]) -> None:
        """The workers will."""
