"""One stay in the consumer group, from joining to leaving. Each rebalance decides the worker's state."""

import asyncio
import logging
from collections.abc import Collection, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

from nextread.events.decode import Decoder
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Restart
from nextread.streams.holding import Holding
from nextread.streams.ingest.crawling import Crawling
from nextread.streams.ingest.rounds import Round
from nextread.streams.ingest.service import Ingest
from nextread.streams.leader import LeaderTasks
from nextread.streams.log.interface import GroupFailed
from nextread.streams.planner import Planner
from nextread.streams.processor import PartitionProcessor
from nextread.streams.records import SourceOffsets, Spans
from nextread.streams.state import WorkerState
from nextread.streams.watchdog import ALARM, Watchdog

COMMIT_S = 2.0
TIDY_S = 60.0
logger = logging.getLogger("nextread")
Task = asyncio.Task[None]


class GroupMembership:
    """The log's `Member`. It starts and stops the tasks that each state needs; if one fails, the stay ends."""

    def __init__(self, context: Context, replica: Replica, decoder: Decoder) -> None:
        self._context = context
        self._replica = replica
        self._decoder = decoder
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[Task] = set()
        self._processor: PartitionProcessor | None = None
        self._processing: list[Task] = []
        self._leader: LeaderTasks | None = None
        self._leading: list[Task] = []
        self._ending = False
        self._holding = Holding(context, replica, self._seal, self._rebalance)
        self.rebalances = 0

    @property
    def settled(self) -> bool:
        """Whether the engine holds nothing but committed work."""
        return self._processor is None or self._processor.settled

    async def run(self) -> None:
        """Work until something fails. When cancelled, commit what is done before leaving."""
        context = self._context
        context.enter(WorkerState.STANDBY)
        self._replica.on_change = lambda: self._processor.check() if self._processor else None
        self._spawn(self._replica.follow())
        self._spawn(self._tidy())
        self._spawn(context.log.take_part(self))
        for job in self._holding.jobs():
            self._spawn(job)
        self._spawn(Watchdog(context, self._replica, self.offsets).run())
        try:
            await asyncio.shield(self._failure)
        except GroupFailed as failure:
            context.alarms.ring(ALARM, str(failure))
            raise Restart(str(failure)) from failure
        except asyncio.CancelledError:
            self._ending = True
            with suppress(TimeoutError):
                async with asyncio.timeout(COMMIT_S):
                    await self._leave()
            raise
        finally:
            self._ending = True
            self._close_processor()
            await _cancel(self._tasks)
            self._replica.on_change = lambda: None
            context.enter(WorkerState.STANDBY)

    def discard(self) -> None:
        """Let go of the work that was not committed, which refers to the engine's state."""
        if self._processor:
            self._processor.discard()

    def share_out(self, workers: list[str]) -> Mapping[str, list[int]]:
        committed = self._replica.committed
        return committed.holders.assign(workers, committed.origin.partitions)

    def _rebalance(self) -> None:
        self.rebalances += 1

    async def revoke(self) -> None:
        if self._processor and not self._ending:
            with suppress(TimeoutError):
                async with asyncio.timeout(COMMIT_S):
                    await self._commit_all()

    async def assign(self, partitions: list[int]) -> None:
        if not self._ending:
            await asyncio.wait([self._spawn(self._take_over(partitions))])

    def offsets(self) -> Mapping[int, int]:
        """A partition that waits for its readers is passed over, but need not be fetched from its start for that."""
        counted = self._replica.committed.offsets
        waiting = {each: counted[each] for each in self._holding.waiting() if each in counted}
        return waiting | (self._processor.offsets if self._processor else {})

    def receive(self, partition: int, offset: int, value: bytes | None) -> None:
        if self._processor and not self._failure.done():
            self._processor.receive(partition, offset, value)

    def hand_over(self, sent: SourceOffsets, spans: Spans, whole: Round) -> Collection[int]:
        """As ingest's `Receiver`, which outlasts each rebalance's processor."""
        return self._processor.hand_over(sent, spans, whole) if self._processor and not self._failure.done() else ()

    async def _take_over(self, assigned: list[int]) -> None:
        partitions = [partition for partition in assigned if partition < self._replica.committed.origin.partitions]
        state = (
            WorkerState.LEADING if 0 in partitions else WorkerState.PROCESSING if partitions else WorkerState.STANDBY
        )
        if state is not WorkerState.LEADING:
            await self._step_down()
        await self._commit_all()
        await _cancel(self._processing)
        self._processor = None
        if leased := self._holding.take(partitions):
            self._processor = await PartitionProcessor.lease(self._context, self._replica, leased)
            self._processing = list(map(self._spawn, self._processor.jobs()))
        self._holding.begin()
        if state is WorkerState.LEADING and not self._leader and not self._ending:
            self._lead()
        self._context.enter(state, len(leased))
        self._context.activity.incidents["rebalance"] += 1
        held = f"Holding partitions {', '.join(map(str, leased))} of views" if leased else "Standing by"
        logger.info("%s%s.", held, ", and ingesting" if self._leader else "")
        if waiting := self._holding.waiting():
            logger.warning(
                "No worker holds the readers of partitions %s. Their views wait until this one does.", waiting
            )

    def _lead(self) -> None:
        ingest = Ingest(self._context, self._replica, self._decoder, self)
        self._leader = LeaderTasks(self._context, self._replica, self._seal)
        crawling = Crawling(self._context, self._replica)
        planner = Planner(self._context, self._replica, self._rebalance)
        self._leading = list(map(self._spawn, [*ingest.jobs(), *self._leader.jobs(), *crawling.jobs(), planner.run()]))

    async def _step_down(self) -> None:
        await _cancel(self._leading)
        self._leader = None

    def _seal(self) -> None:
        if self._processor:
            self._processor.seal()

    def _close_processor(self) -> None:
        if self._processor:
            self._processor.close()

    async def _commit_all(self) -> None:
        self._close_processor()
        await self._replica.until(lambda: self.settled)

    async def _leave(self) -> None:
        leader = self._leader
        if leader:
            await self._step_down()
        await self._commit_all()
        if leader:
            await leader.report()
            await leader.save_weights()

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
        error = None if task.cancelled() else task.exception()
        if error and not self._failure.done() and not self._ending:
            self._failure.set_exception(error)


async def _cancel(tasks: Iterable[Task]) -> None:
    cancelled = [task for task in tasks if task.cancel()]
    if cancelled:
        await asyncio.wait(cancelled)
