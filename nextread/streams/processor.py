"""Recommend: the work done under one claim. Lists become durable first, then the segment that counts their views."""

import asyncio
import secrets
from collections import deque
from collections.abc import Coroutine
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.engine.batch_result import BatchResult
from nextread.engine.outcomes import TOO_MANY_SITES
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.events.texts import Joined
from nextread.events.views import TEXT_FIELDS
from nextread.streams.changelog import minutes
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context, Fault, Restart, now_ms
from nextread.streams.ingest.rounds import Reassembler, Round
from nextread.streams.records import MAX_PIECE_BYTES, Commit, Lease, Part, Progress, decode, pack_body

SEGMENT_S = 0.1
SEGMENT_VIEWS = 6_000
PATIENCE_S = 0.25  # for the rest of a round


class Output(NamedTuple):
    lists: tuple[Joined, Joined] | None  # the records' keys and values
    record_ms: NDArray[np.int64]
    faults: list[Fault]


class PartitionProcessor:
    def __init__(self, context: Context, replica: Replica, claim: int, offsets: dict[int, int]) -> None:
        self.offsets = offsets  # of the next record to receive, by partition
        self._context, self._replica, self._claim = context, replica, claim
        self._gatherer = Reassembler({partition: replica.ledger.marks.get(partition, {}) for partition in offsets})
        self._closed = False
        self._unsealed: list[tuple[BatchResult, ReplicatedBatch]] = []
        self._outputs: asyncio.Queue[Output | asyncio.Event] = asyncio.Queue()
        self._segments: asyncio.Queue[tuple[asyncio.Event, list[Commit]]] = asyncio.Queue()
        self._uncounted: deque[tuple[int, list[BatchResult]]] = deque()  # with the sequence that follows their segment
        self._sequence = 0
        self._received, self._processed = asyncio.Event(), asyncio.Event()

    @classmethod
    async def claim(cls, context: Context, replica: Replica, partitions: list[int]) -> Self:
        """Once the claim is read back, the ledger says where the counted segments end, and only we can add more."""
        views, ledger, token = context.kafka.topic("views"), replica.ledger, secrets.randbits(63)
        await context.append(Lease(token, partitions))
        await replica.reach((await context.cluster.bounds(context.changelog))[1])
        offsets = {}
        for partition in partitions:
            first, end = await context.cluster.bounds(views, partition)
            counted = ledger.offsets.get(partition, first)
            offsets[partition] = counted if first <= counted <= end else first
            if counted < first:
                _report_gap(context, partition, first - counted)
        if (claim := ledger.claim_of(token)) is None:
            raise Restart("Another worker claimed the same partitions.")
        return cls(context, replica, claim, offsets)

    @property
    def settled(self) -> bool:
        """Whether all that the engine did for this claim has been counted."""
        return not self._unsealed and not self._uncounted

    def receive(self, partition: int, offset: int, value: bytes | None) -> None:
        if self._closed or offset < self.offsets.get(partition, offset + 1):
            return
        if offset > self.offsets[partition]:
            _report_gap(self._context, partition, offset - self.offsets[partition])
        self.offsets[partition] = offset + 1
        part = decode(value)
        if isinstance(part, Part) and part.deployment == self._replica.ledger.origin.deployment:
            self._gatherer.add(partition, offset, part)
            self._process(incomplete=False)
            self._received.set()

    def close(self) -> None:
        """Take no more work, and commit what is done."""
        self._closed = True
        self.seal()

    def discard(self) -> None:
        self._uncounted.clear()

    def seal(self) -> None:
        """Turn all work so far into a segment."""
        unsealed, self._unsealed = self._unsealed, []
        offsets, marks = self._gatherer.progress()
        if not offsets:
            return
        lesson = ReplicatedBatch.join([lesson for _, lesson in unsealed]) if unsealed else None
        body = pack_body(minutes.score(lesson, self._context.settings), lesson.pack()) if lesson else memoryview(b"")
        segments = [
            Commit(self._claim, self._sequence + number, bytes(body[start : start + MAX_PIECE_BYTES]), None)
            for number, start in enumerate(range(0, max(len(body), 1), MAX_PIECE_BYTES))
        ]
        segments[-1].progress = Progress(offsets, marks)
        self._replica.ahead[self._claim] = self._sequence = self._sequence + len(segments)
        self._uncounted.append((self._sequence, [answers for answers, _ in unsealed]))
        self._outputs.put_nowait(lists_durable := asyncio.Event())
        self._segments.put_nowait((lists_durable, segments))

    def check(self) -> None:
        """Look at the ledger after it has moved."""
        while self._uncounted and self._uncounted[0][0] <= self._replica.ledger.sequence(self._claim):
            for answers in self._uncounted.popleft()[1]:
                self._context.activity.observe(answers)
                self._context.activity.observe_counted(answers)
        if self._claim not in self._replica.ledger.tenures and not (self._closed and self.settled):
            self._closed = True
            raise Restart("Another worker has taken over this one's partitions.")

    def jobs(self) -> list[Coroutine[None, None, None]]:
        """What must run in the background, so that the agent never waits for the broker."""
        return [self._write_lists(), self._seal_often(), self._write_segments(), self._finish_rounds()]

    async def _write_lists(self) -> None:
        kafka, cluster = self._context.kafka, self._context.cluster
        while True:
            output = await self._outputs.get()
            if isinstance(output, asyncio.Event):
                output.set()
                continue
            if output.lists:
                await cluster.write_keyed(kafka.topic("recommendations"), *output.lists, kafka.compression)
            self._context.activity.latency.add_all((now_ms() - output.record_ms) / 1000)
            if output.faults:
                await self._context.reject(output.faults)

    async def _seal_often(self) -> None:
        while True:
            await self._processed.wait()
            await asyncio.sleep(SEGMENT_S)
            self._processed.clear()
            self.seal()

    async def _write_segments(self) -> None:
        while True:
            lists_durable, segments = await self._segments.get()
            await lists_durable.wait()
            for segment in segments:
                await self._context.append(segment)

    async def _finish_rounds(self) -> None:
        """An ingester that died in the middle of a round leaves parts whose fellows never come."""
        while True:
            await self._received.wait()
            self._received.clear()
            await asyncio.sleep(PATIENCE_S)
            if not self._received.is_set() and not self._closed:
                self._process(incomplete=True)

    def _process(self, *, incomplete: bool) -> None:
        for whole in self._gatherer.take(incomplete=incomplete):
            answers = self._replica.engine.process(whole.views)
            self._outputs.put_nowait(self._output(whole, answers))
            self._unsealed.append((answers, answers.replicated()))
            if sum([len(answers) for answers, _ in self._unsealed]) >= SEGMENT_VIEWS:
                self.seal()
        self._processed.set()

    def _output(self, whole: Round, answers: BatchResult) -> Output:
        faults = [
            self._too_many_sites(whole, row) for row in (answers.outcomes["verdict"] == TOO_MANY_SITES).nonzero()[0]
        ]
        if not self._context.kafka.recommendations:
            return Output(None, whole.record_ms, faults)
        rows, lists = answers.written()
        readers = answers.views.texts.encoded(answers.views.rows["reader"][rows])
        return Output((readers, lists) if len(rows) else None, whole.record_ms[rows], faults)

    def _too_many_sites(self, whole: Round, index: int) -> Fault:
        """The original record is out of reach here, so the view stands in for it."""
        row = whole.views.rows[index]
        view = {name: whole.views.texts[row[name]] for name in TEXT_FIELDS if row[name]} | {"ts": int(row["ts"])}
        detail = f"the site {view.get('site')!r} is one more than limits.sites, {self._context.settings.limits.sites:,}"
        return Fault("too_many_sites", detail, *self._gatherer.locate(int(row["position"])), msgspec.json.encode(view))


def _report_gap(context: Context, partition: int, count: int) -> None:
    name = f"{context.kafka.topic('views')}/{partition}"
    context.alarms.gap(f"{count:,} records of {name} expired unread. Their views are read again from the input topics.")
