"""The work done under one lease. Lists become durable first, then the commit that counts their views."""

import asyncio
import secrets
from collections import deque
from collections.abc import Collection, Coroutine
from typing import NamedTuple, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.durations import wall_clock_ms
from nextread.engine.batch_result import BatchResult
from nextread.engine.metrics.figures import SiteHour, count_figures
from nextread.engine.outcomes import Verdict
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.events.views import TEXT_FIELDS
from nextread.streams.changelog import minutes
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Restart
from nextread.streams.ingest.rounds import Reassembler, Round
from nextread.streams.records import (
    MAX_PIECE_BYTES,
    Commit,
    Examples,
    Lease,
    Part,
    Progress,
    Setup,
    SourceOffsets,
    Spans,
    decode,
    pack_body,
)
from nextread.streams.rejects import Fault

Item = TypeVar("Item")

COMMIT_EVERY_S = 0.1
COMMIT_ALONE_EVERY_S = 0.5  # with all partitions, when no other worker's lists wait for these counts
COMMIT_EVERY_VIEWS = 6_000
COMMIT_EVERY_RECORDS = 15_000  # of the input, or ingest would wait for a commit where few records are views
SHARE_EVERY_S = 0.5
PATIENCE_S = 0.25  # for the rest of a round


class Output(NamedTuple):
    """What one round gives to `recommendations` and `rejected`."""

    keys: list[bytes]
    lists: list[bytes]
    record_ms: NDArray[np.int64]  # of each list's view
    faults: list[Fault]


class _Sealed(NamedTuple):
    next_sequence: int  # the one that follows its commit
    results: list[BatchResult]
    figures: list[SiteHour]


