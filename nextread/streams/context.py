"""What all parts of a worker share."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.streams.alarms import Alarms
from nextread.streams.log import batches
from nextread.streams.log.cluster import Cluster
from nextread.streams.log.kafka.clients import connection
from nextread.streams.records import Entry, encode

MAX_ORIGINAL_BYTES = 64 * 1024


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Restart(Exception):
    """The worker must leave the group and join again, restoring itself first if its state is not the counted one."""


class Reject(msgspec.Struct):
    """A record of `rejected`. The original is in `value` if it is UTF-8 text, and else in `value_base64`."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    size: int
    value: str | UnsetType | None = UNSET
    value_base64: bytes | UnsetType = UNSET


class Fault(NamedTuple):
    reason: str
    detail: str
    source: str
    offset: int
    value: bytes | None

    def reject(self) -> Reject:
        topic, partition, _ = self.source.split("/")
        reject = Reject(self.reason, self.detail, topic, int(partition), self.offset, len(self.value or b""))
        start = self.value and self.value[:MAX_ORIGINAL_BYTES]
        try:
            reject.value = None if start is None else start.decode()
        except UnicodeDecodeError:
            reject.value_base64 = start or b""
        return reject


class Context:
    def __init__(self, settings: Settings, activity: Activity) -> None:
        self.settings, self.kafka, self.activity = settings, settings.kafka, activity
        self.alarms = Alarms(activity)
        self.cluster = Cluster(connection(settings.kafka), self.alarms)
        self.changelog = settings.kafka.topic("changelog")

    async def append(self, entry: Entry, line: str = "") -> None:
        """Write to the changelog. Whether the entry counts shows only when it is read back."""
        await self.cluster.write(self.changelog, {0: batches.single(encode(entry))}, line)

    async def reject(self, faults: Sequence[Fault]) -> None:
        rejects = [fault.reject() for fault in faults]
        values = list(map(msgspec.json.encode, rejects))
        await self.cluster.write_keyed(self.kafka.topic("rejected"), [b""] * len(values), values, "lz4")
        for reject in rejects:
            if reject.reason != "too_many_sites":  # `observe` counts these from the engine's verdicts
                self.activity.reject(reject.reason, reject.detail, f"{reject.topic}/{reject.partition}@{reject.offset}")
