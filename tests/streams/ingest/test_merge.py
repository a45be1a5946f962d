import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from nextread.events.clocks import AHEAD_OF_PARTITION, AHEAD_OF_RECORD, HOLD_MS, KEPT, STAMP, WITNESSES
from nextread.events.views import Views
from nextread.streams.ingest.merge import Merge

NOW, PAST = 1_800_000_000_000, 1_500_000_000_000
YEAR_9999 = 253_402_300_000_000
CAUGHT_UP = np.zeros(1, bool)


def add(merge, times, *, lane=0, first=0, record_ms=NOW, sites=None):
    views = Views.of([{"ts": ts, "site": sites[at] if sites else "daily"} for at, ts in enumerate(times)])
    stamps = np.zeros(len(times), STAMP)
    stamps["source"], stamps["offset"] = lane, np.arange(len(times)) + first
    stamps["record_ms"], stamps["arrived_ms"] = record_ms, NOW
    merge.add(views, stamps)


def corrected(times, **options):
    add(merge := Merge(), times, **options)
    views, stamps = merge.take(CAUGHT_UP, NOW + HOLD_MS)
    return views.rows["ts"].tolist(), stamps["state"].tolist()


def merge_in_chunks(lanes, sizes):
    """Merge a backlog that comes in chunks of any size, and return (lane, offset, time) in the order of release."""
    merge, read, released = Merge(), [0] * len(lanes), []
    for turn in range(10_000):
        lane = turn % len(lanes)
        chunk = lanes[lane][read[lane] : read[lane] + sizes[turn % len(sizes)]]
        add(merge, chunk, lane=lane, first=read[lane])
        read[lane] += len(chunk)
        behind = np.array([at < len(times) for at, times in zip(read, lanes, strict=True)])
        views, stamps = merge.take(behind, NOW + HOLD_MS)
        released += zip(stamps["source"].tolist(), stamps["offset"].tolist(), views.rows["ts"].tolist(), strict=True)
        if not behind.any():
            assert not len(merge)
            return released


chunk_sizes = st.lists(st.integers(1, 15), min_size=1, max_size=5)


@given(st.lists(st.lists(st.integers(0, 9 * HOUR_MS), max_size=30), min_size=1, max_size=4), chunk_sizes)
def test_sorted_partitions_come_out_sorted_and_unchanged_however_slow_the_site(lanes, sizes):
    lanes = [sorted(PAST + ts for ts in times) for times in lanes]
    assert [ts for _, _, ts in merge_in_chunks(lanes, sizes)] == sorted(ts for times in lanes for ts in times)


@given(st.lists(st.lists(st.integers(PAST, NOW + DAY_MS), max_size=30), min_size=1, max_size=4), chunk_sizes)
def test_no_partition_is_reordered_and_no_view_lost_whatever_the_times(lanes, sizes):
    released = merge_in_chunks(lanes, sizes)
    for lane, times in enumerate(lanes):
        assert [offset for own, offset, _ in released if own == lane] == list(range(len(times)))


def test_only_a_partition_that_is_behind_holds_the_others_back():
    add(merge := Merge(), [NOW - 2, NOW - 1])
    assert len(merge.take(np.array([False, True]), NOW)[0]) == 0
    assert merge.first_offsets() == {0: 0}
    assert len(merge.take(np.array([False, False]), NOW)[0]) == 2


def test_a_time_more_than_a_minute_ahead_of_its_record_takes_the_records():
    times = [NOW + MINUTE_MS, NOW + MINUTE_MS + 1, NOW + 14 * HOUR_MS, YEAR_9999]
    assert corrected(times) == ([NOW + MINUTE_MS, NOW, NOW, NOW], [KEPT, *[AHEAD_OF_RECORD] * 3])


@pytest.mark.parametrize("stray", [PAST + 14 * HOUR_MS, NOW, NOW + 14 * HOUR_MS, YEAR_9999])
@pytest.mark.parametrize("run", [1, 3])
@pytest.mark.parametrize("place", [0, 10])
def test_strays_in_an_old_log_take_the_time_so_far(stray, run, place):
    times = [PAST + step * SECOND_MS for step in range(30)]
    got, states = corrected([*times[:place], *[stray] * run, *times[place:]])
    assert got == [*times[:place], *[times[max(place - 1, 0)]] * run, *times[place:]]
    assert states.count(AHEAD_OF_PARTITION) == run


def test_a_stray_at_the_end_waits_for_what_follows():
    add(merge := Merge(), [PAST + step for step in range(20)] + [PAST + 14 * HOUR_MS])
    assert len(merge.take(CAUGHT_UP, NOW)[0]) == 20
    add(merge, [PAST + 20] * WITNESSES, first=21)
    assert merge.take(CAUGHT_UP, NOW)[0].rows["ts"].tolist() == [PAST + 19, *[PAST + 20] * WITNESSES]


@pytest.mark.parametrize("run", [1, 3])
def test_a_clock_known_to_be_wrong_needs_no_witnesses(run):
    assert corrected([PAST, PAST + 1, *[YEAR_9999] * run])[0] == [PAST, *[PAST + 1] * (run + 1)]


def test_the_first_view_after_a_night_on_a_live_site_does_not_wait():
    add(merge := Merge(), [NOW - 8 * HOUR_MS] * 20, record_ms=NOW - 8 * HOUR_MS)
    add(merge, [NOW], first=20)
    assert merge.take(CAUGHT_UP, NOW)[0].rows["ts"].tolist()[-1] == NOW


@pytest.mark.parametrize("late_ms", [20 * MINUTE_MS, 3 * DAY_MS])
def test_late_views_do_not_drag_back_a_view_that_is_on_time(late_ms):
    times = [*[NOW - 8 * HOUR_MS] * 9, NOW, *[NOW - late_ms] * 12]
    assert corrected(times, record_ms=np.array([*times[:9], *[NOW] * 13]))[0] == times


def test_a_live_site_keeps_its_times_amid_another_sites_old_log():
    sites = ["live" if step % 7 == 0 else "old" for step in range(60)]
    times = [(NOW - 100 if site == "live" else PAST) + step for step, site in enumerate(sites)]
    assert corrected(times, sites=sites)[0] == times
