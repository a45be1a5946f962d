from itertools import count

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nextread.config.limits import Limits
from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.catalogue import FOREVER, Catalogue, Entry, Sighting
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
from nextread.events.urls import url_identity

SITE = "daily"
STORM, MOVED = "https://daily.example/news/storm-hits-coast", "https://daily.example/news/storm-moves-inland"


CLOCK = count(1)


def make(limit=1_000, **rules):
    """One reader is enough here; test_hearsay.py has the polls."""
    return Catalogue(Settings(site=Site(min_readers=1, **rules), limits=Limits(articles=limit)))


def alias(url):
    return url_identity(url, Site())


def put(catalogue, article, **fields):
    return catalogue.update(ArticleRecord(SITE, article, **fields))


def view(catalogue, article=None, url="", title="", category="", site=SITE):
    by_url = article is None
    article = catalogue.resolve(site, article or alias(url))
    hear(catalogue, article, Sighting(url, title, category, by_url), site)
    return article


def hear(catalogue, article, said, site=SITE):
    now = next(CLOCK)
    return catalogue.hear(site, article, said, at_ms=now, voter=now)


def listable(catalogue, article, site=SITE):
    return catalogue.standing(site, article).until_ms > 0


def restarted(catalogue, **rules):
    fresh = make(**rules)
    for chunk in catalogue.save():
        fresh.load(chunk)
    return fresh


def test_records_merge_field_by_field_and_null_clears():
    catalogue = make()
    put(catalogue, "a", category="weather")
    put(catalogue, "b", category="weather")
    put(catalogue, "a", title="Storm", published=100, expires=900)
    put(catalogue, "a", updated=200, expires=None)
    assert catalogue.entry(SITE, "a") == Entry(title="Storm", category="weather", published=100, updated=200)
    assert catalogue.entry(SITE, "b") == Entry(category="weather")
    assert catalogue.standing(SITE, "a")[:5] == (100, FOREVER, 200, 100, "weather")
    assert catalogue.entry("weekly", "a") == Entry()


def test_only_recommendable_true_undoes_a_withdrawal():
    catalogue = make()
    put(catalogue, "a", recommendable=False)
    put(catalogue, "a", title="Storm", url=STORM, updated=5)
    view(catalogue, "a", title="Storm")
    catalogue.drop(SITE, "a")
    assert not listable(catalogue, "a")
    assert listable(catalogue, "a", site="weekly")
    put(catalogue, "a", recommendable=True)
    assert listable(catalogue, "a")


@pytest.mark.parametrize("name", ["http://www.daily.example/news/storm-hits-coast/?utm_source=x#top", alias(STORM)])
@pytest.mark.parametrize("known_by", ["record", "view with an id", "view with only a URL"])
@pytest.mark.parametrize("withdrawn_first", [True, False])
@pytest.mark.parametrize("undone_by_url", [True, False])
def test_a_withdrawal_by_url_holds_whenever_and_however_the_article_is_known(
    name, known_by, withdrawn_first, undone_by_url
):
    catalogue = make()
    if withdrawn_first:
        put(catalogue, name, recommendable=False)
    if known_by == "record":
        put(catalogue, "a", url=STORM)
    article = view(catalogue, "a" if known_by == "view with an id" else None, url=STORM)
    if not withdrawn_first:
        assert listable(catalogue, article)
        assert article in put(catalogue, name, recommendable=False)
    catalogue = restarted(catalogue)
    assert not listable(catalogue, article)
    assert article in put(catalogue, name if undone_by_url else article, recommendable=True)
    assert listable(catalogue, article)


def test_every_url_that_a_record_has_had_is_an_alias():
    catalogue = make()
    view(catalogue, url=STORM)
    assert alias(STORM) in put(catalogue, "a", url=STORM)
    put(catalogue, "a", url=MOVED)
    for each in (catalogue, restarted(catalogue)):
        assert [each.resolve(SITE, alias(url)) for url in (STORM, MOVED)] == ["a", "a"]
        assert each.entry(SITE, alias(STORM)).url == MOVED
        assert not listable(each, alias(STORM))
        assert listable(each, "a")


