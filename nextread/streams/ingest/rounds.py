"""Rounds: how merged views are split over the partitions of `views`, and put together again, each view once."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextread.events.views import Views, text_key
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Records
from nextread.streams.ingest.merge import first_offsets
from nextread.streams.records import MAX_WRITTEN_BYTES, Part, SourceOffsets, Spans, encode

ARRIVAL = np.dtype([("order", "<u4"), ("record_ms", "<i8")])


@lru_cache(maxsize=4096)
def first_position(source: str) -> int:
    """A view's position is this plus its offset. Sources lie too far apart ever to meet."""
    return text_key(source) >> 1


def route(views: Views, partitions: int) -> None:
    """Fill `partition`. A reader's views stay together, and so do an anonymous click, its landing and its repeats."""
    _route(views.rows, partitions)


@kernel
def _route(views: Records, partitions: int) -> None:
    for row in range(len(views)):
        view = views[row]
        view.partition = (view.reader_key or view.list or view.event or view.position) % np.uint64(partitions)


class Partitioner:
    """Cuts routed views into rounds. `sources` and `sent` give each source's name, and how far it has been sent."""

    def __init__(self, deployment: int) -> None:
        self.sources: list[str] = []
        self.sent: list[int] = []
        self._deployment = deployment
        self._round = 0

    def spans(self, ends: list[int]) -> Spans:
        """What lies between `sent` and `ends`."""
        return {name: (at, end) for name, at, end in zip(self.sources, self.sent, ends, strict=True) if end > at}

    def split(
        self, views: Views, stamps: NDArray[np.void], ends: list[int], partitions: Collection[int]
    ) -> Iterator[dict[int, bytes]]:
        """Yield rounds, a record for each of `partitions`, that take each source up to its offset in `ends`."""
        if not partitions:
            self.sent = ends
            return
        arrivals = np.empty(len(views), ARRIVAL)
        arrivals["order"] = np.arange(len(views))
        arrivals["record_ms"] = stamps["record_ms"]
        spans = self.spans(ends)
        if not spans:
            return
        self._round = max(self._round + 1, time.time_ns() // 1000)
        records = {}
        for partition in partitions:
            own = views.rows["partition"] == partition
            packed = views.take(own).pack() if own.any() else b""
            records[partition] = encode(
                Part(self._deployment, self._round, spans, packed, arrivals.compress(own).tobytes())
            )
        if len(views) < 2 or max(map(len, records.values())) <= MAX_WRITTEN_BYTES:
            self.sent = ends
            yield records
            return
        half = len(views) // 2
        firsts = first_offsets(stamps[half:])
        halfway = [firsts.get(source, end) for source, end in enumerate(ends)]
        yield from self.split(views.take(slice(half)), stamps[:half], halfway, partitions)
        yield from self.split(views.take(slice(half, None)), stamps[half:], ends, partitions)


class Round(NamedTuple):
    """The views of a round, or one worker's share of them."""

    views: Views  # in ingest's order
    record_ms: NDArray[np.int64]


class Receiver(Protocol):
    """The leader's own processor. Its share of a round needs no trip through `views`."""

    def hand_over(self, sent: SourceOffsets, spans: Spans, whole: Round) -> Collection[int]:
        """Process the own share of a round that follows `sent`, if that can be done now. Return its partitions."""


class Reassembler:
    """Puts together the parts of some partitions, and drops what lies below their source offsets."""

    def __init__(self, source_offsets: dict[int, SourceOffsets]) -> None:
        self._source_offsets = {partition: dict(own) for partition, own in source_offsets.items()}
        self._queues: dict[int, deque[tuple[int, Part]]] = {partition: deque() for partition in source_offsets}
        self._latest = dict.fromkeys(source_offsets, 0)
        self._offsets: dict[int, int] = {}
        self._moved: dict[int, SourceOffsets] = {}

    def add(self, partition: int, offset: int, part: Part) -> None:
        self._queues[partition].append((offset, part))
        self._latest[partition] = part.round

    def take(self, *, incomplete: bool = False) -> Iterator[Round]:
        """Yield the rounds whose parts are all here; with `incomplete`, also those that an ingester left half done."""
        while heads := [queue[0][1].round for queue in self._queues.values() if queue]:
            first = min(heads)
            if not incomplete and any(not self._queues[at] and seen < first for at, seen in self._latest.items()):
                return
            batches = []
            arrivals = []
            for partition, queue in self._queues.items():
                if queue and queue[0][1].round == first:
                    offset, part = queue.popleft()
                    self._offsets[partition] = offset + 1
                    repeated = self._advance(partition, part.spans)
                    if part.views and repeated is not None:
                        views, arrived = _without(repeated, Views.unpack(part.views), part.arrivals)
                        batches.append(views)
                        arrivals.append(arrived)
            if joined := b"".join(arrivals):
                arrived_all = np.frombuffer(joined, ARRIVAL)
                order = arrived_all["order"].argsort(kind="stable")
                yield Round(Views.join(batches).take(order), arrived_all["record_ms"][order])

    def has_taken(self, sent: SourceOffsets) -> bool:
        """Whether every partition has been taken up to these source offsets."""
        return all(own.get(source, 0) >= end for own in self._source_offsets.values() for source, end in sent.items())

    def take_share(self, spans: Spans, whole: Round, partitions: int) -> Round:
        """Take this worker's share of a round that was not cut into parts. `partitions` is the deployment's count."""
        starts = {source: start for source, (start, _) in spans.items()}.items()
        if len(self._queues) == partitions and all(starts <= own.items() for own in self._source_offsets.values()):
            ends = {source: end for source, (_, end) in spans.items()}
            for partition in self._queues:
                self._move(partition, ends)
            return whole
        repeats = {partition: self._advance(partition, spans) for partition in self._queues}
        new = np.zeros(len(whole.views), np.bool_)
        for partition, repeated in repeats.items():
            if repeated is not None:
                new |= (whole.views.rows["partition"] == partition) & _lie_above(repeated, whole.views)
        return Round(whole.views.take(new), whole.record_ms.compress(new))

    def progress(self) -> tuple[dict[int, int], dict[int, SourceOffsets]]:
        """The offsets in `views` and in the sources that have moved since the last call."""
        moved = self._offsets, self._moved
        self._offsets = {}
        self._moved = {}
        return moved

    def locate(self, position: int) -> tuple[str, int]:
        """The source and offset of a view that was taken."""
        sources = {source for source_offsets in self._source_offsets.values() for source in source_offsets}
        source = min(sources, key=lambda source: abs(position - first_position(source)))
        return source, position - first_position(source)

    def _advance(self, partition: int, spans: Spans) -> SourceOffsets | None:
        """Move the source offsets, and return the old ones that reach into the spans.

        None refuses the part, because records of `views` before it were lost. The offsets then stay where they are,
        and ingest comes back to them.
        """
        source_offsets = self._source_offsets[partition]
        repeated = {}
        for source, (start, _) in spans.items():
            counted = source_offsets.get(source, 0)
            if start > counted:
                return None
            if start < counted:
                repeated[source] = counted
        self._move(partition, {source: end for source, (_, end) in spans.items() if end > repeated.get(source, 0)})
        return repeated

    def _move(self, partition: int, ends: SourceOffsets) -> None:
        self._source_offsets[partition].update(ends)
        self._moved.setdefault(partition, {}).update(ends)


def _without(source_offsets: SourceOffsets, views: Views, arrivals: bytes) -> tuple[Views, bytes]:
    if not source_offsets:
        return views, arrivals
    new = _lie_above(source_offsets, views)
    return views.take(new), np.frombuffer(arrivals, ARRIVAL).compress(new).tobytes()


def _lie_above(source_offsets: SourceOffsets, views: Views) -> NDArray[np.bool_]:
    new = np.ones(len(views), np.bool_)
    for source, counted in source_offsets.items():
        offsets = views.rows["position"] - np.uint64(first_position(source))  # other sources' wrap, or lie far above
        new &= offsets >= counted
    return new
