"""A crawler on a site on loopback, with its clock run fast."""

import asyncio
import functools
import gzip
from collections import Counter
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web

from nextread.config.sites import Site
from nextread.crawl.crawler import Crawler, Pace
from nextread.durations import wall_clock_ms
from nextread.events.page_records import merge
from nextread.events.times import iso
from nextread.events.urls import url_identity
from tests.support.news_site import NewsSite, answer, article_page, hang
from tests.support.waiting import until

FAST = Pace(poll_s=0.05, read_s=0.01, retry_s=0.1, again_s=0.2, sweep_s=0.02)
READ_ONCE = FAST._replace(retry_s=600, again_s=600)


class Owner:
    def __init__(self):
        self.stored = {}
        self.counts = Counter()
        self.alarms = {}

    def pages(self):
        return self.stored

    async def store(self, records):
        for record in records:
            key = url_identity(record.url, Site())
            self.stored[key] = merge(self.stored.pop(key, None), record)

    def count(self, kind, result):
        self.counts[kind, result] += 1

    def alarm(self, name, address, sentence):
        self.alarms[name] = sentence

    def titles(self):
        return {page.title for page in self.stored.values() if page.vouches}

    def has_read(self, count):
        return sum(bool(page.read_ms) for page in self.stored.values()) >= count


@asynccontextmanager
async def crawling(site, owner, pace=FAST, **settings):
    settings = {"feeds": (f"{site.origin}/feed",), "read_pages_from": site.origin} | settings
    crawler = Crawler("daily", Site(**settings), owner, pace)
    task = asyncio.create_task(crawler.run())
    try:
        yield crawler
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def on_site(test):
    """Run an async test, with a new site and a new owner as its first arguments."""

    async def run(arguments):
        async with NewsSite() as site:
            await test(site, Owner(), **arguments)

    @functools.wraps(functools.partial(test, None, None))
    def wrapper(**arguments):
        asyncio.run(run(arguments))

    return wrapper


@on_site
async def test_a_feed_is_polled_conditionally_and_its_pages_fill_the_gaps(site, owner):
    async with crawling(site, owner, READ_ONCE):
        await until(lambda: site.unchanged)
        site.publish("/storm", "Storm")
        await until(lambda: owner.has_read(1))
    [page] = owner.stored.values()
    assert (page.title, page.image, page.language) == ("Storm", f"{site.origin}/picture.jpg", "en")
    assert page.published < wall_clock_ms()


@on_site
async def test_a_restart_reads_no_page_again(site, owner):
    url = site.publish("/storm", "Storm")
    async with crawling(site, owner, READ_ONCE):
        await until(lambda: owner.has_read(1))
    site.requests.clear()
    async with crawling(site, owner, READ_ONCE) as crawler:
        crawler.viewed(url, 1)
        await until(lambda: len(site.requests) > 3)
    assert set(site.requests) == {"/feed"}


@on_site
async def test_without_read_pages_from_only_the_feed_is_asked_for(site, owner):
    site.publish("/storm", "Storm")
    async with crawling(site, owner, read_pages_from=None) as crawler:
        crawler.viewed(site.publish("/derby", "Derby", in_feed=False), 1)
        await until(lambda: site.unchanged > 3)
    assert (owner.titles(), set(site.requests)) == ({"Storm"}, {"/feed"})


