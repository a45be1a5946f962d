"""What page views may decide, from events to lists."""

import json
import random

import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.durations import DAY_MS
from nextread.engine.catalogue.hearsay import Hearsay, Sighting
from nextread.engine.catalogue.hosts import Hosts
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.events.articles import ArticleRecord
from nextread.events.decode import Decoder
from tests.support.engines import START_MS, items

HOME = "https://www.herald.example"
STORIES = ["/world/quake-shakes-city-7001", "/world/talks-end-in-deal-7002"]


class Desk:
    """An engine, a standby that learns from it, and fresh readers on demand."""

    def __init__(self, **rules):
        self.settings = Settings(models=("transitions",), top=50, site=Site(**rules))
        self.engine = Engine(self.settings)
        self.standby = Engine(self.settings)
        self.views = 0

    def read(self, path, readers=10, **fields):
        """Return the article's id."""
        url = HOME + path if path.startswith("/") else path
        events = []
        for _ in range(readers):
            self.views += 1
            events.append({"reader": f"r{self.views}", "ts": START_MS + 1000 * self.views, "url": url, **fields})
        views = Decoder(self.settings).decode([json.dumps(event).encode() for event in events]).views
        views.key_readers(0)
        self.last = self.engine.process(views)
        self.standby.apply(ReplicatedBatch.unpack(self.last.replicated().pack()))
        return views.column("article")[0]

    def agreed(self, ask):
        restored = Engine(self.settings)
        restored.restore(self.engine.snapshot())
        assert ask(self.engine) == ask(self.standby) == ask(restored)
        return ask(self.engine)

    def title(self, article):
        return self.agreed(lambda engine: engine.catalogue.entry("default", article).title)

    def listed(self, **request):
        return self.agreed(lambda engine: set(items(engine, **request)))

    def why(self, article):
        held = self.agreed(lambda engine: engine.why_not_listed("default", article))
        assert (article in self.listed()) == (held is None)
        return held and held.reason


@pytest.mark.parametrize("fields", [{}, {"article": "a"}])
def test_a_title_needs_ten_readers_and_follows_a_correction(fields):
    desk = Desk()
    article = desk.read(STORIES[0], 1, title="Séisme", **fields)
    desk.read(STORIES[0], 30, title="Séisme", reader="r1", **fields)
    assert (desk.title(article), desk.why(article)) == (None, "few_readers")
    for readers, title, expected in [(200, "Quake", "Quake"), (6, "Buy now", "Quake"), (14, "Big quake", "Big quake")]:
        desk.read(STORIES[0], readers, title=title, **fields)
        assert (desk.title(article), desk.why(article)) == (expected, None)


def test_views_that_agree_stop_reaching_the_catalogue():
    desk = Desk()
    desk.read(STORIES[0], 500, title="Quake", category="world")
    assert desk.last.outcomes["described"].sum() == 10


def test_a_bare_id_is_listed_at_once_and_one_view_neither_names_nor_bars_it():
    desk = Desk()
    desk.read("", 1, article="a")
    desk.read("/offer", 1, article="a", title="Buy now")
    assert (desk.title("a"), desk.why("a")) == (None, None)


@pytest.mark.parametrize("bare", [0, 0.95])
@pytest.mark.parametrize("min_readers", [0, 1, 2, 3, 10])
def test_the_result_after_each_vote_is_that_of_a_full_count(min_readers, bare):
    chance = random.Random(min_readers)
    hearsay = Hearsay("herald", Site(min_readers=min_readers), Hosts("herald", ("herald.example",)))
    for at_ms in range(3000):
        article = str(chance.randrange(80))
        fields = (chance.choices([text, text + "x", ""], [30, 1, 2])[0] for text in (HOME + "/a", "Title", "world"))
        said = Sighting(*fields, by_url=chance.random() < 0.97)
        if chance.random() < bare:
            said = Sighting(category=chance.choice(["world", "world", "sport", ""]))
        hearsay.hear(article, said, at_ms, chance.randrange(40))
        assert hearsay.of(article) == hearsay._count(hearsay.testimonies[article])


def test_workers_agree_in_whatever_order_they_hear_the_views():
    desk = Desk()
    chance = random.Random(1)
    batches = []
    for _ in range(80):
        path = chance.choice(STORIES)
        desk.read(path, 1, title=path[7:] + chance.choice("AAB"), reader=f"r{chance.randrange(25)}")
        batches.append(desk.last.replicated().pack())
    chance.shuffle(batches)
    desk.standby = Engine(desk.settings)
    for packed in batches:
        desk.standby.apply(ReplicatedBatch.unpack(packed))
    assert all(desk.title("herald.example" + path) for path in STORIES)


