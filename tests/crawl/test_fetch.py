import asyncio
import gzip

import pytest
from aiohttp import web

from nextread.crawl import parser
from nextread.crawl.failure import Unreadable
from nextread.crawl.feeds import parse_feed
from nextread.crawl.fetch import Fetcher
from nextread.crawl.parser import Parser
from tests.support.news_site import NewsSite, answer


def get(page, timeout_s=30):
    async def run():
        async with NewsSite() as site, Fetcher([site.origin]) as fetcher:
            site.pages["/page"] = page
            return await fetcher.get(f"{site.origin}/page", max_bytes=100_000, timeout_s=timeout_s)

    return asyncio.run(run())


@pytest.mark.parametrize("location", ["{origin}/", "//{host}/", "http://{own}@{host}/"])
def test_a_redirect_to_another_origin_is_not_followed(location):
    async def run():
        async with NewsSite() as site, NewsSite() as other, Fetcher([site.origin]) as fetcher:
            target = location.format(origin=other.origin, host=other.origin[7:], own=site.origin[7:])
            site.pages["/a"] = answer(status=301, Location="/b")
            site.pages["/b"] = answer(status=302, Location=target)
            with pytest.raises(Unreadable, match="no configured origin"):
                await fetcher.get(f"{site.origin}/a", max_bytes=100, timeout_s=30)
            assert (site.requests, other.requests) == (["/a", "/b"], [])

    asyncio.run(run())


def test_a_loop_of_redirects_ends():
    with pytest.raises(Unreadable, match="redirects more than"):
        get(answer(status=302, Location="/page"))


@pytest.mark.parametrize("packings", [0, 1, 2])
def test_the_limit_is_on_the_unpacked_size(packings):
    for size, cut in ((100_000, False), (5_000_000, True)):
        body = b"x" * size
        for _ in range(packings):
            body = gzip.compress(body)
        response = get(answer(body))
        assert (response.body, response.cut) == (b"x" * 100_000, cut)


def test_a_page_that_drips_for_ever_is_given_up():
    async def drip(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.02)

    with pytest.raises(Unreadable, match="no full answer"):
        get(drip, timeout_s=0.2)


def test_a_document_that_takes_too_long_is_given_up_and_the_next_is_parsed(monkeypatch):
    def feed(items):
        return b"<rss><channel>" + b"<item><link>/a</link></item>" * items

    async def run():
        child = Parser()
        with monkeypatch.context() as patch:
            patch.setattr(parser, "CPU_LIMIT_S", 0.05)
            with pytest.raises(Unreadable, match="could not be parsed in"):
                await child.run(parse_feed, feed(200_000), "https://daily.example", "")
        assert len((await child.run(parse_feed, feed(2), "https://daily.example", "")).stories) == 2
        child.close()

    asyncio.run(run())
