"""Each editorial rule on a real worker. The tests share one worker, and each keeps to a site of its own."""

import time

import pytest

from nextread.durations import DAY_MS, HOUR_MS
from nextread.streams.records import Changes
from tests.support.embedded import Embedded
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
MODELS = ("transitions", "most-read", "intra-inter", "covisit", "session-knn", "blend")
CONFIG = """
[kafka]
snapshot_every = "3s"
[sites]
max-age.max_age = "2d"
catalogued.catalogued_only = true
categories.exclude_categories = ["Obituaries"]
tags.exclude_tags = ["legal"]
urls.exclude_urls = ["/sponsored/"]
cap.per_category = 1
hosts.hosts = ["daily.example"]
"""


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("editorial"), config=CONFIG, models=MODELS) as started:
        started.start()
        yield started


def now_ms():
    return int(time.time() * 1000)


class RequestHandler:
    """One site of a deployment."""

    def __init__(self, deployment, site):
        self.deployment, self.site = deployment, site

    def publish(self, **records):
        self.deployment.send([{"site": self.site, "article": name, **r} for name, r in records.items()], "articles")

    def view(self, *views):
        """Send views, and return their lists."""
        before = self.deployment.count("recommendations")
        self.deployment.send([{"site": self.site, "ts": now_ms(), **view} for view in views])
        records = self.deployment.read("recommendations", at_least=before + len(views))
        mine = sorted((record for record in records if record["site"] == self.site), key=lambda record: record["ts"])
        return mine[-len(views) :]

    def read_from_start(self, *articles):
        """For each article, a new reader goes to it from the article `start`."""
        self.view(*({"reader": reader, "article": name} for a in articles for reader, name in ((a, "start"), (a, a))))

    def lists(self):
        """What each model lists under `start`, and under an unknown article, where only the fall-backs have any."""
        worker = self.deployment.workers[-1]
        asks = [(model, article) for model in MODELS for article in ("start", "unknown")]
        return {frozenset(worker.items(site=self.site, model=model, article=a)) - {"start"} for model, a in asks}

    def expect(self, *articles):
        """Wait until every list over HTTP holds just these. The topic's next list must then hold the same."""
        try:
            wait_until(lambda: self.lists() == {frozenset(articles)}, timeout=60)
        finally:
            assert self.lists() == {frozenset(articles)}
        assert set(self.view({"article": "start"})[0]["items"]) == set(articles)


@pytest.mark.parametrize("way", ["record", "tombstone", "command"])
def test_a_withdrawn_article_is_in_no_list_until_it_is_recommendable_again(deployment, nextread, way):
    desk = RequestHandler(deployment, way)
    desk.publish(storm={"url": "https://daily.example/storm"})
    desk.read_from_start("storm", "derby", "budget")
    desk.expect("storm", "derby", "budget")
    if way == "record":
        desk.publish(storm={"recommendable": False})
    elif way == "tombstone":
        deployment.send([None], "articles", key=f"{way}/storm")
    else:
        nextread("withdraw", "http://www.daily.example/storm/?utm_source=x", "--site", way, env=deployment.environment)
        assert desk.lists() == {frozenset({"derby", "budget"})}
    desk.publish(storm={"title": "Storm hits coast", "updated": now_ms()}, budget={"recommendable": False})
    desk.expect("derby")
    desk.publish(storm={"recommendable": True})
    desk.expect("storm", "derby")


def test_publication_and_expiry_go_by_the_wall_clock(deployment):
    desk, soon_ms = RequestHandler(deployment, "times"), now_ms() + 2_000
    desk.read_from_start("expiring", "coming", "embargoed", "lasting")
    desk.publish(
        expiring={"expires": soon_ms},
        coming={"published": soon_ms},
        embargoed={"published": soon_ms + HOUR_MS},
        lasting={"expires": soon_ms + HOUR_MS},
    )
    desk.expect("coming", "lasting")


