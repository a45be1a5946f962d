"""Lists are short only where too few articles may be listed."""

import pytest

from nextread.config.sites import Placement, Site
from nextread.durations import DAY_MS, HOUR_MS
from nextread.engine.backlist import POOL_SIZE
from nextread.events.articles import ArticleRecord
from nextread.models.registry import model_classes
from tests.support.engines import START_MS, engine_for, items, lists, view

SPORT = {"placements": {"sport": Placement(tags=("sport",))}}


def record(article, **fields):
    return ArticleRecord("default", article, **fields)


def archive(count):
    """`a0` is the newest."""
    return [record(f"a{at}", published=START_MS - 3 * DAY_MS - at) for at in range(count)]


@pytest.mark.parametrize("wall_clock", [None, lambda: START_MS])
@pytest.mark.parametrize("model", sorted(model_classes()))
def test_the_first_list_holds_the_catalogue_whatever_its_age(model, wall_clock):
    engine = engine_for(model, wall_clock=wall_clock, site=Site(exclude_tags=("ad",)))
    barred = [record("ad", tags=("ad",)), record("soon", published=START_MS + 1), record("over", expires=START_MS)]
    engine.update_articles([*archive(3), record("undated", title="A"), record("new", published=START_MS - 1), *barred])
    assert lists(engine, [view(0, "ann", "a0")])[0]["items"] == ["new", "a1", "a2", "undated"]


def test_a_placement_finds_its_one_old_story_in_a_large_archive_also_after_a_restore():
    engine, restored = (engine_for(wall_clock=lambda: START_MS, **SPORT) for _ in range(2))
    engine.update_articles([record("derby", tags=("Sport",), published=START_MS - 5 * DAY_MS), *archive(20_000)])
    restored.restore(engine.snapshot())
    for each in (engine, restored):
        assert items(each, placement="sport") == ["derby"]
        assert each.sizes()["articles"] == POOL_SIZE + 1


@pytest.mark.parametrize("change", [{"recommendable": False}, {"expires": START_MS + HOUR_MS}])
def test_older_articles_move_up_when_the_newest_go(change):
    now_ms = START_MS
    engine = engine_for(wall_clock=lambda: now_ms)
    engine.update_articles(archive(1_000))
    assert items(engine, n=2) == ["a0", "a1"]
    engine.update_articles([record(f"a{at}", **change) for at in range(500)])
    items(engine)
    now_ms += 2 * HOUR_MS
    assert items(engine, n=2) == ["a500", "a501"]


def test_an_embargoed_article_is_listed_from_its_time_on_and_stays_when_it_is_old():
    now_ms = START_MS
    engine = engine_for(wall_clock=lambda: now_ms)
    engine.update_articles([record("a", published=START_MS + HOUR_MS)])
    assert items(engine) == []
    now_ms += 5 * DAY_MS
    engine.update_articles([record("b", published=now_ms - 1)])
    assert items(engine) == ["b", "a"]