class PartitionProcessor:
    """Takes the records of some partitions of `views` through the engine."""

    def __init__(self, context: Context, replica: Replica, lease: int, offsets: dict[int, int]) -> None:
        self.offsets = offsets  # of the next record to receive, by partition
        self._context = context
        self._replica = replica
        self._lease = lease
        counted = replica.committed.source_offsets
        self._reassembler = Reassembler({partition: counted.get(partition, {}) for partition in offsets})
        self._closed = False
        self._is_level = False  # with ingest on this worker: no part for us is still on its way through `views`
        self._sequence = 0  # of the next commit
        self._unsealed: list[tuple[BatchResult, ReplicatedBatch]] = []
        self._unsealed_views = 0
        self._unsealed_records = 0
        self._outputs: asyncio.Queue[Output | list[Commit]] = asyncio.Queue()  # each commit after its lists
        self._commits: asyncio.Queue[Commit] = asyncio.Queue()  # whose lists are durable
        self._uncounted: deque[_Sealed] = deque()
        self._received = asyncio.Event()
        self._processed = asyncio.Event()

    @classmethod
    async def lease(cls, context: Context, replica: Replica, partitions: list[int]) -> Self:
        """Once the lease is read back, the commit state says where the counted work ends, and only we can add more."""
        committed = replica.committed
        fencing_token = secrets.randbits(63)
        setup = Setup(tuple(replica.engine.model_names), context.settings.format, context.settings.top)
        await context.append(Lease(fencing_token, partitions, setup))
        await replica.catch_up()
        bounds = await asyncio.gather(*(context.log.bounds(context.kafka.topic("views"), each) for each in partitions))
        offsets = {}
        for partition, (first, end) in zip(partitions, bounds, strict=True):
            counted = committed.offsets.get(partition, first)
            offsets[partition] = counted if first <= counted <= end else first
            if counted < first:
                _report_gap(context, partition, first - counted)
        if (lease := committed.lease_with(fencing_token)) is None:
            raise Restart("Another worker leased the same partitions.")
        return cls(context, replica, lease, offsets)

    @property
    def settled(self) -> bool:
        """Whether all that the engine did under this lease has been counted."""
        return not self._unsealed and not self._uncounted

    def receive(self, partition: int, offset: int, value: bytes | None) -> None:
        if self._closed or offset < self.offsets.get(partition, offset + 1):
            return
        if offset > self.offsets[partition]:
            _report_gap(self._context, partition, offset - self.offsets[partition])
        self.offsets[partition] = offset + 1
        part = decode(value)
        if isinstance(part, Part) and part.deployment == self._replica.committed.origin.deployment:
            self._reassembler.add(partition, offset, part)
            self._process_parts(incomplete=False)
            self._received.set()

    def hand_over(self, sent: SourceOffsets, spans: Spans, whole: Round) -> Collection[int]:
        """As ingest's `Receiver`. If its commit is lost, ingest reads the round again from the input topics."""
        self._is_level = self._is_level or self._reassembler.has_taken(sent)
        if self._closed or not self._is_level:
            return ()
        self._process(self._reassembler.take_share(spans, whole, self._replica.committed.origin.partitions))
        self._unsealed_records += sum([end - start for start, end in spans.values()])
        if self._unsealed_records >= COMMIT_EVERY_RECORDS:
            self.seal()
        self._processed.set()
        return self.offsets.keys()

    def close(self) -> None:
        """Take no more work, and commit what is done."""
        self._closed = True
        self.seal()

    def discard(self) -> None:
        self._uncounted.clear()

    def seal(self) -> None:
        """Turn all work so far into a commit."""
        unsealed = self._unsealed
        self._unsealed = []
        self._unsealed_views = 0
        self._unsealed_records = 0
        progress = Progress(*self._reassembler.progress())
        if not progress.offsets and not progress.source_offsets:
            return
        body = memoryview(b"")
        figures = []
        if unsealed:
            batch = ReplicatedBatch.join([replicated for _, replicated in unsealed])
            figures = count_figures(batch, self._context.settings)
            body = pack_body(minutes.score(batch, self._context.settings), batch.pack(), figures)
        pieces = [
            bytes(body[start : start + MAX_PIECE_BYTES]) for start in range(0, max(len(body), 1), MAX_PIECE_BYTES)
        ]
        commits = [Commit(self._lease, sequence, piece, None) for sequence, piece in enumerate(pieces, self._sequence)]
        commits[-1].progress = progress
        self._sequence += len(commits)
        self._replica.ahead[self._lease] = self._sequence
        self._uncounted.append(_Sealed(self._sequence, [result for result, _ in unsealed], figures))
        self._outputs.put_nowait(commits)

    def check(self) -> None:
        """Look at the commit state after it has moved."""
        committed = self._replica.committed
        while self._uncounted and self._uncounted[0].next_sequence <= committed.sequence(self._lease):
            sealed = self._uncounted.popleft()
            for result in sealed.results:
                self._context.activity.observe(result)
                self._context.activity.observe_counted(result)
            self._context.activity.own.add_figures(sealed.figures)
        if self._lease not in committed.leases and not (self._closed and self.settled):
            self._closed = True
            raise Restart("Another worker has taken over this one's partitions.")

    def jobs(self) -> list[Coroutine[None, None, None]]:
        """What must run in the background, so that the agent never waits for the broker."""
        jobs = [self._write_outputs(), self._seal_often(), self._write_commits(), self._finish_rounds()]
        return jobs if self._is_alone() else [*jobs, self._share_examples()]

    def _is_alone(self) -> bool:
        return len(self.offsets) == self._replica.committed.origin.partitions

    async def _share_examples(self) -> None:
        """They are outside the commits, since one that is lost or repeated changes no count."""
        replica = self._replica
        while True:
            await asyncio.sleep(SHARE_EVERY_S)
            if chunks := replica.engine.new_examples():
                await self._context.append(*(Examples(replica.token, chunk) for chunk in chunks))

    async def _write_outputs(self) -> None:
        """All that waits goes in one write, so a slow broker delays lists but does not pile them up."""
        context = self._context
        latencies_ms: list[NDArray[np.int64]] = []  # counted at each commit, as a few cost as much to count as many
        while True:
            waiting = await _take_all(self._outputs)
            outputs = [each for each in waiting if isinstance(each, Output)]
            keys: list[bytes] = []
            lists: list[bytes] = []
            for output in outputs:
                keys += output.keys
                lists += output.lists
            if lists:
                await context.log.append(context.kafka.topic("recommendations"), lists, keys=keys)
            latencies_ms += [wall_clock_ms() - output.record_ms for output in outputs]
            if faults := [fault for output in outputs for fault in output.faults]:
                await context.reject(faults)
            commits = [commit for each in waiting if isinstance(each, list) for commit in each]
            for commit in commits:
                self._commits.put_nowait(commit)
            if commits and latencies_ms:
                context.activity.latency.add_all(np.concatenate(latencies_ms) / 1000)
                latencies_ms.clear()

    async def _seal_often(self) -> None:
        is_alone = self._is_alone()
        while True:
            await self._processed.wait()
            await asyncio.sleep(COMMIT_ALONE_EVERY_S if is_alone else COMMIT_EVERY_S)
            self._processed.clear()
            self.seal()

    async def _write_commits(self) -> None:
        while True:
            await self._context.append(*await _take_all(self._commits))

    async def _finish_rounds(self) -> None:
        """An ingester that died in the middle of a round leaves parts whose fellows never come."""
        while True:
            await self._received.wait()
            self._received.clear()
            await asyncio.sleep(PATIENCE_S)
            if not self._received.is_set() and not self._closed:
                self._process_parts(incomplete=True)

    def _process_parts(self, *, incomplete: bool) -> None:
        for whole in self._reassembler.take(incomplete=incomplete):
            self._process(whole)
        self._processed.set()

    def _process(self, whole: Round) -> None:
        if count := len(whole.record_ms):
            result = self._replica.engine.process(whole.views)
            self._outputs.put_nowait(self._output(whole, result))
            self._unsealed.append((result, result.replicated()))
            self._unsealed_views += count
            if self._unsealed_views >= COMMIT_EVERY_VIEWS:
                self.seal()

    def _output(self, whole: Round, result: BatchResult) -> Output:
        if not self._context.kafka.recommendations:
            return Output([], [], whole.record_ms, self._refused(whole, result))
        rows, readers, lists = result.keyed_records()
        faults = self._refused(whole, result) if len(rows) < len(whole.record_ms) else []
        return Output(readers, lists, whole.record_ms.take(rows), faults)

    def _refused(self, whole: Round, result: BatchResult) -> list[Fault]:
        rows = (result.outcomes["verdict"] == Verdict.TOO_MANY_SITES).nonzero()[0]
        return [self._too_many_sites(whole, row) for row in rows]

    def _too_many_sites(self, whole: Round, index: int) -> Fault:
        """The original record is out of reach here, so the view stands in for it.

        It names no reader: a site with no room keeps no refusals, so any of its readers may have refused.
        """
        row = whole.views.rows[index]
        view = {name: whole.views.texts[row[name]] for name in TEXT_FIELDS if row[name]} | {"ts": int(row["ts"])}
        view.pop("reader", None)
        detail = f"the site {view.get('site')!r} is one more than limits.sites, {self._context.settings.limits.sites:,}"
        source, offset = self._reassembler.locate(int(row["position"]))
        return Fault("too_many_sites", detail, source, offset, msgspec.json.encode(view))


async def _take_all(queue: asyncio.Queue[Item]) -> list[Item]:
    """At least one."""
    items = [await queue.get()]
    while not queue.empty():
        items.append(queue.get_nowait())
    return items


def _report_gap(context: Context, partition: int, count: int) -> None:
    name = f"{context.kafka.topic('views')}/{partition}"
    sentence = f"{count:,} records of {name} expired unread. Their views are read again from the input topics."
    context.alarms.loss("gap", sentence)
