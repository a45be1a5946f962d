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
BODY = bytes(pack_body([Score("daily", "blend", "default", 7, [1, 0, 0, 0, 0, 5])], b"batch", []))


def commit(lease, sequence, source_offsets=None):
    return Commit(lease, sequence, BODY, Progress({0: sequence + 1}, source_offsets or {}))


def test_a_commit_counts_only_under_the_latest_claim_and_in_sequence():
    state = CommitState(ORIGIN, 1)
    for offset, entry, counts in [
        (1, Lease(111, [0, 1]), None),
        (2, commit(1, 0), True),
        (3, commit(1, 0), False),  # written twice
        (4, commit(1, 2), False),  # out of turn
        (5, Lease(111, [0, 1]), None),  # written twice
        (6, commit(1, 1), True),
        (7, Lease(222, [1]), None),
        (8, commit(1, 2), False),  # from a worker that was paused
        (9, commit(7, 0), True),
        (10, Lease(111, [0, 1]), None),  # a repeat that was long on its way
        (11, commit(1, 0), False),  # it revives none of the old commits
        (12, commit(7, 1), False),
    ]:
        if isinstance(entry, Lease):
            state.grant(entry, offset)
        else:
            assert (state.count(entry, offset) is not None) == counts, f"at {offset}"
    assert (state.sequence(1), state.sequence(7)) == (2, 1)
    assert [msgspec.json.decode(value)["cases"] for _, value in state.minutes.records()] == [3]


def test_a_commit_in_pieces_counts_with_its_last_also_across_a_snapshot():
    state = CommitState(ORIGIN, 1)
    state.grant(Lease(111, [0]), 1)
    assert state.count(Commit(1, 0, BODY[:9], None), 2) is None
    assert not state.offsets
    state = msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=CommitState)
    assert unpack_batch(state.count(Commit(1, 1, BODY[9:], Progress({0: 5}, {})), 3)) == b"batch"
    assert state.offsets == {0: 5}


def test_ingest_resumes_from_the_mark_of_the_slowest_partition():
    state = CommitState(ORIGIN, 1)
    state.grant(Lease(111, [0, 1]), 1)
    state.count(commit(1, 0, {0: {"a": 50}}), 2)
    assert state.counted_below("a") == 0
    state.count(commit(1, 1, {1: {"a": 30, "b": 4}}), 3)
    assert (state.counted_below("a"), state.counted_below("b")) == (30, 0)


def test_a_repeated_change_cannot_undo_a_withdrawal():
    state = CommitState(ORIGIN, 1)
    listed, withdrawn = (ArticleRecord("daily", "a", recommendable=truth) for truth in (True, False))
    assert state.change(Changes("s", [(0, 5, listed), (1, 5, withdrawn)], 2)) == [listed, withdrawn]
    assert state.change(Changes("s", [(0, 5, listed)], 1)) == []
    assert state.change(Changes("s", [(1, 5, withdrawn), (2, 4, listed)], 3)) == [listed]


def test_only_a_later_change_in_another_partition_undoes_a_withdrawal():
    state = CommitState(ORIGIN, 1)
    listed = ArticleRecord("daily", "a", title="Storm", recommendable=True)
    state.change(Changes("s", [(0, 1_005, ArticleRecord("daily", "a", recommendable=False))], 1))
    state = msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=CommitState)
    assert state.change(Changes("t", [(0, 1_000, listed)], 1)) == [ArticleRecord("daily", "a", title="Storm")]
    assert state.change(Changes("t", [(1, 1_010, listed)], 2)) == [listed]


@pytest.mark.parametrize(
    ("now_ms", "grown", "due"), [(1_999, 500, False), (2_000, 0, True), (1_000, 101, False), (1_000, 501, True)]
)
def test_a_snapshot_is_due_in_time_or_when_the_log_outgrows_the_state(now_ms, grown, due):
    state = CommitState(ORIGIN, 1)
    state.note_snapshot(Manifest(1, 1, 2, size=500, at_ms=1_000, ahead={}, warm=False))
    state.bytes_since_snapshot = grown
    assert state.snapshot_due(now_ms, every_ms=1_000, min_bytes=100) == due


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
    shown = msgspec.json.decode(msgspec.json.encode(describe(encode(commit(1, 0, {0: {"a": 5}})))))
    assert (shown["piece"], shown["progress"]["marks"]) == (f"{len(BODY)} bytes", {"0": {"a": 5}})


def test_what_was_committed_while_a_snapshot_was_written_counts_towards_the_next():
    state = CommitState(ORIGIN, 1, bytes_since_snapshot=900)
    state.note_snapshot(Manifest(1, 1, 2, size=500, at_ms=1_000, ahead={}, warm=False, covers_bytes=300))
    assert state.snapshot_due(1_001, every_ms=1_000, min_bytes=100)
