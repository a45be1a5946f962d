import pytest

from nextread.engine.requests import Request
from tests.support.engines import batch, engine_for, view, visits

DAY = 24 * 60


@pytest.mark.parametrize("step_days", [5, 11, 100, 359, 371, 383, 1000])
def test_a_lane_for_thin_traffic_keeps_what_is_older_than_its_window(step_days):
    engine = engine_for("blend")
    later = [view(day * DAY, "", f"other{day}") for day in range(step_days, 1200, step_days)]
    for records in (visits(0, ann="ab", bob="ab"), *([each] for each in later)):
        engine.process(batch(records))
    restored = engine_for("blend")
    restored.restore(engine.snapshot())
    assert restored.digest() == engine.digest()
    assert restored.digest()["views over 365d: total"] == 4 + len(later)
    [first, *_] = restored.recommend(Request(article="a", explain=True)).items
    assert (first.article, first.reason) == ("b", "2 readers went on to this from 'a' so far")


def test_it_lets_go_of_that_once_later_counts_are_enough():
    engine = engine_for("blend")
    lanes = next(table.lanes for table in engine._state.counts.tables.values() if table.lanes["enough"].any())
    lanes["enough"][lanes["enough"] > 0] = 10
    for day, count, total in [(0, 3, 3), (500, 9, 12), (600, 1, 13), (700, 1, 11)]:
        engine.learn(batch([view(day * DAY, "", "a")] * count))
        assert engine.digest()["views over 365d: total"] == total, day
