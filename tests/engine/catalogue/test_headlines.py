from random import Random

import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.catalogue import Catalogue, Sighting, headlines
from nextread.engine.catalogue.site import SiteCatalogue
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord


def found(catalogue, words, most=20, site="daily"):
    search = catalogue.headlines(site).search(words, most)
    while search.step():
        pass
    return search.found


def catalogue_of(**titles):
    catalogue = Catalogue(Settings())
    for article, title in titles.items():
        catalogue.update(ArticleRecord("daily", article, title=title))
    return catalogue


@pytest.mark.parametrize(
    ("title", "words", "is_found"),
    [
        ("Storm hits coast", "COAST sto", True),
        ("Storm hits coast", "storm flood", False),
        ("New museum opens", "us", False),
        ("Britain\N{RIGHT SINGLE QUOTATION MARK}s «café» war", "britain's cafe", True),
        ("Große Straße gesperrt", "strasse", True),
        ("İstanbul'da \u0131l\u0131k hava", "istanbul ILIK", True),
        ("Выборы в Москве", "москв", True),
        ("东京发生地震", "地震", True),
        ("东京发生地震", "震地", False),
        ("新iPhone発売", "iphone", True),
        ("서울에 폭우", "서울", True),
        ("Two\nlines", "lines two", True),
        ("Anything (at all)", "*?[", False),
    ],
)
def test_a_headline_is_found_by_the_starts_of_its_words_in_any_spelling(title, words, is_found):
    catalogue = catalogue_of(before="!!!", story=title, after="Another")
    assert found(catalogue, words) == ["story"] * is_found
    assert found(catalogue, words, site="weekly") == []


def test_the_whole_headline_comes_first_however_old_it_is():
    catalogue = catalogue_of(film="Up", **{f"a{day}": f"Prices up on day {day}" for day in range(30)})
    assert found(catalogue, "up", 3) == ["film", "a29", "a28"]


def test_headlines_from_pages_and_from_enough_readers_are_found_once_each():
    catalogue = Catalogue(Settings(site=Site(feeds=("https://daily.example/feed",), min_readers=2)))
    catalogue.update(ArticleRecord("daily", "a1", url="https://daily.example/one"))
    assert found(catalogue, "storm") == []
    catalogue.update_page("daily", PageRecord("https://daily.example/one", title="Storm, with a record"))
    catalogue.update_page("daily", PageRecord("https://daily.example/two", title="Storm, from the feed"))
    for voter, viewed in (1, []), (2, ["a3"]):
        catalogue.hear("daily", "a3", Sighting(title="Storm, as readers saw it"), at_ms=voter, voter=voter)
        assert sorted(found(catalogue, "storm")) == ["a1", *viewed, "daily.example/two"]


def test_a_search_agrees_with_a_plain_one_while_the_catalogue_changes(monkeypatch):
    monkeypatch.setattr(headlines, "BLOCK", 7)
    monkeypatch.setattr(headlines, "_SPARE_COPIES", 0)
    random = Random(1)
    words = ["storm", "stormy", "flood", "vote", "derby", "coast"]
    catalogue = catalogue_of(a0=None)
    titles = {}
    published = random.sample(range(1, 1_000), 80)
    under_way = catalogue.headlines("daily").search("storm", 5)
    for _ in range(300):
        for number in random.sample(range(80), 3):
            titles[number] = random.choices(words, k=3)
            title = " ".join(titles[number])
            catalogue.update(ArticleRecord("daily", f"a{number}", title=title, published=published[number]))
        if not under_way.step():
            under_way = catalogue.headlines("daily").search("storm", 5)
        asked = random.sample(words, 2)
        matches = [n for n in titles if all(any(word.startswith(part) for word in titles[n]) for part in asked)]
        newest = sorted(matches, key=published.__getitem__, reverse=True)[:5]
        assert found(catalogue, " ".join(asked), 5) == [f"a{number}" for number in newest]


@pytest.mark.parametrize("order", [range(1, 4_001), range(4_000, 0, -1)], ids=["oldest first", "newest first"])
def test_a_repeated_search_checks_few_matches_in_whichever_order_an_archive_came(order, monkeypatch):
    catalogue = Catalogue(Settings())
    for day in order:
        catalogue.update(ArticleRecord("daily", f"a{day}", title=f"Storm on day {day}", published=day))
    assert found(catalogue, "storm", 2) == ["a4000", "a3999"]
    checked = []
    entry = SiteCatalogue.entry
    monkeypatch.setattr(SiteCatalogue, "entry", lambda site, article: checked.append(article) or entry(site, article))
    assert found(catalogue, "storm", 2) == checked == ["a4000", "a3999"]
