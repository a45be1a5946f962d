"""What `blend` makes of titles."""

import numpy as np
import pytest

from nextread.durations import MINUTE_MS
from nextread.engine.requests import Request
from nextread.events.articles import ArticleRecord
from tests.models.test_blend import hit_rates
from tests.models.test_blend_weights import RELEASED
from tests.support.engines import START_MS, batch, engine_for, items, traffic, view, visits

VIEWS = traffic(0, 2000)
NOW_MS = START_MS + 241 * MINUTE_MS
STORMS = {
    "a17": "Storm Ida floods the harbour district",
    "a31": "Ferries cancelled as storm Ida nears the harbour",
    "a44": "What the floods after storm Ida will cost",
}


def words(random, count):
    return " ".join("".join(random.choice(list("bcdfghklmnprstvz"), 6)) for _ in range(count))


def titled(engine):
    random = np.random.default_rng(0)
    titles = {f"a{at}": f"The {words(random, 6)}" for at in range(50)} | STORMS
    engine.update_articles([ArticleRecord("default", name, title=title) for name, title in titles.items()])


@pytest.mark.parametrize("past", ["untrained", "released weights", "trained without titles", "trained with titles"])
def test_a_new_story_with_no_view_leads_to_its_subject_and_is_listed_under_it(past):
    engine = engine_for("blend", wall_clock=lambda: NOW_MS)
    if past == "trained with titles":
        titled(engine)
    (engine.process if past.startswith("trained") else engine.learn)(batch(VIEWS))
    if past == "released weights":
        engine.load_weights(RELEASED["weights"])
    titled(engine)
    title = "Harbour reopens after storm Ida and the floods"
    engine.update_articles([ArticleRecord("default", "new", title=title, published=NOW_MS - MINUTE_MS)])
    leading = engine.recommend(Request(article="new", explain=True)).items[:3]
    assert {item.article: item.reason for item in leading} == dict.fromkeys(STORMS, "on the same subject")
    for related in STORMS:
        assert "new" in items(engine, article=related)
    assert "new" not in items(engine, article="a1")


@pytest.mark.parametrize("pause", [0.5, 45], ids=["session", "history"])
def test_it_follows_the_subject_of_what_the_reader_read_before_this_page(pause):
    """Each reader reads a story, the front page, and the story's sequel, which only one other view has had."""
    random = np.random.default_rng(0)
    records = []
    articles = []
    for reader in range(1200):
        subject = words(random, 3)
        minute = 2 * reader
        articles += [ArticleRecord("default", f"{part}{reader}", title=f"{subject} {part}") for part in "ab"]
        records += [view(minute - random.uniform(1, 200), "", f"b{reader}"), view(minute, f"r{reader}", f"a{reader}")]
        records += visits(minute + pause, **{f"r{reader}": ["home", f"b{reader}"]})
    records.sort(key=lambda record: record["ts"])
    engine = engine_for("blend")
    engine.update_articles(articles)
    [with_titles] = hit_rates(engine, records, 2, start=3000)
    [without] = hit_rates(engine_for("blend"), records, 2, start=3000)
    assert with_titles > 0.9 > 0.6 > without
