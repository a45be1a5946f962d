"""Watches that every partition of `views` has a worker who reads it.

Faust and aiokafka have many ways to fall idle without a word, so this asks the broker, on the worker's own connections.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from nextread.streams.agent import CLIENT_ID, CLIENT_PREFIX, rebalance_s
from nextread.streams.context import Context, Restart
from nextread.streams.log.cluster import TROUBLE

ALARM = "group_stalled"
LOOK_S = 2.0


class Stall(NamedTuple):
    sentence: str
    taking_over: bool = False  # which follows a rebalance, and is given as long again
    may_pass: bool = True  # as any rebalance looks like this for a while
    rejoin: bool = True


class Watchdog:
    """`offsets()` gives the next record that this worker wants of each partition that it holds."""

    def __init__(self, context: Context, partitions: int, offsets: Callable[[], Mapping[int, int]]) -> None:
        self._context, self._partitions, self._offsets = context, set(range(partitions)), offsets
        self._last_offsets: dict[int, int] = {}

    async def run(self) -> None:
        """Raise `Restart` on a stall: leaving the group forces a rebalance, and joining takes a new client."""
        context, looks = self._context, Counter[bool]()
        while True:
            await asyncio.sleep(LOOK_S)
            if not (stall := await self._look()):
                context.alarms.clear(ALARM)
            if not stall or "broker_away" in context.activity.alarms:
                looks.clear()
            elif not (stall.taking_over and context.activity.lag.get("changelog")):  # it must read up to its claim
                looks[stall.taking_over] += 1
            if stall and (looks[stall.taking_over] * LOOK_S > rebalance_s(context.kafka) or not stall.may_pass):
                context.alarms.ring(ALARM, stall.sentence)
                if stall.rejoin:
                    raise Restart(stall.sentence)

    async def _look(self) -> Stall | None:
        group = self._context.kafka.group
        try:
            state, members = await self._context.cluster.describe_group(group)
        except TROUBLE as error:  # whoever holds partitions can work on without the coordinator
            return Stall(f"The group {group} has no coordinator that answers: {type(error).__name__}.", rejoin=False)
        if state != "Stable":
            return Stall(f"The group {group} does not settle: it is {state}.")
        if CLIENT_ID not in members:
            return Stall(f"This worker is not in the group {group}.")
        dealt = {client: self._dealt(own) for client, own in members.items() if client.startswith(CLIENT_PREFIX)}
        if unheld := self._partitions.difference(*dealt.values()):
            return Stall(f"The group {group} gave no worker the partitions {_list(unheld)} of views.", may_pass=False)
        if unread := await self._unread(dealt[CLIENT_ID]):
            return Stall(f"This worker does not read its partitions {_list(unread)} of views.", taking_over=True)
        return None

    def _dealt(self, assignment: bytes) -> set[int]:
        shares = ConsumerProtocolMemberAssignment.decode(assignment).partitions() if assignment else []
        return {share.partition for share in shares} & self._partitions

    async def _unread(self, dealt: set[int]) -> set[int]:
        """Those that it has not taken over, or in which it has not moved since the last look although records wait."""
        views, before, offsets = self._context.kafka.topic("views"), self._last_offsets, dict(self._offsets())
        self._last_offsets, unread = offsets, dealt - offsets.keys()
        for partition, offset in offsets.items() & before.items():
            if offset < (await self._context.cluster.bounds(views, partition))[1]:
                unread.add(partition)
        return unread


def _list(partitions: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(partitions)))