def test_a_withdrawal_stays_with_an_article_whose_url_goes_to_another():
    catalogue = make()
    put(catalogue, STORM, recommendable=False)
    put(catalogue, "a", url=STORM)
    put(catalogue, "b", url=STORM, recommendable=True)
    assert catalogue.resolve(SITE, alias(STORM)) == "b"
    assert (listable(catalogue, "a"), listable(catalogue, "b")) == (False, True)


def test_a_withdrawal_by_url_takes_every_article_at_that_url():
    catalogue = make()
    for article in "ab":
        put(catalogue, article, url=STORM)
    catalogue = restarted(catalogue)
    assert {"a", "b"} <= set(put(catalogue, STORM, recommendable=False))
    assert not any(listable(catalogue, article) for article in "ab")


def test_a_catalogue_keyed_by_url_describes_the_pages_at_those_urls():
    catalogue = make()
    put(catalogue, STORM, title="Storm")
    put(catalogue, STORM + "/?utm_medium=feed", category="weather")
    assert catalogue.entry(SITE, view(catalogue, url=STORM)) == Entry(title="Storm", url=STORM, category="weather")


def test_views_fill_gaps_but_never_override_the_catalogue():
    catalogue = make(exclude_categories=("ads",))
    view(catalogue, "a", title="Storm")
    view(catalogue, "a", url=STORM, category="ads")
    assert catalogue.entry(SITE, "a") == Entry(title="Storm", url=STORM, category="ads")
    assert not listable(catalogue, "a")
    put(catalogue, "a", title="Storm hits coast", category="weather")
    assert catalogue.entry(SITE, "a") == Entry(title="Storm hits coast", url=STORM, category="weather")
    assert listable(catalogue, "a")


@pytest.mark.parametrize(
    ("rules", "fields"),
    [
        ({"exclude_categories": ("Obituaries",)}, {"category": "obituaries"}),
        *[
            ({"exclude_categories": ("Paid & Café",)}, {"category": spelling})
            for spelling in (
                " paid&cafe ",
                "PAID &amp; CAF&Eacute;",
                "News/Paid\u00a0& Cafe\u0301",
                "paid_&_café, news",
            )
        ],
        ({"exclude_urls": ("/sponsored/",)}, {"url": "https://daily.example/%53ponsored/mattress"}),
        ({"exclude_tags": ("legal",)}, {"unreadable": ("tags",)}),
        ({"exclude_tags": ("legal",)}, {"tags": ("court", "Legal")}),
        ({"exclude_urls": ("/sponsored/",)}, {"url": "https://daily.example/sponsored/mattress"}),
        ({"hosts": ("daily.example",)}, {"url": "https://partner.example/news/one"}),
    ],
)
def test_an_exclusion_bars_only_what_it_names_and_follows_the_config(rules, fields):
    catalogue = make(**rules)
    put(catalogue, "barred", recommendable=True, **fields)
    put(catalogue, "fine", category="weather", tags=("court",), url=STORM)
    assert (listable(catalogue, "barred"), listable(catalogue, "fine")) == (False, True)
    assert listable(restarted(catalogue), "barred")


def test_catalogued_only_needs_a_record():
    catalogue = make(catalogued_only=True)
    view(catalogue, "a", title="Storm")
    assert not listable(catalogue, "a")
    put(catalogue, "a")
    assert listable(catalogue, "a")


@pytest.mark.parametrize("field", ["published", "expires"])
def test_an_unreadable_date_holds_an_article_back_until_it_is_sent_again(field):
    catalogue = make()
    put(catalogue, "a", unreadable=(field, "updated"))
    put(catalogue, "a", title="Storm")
    assert not listable(restarted(catalogue), "a")
    put(catalogue, "a", **{field: 5})
    assert listable(catalogue, "a")


def test_what_format_1_stored_follows_todays_url_rules():
    catalogue = make()
    seen = [("daily.example/News/Flood", ("https://daily.example/News/Flood", "Flood", "", True, False))]
    page = {"site": SITE, "withdrawn": ["daily.example/News/Storm/page/2"], "sightings": seen}
    catalogue.load(msgspec.msgpack.encode(page))
    catalogue = restarted(catalogue)
    assert not listable(catalogue, view(catalogue, url="https://daily.example/news/storm"))
    assert catalogue.entry(SITE, "daily.example/news/flood").title == "Flood"
    assert (listable(catalogue, "daily.example/news/flood"), listable(catalogue, seen[0][0])) == (True, False)