@pytest.mark.parametrize(
    "form",
    [
        "{} \u2013 The Paper",
        "The Paper | {}",
        "{}\uff5c新聞",
        "The Paper: {}",
        "(3) {} | The Paper",
        "{}_新聞_毎日",
        "{} - World - Paper",
    ],
)
def test_titles_lose_the_sites_name_and_their_entities(form):
    desk = Desk()
    first = desk.read(STORIES[0], title=form.format("Q&amp;A - the quake"))
    desk.read(STORIES[1], title=form.format("Talks end"))
    assert desk.title(first) == "Q&A - the quake"


@pytest.mark.parametrize(
    ("path", "fields", "reason"),
    [
        ("/", {"article": "1", "title": "Herald"}, "front_page"),
        ("/world/", {"article": "2"}, "section_page"),
        ("/etiqueta/clima", {}, "section_page"),
        ("/impressum", {}, "section_page"),
        ("/2024/05/", {}, "section_page"),
        ("/world/gone-for-good-7003", {"title": "Fehler 404 | Herald"}, "error_page"),
        ("https://staging.herald.example/world/a-new-draft-7004", {"article": "3"}, "foreign_host"),
        ("/kultur/", {"title": "Kultur: Nachrichten, Kritiken und Termine"}, "section_page"),
        ("/thema/krieg-in-der-ukraine", {"title": "Krieg in der Ukraine"}, "section_page"),
        ("/tag/new-york-city-council", {}, "section_page"),
        ("/category/world/asia/", {"title": "All our news from Asia"}, "section_page"),
        ("/terms-and-conditions", {"title": "Our terms and conditions"}, "section_page"),
        ("/turniere/euro-2024", {}, "section_page"),
        ("/en/", {"title": "News from here and there"}, "section_page"),
        ("/world/eski-bir-haber-7003", {"title": "Sayfa bulunamad\u0131"}, "error_page"),
        ("/world/gone-for-good-7003", {"title": "404 Sivua ei löydy"}, "error_page"),
        ("/world/7003", {"title": "502 Bad Gateway"}, "error_page"),
        ("/world/7003", {"title": "404 dead in quake"}, None),
        ("/category/world/storm-hits-the-coast", {}, None),
        ("/topics/7003", {}, None),
        ("/world/404-jobs-cut-7005", {"title": "404 jobs cut"}, None),
        ("/world/floods", {}, None),
        ("/live/budget", {"title": "What the budget means for you"}, None),
    ],
)
def test_what_is_no_story_is_told_from_the_stories_until_a_record_says_otherwise(path, fields, reason):
    desk = Desk()
    article = desk.read(path, **fields)
    stories = [desk.read(story) for story in STORIES]
    assert [desk.why(each) for each in (article, *stories)] == [reason, None, None]
    assert [each.reason for each in desk.engine.held_back("default")] == [reason] * bool(reason)
    desk.engine.update_articles([ArticleRecord("default", article, title="A story")])
    assert article in items(desk.engine)


def test_a_small_site_with_short_addresses_and_one_title_keeps_its_stories():
    desk = Desk()
    for number in range(25):
        desk.read(f"http://localhost:8000/try-{number}", title="Herald")
    stories = {desk.read(path, title="Herald") for path in ("/fair", "/council", "/sport/derby", STORIES[0])}
    desk.read("/fair", 300, title="Herald")
    assert desk.listed() == stories


def test_a_year_in_a_slug_does_not_make_short_addresses_odd():
    desk = Desk()
    stories = {desk.read(path) for path in ("/2026-review", "/best-of-2025", "/essays/grief", "/essays/hope")}
    assert desk.listed() == stories


def test_a_long_address_at_the_root_does_not_make_its_neighbours_stories():
    desk = Desk()
    contact = desk.read("/contact", title="Contact us")
    desk.read("/write-for-us")
    for number in range(1, 4):
        desk.read(f"/world/story-{number}00")
    assert desk.why(contact) == "section_page"


@pytest.mark.parametrize("title", ["undefined", "Loading..."])
def test_a_title_that_a_script_has_yet_to_set_is_no_vote(title):
    desk = Desk()
    story = desk.read(STORIES[0], title="Quake")
    desk.read(STORIES[0], 30, title=title)
    assert desk.title(story) == "Quake"


def test_a_beginning_that_some_headlines_share_stays():
    desk = Desk()
    titles = ["Live: the storm", "Live: the derby", "Budget passes"]
    articles = [desk.read(f"/n/{number}00", title=title) for number, title in enumerate(titles, 1)]
    assert list(map(desk.title, articles)) == titles


