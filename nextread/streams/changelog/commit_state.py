"""The rules of the changelog: which records count. Every worker that reads it in order reaches the same state.

Snapshots store these structs by their fields' names, so a field that is renamed keeps its stored `name`.
"""

import msgspec
from msgspec import UNSET, field

from nextread.engine.metrics.figure_history import FigureHistory
from nextread.events.articles import ArticleRecord
from nextread.streams.changelog.holders import Holders
from nextread.streams.changelog.minutes import Minutes
from nextread.streams.changelog.overlap import Overlap
from nextread.streams.changelog.warm import Edge
from nextread.streams.records import Changes, Commit, Lease, Manifest, Origin, Setup, SourceOffsets, unpack_body

ENDED_KEPT = 1_000
WITHDRAWALS_KEPT = 100_000


class ActiveLease(msgspec.Struct):
    """A lease that no later one has ended."""

    fencing_token: int = field(name="token")
    partitions: list[int]
    sequence: int = 0  # of the next commit that can count
    pieces: list[bytes] = []  # of a body that is not complete yet


class CommitState(msgspec.Struct):
    """All that has been counted, apart from what the engine holds."""

    origin: Origin
    position: int  # of the next record of the changelog
    leases: dict[int, ActiveLease] = field(default_factory=dict, name="tenures")  # by their offsets
    ended: dict[int, int] = {}  # the last leases that ended -> their number of commits
    offsets: dict[int, int] = {}  # partition of `views` -> its first record that is not counted
    source_offsets: dict[int, SourceOffsets] = field(default_factory=dict, name="marks")  # by partition of `views`
    catalogue_offsets: SourceOffsets = field(default_factory=dict, name="catalogue_marks")
    withdrawals: dict[tuple[str, str], tuple[int, str]] = {}  # (site, article) -> the time and source of its latest
    minutes: Minutes = field(default_factory=Minutes)
    figures: FigureHistory = field(default_factory=FigureHistory)
    warmed: dict[str, Edge] | None = None  # where the files of `--warm` ended, by site
    has_views: bool = False
    snapshot: Manifest | None = None  # the latest
    bytes_since_snapshot: int = 0
    setup: Setup | None = None  # of the worker that took partition 0 last
    overlap: Overlap | None = None
    holders: Holders = field(default_factory=Holders)
    bytes_before_snapshot: int = 0

    @property
    def total_bytes(self) -> int:
        """By how much the changelog has grown, ever."""
        return self.bytes_before_snapshot + self.bytes_since_snapshot

    def grant(self, lease: Lease, offset: int) -> None:
        """End every lease that has one of these partitions. A lease that was written twice counts once."""
        if self.lease_with(lease.fencing_token) is None:
            taken = set(lease.partitions)
            for at in [at for at, held in self.leases.items() if not taken.isdisjoint(held.partitions)]:
                self.ended[at] = self.leases.pop(at).sequence
            self.ended = dict(list(self.ended.items())[-ENDED_KEPT:])
            self.leases[offset] = ActiveLease(lease.fencing_token, lease.partitions)
            self.setup = lease.setup if 0 in taken else self.setup

    def lease_with(self, fencing_token: int) -> int | None:
        return next((offset for offset, lease in self.leases.items() if lease.fencing_token == fencing_token), None)

    def accept(self, commit: Commit) -> bytes | None:
        """Return the body that `commit` completes, if it is the next of an active lease."""
        lease = self.leases.get(commit.lease)
        if lease is None or commit.sequence != lease.sequence:
            return None
        lease.sequence += 1
        lease.pieces.append(commit.piece)
        if commit.progress is None:
            return None
        self.offsets.update(commit.progress.offsets)
        for partition, moved in commit.progress.source_offsets.items():
            self.source_offsets.setdefault(partition, {}).update(moved)
        body = b"".join(lease.pieces)
        lease.pieces = []
        return body

    def count(self, commit: Commit, offset: int) -> memoryview | None:
        """Accept a commit and add up its figures. Return its compressed batch."""
        if not (body := self.accept(commit)):
            return None
        unpacked = unpack_body(body)
        self.minutes.add(unpacked.scores, offset)
        self.figures.add(unpacked.figures, offset)
        self.has_views = True
        return unpacked.batch

    def sequence(self, lease: int) -> int:
        """How many commits of a lease have counted."""
        return self.leases[lease].sequence if lease in self.leases else self.ended.get(lease, 0)

    def change(self, changes: Changes) -> list[ArticleRecord]:
        """Return the changes that are new. A repeat of an old one could undo a withdrawal."""
        known_below = self.catalogue_offsets.get(changes.source, 0)
        self.catalogue_offsets[changes.source] = max(known_below, changes.end)
        return [self._in_order(record, changes.source, ms) for at, ms, record in changes.changes if at >= known_below]

    def _in_order(self, record: ArticleRecord, source: str, at_ms: int) -> ArticleRecord:
        """Sources are read in no order among themselves, so between them the records' times decide."""
        if record.recommendable is not UNSET:
            key = (record.site, record.article)
            withdrawn_ms, by = self.withdrawals.get(key, (0, source))
            if not record.recommendable:
                self.withdrawals[key] = max((withdrawn_ms, by), (at_ms, source))
                if len(self.withdrawals) > WITHDRAWALS_KEPT:
                    del self.withdrawals[next(iter(self.withdrawals))]
            elif by != source and at_ms <= withdrawn_ms:
                return msgspec.structs.replace(record, recommendable=UNSET)
        return record

    def note_snapshot(self, manifest: Manifest) -> None:
        if manifest.partition is not None:
            if manifest.position >= self.first_needed():  # or its chunks may have been deleted while it was written
                self.holders.take(manifest)
        elif self.snapshot is None or manifest.position >= self.snapshot.position:
            covered = self.bytes_since_snapshot if manifest.covers_bytes is None else manifest.covers_bytes
            covered = min(covered, self.bytes_since_snapshot)
            self.bytes_before_snapshot += covered
            self.bytes_since_snapshot -= covered  # what came while it was written
            self.snapshot = manifest

    def counted_below(self, source: str) -> int:
        """Everything of `source` below this is counted, whichever partition of `views` it went to."""
        if len(self.source_offsets) < self.origin.partitions:
            return 0
        return min([offsets.get(source, 0) for offsets in self.source_offsets.values()])

    def snapshot_due(self, now_ms: int, every_ms: int, min_bytes: int) -> bool:
        left_out = self.snapshot.left_out if self.snapshot else 0
        if left_out < len(self.holders.snapshots) == self.origin.partitions:  # a start need no longer read all readers
            return True
        last_ms, size = (self.snapshot.at_ms, self.snapshot.size) if self.snapshot else (self.origin.at_ms, 0)
        return now_ms - last_ms >= every_ms or self.bytes_since_snapshot > max(size, min_bytes)

    def partition_snapshot_due(self, partition: int, now_ms: int, every_ms: int, min_bytes: int) -> bool:
        """The first waits for a view, since until then `--warm` may replace all readers."""
        snapshots = self.holders.snapshots
        if not (last := snapshots.get(partition)):
            return self.has_views
        size = sum(manifest.size for manifest in snapshots.values())
        return now_ms - last.at_ms >= every_ms or self.total_bytes - (last.covers_bytes or 0) > max(size, min_bytes)

    def first_needed(self) -> int:
        """The offset below which the changelog can be deleted."""
        if not self.snapshot:
            return 0
        return min(manifest.position for manifest in (self.snapshot, *self.holders.snapshots.values()))
