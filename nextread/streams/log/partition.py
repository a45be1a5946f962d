"""Records as columns, and the part of a partition that has been fetched but not yet taken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Headers = Sequence[tuple[str, bytes]]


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

    offsets: list[int] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)  # -1 for none
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)  # empty unless a schema registry needs them

    def __len__(self) -> int:
        return len(self.offsets)

    def _columns(self) -> tuple[list[object], ...]:
        return tuple(getattr(self, name) for name in self.__slots__)

    def extend(self, later: "Records") -> None:
        for own, theirs in zip(self._columns(), later._columns(), strict=True):
            own += theirs

    def pop_first(self, count: int) -> "Records":
        first = Records(*(getattr(self, name)[:count] for name in self.__slots__))
        for column in self._columns():
            del column[:count]
        return first

    def select(self, rows: Sequence[int]) -> "Records":
        columns = (getattr(self, name) for name in self.__slots__)
        return Records(*([column[row] for row in rows] if column else [] for column in columns))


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
        self._held = Records()
        self._mean_size = 0.0

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"

    @property
    def behind(self) -> bool:
        """Whether more can be taken now, or is on its way."""
        return self.exists and (self.end is None or self.position < max(self.end, self.fetched))

    @property
    def lag(self) -> int:
        return max((self.end or 0) - self.position, 0) if self.exists else 0

    @property
    def held(self) -> int:
        """How many records can be taken now."""
        return len(self._held)

    @property
    def held_bytes(self) -> float:
        """About how much memory they take."""
        return self._mean_size * len(self._held)

    def receive(self, records: Records) -> None:
        size = sum(map(len, filter(None, records.values))) + _OVERHEAD_BYTES * len(records)
        self._mean_size = (self.held_bytes + size) / (len(self._held) + len(records))
        self._held.extend(records)
        self.fetched = records.offsets[-1] + 1

    def skip_to(self, offset: int) -> None:
        """There is nothing to fetch below `offset`."""
        self.fetched = max(self.fetched, offset)
        if not self._held:
            self.position = self.fetched

    def take(self, limit: int) -> Records:
        if limit < len(self._held):
            taken = self._held.pop_first(limit)
            self.position = self._held.offsets[0]
        else:
            taken, self._held = self._held, Records()
            self.position = self.fetched
        return taken

    def take_each(self, limit: int) -> Iterator[Record]:
        taken = self.take(limit)
        headers = taken.headers or [None] * len(taken)
        for *fields, own in zip(taken.offsets, taken.times_ms, taken.keys, taken.values, headers, strict=True):
            yield Record._make((self.topic, self.number, *fields, own or ()))

    def drop_unread(self) -> None:
        self._held = Records()
        self.fetched = self.position


_OVERHEAD_BYTES = 150  # of a record's Python objects


def source_name(topic: str, partition: int, topic_id: str) -> str:
    """A source is one partition of one incarnation of a topic. The changelog stores these names."""
    return f"{topic}/{partition}/{topic_id}"


def skip_gap(partition: Partition, first: int, _end: int) -> None:
    """An `OnGap` for readers that need not report what has expired."""
    partition.skip_to(first)