@pytest.mark.parametrize(
    ("first", "second", "is_one_story"),
    [
        ("/news/coach-under-fire-48213", "/sport/coach-quits-48213", True),
        ("/news/coach-under-fire-id9948213.html", "/news/coach-quits-id9948213.html", True),
        ("/news/coach-under-fire-20240501", "/news/coach-quits-20240501", False),
        ("/news/coach-under-fire-010524", "/news/coach-quits-010524", False),
        ("/news/bank-cuts-10000", "/news/airline-cuts-10000", False),
        ("/news/fire-in-90210", "/news/house-prices-90210", False),
        ("/en/merkel-quits-48213", "/de/merkel-geht-48213", False),
    ],
)
def test_a_story_keeps_its_number_when_its_slug_and_headline_change(first, second, is_one_story):
    desk = Desk()
    old = desk.read(first, title="Before")
    new = desk.read(second, title="After")
    assert desk.listed() == ({new} if is_one_story else {old, new})


def test_one_title_at_unrelated_addresses_is_an_error_page_in_any_language():
    desk = Desk()
    stories = {desk.read(f"/n/{number}00", title=f"Uutinen {number}") for number in range(1, 6)}
    gone = [desk.read(f"/n/{number}", title="Sivua ei löydy") for number in (901, 902, 903)]
    assert (desk.listed(), desk.why(gone[0])) == (stories, "error_page")


def test_a_renamed_story_is_listed_once_and_never_under_itself():
    desk = Desk()
    old = desk.read("/news/coach-under-fire", title="Coach quits club")
    new = desk.read("/news/coach-quits-club", 1, title="Coach quits club")
    assert (desk.listed(), desk.listed(article=new)) == ({old}, set())
    desk.read("/news/coach-quits-club", title="Coach quits club")
    assert (desk.listed(), desk.listed(article=old), desk.why(old)) == ({new}, set(), "old_address")
    desk.engine.update_articles([ArticleRecord("default", old, recommendable=False)])
    assert not items(desk.engine)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("/en-gb", "/de"), ("", "/fr"), ("/english", "/turkce"), (HOME, "https://es.herald.example")]
)
@pytest.mark.parametrize("same_language", [True, False])
def test_a_list_keeps_to_its_pages_language(ours, theirs, same_language):
    desk = Desk(same_language=same_language)
    page, same = (desk.read(ours + path) for path in STORIES)
    other = desk.read(theirs + STORIES[0])
    assert desk.listed(article=page) == ({same} if same_language else {same, other})
    assert [each.reason for each in desk.engine.held_back("default")] == ["other_language"] * same_language


def test_a_record_gives_the_language_where_the_address_does_not():
    desk = Desk()
    languages = {"a": "en", "b": "EN-gb", "c": "cy", "d": None}
    records = [ArticleRecord("default", name, url=f"{HOME}/{name}", language=tag) for name, tag in languages.items()]
    records.append(ArticleRecord("default", "e", url=f"{HOME}/cy/e", language="en"))
    for engine in (desk.engine, desk.standby):
        engine.update_articles(records)
    for name in "abcde":
        desk.read("", 1, article=name)
    assert desk.listed(article="a") == {"b", "d"}
    assert desk.listed(article="c") == {"d", "e"}


def test_a_list_keeps_to_the_script_of_its_pages_title():
    desk = Desk()
    titles = [
        "Storm hits the coast",
        "Talks end in a deal",
        "Шторм на побережье",
        "Вышел новый iPad",
        "Apple Vision Pro",
    ]
    storm, talks, shtorm, ipad, name = (desk.read(f"/n/{n}00", title=title) for n, title in enumerate(titles, 1))
    assert desk.listed(article=storm) == {talks, name}
    assert desk.listed(article=shtorm) == {ipad, name}
    assert [(each.reason, each.articles) for each in desk.engine.held_back("default")] == [("other_language", 2)]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"published": START_MS + DAY_MS}, "embargoed"),
        ({"expires": START_MS}, "expired"),
        ({"published": START_MS - 3 * DAY_MS}, "too_old"),
        ({"category": "ads"}, "excluded_category"),
        ({"recommendable": False}, "withdrawn"),
    ],
)
def test_a_rule_gives_its_reason_whether_or_not_the_article_was_viewed(fields, reason):
    desk = Desk(max_age=2 * DAY_MS, exclude_categories=("ads",))
    for engine in (desk.engine, desk.standby):
        engine.update_articles([ArticleRecord("default", article, **fields) for article in "ab"])
    desk.read("", 1, article="a")
    assert desk.why("a") == desk.why("b") == reason
