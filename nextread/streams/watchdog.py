"""Watches that every partition of `views` has a worker who reads it.

Faust and aiokafka have many ways to fall idle without a word, so this asks the group's coordinator itself.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Restart
from nextread.streams.log.interface import GroupFailed

ALARM = "group_stalled"
LOOK_S = 2.0


class Stall(NamedTuple):
    """A reason why some partition is not being read."""

    sentence: str
    taking_over: bool = False  # which follows a rebalance, and is given as long again
    may_pass: bool = True  # as any rebalance looks like this for a while
    rejoin: bool = True


class Watchdog:
    """`offsets()` gives the next record that this worker wants of each partition that it holds."""

    def __init__(self, context: Context, replica: Replica, offsets: Callable[[], Mapping[int, int]]) -> None:
        self._context = context
        self._replica = replica
        self._partitions = set(range(replica.committed.origin.partitions))
        self._offsets = offsets
        self._last_offsets: dict[int, int] = {}

    @property
    def _patience_s(self) -> float:
        return self._context.kafka.rebalance_s

    async def run(self) -> None:
        """Raise `Restart` on a stall: leaving the group forces a rebalance, and joining takes a new client."""
        context = self._context
        looks = Counter[bool]()  # at a stalled rebalance, and at a stalled take-over
        while True:
            await asyncio.sleep(LOOK_S)
            if not (stall := await self._look()):
                context.alarms.clear(ALARM)
            if not stall or not context.log.reachable:
                looks.clear()
            elif not (stall.taking_over and self._replica.lag):  # it must read up to its lease
                looks[stall.taking_over] += 1
            if stall and (looks[stall.taking_over] * LOOK_S > self._patience_s or not stall.may_pass):
                context.alarms.ring(ALARM, stall.sentence)
                if stall.rejoin:
                    raise Restart(stall.sentence)

    async def _look(self) -> Stall | None:
        group = self._context.kafka.group
        try:
            assignment = await self._context.log.assignment()
        except GroupFailed as error:  # whoever holds partitions can work on without the coordinator
            return Stall(f"The group {group} has no coordinator that answers: {error}.", rejoin=False)
        if assignment.rebalancing:
            return Stall(f"The group {group} does not settle: it is {assignment.rebalancing}.")
        if assignment.own is None:
            return Stall(f"This worker is not in the group {group}.")
        if unheld := self._partitions - assignment.all:
            return Stall(f"The group {group} gave no worker the partitions {_list(unheld)} of views.", may_pass=False)
        filling = self._replica.engine.partitions.absent  # which can take many minutes
        if unread := await self._unread(assignment.own & self._partitions - filling):
            return Stall(f"This worker does not read its partitions {_list(unread)} of views.", taking_over=True)
        return None

    async def _unread(self, assigned: set[int]) -> set[int]:
        """Those that it has not taken over, or in which it has not moved since the last look although records wait."""
        offsets = {partition: offset for partition, offset in self._offsets().items() if partition in assigned}
        unmoved = [partition for partition, offset in offsets.items() if offset == self._last_offsets.get(partition)]
        self._last_offsets = offsets
        ends = await self._context.log.ends(self._context.kafka.topic("views"), unmoved) if unmoved else []
        waiting = {partition for partition, end in zip(unmoved, ends, strict=True) if offsets[partition] < end}
        return waiting | (assigned - offsets.keys())


def _list(partitions: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(partitions)))