def test_a_takedown_by_url_follows_a_new_pattern():
    catalogue = make()
    put(catalogue, "https://daily.example/storm-101", recommendable=False)
    assert not listable(restarted(catalogue, article_pattern=r"-(\d+)$"), "101")


@pytest.mark.parametrize("told_by", ["hosts", "catalogue", "site name", "most pages"])
@pytest.mark.parametrize(
    ("url", "own"),
    [
        ("https://www.daily.example/news/one", True),
        ("https://sport.daily.example:8443/one", True),
        ("/news/one", True),
        ("https://daily-example.translate.example/news/one", False),
        ("https://daily.example.other.example/news/one", False),
        ("https://notdaily.example/news/one", False),
        ("https://daily.example@other.example/news/one", False),
        ("https://other.example\\@daily.example/news/one", False),
        ("//other.example/news/one", False),
        ("/\t//other.example/news/one", False),
        ("javascript://daily.example/%0aalert(1)", False),
        ("https://[broken/news/one", False),
    ],
)
def test_a_url_on_a_foreign_host_is_never_listed(told_by, url, own):
    site = "daily.example" if told_by == "site name" else SITE
    catalogue = make(hosts=("daily.example",) if told_by == "hosts" else ())
    view(catalogue, "first", url=url, site=site)
    if told_by == "catalogue":
        put(catalogue, "a", url=STORM)
    for article, page in [("a", STORM), ("b", MOVED)][: 2 if told_by == "most pages" else 1]:
        view(catalogue, article, url=page, site=site)
    assert listable(catalogue, "a", site)
    assert listable(catalogue, "first", site) == own
    assert catalogue.entry(site, "first").url == (url if own else None)


def test_a_flood_of_foreign_pages_does_not_take_a_settled_site():
    catalogue = make()
    for host, pages in [("daily.example", 20), ("copy.example", 200)]:
        for page in range(pages):
            view(catalogue, f"{host}-{page}", url=f"https://{host}/news/{page}")
    for each in (catalogue, restarted(catalogue)):
        assert (listable(each, "daily.example-0"), listable(each, "copy.example-0")) == (True, False)


def test_a_first_view_through_a_proxy_yields_to_one_at_home():
    catalogue = make(hosts=("daily.example",))
    view(catalogue, "a", url="https://translate.example/storm", title="Tempête")
    assert not listable(catalogue, "a")
    view(catalogue, "a", url=STORM, title="Storm")
    assert listable(catalogue, "a")
    assert catalogue.entry(SITE, "a") == Entry(title="Storm", url=STORM)


@pytest.mark.parametrize("order", [1, -1])
def test_a_foreign_view_cannot_take_an_article_out_of_lists(order):
    catalogue = make(hosts=("daily.example",))
    for said in [{"title": "Storm"}, {"url": "https://copy.example/storm", "title": "Buy now"}][::order]:
        view(catalogue, "a", **said)
    assert listable(catalogue, "a")
    assert catalogue.entry(SITE, "a") == Entry(title="Storm")


def test_a_host_named_like_the_site_and_links_to_many_domains_disturb_no_other_article():
    catalogue = make()
    view(catalogue, "a", url=STORM)
    view(catalogue, "b", url=f"https://{SITE}/storm")
    assert (listable(catalogue, "a"), listable(catalogue, "b")) == (True, False)
    put(catalogue, "a", url=STORM)
    assert "b" not in put(catalogue, "link", url="https://partner.example/story")


def test_a_flood_of_expiring_records_is_bounded_too():
    catalogue, sizes = make(limit=100), []
    for number in range(10_000, 13_000):
        put(catalogue, str(number), expires=5)
        if number % 1_000 == 999:
            sizes.append(sum(map(len, catalogue.save())))
    assert max(sizes) < 1.05 * sizes[0]
    assert not any(listable(catalogue, str(number)) for number in range(12_450, 12_850))


