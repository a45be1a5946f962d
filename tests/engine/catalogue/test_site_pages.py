"""What the site's feeds and pages say, between the publisher's records and page views."""

import random
from itertools import permutations

import pytest

from nextread.config.limits import Limits
from nextread.config.sites import Site
from nextread.durations import DAY_MS
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
from nextread.events.views import BY_URL
from tests.support.engines import START_MS, batch, engine_for, items, scores, view

ORIGIN = "https://daily.example"
READ = Site(read_pages_from=ORIGIN)
STORM = f"{ORIGIN}/storm"
ALIAS = "daily.example/storm"


def crawled(site=READ, **settings):
    return engine_for(site=site, wall_clock=lambda: START_MS + 600_000, **settings)


def page(url=STORM, **fields):
    record = PageRecord(url, **{"title": "Storm", "published": START_MS, "read_ms": 1} | fields)
    return lambda engine: engine.update_pages("default", [record])


def gone(url=STORM):
    return page(url, title=None, gone="answers 404", read_ms=2)


def record(article, **fields):
    return lambda engine: engine.update_articles([ArticleRecord("default", article, **fields)])


def viewed(article=None, url=STORM, readers=1, minute=0):
    named = {"url": url, "title": "Translated"} | ({} if article else {"flags": BY_URL})
    views = [
        view(minute + n / 60, f"{article}-{n}", article or url.removeprefix("https://"), **named)
        for n in range(readers)
    ]
    return lambda engine: engine.process(batch(views))


def after(steps, site=READ):
    """The list and the engine, once it is seen that a snapshot gives the same list."""
    engine = crawled(site)
    for step in steps:
        step(engine)
    restored = crawled(site)
    restored.restore(engine.snapshot())
    assert items(restored) == items(engine)
    return items(engine), engine


def in_any_order(*steps, site=READ):
    return [after(order, site) for order in permutations(steps)]


def why(engine, article):
    return engine.why_not_listed("default", article).reason


@pytest.mark.parametrize("published", [START_MS, START_MS - 30 * DAY_MS, None], ids=["new", "old", "undated"])
def test_a_story_is_listed_with_no_view(published):
    listed, engine = after([page(description="It blows", published=published)])
    assert listed == [ALIAS]
    assert engine.catalogue.entry("default", ALIAS).description == "It blows"


@pytest.mark.parametrize("article", [None, "a17"])
def test_a_story_and_its_first_view_are_one_article(article):
    for listed, engine in in_any_order(page(), viewed(article)):
        assert listed == [article or ALIAS]
        entry = engine.catalogue.entry("default", ALIAS)
        assert (entry.title, entry.url) == ("Storm", STORM)
        assert items(engine, article=ALIAS) == items(engine, article=listed[0]) == []


def test_views_without_an_id_count_for_the_id_that_took_over_their_page():
    _, engine = after([page(), viewed(), viewed("a17", readers=2), viewed(readers=5)])
    assert dict(engine.most_read("default", 5))["a17"] == 2 + 5


@pytest.mark.parametrize("article", [None, "a17"])
def test_views_alone_vouch_for_nothing(article):
    listed, engine = after([viewed(article, readers=30)])
    assert (listed, why(engine, article or ALIAS)) == ([], "not_vouched")
    assert after([viewed(article, readers=30)], Site(feeds=(f"{ORIGIN}/feed",)))[0] == [article or ALIAS]


@pytest.mark.parametrize(("article", "invented_readers"), [(None, 9), ("a17", 9), ("a17", 50)])
def test_a_made_up_id_neither_takes_nor_doubles_a_story_that_has_its_readers(article, invented_readers):
    listed, _ = after([page(), viewed(article, readers=10), viewed("made-up", readers=invented_readers, minute=1)])
    assert listed == [article or ALIAS]


def test_where_views_carry_no_ids_a_few_cannot_give_a_new_story_one():
    derby = f"{ORIGIN}/derby"
    for steps in permutations([page(), page(derby), viewed(url=derby, readers=10), viewed("a17", readers=9)]):
        listed, engine = after([*steps, viewed()])
        assert sorted(listed) == ["daily.example/derby", ALIAS]
        viewed("a17", readers=10, minute=1)(engine)  # the site has begun to send ids
        assert sorted(items(engine)) == ["a17", "daily.example/derby"]


def test_article_pattern_joins_a_story_to_views_that_carry_only_its_id():
    site = Site(read_pages_from=ORIGIN, article_pattern=r"^/story/(\d+)")
    steps = (page(f"{ORIGIN}/story/17-storm"), lambda engine: engine.process(batch([view(0, "ann", "17")])))
    for listed, engine in in_any_order(*steps, site=site):
        assert (listed, engine.catalogue.entry("default", "17").title) == (["17"], "Storm")
        assert engine.most_read("default", 5) == [("17", 1)]