@on_site
async def test_drafts_error_pages_sections_and_made_up_addresses_stay_out(site, owner):
    async def soft_404(request):
        return web.Response(text=article_page(f"Nothing at {request.path}"), content_type="text/html")

    site.missing = soft_404
    site.pages |= {
        "/draft": article_page("Draft", '<meta name="robots" content="noindex">'),
        "/staged": answer(article_page("Staged"), Content_Type="text/html", X_Robots_Tag="noindex"),
        "/sport": "<title>Sport</title>",
        "/deleted": 410,
        "/members": answer(status=302, Location="/login"),
        "/login": article_page("Log in"),
        "/report.pdf": answer("%PDF", Content_Type="application/pdf"),
    }
    paths = ["/draft", "/staged", "/sport", "/deleted", "/members", "/report.pdf", "/made-up", "/news/made-up"]
    async with crawling(site, owner, READ_ONCE, feeds=()) as crawler:
        crawler.viewed(site.publish("/news/storm", "Storm"), 1)
        for path in paths:
            crawler.viewed(site.origin + path, 1)
        await until(lambda: owner.counts.total() > len(paths))
    assert (owner.titles(), len(owner.stored)) == ({"Storm"}, 1)
    assert owner.counts["page", "refused"] == len(paths)


@on_site
async def test_a_draft_is_read_again_once_it_is_published_and_viewed(site, owner):
    async with crawling(site, owner, feeds=()) as crawler:
        crawler.viewed(f"{site.origin}/storm", 1)
        await until(lambda: owner.counts["page", "refused"])
        url = site.publish("/storm", "Storm")
        await until(lambda: crawler.viewed(url, 2) or owner.titles() == {"Storm"})


@on_site
async def test_only_the_path_of_a_view_is_used(site, owner):
    site.publish("/storm", "Storm")
    async with NewsSite() as other, crawling(site, owner, READ_ONCE, feeds=()) as crawler:
        crawler.viewed(f"{other.origin}/storm?token=private", 1)
        crawler.viewed(f"{site.origin}//{other.origin[7:]}/storm", 1)
        await until(lambda: owner.counts.total() == 2)
    assert other.requests == []
    assert "/storm" in site.requests


@on_site
async def test_an_inner_origin_gives_public_links_and_vouches_for_no_other_host(site, owner):
    site.publish("/storm", "Storm", head='<link rel="canonical" href="/storm">')
    site.publish("/wire", "Wire", head='<link rel="canonical" href="https://agency.example/wire">')
    site.pages["/old"] = answer(status=301, Location="/storm")
    async with crawling(site, owner, READ_ONCE, feeds=(), hosts=("daily.example",)) as crawler:
        for url in ("https://copy.example/storm", "https://www.daily.example/old", "https://www.daily.example/wire"):
            crawler.viewed(url, 1)
        await until(lambda: owner.has_read(3))
    assert {page.url: page.canonical for page in owner.stored.values()} == {
        "https://www.daily.example/storm": "",
        "https://www.daily.example/old": "https://www.daily.example/storm",
        "https://www.daily.example/wire": "",
    }


@on_site
async def test_a_real_path_on_a_foreign_host_is_not_vouched_for(site, owner):
    site.publish("/storm", "Storm")
    async with crawling(site, owner, READ_ONCE, feeds=()) as crawler:
        crawler.viewed("https://copy.example/storm", 1)
        await until(lambda: owner.counts["page", "refused"])
    assert not owner.stored


@on_site
async def test_a_subdomain_adds_no_second_link_and_an_old_address_outlasts_its_redirect(site, owner):
    site.publish("/storm", "Storm")
    site.pages["/old"] = answer(status=301, Location="/storm")
    async with crawling(site, owner, feeds=()) as crawler:
        crawler.viewed(f"{site.origin.replace('//', '//x.')}/storm", 1)
        crawler.viewed(f"{site.origin}/old", 1)
        await until(lambda: owner.has_read(3))
        del site.pages["/old"]
        await until(lambda: crawler.viewed(f"{site.origin}/old", 1) or owner.counts["page", "refused"])
    assert [page.canonical or page.url for page in owner.stored.values()] == [f"{site.origin}/storm"] * 3


NOINDEX = article_page("Storm", '<meta name="robots" content="noindex">')


