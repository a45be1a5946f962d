"""What all parts of a worker share."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import msgspec

from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.streams.alarms import Alarms, WorkerAlarms
from nextread.streams.log.opening import new_log
from nextread.streams.records import Entry, encode
from nextread.streams.rejects import Fault
from nextread.streams.state import WorkerState


class Restart(Exception):
    """The worker must leave the group and join again, restoring itself first if its state is not the committed one."""


class Context:
    """A worker's settings, log, state and alarms. It only writes to `activity`, which is for people."""

    def __init__(self, settings: Settings, activity: Activity, alarms: Alarms | None = None) -> None:
        self.settings = settings
        self.kafka = settings.kafka
        self.activity = activity
        self.alarms = alarms or WorkerAlarms(activity)
        self.log = new_log(settings.kafka, self.alarms)
        self.changelog = settings.kafka.topic("changelog")
        self.state = WorkerState.RESTORING
        self.address: Callable[[], str] = lambda: ""  # at which other workers can ask this one
        self.command_taken = asyncio.Event()  # by ingest; its sender may be waiting for the leader's report

    def enter(self, state: WorkerState, partitions: int = 0) -> None:
        self.state = state
        self.activity.ready |= state is not WorkerState.RESTORING  # the old engine answers during a later restore
        self.activity.ingesting = state is WorkerState.LEADING
        self.activity.partitions = partitions

    async def append(self, *entries: Entry) -> None:
        """Write to the changelog, in order. Whether an entry counts shows only when it is read back."""
        await self.log.append(self.changelog, list(map(encode, entries)), partitions=[0] * len(entries))

    async def append_round(self, parts: Mapping[int, bytes]) -> None:
        """Write a record to each of these partitions of `views`."""
        await self.log.append(self.kafka.topic("views"), list(parts.values()), partitions=list(parts))

    async def changelog_end(self) -> int:
        [end] = await self.log.ends(self.changelog, [0])
        return end

    async def reject(self, faults: Sequence[Fault]) -> None:
        rejects = [fault.reject() for fault in faults]
        await self.log.append(self.kafka.topic("rejected"), list(map(msgspec.json.encode, rejects)))
        for reject in rejects:
            if reject.reason != "too_many_sites":  # `observe` counts these from the engine's verdicts
                self.activity.reject(reject.reason, reject.detail, f"{reject.topic}/{reject.partition}@{reject.offset}")
