"""A worker: it restores the committed state, works in the group, and starts over whenever its state is in doubt."""

import asyncio
import ctypes
import gc
import logging
import platform
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nextread.config.kafka import INPUTS, Role
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.engine.metrics.experiments import Experiments
from nextread.errors import Unavailable, UserError
from nextread.events.articles import ArticleRecord
from nextread.events.decode import Decoder
from nextread.events.views import Views
from nextread.models.registry import parse_model
from nextread.streams.changelog import warm
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.replica import Outrun, Replica
from nextread.streams.changelog.restore import restore
from nextread.streams.changelog.snapshots import write_chunks
from nextread.streams.context import Context, Restart
from nextread.streams.ingest.inputs import stamp
from nextread.streams.ingest.merge import Merge
from nextread.streams.ingest.rounds import route
from nextread.streams.intake import Intake
from nextread.streams.log.interface import WORKER_NAME
from nextread.streams.log.partition import Records, longs
from nextread.streams.membership import GroupMembership
from nextread.streams.records import Holder
from nextread.streams.state import WorkerState

Logs = Iterable[Views | list[ArticleRecord]]
QUIET_START_S = 4.0
logger = logging.getLogger("nextread")


class Worker:
    """What `nextread run` runs, beside the HTTP server."""

    engine: Engine  # there once `activity.ready`, and replaced at each restore
    name = WORKER_NAME
    address = ""  # at which other workers can ask it for the readers that it holds
    _committed: CommitState  # goes with `engine`

    def __init__(self, settings: Settings, activity: Activity) -> None:
        self._context = Context(settings, activity)
        self._context.address = lambda: self.address
        self._decoder = Decoder(settings)
        self._has_restored = False
        self._intakes: dict[Role, Intake] = {}  # once the log is open
        for model in settings.models:
            parse_model(model)  # refuses a wrong one before any topic is made

    @property
    def key(self) -> int:
        """The deployment's secret."""
        return self._committed.origin.key

    def peers(self) -> Mapping[str, Holder]:
        """The workers of a partitioned deployment by name, this one too."""
        return self._committed.holders.announced if self._context.activity.ready else {}

    def holders_of(self, reader: str) -> list[str] | None:
        """The addresses of the other workers that hold a reader; None if this one does."""
        partitions = self.engine.partitions
        if not (partitions.absent and reader) or partitions.holds(partition := partitions.of(reader)):
            return None
        others = (holder for name, holder in self.peers().items() if name != self.name)
        return [holder.address for holder in others if partition in holder.partitions]

    def set_alarm(self, name: str, sentence: str | None) -> None:
        """Ring an alarm, or end it."""
        if sentence:
            self._context.alarms.ring(name, sentence)
        else:
            self._context.alarms.clear(name)

    async def append(self, role: Role, values: Sequence[bytes], *, keys: Sequence[bytes] | None = None) -> None:
        """Return once the records are durable on an input topic. Raise `Unavailable` if the log refuses or is away."""
        if not self._intakes:
            raise Unavailable("The worker is starting or stopping.")
        await self._intakes[role].append(values, keys)

    async def run(self, logs: Logs | None = None) -> None:
        """Work until cancelled. A new deployment first learns from `logs`."""
        try:
            await self._context.log.open_for_worker()
            self._intakes = {role: Intake(self._context.log, self._context.kafka.topic(role)) for role in INPUTS}
            await self._load_kernels()
            replica = await self._restore()
            if logs is not None:
                replica = await self._warm(replica, logs)
            _keep_freed_memory()
            self._context.activity.awaits_readers = bool(replica.engine.partitions.absent)
            while True:
                self.engine = replica.engine
                self._committed = replica.committed
                gc.unfreeze()
                gc.collect()  # the engine that this one replaces
                gc.freeze()  # or each full collection walks all of numba, and delays lists
                replica = await self._work(replica)
        finally:
            intakes = self._intakes
            self._intakes = {}
            await asyncio.gather(*(intake.finish() for intake in intakes.values()))
            self._context.log.close()

    async def _load_kernels(self) -> None:
        sentence = "Starting the engine. The first start on a machine compiles it, which takes up to a minute."
        notice = asyncio.get_running_loop().call_later(QUIET_START_S, logger.info, sentence)
        await asyncio.to_thread(load_kernels, self._context.settings)
        notice.cancel()

    async def _work(self, replica: Replica) -> Replica:
        membership = GroupMembership(self._context, replica, self._decoder)
        try:
            await membership.run()
        except Restart as restart:
            if isinstance(restart, Outrun) or not membership.settled:
                logger.warning("%s Restoring the counted state.", restart)
                self._context.activity.incidents["restore"] += 1
                del replica.engine  # Faust may hold on to the membership, and so to this replica
                membership.discard()
                return await self._restore(restart if isinstance(restart, Outrun) else None)
            logger.warning("%s Joining the group again.", restart)
            await self._context.changelog_end()  # waits for a log that is away
        return replica

    async def _restore(self, outrun: Outrun | None = None) -> Replica:
        started = time.monotonic()
        self._context.enter(WorkerState.RESTORING)
        # What a later restore reads has been on the status page already.
        replica = await restore(self._context, outrun.warm if outrun else None, observe=not self._has_restored)
        self._has_restored = True
        sizes = replica.engine.sizes()
        seconds = time.monotonic() - started
        logger.info(f"Restored {sizes['readers']:,} readers and {sizes['articles']:,} articles in {seconds:.1f} s.")
        return replica

    async def _warm(self, replica: Replica, logs: Logs) -> Replica:
        """What is learned from files reaches the changelog as one snapshot, so all of it counts or none."""
        context = self._context
        if not self._needs_warming(replica):
            return replica
        edges = await self._learn(replica, logs)
        try:
            await replica.follow(await context.changelog_end())
        except Outrun as outrun:
            replica = await self._restore(outrun)
            if self._needs_warming(replica):
                raise UserError("Another worker began while this one read its files. Start --warm first.") from None
            return replica
        self._needs_warming(replica)
        replica.committed.warmed = edges
        await context.append(await write_chunks(context, replica, warm=True))
        return replica

    def _needs_warming(self, replica: Replica) -> bool:
        if replica.committed.warmed is not None:
            logger.info("This deployment has learned from files before, so those of --warm are left out.")
        elif replica.committed.has_views:
            raise UserError(
                "This deployment has counted live views already, and files could repeat them. "
                "Leave out --warm, or start a new deployment with it by setting `kafka.prefix` or --data."
            )
        return replica.committed.warmed is None

    async def _learn(self, replica: Replica, logs: Logs) -> dict[str, warm.Edge]:
        engine = replica.engine
        origin = replica.committed.origin
        edges: dict[str, warm.Edge] = {}
        count = 0
        experiments = engine.experiments
        engine.experiments = Experiments(self._context.settings)  # nobody saw these lists
        remaining = iter(logs)
        while (batch := await asyncio.to_thread(next, remaining, None)) is not None:
            if isinstance(batch, Views):
                batch.key_readers(origin.key)
                route(batch, origin.partitions)
                warm.extend(edges, batch)
                count += len(engine.process(batch))
            else:
                engine.update_articles(batch)
        engine.experiments = experiments
        logger.info(f"Learned from {count:,} events in files.")
        return edges


def load_kernels(settings: Settings) -> None:
    """Compile or load all that a worker with these settings runs, so that no view waits for it."""
    Engine(settings).warm_up()
    Decoder(settings).decode([b"x"] * 8)  # enough for a format of tab-separated cells to use its kernel
    records = Records(longs([0]), longs([0]), [None], [None])
    merge = Merge()
    for _ in range(2):
        route(views := Views.of([{"ts": 1}]), 1)
        merge.add(views, stamp(records, [1]))
    merge.take(np.zeros(1, np.bool_), 0)


def _keep_freed_memory() -> None:
    """glibc would hand each round's buffers back to the system, and faulting them in again costs a tenth of the CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # as in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 128 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
