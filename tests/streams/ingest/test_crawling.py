"""A real worker, whose catalogue is a site on loopback."""

import asyncio

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.streams.ingest.crawling import crawled_sites
from tests.support.news_site import NewsSite
from tests.support.waiting import wait_until

HURRIED = (
    "-c",
    "from nextread.streams.ingest import crawling; from nextread.cli.app import main;"
    "crawling.PACE = crawling.Pace(poll_s=0.2, read_s=0.02, retry_s={0}, again_s={0}, sweep_s=0.1); main()",
)
OLDER = {
    "/derby-ends-in-a-draw": "Derby ends in a draw after late penalty",
    "/harbour-flood-warning": "Flood warning for the harbour as storm nears",
    "/bank-raises-rates": "Central bank raises interest rates",
    "/storm-closes-harbour": "Storm closes the harbour and flood barriers",
    "/new-opera-opens": "New opera opens to applause",
    "/election-date-set": "Election date is set for spring",
}


def start(deployment, site, *, again_s=600, **options):
    config = f'[sites.daily]\nfeeds = ["{site.origin}/feed"]\nread_pages_from = "{site.origin}"\n'
    return deployment.start(config=config, program=(HURRIED[0], HURRIED[1].format(again_s)), **options)


def with_site(story):
    """Run `story(site)` in a thread, while the site answers."""

    async def run():
        async with NewsSite() as site:
            await asyncio.to_thread(story, site)

    asyncio.run(run())


def titles(worker, **query):
    return [item["title"] for item in worker.get("/v1/recommendations", **query)["items"]]


def test_a_story_in_the_feed_is_listed_with_no_view_and_leads_to_its_subject(embedded):
    def story(site):
        for path, title in OLDER.items():
            site.publish(path, title, age_s=3600)
        worker = start(embedded, site, models=["blend"])
        wait_until(lambda: len(titles(worker)) == len(OLDER))
        url = site.publish("/storm-floods-harbour", "Storm brings flood to the harbour", age_s=0)
        wait_until(lambda: "Storm brings flood to the harbour" in titles(worker), timeout=30)
        assert set(titles(worker, article=url)[:2]) == {title for path, title in OLDER.items() if "harbour" in path}
        wait_until(lambda: all("image" in item for item in worker.get("/v1/recommendations")["items"]))
        [item] = [item for item in worker.get("/v1/recommendations")["items"] if item["url"] == url]
        assert item["description"] == "About Storm brings flood to the harbour"
        assert worker.metric("nextread_crawl_reads_total", kind="page", result="read") == len(OLDER) + 1
        worker.stop()

    with_site(story)


def test_viewed_pages_decide_what_is_listed_through_a_restart(embedded):
    def story(site):
        urls = {path[1:]: site.publish(path, title, in_feed=False) for path, title in list(OLDER.items())[:3]}
        draw, warning, rates = urls
        worker = start(embedded, site)
        views = {**urls, "made-up": f"{site.origin}/made-up"}.items()
        embedded.send([{"site": "daily", "reader": "ann", "article": name, "url": url} for name, url in views])
        wait_until(lambda: set(worker.items()) == set(urls))
        assert worker.post("/v1/articles", {"article": rates, "recommendable": False}) == {"stored": 1}
        worker.kill()

        site.requests.clear()
        worker = start(embedded, site)
        wait_until(lambda: set(worker.items()) == {draw, warning} and site.requests.count("/feed") > 5)
        assert set(site.requests) - {"/made-up"} == {"/feed"}
        worker.stop()

        site.outage = 404
        worker = start(embedded, site, again_s=0.3)
        for alarm in ("site_failing", "feed_failing"):
            wait_until(lambda alarm=alarm: worker.metric("nextread_alarm", name=alarm))
        assert set(worker.items()) == {draw, warning}
        del site.pages[f"/{draw}"]
        site.outage = None
        wait_until(lambda: worker.items() == [warning] and not worker.metric("nextread_alarm"))
        worker.stop()

    with_site(story)


def test_feeds_outside_any_named_site_go_to_the_site_that_is_viewed():
    settings = Settings(site=Site(feeds=("https://www.daily.example/feed",)))
    for viewed, expected in [([], "daily.example"), (["daily"], "daily"), (["x", "daily.example"], "daily.example")]:
        assert list(crawled_sites(settings, viewed.copy)) == [expected]


def test_on_kafka_the_leader_reads_for_all_and_any_worker_takes_records(deployment):
    def story(site):
        url = site.publish("/storm", "Storm")
        workers = [start(deployment, site), start(deployment, site)]
        wait_until(lambda: all(titles(worker) == ["Storm"] for worker in workers))
        wait_until(lambda: sum(worker.metric("nextread_ingesting") for worker in workers) == 1)
        other, leader = sorted(workers, key=lambda worker: worker.metric("nextread_ingesting"))
        other.post("/v1/articles", {"article": "a17", "url": url, "title": "Ours"})
        wait_until(lambda: all(titles(worker) == ["Ours"] for worker in workers))
        leader.stop()
        site.publish("/derby", "Derby")
        wait_until(lambda: sorted(titles(other)) == ["Derby", "Ours"])

    with_site(story)
