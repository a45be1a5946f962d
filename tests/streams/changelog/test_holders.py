"""Who is to hold which readers, who gets which partition, and how far the changelog may be trimmed."""

import random
from collections import Counter
from math import ceil

import pytest

from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.holders import Holders
from nextread.streams.changelog.placement import plan
from nextread.streams.records import Holder, Manifest, Origin, Plan


def manifest(position, partition=None, **fields):
    return Manifest(position, position, 1, 100, 0, {}, False, partition=partition, **fields)


def holders_with(shares, partitions):
    holders = Holders(snapshots={partition: manifest(1, partition) for partition in range(partitions)})
    holders.take(Plan(shares))
    for worker, share in shares.items():
        holders.take(Holder(worker, "", share))
    return holders


@pytest.mark.parametrize(("workers", "partitions"), [(1, 4), (3, 4), (4, 4), (6, 4), (5, 16)])
def test_by_default_partitions_go_round_the_workers(workers, partitions):
    names = [f"w{number}" for number in range(workers)]
    assert Holders().assign(names, partitions) == {
        name: list(range(turn, partitions, workers)) for turn, name in enumerate(names)
    }


@pytest.mark.parametrize(("partitions", "copies"), [(4, 2), (16, 2), (7, 3), (12, 1), (64, 2)])
def test_as_workers_come_and_go_shares_stay_even_and_a_holder_takes_over(partitions, copies):
    chance, shares, workers = random.Random(partitions), {}, ["w00"]
    for number in range(1, 60):
        if len(workers) < 2 or (len(workers) < 9 and chance.random() < 0.6):
            workers.append(f"w{number:02}")
        else:
            workers.remove(chance.choice(workers))
        at_once = holders_with(shares, partitions).assign(workers, partitions)
        assert sorted(each for share in at_once.values() for each in share) == list(range(partitions))
        if shares and copies > 1:
            assert all(set(share) <= set(shares.get(worker, ())) for worker, share in at_once.items())

        before, shares = shares, plan(shares, at_once, partitions, copies)
        wanted = min(copies, len(workers))
        assert Counter(each for share in shares.values() for each in share) == dict.fromkeys(range(partitions), wanted)
        most = ceil(partitions * wanted / len(workers))
        assert {len(share) for share in shares.values()} <= {most, most - 1}
        fills = sum(len(set(share) - set(before.get(worker, ()))) for worker, share in shares.items())
        assert not before or fills <= 1.5 * most * (len(workers) + 1) / len(workers) + len(workers) * (copies == 1)

        settled = holders_with(shares, partitions).assign(workers, partitions)
        assert all(set(share) <= set(shares[worker]) for worker, share in settled.items())
        assert max(map(len, settled.values())) <= ceil(partitions / len(workers)) + 1


def test_a_partition_stays_with_its_holder_until_the_planned_one_has_filled_it():
    holders = holders_with({"old": [0, 1]}, 2)
    holders.take(Plan({"old": [0], "young": [1]}))
    assert (holders.assign(["old", "young"], 2), holders.are_in_place(1)) == ({"old": [0, 1], "young": []}, False)
    holders.take(Holder("young", "", [1]))
    assert (holders.assign(["old", "young"], 2), holders.are_in_place(1)) == ({"old": [0], "young": [1]}, True)
    holders.take(Plan({"young": [0, 1]}))
    assert list(holders.announced) == ["young"]


def test_the_changelog_is_needed_from_its_oldest_manifest_and_a_late_one_does_not_count():
    state = CommitState(Origin(1, 2, partitions=2, at_ms=0), 1)
    for entry, needed in [
        (manifest(10, 0), 0),
        (manifest(20), 10),
        (manifest(30), 10),
        (manifest(40, 0), 30),
        (manifest(25, 1), 30),  # begun before the last trim
        (manifest(35, 0), 30),  # older than the one that stands
        (manifest(50), 40),
    ]:
        state.note_snapshot(entry)
        assert state.first_needed() == needed
    assert state.holders.snapshots == {0: manifest(40, 0)}


def test_partitions_are_saved_apart_once_there_are_views_and_then_left_out_of_the_shared_snapshot():
    state = CommitState(Origin(1, 2, partitions=2, at_ms=0), 1)
    assert not state.partition_snapshot_due(0, 0, 1_000, 50)
    state.has_views = True
    for partition in (0, 1):
        assert not state.snapshot_due(0, 1_000, 50)
        assert state.partition_snapshot_due(partition, 0, 1_000, 50)
        state.note_snapshot(manifest(5, partition, covers_bytes=0))
    assert state.snapshot_due(0, 1_000, 50)
    for grown, is_due in ((150, False), (51, True)):  # by the size of all partitions, whatever the shared snapshot does
        state.bytes_since_snapshot += grown
        state.note_snapshot(manifest(6, left_out=2))
        assert not state.snapshot_due(0, 1_000, 50)
        assert state.partition_snapshot_due(0, 0, 1_000, 50) == is_due
    assert state.partition_snapshot_due(0, 1_000, 1_000, 10**9)
