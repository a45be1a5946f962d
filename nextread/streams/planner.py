"""What the leader does for a partitioned deployment: it plans who holds which readers, as workers come and go."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from nextread.streams.changelog.placement import plan
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.log.interface import Assignment, GroupFailed
from nextread.streams.records import Plan

LOOK_S = 1.0


class Planner:
    """A poor or stale plan costs only time: a worker leases no partition before it holds the readers."""

    def __init__(self, context: Context, replica: Replica, rebalance: Callable[[], None]) -> None:
        self._context = context
        self._replica = replica
        self._holders = replica.committed.holders
        self._partitions = replica.committed.origin.partitions
        self._rebalance = rebalance
        self._all_were_members_s = time.monotonic()

    async def run(self) -> None:
        await self._replica.partitioned.wait()
        while True:
            with suppress(GroupFailed):  # the watchdog tells
                assignment = await self._context.log.assignment()
                if assignment.own is not None and not assignment.rebalancing:
                    await self._look(assignment)
            await asyncio.sleep(LOOK_S)

    async def _look(self, assignment: Assignment) -> None:
        holders = self._holders
        workers = sorted(assignment.shares)
        copies = min(self._context.kafka.reader_copies or len(workers), len(workers))
        fits = sorted(holders.plan) == workers and sum(map(len, holders.plan.values())) == copies * self._partitions
        if holders.announced.keys() <= set(workers):
            self._all_were_members_s = time.monotonic()
        if not fits:
            held = {worker: holders.held_by(worker) for worker in workers}
            await self._write(Plan(plan(held, assignment.shares, self._partitions, copies)))
        elif time.monotonic() - self._all_were_members_s > self._context.kafka.rebalance_s:
            await self._write(Plan(holders.plan))  # which strikes out a worker that ended before it had joined
        elif all(map(holders.are_in_place, range(self._partitions))):
            shares = {worker: sorted(share) for worker, share in assignment.shares.items()}
            if holders.assign(workers, self._partitions) != shares:
                self._rebalance()
                await asyncio.sleep(LOOK_S)

    async def _write(self, entry: Plan) -> None:
        self._all_were_members_s = time.monotonic()
        await self._context.append(entry)
        await self._replica.catch_up()