@pytest.mark.parametrize(
    "now", [404, 410, NOINDEX, answer(status=302, Location="/")], ids=["404", "410", "noindex", "/"]
)
@on_site
async def test_a_page_that_goes_leaves_though_the_feed_has_it_and_may_come_back(site, owner, now):
    site.publish("/storm", "Storm")
    site.publish("/derby", "Derby")
    async with crawling(site, owner):
        await until(lambda: owner.has_read(2))
        site.pages["/storm"] = now
        await until(lambda: owner.titles() == {"Derby"})
        site.publish("/storm", "Storm, corrected", in_feed=False)
        await until(lambda: owner.titles() == {"Derby", "Storm, corrected"})


@pytest.mark.parametrize("outage", [503, 404, 403, NOINDEX, "<title>Back soon</title>"], ids=lambda each: str(each)[:9])
@on_site
async def test_a_site_that_fails_as_a_whole_changes_nothing_and_rings(site, owner, outage):
    site.publish("/storm", "Storm")
    site.publish("/derby", "Derby")
    async with crawling(site, owner):
        await until(lambda: owner.has_read(2))
        site.outage = outage
        await until(lambda: owner.counts["page", "failed"] > 5 and owner.alarms["feed_failing"])
        assert owner.titles() == {"Storm", "Derby"}
        assert site.origin in owner.alarms["site_failing"]
        site.outage = None
        await until(lambda: not any(owner.alarms.values()))


@on_site
async def test_an_old_page_is_read_again_only_while_it_is_listed(site, owner):
    dated = '<meta property="article:published_time" content="2020-01-01T10:00:00Z">'
    async with crawling(site, owner, feeds=()) as crawler:
        crawler.viewed(site.publish("/listed", "Listed", head=dated), 1)
        crawler.viewed(site.publish("/idle", "Idle", head=dated), 1)
        await until(lambda: crawler.listed(f"{site.origin}/listed") or site.requests.count("/listed") > 3)
    assert site.requests.count("/idle") == 1


@on_site
async def test_a_flood_of_hanging_addresses_holds_up_no_story(site, owner):
    for n in range(5_000):
        site.pages[f"/made-up-{n}"] = hang
    async with crawling(site, owner, READ_ONCE) as crawler:
        for n in range(5_000):
            crawler.viewed(f"{site.origin}/made-up-{n}", n)
        await until(lambda: len(site.requests) > 10)
        site.publish("/storm", "Storm")
        for reader in (1, 2):
            crawler.viewed(site.publish("/derby", "Derby", in_feed=False), reader)
        await until(lambda: owner.has_read(2))
    assert not owner.counts["page", "failed"], "the stories waited for a timeout"


@on_site
async def test_a_sitemap_index_leads_to_recent_pages_on_its_own_origin_only(site, owner):
    site.publish("/storm", "Storm")
    site.publish("/old", "Old")
    site.pages["/sport"] = "<title>Sport</title>"
    dated = {"/storm": iso(wall_clock_ms()), "/sport": iso(wall_clock_ms()), "/old": "2020-01-01"}
    entries = "".join(f"<url><loc>{site.origin}{path}</loc><lastmod>{at}</lastmod></url>" for path, at in dated.items())
    site.pages["/posts.xml.gz"] = answer(gzip.compress(f"<urlset>{entries}</urlset>".encode()))
    async with NewsSite() as other:
        sitemaps = "".join(f"<sitemap><loc>{at.origin}/posts.xml.gz</loc></sitemap>" for at in (other, site))
        site.pages["/feed"] = answer(f"<sitemapindex>{sitemaps}</sitemapindex>")
        async with crawling(site, owner, READ_ONCE, read_pages_from=None):
            await until(lambda: owner.titles() and owner.counts["page", "refused"])
    assert (owner.titles(), other.requests) == ({"Storm"}, [])
    assert "/old" not in site.requests


@on_site
async def test_wordpress_is_asked_to_embed_its_terms(site, owner):
    async with crawling(site, owner, feeds=(f"{site.origin}/wp-json/wp/v2/posts?per_page=50",)):
        await until(lambda: site.requests)
    assert site.requests[0] == "/wp-json/wp/v2/posts?per_page=50&_embed=1"
