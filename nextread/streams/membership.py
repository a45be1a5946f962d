"""One stay in the consumer group, from joining to leaving. Whoever holds partition 0 also ingests and keeps house."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

from nextread.events.decode import Decoder
from nextread.streams.agent import GroupFailed, take_part
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.ingest.service import Ingest
from nextread.streams.leader import LeaderTasks
from nextread.streams.processor import PartitionProcessor
from nextread.streams.watchdog import ALARM, Watchdog

COMMIT_S = 2.0
TIDY_S = 60.0
log = logging.getLogger("nextread")
Task = asyncio.Task[None]


class GroupMembership:
    def __init__(self, context: Context, replica: Replica, decoder: Decoder) -> None:
        self._context, self._replica, self._decoder = context, replica, decoder
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[Task] = set()
        self._recommender: PartitionProcessor | None = None
        self._recommending: list[Task] = []
        self._leader: tuple[Ingest, LeaderTasks, list[Task]] | None = None
        self._ending = False

    @property
    def settled(self) -> bool:
        """Whether the engine holds nothing but counted work."""
        return self._recommender is None or self._recommender.settled

    async def run(self) -> None:
        """Work until something fails. When cancelled, commit what is done before leaving."""
        self._replica.on_change = lambda: self._recommender.check() if self._recommender else None
        self._spawn(self._replica.follow())
        self._spawn(self._tidy())
        partitions = self._replica.ledger.origin.partitions
        self._spawn(take_part(self._context.kafka, partitions, self, self._fail))
        self._spawn(Watchdog(self._context, partitions, self.offsets).run())
        try:
            await asyncio.shield(self._failure)
        except GroupFailed as failure:
            self._context.alarms.ring(ALARM, str(failure))
            raise
        except asyncio.CancelledError:
            self._ending = True
            with suppress(TimeoutError):
                async with asyncio.timeout(COMMIT_S):
                    await self._hand_over()
            raise
        finally:
            self._ending = True
            if self._recommender:
                self._recommender.close()
            await self._step_down()
            await _cancel(self._tasks)
            self._replica.on_change = lambda: None
            self._context.activity.partitions = 0

    def discard(self) -> None:
        """Let go of the work that was not counted, which refers to the engine's state."""
        if self._recommender:
            self._recommender.discard()

    async def revoke(self) -> None:
        if self._recommender and not self._ending:
            self._recommender.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(COMMIT_S):
                    await self._replica.until(lambda: self.settled)

    async def assign(self, partitions: list[int]) -> None:
        if not self._ending:
            await asyncio.wait([self._spawn(self._take_over(partitions))])

    def offsets(self) -> Mapping[int, int]:
        return self._recommender.offsets if self._recommender else {}

    def receive(self, partition: int, offset: int, value: bytes | None) -> None:
        if self._recommender and not self._failure.done():
            self._recommender.receive(partition, offset, value)

    async def _take_over(self, assigned: list[int]) -> None:
        context, activity = self._context, self._context.activity
        partitions = [partition for partition in assigned if partition < self._replica.ledger.origin.partitions]
        if 0 not in partitions:
            await self._step_down()
        if self._recommender:
            self._recommender.close()
        await self._replica.until(lambda: self.settled)
        await _cancel(self._recommending)
        self._recommender = None
        if partitions:
            self._recommender = await PartitionProcessor.claim(context, self._replica, partitions)
            self._recommending = list(map(self._spawn, self._recommender.jobs()))
        if 0 in partitions and not self._leader and not self._ending:
            await self._lead()
        activity.partitions = len(partitions)
        activity.incidents["rebalance"] += 1
        held = f"Holding partitions {', '.join(map(str, partitions))} of views" if partitions else "Standing by"
        log.info("%s%s.", held, ", and ingesting" if self._leader else "")

    async def _lead(self) -> None:
        ingest = Ingest(self._context, self._replica, self._decoder, self._fail)
        keeper = LeaderTasks(
            self._context, self._replica, lambda: self._recommender.seal() if self._recommender else None
        )
        self._leader, self._context.activity.ingesting = (ingest, keeper, list(map(self._spawn, keeper.jobs()))), True
        await ingest.start()

    async def _step_down(self) -> None:
        if self._leader:
            ingest, _, tasks = self._leader
            await ingest.stop()
            await _cancel(tasks)
            self._leader, self._context.activity.ingesting = None, False

    async def _hand_over(self) -> None:
        keeper = self._leader[1] if self._leader else None
        if keeper:
            await self._step_down()
            await asyncio.sleep(0.05)  # for the last round to come back
        if self._recommender:
            self._recommender.close()
        await self._replica.until(lambda: self.settled)
        if keeper:
            await keeper.report()
            await keeper.save_weights()

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_S)
            self._replica.engine.tidy()

    def _spawn(self, job: Coroutine[Any, Any, None]) -> Task:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: Task) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done() and not self._ending:
            self._failure.set_exception(error)


async def _cancel(tasks: Iterable[Task]) -> None:
    cancelled = [task for task in tasks if task.cancel()]
    if cancelled:
        await asyncio.wait(cancelled)
