"""What a worker needs of its topics: append, read, bounds and trim, and a group that shares out `views`.

A call is repeated until it succeeds, and rings an alarm meanwhile. A repeat may write a record twice, which every
reader of our topics allows for.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from nextread.config.kafka import Role
from nextread.durations import wall_clock_ms
from nextread.streams.log.partition import Partition

Rights = Mapping[Role, tuple[str, ...]]
"""What a command does with each topic, in Kafka's words: READ, WRITE, DELETE."""
Start = Callable[[str], int]
"""The first offset to read of a source."""
OnGap = Callable[[Partition, int, int], None]
"""Hears a partition's bounds when its next record lies outside them, and may move the partition on."""

NO_TOPIC_ID = "0" * 12
WORKER_PREFIX = "nextread-"
WORKER_NAME = f"{WORKER_PREFIX}{wall_clock_ms()}-{secrets.token_hex(4)}"
"""This process in its group. Names sort by age."""


class Topic(NamedTuple):
    """A topic as the log has it now."""

    id: str  # differs from that of an earlier topic of the same name, unless it is `NO_TOPIC_ID`
    partitions: int  # 0 if the topic is missing or forbidden
    problem: str = ""  # why some or all of it cannot be read


class Reader(Protocol):
    """Reads whole topics, committed records only. It commits no offsets, since the changelog says where to start."""

    partitions: list[Partition]  # only grows

    async def poll(self, timeout_s: float | None = None) -> None:
        """Wait until a partition has records to take, or has changed otherwise."""

    def close(self) -> None: ...


class Member(Protocol):
    """A worker, as its group sees it."""

    rebalances: int  # how many it has asked for

    def share_out(self, workers: list[str]) -> Mapping[str, list[int]]:
        """The partitions of each of the group's workers. One member is asked at each rebalance, on another thread."""

    async def revoke(self) -> None:
        """Its partitions are about to go to others."""

    async def assign(self, partitions: list[int]) -> None:
        """It holds these partitions of `views` from now on."""

    def offsets(self) -> Mapping[int, int]:
        """The next record that it wants of each."""

    def receive(self, partition: int, offset: int, value: bytes | None) -> None:
        """Take the next record of a partition."""


class Assignment(NamedTuple):
    """Who holds the partitions of `views`, as the group's coordinator has it."""

    rebalancing: str  # the group's state, unless it is stable
    shares: dict[str, set[int]]  # by worker

    @property
    def own(self) -> set[int] | None:
        """None if this worker is no member."""
        return self.shares.get(WORKER_NAME)

    @property
    def all(self) -> set[int]:
        return set[int]().union(*self.shares.values())


class GroupFailed(Exception):
    """The group cannot be joined, or its coordinator does not answer."""


class Log(Protocol):
    """A deployment's topics."""

    @property
    def name(self) -> str:
        """Where the log is, for messages."""

    @property
    def reachable(self) -> bool: ...

    @property
    def write_blocked(self) -> bool:
        """Whether an append of this process is being refused, or is overdue."""

    @property
    def short_of_room(self) -> bool:
        """Whether it will soon refuse new events, unless the changelog is trimmed."""

    def refusal(self, topic: str) -> str:
        """Why an append to this topic would not return soon, as a sentence; empty if no reason is known."""

    async def open_topics(self, rights: Rights, *, create: bool = False) -> dict[Role, int]:
        """Check that a command can use these topics, and return their numbers of partitions."""

    async def open_by_name(self, topic: str) -> int:
        """Check that any topic can be read, and return its number of partitions."""

    async def open_for_worker(self) -> None:
        """Create what a worker needs. A log that lacks something essential is refused before anything is created."""

    async def describe(self, topics: Sequence[str]) -> dict[str, Topic]: ...

    async def append(
        self,
        topic: str,
        values: Sequence[bytes],
        *,
        keys: Sequence[bytes] | None = None,
        partitions: Sequence[int] | None = None,
    ) -> None:
        """Return once all records are durable.

        With `partitions`, the last copy of a record comes after a copy of each one before it in its partition.
        Otherwise the key picks the partition, and an empty key is none.
        """

    def read(self, topics: Sequence[str], start: Start, on_gap: OnGap, *, topic_ids: bool = True) -> Reader:
        """Without `topic_ids`, sources are named as on a log that has none."""

    async def bounds(self, topic: str, partition: int = 0, *, uncommitted: bool = False) -> tuple[int, int]:
        """The partition's first offset, and its end. That is where an open transaction begins, unless `uncommitted`."""

    async def ends(self, topic: str, partitions: Sequence[int]) -> list[int]:
        """The same ends, of several partitions in one question."""

    async def trim(self, topic: str, offset: int) -> None:
        """Delete the records of partition 0 below `offset`."""

    def release(self, counted: Mapping[str, int]) -> None:
        """All of each source below its offset is counted. A log with retention in its own hands keeps the rest."""

    async def take_part(self, member: Member) -> None:
        """Be a member of the group that shares out `views`, until cancelled."""

    async def assignment(self) -> Assignment:
        """One try, which may raise `GroupFailed`."""

    def close(self) -> None: ...
