"""Records as columns, and the part of a partition that has been fetched but not yet taken."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

Headers = Sequence[tuple[str, bytes]]
longs = partial(array, "q")


class Record(NamedTuple):
    """One record, for code that is in no hurry."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


@dataclass(slots=True)
class Records:
    """Consecutive records of one partition. An object for each would cost more than reading it."""

    offsets: "array[int]" = field(default_factory=longs)
    times_ms: "array[int]" = field(default_factory=longs)  # -1 for none
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)  # empty unless a schema registry needs them

    def __len__(self) -> int:
        return len(self.offsets)

    def _columns(self) -> tuple[Any, ...]:
        return self.offsets, self.times_ms, self.keys, self.values, self.headers

    def extend(self, later: "Records") -> None:
        self.offsets += later.offsets
        self.times_ms += later.times_ms
        self.keys += later.keys
        self.values += later.values
        self.headers += later.headers

    def pop_first(self, count: int) -> "Records":
        first = Records(*[column[:count] for column in self._columns()])
        for column in self._columns():
            del column[:count]
        return first

    def select(self, rows: Sequence[int]) -> "Records":
        offsets, times_ms, *rest = ([column[row] for row in rows] if column else [] for column in self._columns())
        return Records(longs(offsets), longs(times_ms), *rest)


class Partition:
    """Records from `position` up to `fetched` are here; the log had them up to `end`."""

    def __init__(self, topic: str, number: int, topic_id: str) -> None:
        self.topic = topic
        self.number = number
        self.source = source_name(topic, number, topic_id)
        self.position = 0
        self.fetched = 0
        self.end: int | None = None
        self.exists = True  # False once its topic is gone
        self.held = 0  # how many records can be taken now
        self.held_bytes = 0.0  # about how much memory they take
        self._records = Records()

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"

    @property
    def behind(self) -> bool:
        """Whether more can be taken now, or is on its way."""
        return self.exists and (self.end is None or self.position < max(self.end, self.fetched))

    @property
    def lag(self) -> int:
        return max((self.end or 0) - self.position, 0) if self.exists else 0

    def receive(self, records: Records) -> None:
        """`records` are this partition's from now on."""
        count = len(records.offsets)
        if self.held:
            self._records.extend(records)
        else:
            self._records = records
        self.held += count
        self.held_bytes += sum(map(len, filter(None, records.values))) + _OVERHEAD_BYTES * count
        self.fetched = records.offsets[-1] + 1

    def skip_to(self, offset: int) -> None:
        """There is nothing to fetch below `offset`."""
        self.fetched = max(self.fetched, offset)
        if not self.held:
            self.position = self.fetched

    def take(self, limit: int) -> Records:
        if limit >= self.held:
            self.position = self.fetched
            return self._take_all()
        self.held_bytes *= 1 - limit / self.held
        self.held -= limit
        self.position = self._records.offsets[limit]
        return self._records.pop_first(limit)

    def take_each(self, limit: int) -> Iterator[Record]:
        taken = self.take(limit)
        headers = taken.headers or [None] * len(taken)
        for *fields, own in zip(taken.offsets, taken.times_ms, taken.keys, taken.values, headers, strict=True):
            yield Record._make((self.topic, self.number, *fields, own or ()))

    def drop_unread(self) -> None:
        self._take_all()
        self.fetched = self.position

    def _take_all(self) -> Records:
        records = self._records
        self._records = Records()
        self.held = 0
        self.held_bytes = 0.0
        return records


_OVERHEAD_BYTES = 150  # of a record's Python objects


def source_name(topic: str, partition: int, topic_id: str) -> str:
    """A source is one partition of one incarnation of a topic. The changelog stores these names."""
    return f"{topic}/{partition}/{topic_id}"


def skip_gap(partition: Partition, first: int, _end: int) -> None:
    """An `OnGap` for readers that need not report what has expired."""
    partition.skip_to(first)
