"""The rules of the changelog: which records count. Every worker that reads it in order reaches the same ledger."""

import msgspec
from msgspec import UNSET

from nextread.events.articles import ArticleRecord
from nextread.streams.changelog.minutes import Minutes
from nextread.streams.changelog.warm import Edge
from nextread.streams.records import Changes, Commit, Lease, Manifest, Marks, Origin, unpack_body

ENDED_KEPT = 1_000
WITHDRAWALS_KEPT = 100_000


class ActiveLease(msgspec.Struct):
    """A claim that stands."""

    token: int
    partitions: list[int]
    sequence: int = 0  # of the next segment that can count
    pieces: list[bytes] = []  # of a body that is not complete yet


class CommitState(msgspec.Struct):
    """All that has been counted, apart from what the engine holds."""

    origin: Origin
    position: int  # of the next record of the changelog
    tenures: dict[int, ActiveLease] = {}  # by the offset of the claim
    ended: dict[int, int] = {}  # the last claims that no longer stand -> their number of segments
    offsets: dict[int, int] = {}  # partition of `views` -> its first record that is not counted
    marks: dict[int, Marks] = {}  # by partition of `views`
    catalogue_marks: Marks = {}
    withdrawals: dict[tuple[str, str], tuple[int, str]] = {}  # (site, article) -> the time and source of its latest
    minutes: Minutes = msgspec.field(default_factory=Minutes)
    warmed: dict[str, Edge] | None = None  # where the files of `--warm` ended, by site
    has_views: bool = False
    snapshot: Manifest | None = None  # the latest
    bytes_since_snapshot: int = 0

    def claim(self, claim: Lease, offset: int) -> None:
        """End every tenure that has one of these partitions. A claim that was written twice counts once."""
        if self.claim_of(claim.token) is None:
            taken = set(claim.partitions)
            for at in [at for at, held in self.tenures.items() if not taken.isdisjoint(held.partitions)]:
                self.ended[at] = self.tenures.pop(at).sequence
            self.ended = dict(list(self.ended.items())[-ENDED_KEPT:])
            self.tenures[offset] = ActiveLease(claim.token, claim.partitions)

    def claim_of(self, token: int) -> int | None:
        return next((offset for offset, tenure in self.tenures.items() if tenure.token == token), None)

    def count(self, segment: Commit, offset: int) -> memoryview | None:
        """Return the compressed lesson that `segment` completes, if it is the next of a claim that stands."""
        tenure = self.tenures.get(segment.claim)
        if tenure is None or segment.sequence != tenure.sequence:
            return None
        tenure.sequence += 1
        tenure.pieces.append(segment.piece)
        if segment.progress is None:
            return None
        self.offsets.update(segment.progress.offsets)
        for partition, marks in segment.progress.marks.items():
            self.marks.setdefault(partition, {}).update(marks)
        body, tenure.pieces = b"".join(tenure.pieces), []
        if not body:
            return None
        scores, lesson = unpack_body(body)
        self.minutes.add(scores, offset)
        self.has_views = True
        return lesson

    def sequence(self, claim: int) -> int:
        """How many segments of a claim have counted."""
        return self.tenures[claim].sequence if claim in self.tenures else self.ended.get(claim, 0)

    def change(self, changes: Changes) -> list[ArticleRecord]:
        """Return the changes that are new. A repeat of an old one could undo a withdrawal."""
        mark = self.catalogue_marks.get(changes.source, 0)
        self.catalogue_marks[changes.source] = max(mark, changes.mark)
        return [self._in_order(record, changes.source, ms) for at, ms, record in changes.changes if at >= mark]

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
        if self.snapshot is None or manifest.position >= self.snapshot.position:
            self.snapshot, self.bytes_since_snapshot = manifest, 0

    def lowest_mark(self, source: str) -> int:
        """Everything of `source` below this is counted, whichever partition of `views` it went to."""
        if len(self.marks) < self.origin.partitions:
            return 0
        return min([marks.get(source, 0) for marks in self.marks.values()])

    def snapshot_due(self, now_ms: int, every_ms: int, min_bytes: int) -> bool:
        last_ms, size = (self.snapshot.at_ms, self.snapshot.size) if self.snapshot else (self.origin.at_ms, 0)
        return now_ms - last_ms >= every_ms or self.bytes_since_snapshot > max(size, min_bytes)
