"""A view's article is the right one, whatever the engine remembers of earlier views with the same text."""

import numpy as np
import pytest

from nextread.config.limits import Limits
from nextread.events.articles import ArticleRecord
from tests.support.engines import batch, engine_for, lists, view

PAGE = "daily.example/storm"


def articles(engine, records):
    return [(each["site"], each["after"]) for each in lists(engine, records)]


def test_an_id_that_becomes_an_alias_counts_as_its_article_from_then_on():
    engine = engine_for()
    assert articles(engine, [view(0, "", PAGE)] * 2) == [("default", PAGE)] * 2
    for minute, article in enumerate(("storm", "storm-updated"), 1):
        engine.update_articles([ArticleRecord("default", article, url=f"https://{PAGE}")])
        assert articles(engine, [view(minute, "", PAGE)]) == [("default", article)]


def test_ids_keep_their_own_articles_while_numbers_are_used_again():
    engine = engine_for(limits=Limits(articles=20))
    for minute in range(40):
        records = [view(minute, "", f"a{(7 * minute + at) % 60}", site=site) for at in range(8) for site in "xy"]
        assert articles(engine, records) == [(each["site"], each["article"]) for each in records]
    assert engine.sizes()["evicted_articles"] > 100


def test_texts_that_run_together_alike_stay_apart():
    engine = engine_for("most-read")
    for _ in range(2):
        engine.process(batch([view(0, "", "bc", site="a"), view(0, "", "c", site="ab"), view(0, "", "\0c", site="ab")]))
    assert [engine.most_read(site, 5) for site in ("a", "ab")] == [[("bc", 2)], [("\0c", 2), ("c", 2)]]


@pytest.mark.parametrize("part", [slice(1, 3), np.arange(1, 3), np.arange(4) > 1])
def test_resolving_aliases_in_a_part_of_a_batch_leaves_the_whole_as_it_was(part):
    engine, whole = engine_for(), batch([view(0, "", PAGE)] * 4)
    engine.update_articles([ArticleRecord("default", "storm", url=f"https://{PAGE}")])
    assert engine.process(whole.take(part)).views.column("article") == ["storm"] * 2
    assert whole.rows["article"].max() < len(whole.texts)
    assert whole.column("article") == [PAGE] * 4
