"""A reader's choices hold by their times, whatever the order in which they arrive."""

from itertools import permutations

import numpy as np
import pytest

from nextread.config.sites import Site
from nextread.events.clocks import STAMP
from nextread.events.kinds import Kind
from nextread.streams.ingest.merge import Merge
from tests.support.engines import START_MS, batch, engine_for, view


def remembered(engine, views):
    return (engine.process(views).views.rows["reader_key"] > 0).tolist()


@pytest.mark.parametrize("require_consent", [False, True])
@pytest.mark.parametrize(
    ("notices", "expected"),  # of views at the minutes 7 and 20
    [
        ([(5, Kind.REFUSE), (10, Kind.ALLOW)], [False, True]),
        ([(5, Kind.ALLOW), (10, Kind.REFUSE)], [False, False]),
        ([(5, Kind.ALLOW), (5, Kind.REFUSE)], [False, False]),
        ([(1, Kind.ALLOW), (2, Kind.REFUSE), (3, Kind.ALLOW)], [True, True]),
    ],
)
def test_the_order_of_arrival_decides_nothing(notices, expected, require_consent):
    for order in permutations(notices):
        engine = engine_for(site=Site(require_consent=require_consent))
        engine.process(batch([view(minute, "ann", "", kind=kind) for minute, kind in order]))
        assert remembered(engine, batch([view(7, "ann", "a"), view(20, "ann", "b")])) == expected, order


def test_a_consent_does_not_cover_an_earlier_view_that_arrives_later():
    engine = engine_for(site=Site(require_consent=True))
    engine.process(batch([view(10, "ann", "", kind=Kind.ALLOW)]))
    assert remembered(engine, batch([view(7, "ann", "a"), view(10, "ann", "b")])) == [False, True]


@pytest.mark.parametrize(
    ("record_s", "ts_s", "expected"), [(-1, 50, False), (0, 60, False), (2, 1, True), (70, 90, True)]
)
def test_an_erasure_covers_a_waiting_view_whose_clock_is_ahead(record_s, ts_s, expected):
    merge = Merge()
    stamps = np.zeros(1, STAMP)
    stamps["record_ms"] = START_MS + 1000 * record_s
    merge.add(batch([view(ts_s / 60, "ann", "a")]), stamps)
    engine = engine_for()
    engine.process(batch([view(0, "ann", "", kind=Kind.FORGET, site="")]))
    views, _ = merge.take(np.zeros(1, np.bool_), START_MS)
    assert remembered(engine, views) == [expected]
    assert engine.sizes()["readers"] == expected