def test_a_flood_of_records_is_bounded_and_lets_nothing_back_into_lists():
    catalogue = make(limit=100, exclude_tags=("legal",))
    catalogue.update(ArticleRecord("weekly", "small", title="Spared"))
    put(catalogue, "withdrawn", url=STORM, recommendable=False)
    put(catalogue, "expired", url=MOVED, expires=5)
    put(catalogue, "excluded", tags=("legal",))
    put(catalogue, "read", title="Kept")
    view(catalogue, "read")
    for number in range(2_000):
        put(catalogue, str(number), category="flood")
        assert len(catalogue) <= 100
    for each in (catalogue, restarted(catalogue)):
        assert each.entry(SITE, "withdrawn") == Entry()
        assert each.withdrawals == 2  # its id and its URL
        assert not each.adds_withdrawal(ArticleRecord(SITE, STORM + "?utm_source=mail", recommendable=False))
        assert not any(
            listable(each, name) for name in ["withdrawn", "expired", "excluded", alias(STORM), alias(MOVED)]
        )
        assert (each.entry(SITE, "read").title, each.entry("weekly", "small").title) == ("Kept", "Spared")


URLS = [STORM, MOVED, "https://copy.example/news/storm"]
IDS = ["a", "b", *map(alias, URLS)]
RECORDS = st.fixed_dictionaries(
    {"article": st.sampled_from(IDS + URLS)},
    optional={"url": st.sampled_from([*URLS, None]), "recommendable": st.booleans(), "expires": st.integers(1, 2)},
)
VIEWS = st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from(URLS))


@settings(max_examples=300, derandomize=True, deadline=None)
@example(
    [
        {"article": alias(MOVED), "url": STORM},
        {"article": "a", "url": MOVED},
        {"article": STORM, "recommendable": False},
    ]
)
@given(st.lists(RECORDS | VIEWS, max_size=12))
def test_each_change_of_standing_is_announced_and_survives_a_restart(steps):
    catalogue, held = make(), {}
    for step in steps:
        if isinstance(step, dict):
            touched = put(catalogue, **step)
        else:
            article = catalogue.resolve(SITE, step[0] or alias(step[1]))
            touched = hear(catalogue, article, Sighting(step[1], by_url=not step[0]))
            held.setdefault(article, catalogue.standing(SITE, article))
        held |= {article: catalogue.standing(SITE, article) for article in touched if article in held}
        assert held == {article: catalogue.standing(SITE, article) for article in held}
    fresh = restarted(catalogue)
    assert fresh.withdrawals == catalogue.withdrawals
    for article in IDS:
        assert fresh.standing(SITE, article) == catalogue.standing(SITE, article)
        assert fresh.entry(SITE, article) == catalogue.entry(SITE, article)


CATEGORIES = st.sampled_from(["", "world", "obituaries"])
BARE_RECORDS = st.fixed_dictionaries({"article": st.sampled_from(IDS), "category": CATEGORIES})
SIGHTINGS = st.tuples(
    st.sampled_from(IDS), st.sampled_from(["", "", *URLS]), st.sampled_from(["", "Storm"]), CATEGORIES
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(RECORDS | BARE_RECORDS | SIGHTINGS, max_size=12), st.booleans())
def test_a_standing_that_articles_share_is_what_each_would_get_alone(steps, catalogued_only):
    catalogue = make(exclude_categories=("obituaries",), catalogued_only=catalogued_only)
    for step in steps:
        if isinstance(step, dict):
            put(catalogue, **step)
        else:
            view(catalogue, *step)
        for article in IDS:
            assert catalogue.standing(SITE, article) == Catalogue._judge(catalogue._sites[SITE], article)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(RECORDS | SIGHTINGS | st.sampled_from(IDS) | st.builds(PageRecord, st.sampled_from(URLS)), max_size=12))
def test_an_entry_that_was_asked_for_follows_every_kind_of_change(steps):
    catalogue = make(limit=2, read_pages_from="https://daily.example")
    for number, step in enumerate(steps):
        match step:
            case dict():
                put(catalogue, **step)
            case PageRecord():
                catalogue.update_page(SITE, PageRecord(step.url, title=f"Page {number}", read_ms=number + 1))
            case str():
                catalogue.drop(SITE, step)
            case _:
                view(catalogue, *step)
        site = catalogue._sites.get(SITE)
        for article in (*IDS, *map(alias, URLS)):
            assert catalogue.entry(SITE, article) == (site.entry(site.resolve(article)) if site else Entry())