@pytest.mark.parametrize(
    ("site", "barred", "fine"),
    [
        ("max-age", {"published": now_ms() - 3 * DAY_MS}, {"published": now_ms() - 3 * DAY_MS, "updated": now_ms()}),
        ("catalogued", None, {}),
        ("categories", {"category": "obituaries"}, {"category": "sport"}),
        ("tags", {"tags": ["court", "legal"]}, {"tags": ["court"]}),
        ("urls", {"url": "https://daily.example/sponsored/beds"}, {"url": "https://daily.example/news/beds"}),
        ("hosts", {"url": "https://other.example/storm"}, {"url": "https://www.daily.example/storm"}),
    ],
)
def test_a_rule_holds_on_its_own_site_only(deployment, site, barred, fine):
    for desk, listed in (
        (RequestHandler(deployment, site), ["fine"]),
        (RequestHandler(deployment, f"beside-{site}"), ["fine", "barred"]),
    ):
        desk.publish(fine=fine, **({"barred": barred} if barred else {}))
        desk.read_from_start("barred", "fine")
        desk.expect(*listed)


def test_a_list_holds_no_more_of_a_category_than_its_cap(deployment):
    desk, categories = RequestHandler(deployment, "cap"), {"derby": "sport", "marathon": "sport", "storm": "weather"}
    desk.publish(**{name: {"category": category} for name, category in categories.items()})
    desk.read_from_start(*categories)
    wait_until(lambda: all(sorted(map(categories.get, items)) == ["sport", "weather"] for items in desk.lists()))
    assert sorted(map(categories.get, desk.view({"article": "start"})[0]["items"])) == ["sport", "weather"]


def test_what_a_view_says_neither_overrides_the_catalogue_nor_brings_in_a_foreign_page(deployment):
    desk, forged = RequestHandler(deployment, "forged"), {"title": "Buy now", "url": "https://other.example/offer"}
    desk.view({"article": "storm", **forged}, {"article": "offer", **forged})
    desk.view(*({"reader": f"r{number}", "url": "https://other.example/deal"} for number in range(12)))
    desk.publish(storm={"title": "Storm hits coast", "url": "https://daily.example/storm"})
    desk.expect("storm")
    [item] = deployment.workers[-1].get("/v1/recommendations", site="forged", article="start")["items"]
    assert (item["title"], item["url"]) == ("Storm hits coast", "https://daily.example/storm")


def test_a_page_known_only_by_its_url_is_listed_from_its_tenth_reader_on(deployment):
    desk, draft = (
        RequestHandler(deployment, "drafts"),
        {"url": "https://daily.example/draft?token=secret", "title": "Draft"},
    )
    desk.view(*({"reader": f"r{number}", **draft} for number in range(9)), *[draft] * 20)
    desk.view({"reader": "r0", "article": "start"}, {"reader": "r0", **draft})
    desk.expect()
    desk.view({"reader": "r9", **draft})
    desk.expect("daily.example/draft")
    [item] = deployment.workers[-1].get("/v1/recommendations", site="drafts", article="start")["items"]
    assert (item["title"], item["url"]) == ("Draft", "https://daily.example/draft")


def test_a_takedown_outlives_its_records_and_overtakes_a_backlog(deployment):
    desk, backlog = RequestHandler(deployment, "takedowns"), 60_000
    desk.read_from_start("early", "late", "fine")
    desk.publish(early={"recommendable": False})
    desk.expect("late", "fine")
    wait_until(lambda: not any(isinstance(entry, Changes) for entry in deployment.changelog()))  # a snapshot has it
    deployment.workers[-1].stop()
    deployment.expire("articles")
    assert deployment.records("articles") == []

    before, start_ms = deployment.count("recommendations"), now_ms() - 5 * HOUR_MS
    views = [{"article": ("early", "late", "fine", "start")[n % 4], "ts": start_ms + 250 * n} for n in range(backlog)]
    deployment.send({"site": desk.site, **view} for view in views)
    desk.publish(late={"recommendable": False})
    deployment.start(models=MODELS[:2])
    records = deployment.read("recommendations", at_least=before + backlog)
    lists = [record for record in records if record["site"] == desk.site and record["ts"] <= views[-1]["ts"]]
    assert len(lists) == backlog
    assert not any("early" in record["items"] for record in lists)
    later = {item for record in lists if record["ts"] > views[backlog // 2]["ts"] for item in record["items"]}
    assert later == {"fine", "start"}
