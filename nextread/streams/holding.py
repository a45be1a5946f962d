"""A worker's share of the readers, in a partitioned deployment. In any other, these tasks only wait."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Coroutine

from nextread.durations import wall_clock_ms
from nextread.streams.changelog.fill import drop, drop_remains, fill
from nextread.streams.changelog.replica import Replica
from nextread.streams.changelog.snapshots import write_snapshot
from nextread.streams.context import Context
from nextread.streams.log.interface import WORKER_NAME
from nextread.streams.records import Holder

LOOK_S = 0.25
logger = logging.getLogger("nextread")


class Holding:
    """Fills what the plan or the group gives this worker, drops the rest, and writes its partitions' snapshots.

    `seal` puts all of its own work so far into commits. `rebalance` has the group share out `views` anew.
    """

    def __init__(
        self, context: Context, replica: Replica, seal: Callable[[], None], rebalance: Callable[[], None]
    ) -> None:
        self._assigned: Collection[int] = ()  # by the group
        self._leased: Collection[int] = ()  # those of them that it held at the time
        self._has_begun = False  # to work under that lease
        self._has_asked = False  # for a rebalance, since the last
        self._context = context
        self._replica = replica
        self._holders = replica.committed.holders
        self._partitions = replica.engine.partitions
        self._seal = seal
        self._rebalance = rebalance

    def jobs(self) -> list[Coroutine[None, None, None]]:
        return [self._announce_often(), self._keep_share(), self._snapshot_when_due()]

    def take(self, assigned: list[int]) -> list[int]:
        """The earlier lease is settled. Return the partitions that can be leased now; the others are filled first."""
        self._assigned = assigned
        self._leased = list(filter(self._partitions.holds, assigned))
        self._has_begun = False
        self._has_asked = False
        return self._leased

    def waiting(self) -> list[int]:
        return [partition for partition in self._assigned if partition not in self._leased]

    def begin(self) -> None:
        """The lease has been read back, and nothing is processed under it yet."""
        self._has_begun = True
        if self._holders.is_partitioned:
            self._partitions.carry_trails()

    async def _announce_often(self) -> None:
        context = self._context
        if not context.kafka.is_partitioned:
            await self._replica.partitioned.wait()
        while True:
            own = Holder(WORKER_NAME, context.address(), self._held())
            if self._holders.announced.get(WORKER_NAME) != own:
                logger.info("Has the readers of partitions %s.", own.partitions)
                await context.append(own)
                await self._replica.catch_up()
            if self._has_begun and not self._has_asked and self._lease_is_outdated():
                self._has_asked = True
                self._rebalance()
            if WORKER_NAME in self._holders.plan and all(map(self._holders.are_in_place, self._all())):
                context.activity.awaits_readers = False
            await asyncio.sleep(LOOK_S)

    def _all(self) -> range:
        return range(self._replica.committed.origin.partitions)

    def _held(self) -> list[int]:
        return list(filter(self._partitions.holds, self._all()))

    def _lease_is_outdated(self) -> bool:
        is_without_trails = bool(self._leased) and not self._partitions.carries_trails
        return is_without_trails or any(map(self._partitions.holds, self.waiting()))

    async def _keep_share(self) -> None:
        await self._replica.partitioned.wait()
        await drop_remains(self._replica, self._all())  # of the last stay in the group
        while True:
            absent = self._partitions.absent
            if spare := [each for each in self._held() if not self._wants(each) and self._can_do_without(each)]:
                await drop(self._replica, spare[0])
            elif missing := sorted(absent.intersection(self._assigned)) or sorted(filter(self._wants, absent)):
                await self._fill(missing)
            else:
                await asyncio.sleep(LOOK_S)

    async def _fill(self, missing: list[int]) -> None:
        started = time.monotonic()
        await fill(self._context, self._replica, missing, self._replica.reach, self._wants)
        if filled := list(filter(self._partitions.holds, missing)):
            logger.info("Filled in the readers of partitions %s in %.1f s.", filled, time.monotonic() - started)

    def _wants(self, partition: int) -> bool:
        return partition in self._assigned or partition in self._holders.plan.get(WORKER_NAME, ())

    def _can_do_without(self, partition: int) -> bool:
        holders = self._holders
        return WORKER_NAME in holders.plan and partition in holders.snapshots and holders.are_in_place(partition)

    async def _snapshot_when_due(self) -> None:
        await self._replica.partitioned.wait()
        kafka = self._context.kafka
        is_due = self._replica.committed.partition_snapshot_due
        while True:
            await asyncio.sleep(1)
            for partition in self._all():
                is_ours = self._has_begun and partition in self._leased and self._partitions.carries_trails
                if is_ours and is_due(partition, wall_clock_ms(), kafka.snapshot_every, kafka.snapshot_min_bytes):
                    await write_snapshot(self._context, self._replica, self._seal, partition)
