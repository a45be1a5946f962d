"""`similar`, and through it the text index."""

from collections import Counter

import numpy as np
import pytest

from nextread.config.limits import Limits
from nextread.config.sites import Site
from nextread.durations import MINUTE_MS
from nextread.engine import backlist
from nextread.engine.requests import Request
from nextread.events.articles import ArticleRecord
from nextread.store.text_index import NEWEST
from tests.support.engines import START_MS, batch, engine_for, scores, view

WORDS = [f"w{number}" for number in range(10, 70)]  # so short that each is one term


def story(name, title, minute=-1, site="default", **fields):
    return ArticleRecord(site, name, title=title, published=START_MS + minute * MINUTE_MS, **fields)


def engine_with(records, **settings):
    engine = engine_for("similar", wall_clock=lambda: START_MS, **settings)
    engine.update_articles(records)
    return engine


def random_story(random, name):
    words = {WORDS[min(rank, len(WORDS)) - 1] for rank in random.zipf(1.2, 5)}
    return story(name, " ".join(sorted(words)), minute=-int(random.integers(1, 200)))


def test_scores_are_the_cosines_of_tf_idf_vectors():
    random = np.random.default_rng(0)
    stories = [random_story(random, f"a{at}") for at in range(NEWEST)]
    frequencies = Counter(word for each in stories for word in each.title.split())
    weights = np.array([np.log2(1 + len(stories) / frequencies.get(word, 1)) for word in WORDS])
    vectors = weights * [[word in each.title.split() for word in WORDS] for each in stories]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    engine = engine_with(stories, site=Site(one_per_story=False))
    for one, cosines in zip(stories, vectors @ vectors.T, strict=True):
        found = scores(engine, article=one.article)
        for other, cosine in zip(stories, cosines, strict=True):
            if other is not one and not 0 < cosine < 0.08:  # those are near the least that is listed
                assert found.get(other.article, 0) == pytest.approx(cosine, abs=0.03)  # the logarithm is rough


@pytest.mark.parametrize("seed", range(3))
def test_lists_depend_on_the_catalogue_and_not_on_how_it_came_about(seed):
    random = np.random.default_rng(seed)
    engine = engine_with([])
    latest = {}
    for _ in range(12):
        changes = [random_story(random, f"a{at}") for at in random.integers(400, size=150)]
        latest |= {each.article: each for each in changes}
        newest = sorted(latest.values(), key=lambda each: -each.published)[: random.integers(120)]
        emptied = [story(each.article, None, minute=-300) for each in newest]
        latest |= {each.article: each for each in emptied}
        for records in (changes, emptied):
            engine.update_articles(records)
            engine.tidy()
    direct = engine_with(sorted(latest.values(), key=lambda each: each.article))
    restored = engine_with([])
    restored.restore(engine.snapshot())
    expected = [scores(direct, article=name, n=100) for name in latest]
    assert sum(map(len, expected)) > 1000
    for each in (engine, restored):
        assert [scores(each, article=name, n=100) for name in latest] == expected


def test_a_term_finds_its_newest_articles_even_after_those_lose_it():
    storms = [story(f"s{age}", "storm", minute=-age) for age in range(1, 100)]
    engine = engine_with([*storms, *(story(f"f{at}", "filler") for at in range(900))])
    assert set(scores(engine, article="s99")) == {f"s{age}" for age in range(1, 1 + NEWEST)}
    engine.update_articles([story(f"s{age}", "calm", minute=-age) for age in range(1, 50)])
    assert set(scores(engine, article="s99")) == {f"s{age}" for age in range(50, 50 + NEWEST)}


@pytest.mark.parametrize("fields", [{"tags": ("Harbour",)}, {"description": "The harbour is closed."}])
def test_tags_and_descriptions_count_like_titles(fields):
    engine = engine_with([story("a", "Harbour floods"), story("b", "Ferries stop", **fields), story("c", "Derby")])
    [first, *_] = engine.recommend(Request(article="a", explain=True)).items
    assert (first.article, first.reason) == ("b", "on the same subject")
    assert list(scores(engine, article="a")) == ["b"]


def test_texts_of_the_future_and_of_other_sites_change_nothing():
    now = [story("a", "Storm hits coast"), story("b", "Storm closes port")]
    later = [story(f"l{at}", "Storm is over", minute=10) for at in range(40)]
    elsewhere = [story(f"e{at}", "Storm abroad", site="other") for at in range(40)]
    engine = engine_for("similar")
    engine.update_articles([*now, *later, *elsewhere])
    engine.process(batch([view(0, "ann", "a"), view(0, "bob", "e1", site="other")]))
    assert scores(engine, article="a") == scores(engine_with(now), article="a") != {}
    engine.process(batch([view(10, "cy", "a")]))
    assert "l1" in scores(engine, article="a")


@pytest.mark.parametrize("dated", [True, False])
def test_an_old_story_that_nobody_reads_is_found_through_clear_outs_and_a_restart(dated):
    year = -365 * 24 * 60
    old = [story("a", "Storm hits coast", year), story("b", "Storm closes port", year)]
    old = old if dated else [ArticleRecord("default", each.article, title=each.title) for each in old]
    engine = engine_with([*old, *(story(f"f{at}", "filler", year + 1) for at in range(300))])
    assert list(scores(engine, article="a")) == ["b"]
    for start in range(0, 900, 300):
        engine.process(batch([view(-1, "ann", f"v{start + at}") for at in range(300)]))
    engine.tidy()
    restored = engine_with([])
    restored.restore(engine.snapshot())
    assert list(scores(engine, article="a")) == list(scores(restored, article="a")) == ["b"]
    assert not engine._index.clear_outs


def test_of_a_large_archive_the_newest_stories_are_found(monkeypatch):
    monkeypatch.setattr(backlist, "ARCHIVE_SIZE", 300)
    engine = engine_with([story(f"s{age}", f"{age // 2:04}", -10_000 - age) for age in range(400)])
    assert list(scores(engine, article="s298")) == ["s299"]
    assert not engine.knows("default", "s300")
    engine.update_articles([story("new", "Derby")])
    assert scores(engine, article="new") == {}
    assert set(engine._backlist.archive._of_site["default"].published) == {"new", *(f"s{age}" for age in range(299))}


def test_an_import_in_order_of_time_enters_the_index_only_at_its_end(monkeypatch):
    monkeypatch.setattr(backlist, "ARCHIVE_SIZE", 300)
    monkeypatch.setattr(backlist, "POOL_SIZE", 10)
    now_ms = START_MS
    engine = engine_for("similar", wall_clock=lambda: now_ms)
    for start in range(0, 3000, 300):
        engine.update_articles([story(f"s{at}", f"{at // 2:04}", at - 10_000) for at in range(start, start + 300)])
        scores(engine, article="s0")
    now_ms += MINUTE_MS
    assert list(scores(engine, article="s2700")) == ["s2701"]
    assert engine.sizes()["articles"] < 700


def test_evicted_articles_leave_the_index():
    engine = engine_for("similar", limits=Limits(articles=100))
    for minute in range(0, 2000, 50):
        names = range(minute, minute + 50)
        engine.update_articles([ArticleRecord("default", f"a{at}", title=f"{at:04} {at // 2:04}x") for at in names])
        engine.process(batch([view(at, "", f"a{at}") for at in names]))
    engine.tidy()
    index = engine._state.counts.texts
    assert 50 <= index.sites["articles"].sum() <= 100
    assert len(index.vocabulary.slots) <= 300
    assert list(scores(engine, article="a1999")) == ["a1998"]