@pytest.mark.parametrize("article", [None, "a17"])
@pytest.mark.parametrize("fields", [{"tags": ("Harbour",)}, {"description": "The harbour is closed."}])
def test_a_pages_tags_and_description_find_related_stories_once(fields, article):
    floods = f"{ORIGIN}/floods"
    for steps in permutations([page(read_ms=0), page(**fields), viewed(article)]):
        engine = engine_for("similar", site=READ, wall_clock=lambda: START_MS + 600_000)
        for step in (page(floods, title="Harbour floods"), *steps):
            step(engine)
        assert list(scores(engine, article="daily.example/floods")) == [article or ALIAS]
        assert engine._state.counts.texts.sites["articles"].sum() == 2


def test_a_view_cannot_give_a_catalogued_article_another_storys_page():
    _, engine = after([page(), viewed("a17", readers=2), record("old", category="sport"), viewed("old")])
    assert engine.catalogue.entry("default", "old").url is None


def test_a_record_keeps_its_id_and_its_fields():
    steps = (page(image="/page.jpg"), record("a17", url=STORM, title="Ours"), viewed("made-up"))
    for listed, engine in in_any_order(*steps, viewed("a17")):
        entry = engine.catalogue.entry("default", "a17")
        assert (listed, entry.title, entry.image) == (["a17"], "Ours", "/page.jpg")


@pytest.mark.parametrize("name", ["a17", STORM, ALIAS])
def test_a_takedown_holds_under_every_name_until_the_publisher_undoes_it(name):
    for listed, engine in in_any_order(page(), viewed("a17"), record(name, recommendable=False), viewed()):
        assert listed == []
        record(name, recommendable=True)(engine)
        assert items(engine) == ["a17"]


def test_a_takedown_follows_its_page_to_a_new_address():
    new = f"{ORIGIN}/gale"
    for listed, _ in in_any_order(page(new), page(canonical=new), record(STORM, recommendable=False)):
        assert listed == []


@pytest.mark.parametrize("article", [None, "a17"])
def test_two_addresses_of_a_page_are_one_article(article):
    new = f"{ORIGIN}/gale"
    for listed, engine in in_any_order(page(new), page(canonical=new), viewed(article)):
        assert listed == [article or "daily.example/gale"]
        assert engine.catalogue.entry("default", ALIAS).url == new


@pytest.mark.parametrize("article", [None, "a17"])
def test_a_page_that_is_gone_leaves_without_a_withdrawal_and_no_feed_brings_it_back(article):
    for listed, engine in in_any_order(page(), gone(), page(read_ms=0), viewed(article, readers=12)):
        assert (listed, why(engine, ALIAS), engine.catalogue.withdrawals) == ([], "page_gone", 0)
        page(read_ms=3)(engine)
        assert items(engine) == [article or ALIAS]


def test_a_record_with_a_link_outranks_a_page_that_is_gone():
    for listed, _ in in_any_order(gone(), record("a17", url=STORM), viewed("a17")):
        assert listed == ["a17"]
    for listed, _ in in_any_order(gone(), record("a17", category="weather"), viewed("a17")):
        assert listed == []


def test_a_page_is_no_record_and_is_held_to_the_rules():
    listed, engine = after([page()], Site(read_pages_from=ORIGIN, catalogued_only=True))
    assert (listed, why(engine, ALIAS)) == ([], "not_catalogued")
    listed, engine = after([page(tags=("Advert",))], Site(read_pages_from=ORIGIN, exclude_tags=("advert",)))
    assert (listed, why(engine, ALIAS)) == ([], "excluded_tag")


def test_pages_are_capped():
    engine = crawled(limits=Limits(articles=100))
    engine.update_pages("default", [PageRecord(f"{ORIGIN}/{n}") for n in range(150)])
    assert len(engine.catalogue.site_pages("default")) == 100


@pytest.mark.parametrize("seed", range(40))
def test_after_any_changes_a_snapshot_gives_the_same_list_with_no_link_twice(seed):
    choose = random.Random(seed).choice
    urls = [f"{ORIGIN}/{name}" for name in ("storm", "gale", "derby")]
    steps = []
    for at in range(1, 13):
        url = choose(urls)
        article = choose(["a1", "a2", "a3"])
        kinds = [
            page(url, read_ms=at),
            page(url, read_ms=at),
            page(url, read_ms=at, gone="answers 404"),
            page(url, read_ms=at, canonical=choose([other for other in urls if other != url])),
            viewed(choose([None, article]), url, choose([1, 3, 12])),
            viewed(choose([None, article]), url, choose([1, 3, 12])),
            record(choose([article, url]), recommendable=False),
            record(url, recommendable=True),
        ]
        steps.append(choose(kinds))
    listed, engine = after(steps)
    links = [link for article in listed if (link := engine.catalogue.entry("default", article).url)]
    assert len(links) == len(set(links))


def test_a_site_with_a_public_collector_reads_pages_from_its_first_host():
    assert (
        Site(hosts=("www.daily.example", "b.example")).reading_own_pages().read_pages_from
        == "https://www.daily.example"
    )
    assert READ.reading_own_pages() == READ
