import msgspec
import pytest

from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.records import (
    FORMAT,
    Changes,
    Commit,
    Lease,
    Manifest,
    Origin,
    Progress,
    Score,
    decode,
    describe,
    encode,
    pack_body,
    unpack_batch,
)

ORIGIN = Origin(deployment=1, key=271828, partitions=2, at_ms=0)
BODY = bytes(pack_body([Score("daily", "blend", "default", 7, [1, 0, 0, 0, 0, 5])], b"lesson"))


def segment(claim, sequence, marks=None):
    return Commit(claim, sequence, BODY, Progress({0: sequence + 1}, marks or {}))


def test_a_segment_counts_only_under_the_latest_claim_and_in_sequence():
    ledger = CommitState(ORIGIN, 1)
    for offset, entry, counts in [
        (1, Lease(111, [0, 1]), None),
        (2, segment(1, 0), True),
        (3, segment(1, 0), False),  # written twice
        (4, segment(1, 2), False),  # out of turn
        (5, Lease(111, [0, 1]), None),  # written twice
        (6, segment(1, 1), True),
        (7, Lease(222, [1]), None),
        (8, segment(1, 2), False),  # from a worker that was paused
        (9, segment(7, 0), True),
        (10, Lease(111, [0, 1]), None),  # a repeat that was long on its way
        (11, segment(1, 0), False),  # it revives none of the old segments
        (12, segment(7, 1), False),
    ]:
        if isinstance(entry, Lease):
            ledger.claim(entry, offset)
        else:
            assert (ledger.count(entry, offset) is not None) == counts, f"at {offset}"
    assert (ledger.sequence(1), ledger.sequence(7)) == (2, 1)
    assert [msgspec.json.decode(value)["cases"] for _, value in ledger.minutes.records()] == [3]


def test_a_segment_in_pieces_counts_with_its_last_also_across_a_snapshot():
    ledger = CommitState(ORIGIN, 1)
    ledger.claim(Lease(111, [0]), 1)
    assert ledger.count(Commit(1, 0, BODY[:9], None), 2) is None
    assert not ledger.offsets
    ledger = msgspec.msgpack.decode(msgspec.msgpack.encode(ledger), type=CommitState)
    assert unpack_batch(ledger.count(Commit(1, 1, BODY[9:], Progress({0: 5}, {})), 3)) == b"lesson"
    assert ledger.offsets == {0: 5}


def test_ingest_resumes_from_the_mark_of_the_slowest_partition():
    ledger = CommitState(ORIGIN, 1)
    ledger.claim(Lease(111, [0, 1]), 1)
    ledger.count(segment(1, 0, {0: {"a": 50}}), 2)
    assert ledger.lowest_mark("a") == 0
    ledger.count(segment(1, 1, {1: {"a": 30, "b": 4}}), 3)
    assert (ledger.lowest_mark("a"), ledger.lowest_mark("b")) == (30, 0)


def test_a_repeated_change_cannot_undo_a_withdrawal():
    ledger = CommitState(ORIGIN, 1)
    listed, withdrawn = (ArticleRecord("daily", "a", recommendable=truth) for truth in (True, False))
    assert ledger.change(Changes("s", [(0, 5, listed), (1, 5, withdrawn)], 2)) == [listed, withdrawn]
    assert ledger.change(Changes("s", [(0, 5, listed)], 1)) == []
    assert ledger.change(Changes("s", [(1, 5, withdrawn), (2, 4, listed)], 3)) == [listed]


def test_only_a_later_change_in_another_partition_undoes_a_withdrawal():
    ledger = CommitState(ORIGIN, 1)
    listed = ArticleRecord("daily", "a", title="Storm", recommendable=True)
    ledger.change(Changes("s", [(0, 1_005, ArticleRecord("daily", "a", recommendable=False))], 1))
    ledger = msgspec.msgpack.decode(msgspec.msgpack.encode(ledger), type=CommitState)
    assert ledger.change(Changes("t", [(0, 1_000, listed)], 1)) == [ArticleRecord("daily", "a", title="Storm")]
    assert ledger.change(Changes("t", [(1, 1_010, listed)], 2)) == [listed]


@pytest.mark.parametrize(
    ("now_ms", "grown", "due"), [(1_999, 500, False), (2_000, 0, True), (1_000, 101, False), (1_000, 501, True)]
)
def test_a_snapshot_is_due_in_time_or_when_the_log_outgrows_the_state(now_ms, grown, due):
    ledger = CommitState(ORIGIN, 1)
    ledger.note_snapshot(Manifest(1, 1, 2, size=500, at_ms=1_000, ahead={}, warm=False))
    ledger.bytes_since_snapshot = grown
    assert ledger.snapshot_due(now_ms, every_ms=1_000, min_bytes=100) == due


def test_a_newer_format_is_refused_even_where_it_would_parse():
    with pytest.raises(UserError, match="Upgrade nextread"):
        decode(bytes([FORMAT + 1]) + encode(ORIGIN)[1:])


@pytest.mark.parametrize(
    "value", [None, b"", b"\x01", b'{"site": "daily"}', b"\x01\x93junk", b"\x08\x96\x01", "é".encode()]
)
def test_records_that_are_not_ours_are_told_apart(value):
    assert decode(value) is None
    assert describe(value)["record"] == "foreign"


def test_a_description_is_json_and_hides_the_key():
    assert "271828" not in str(describe(encode(ORIGIN)))
    shown = msgspec.json.decode(msgspec.json.encode(describe(encode(segment(1, 0, {0: {"a": 5}})))))
    assert (shown["piece"], shown["progress"]["marks"]) == (f"{len(BODY)} bytes", {"0": {"a": 5}})
