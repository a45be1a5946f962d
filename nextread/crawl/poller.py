"""One feed, asked again and again for what is new in it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec
from yarl import URL

from nextread.crawl.addresses import Addresses
from nextread.crawl.failure import Unreadable
from nextread.crawl.feeds import Feed, parse_feed
from nextread.crawl.fetch import Fetcher
from nextread.crawl.parser import Parser
from nextread.durations import HOUR_MS, wall_clock_ms
from nextread.events.page_records import PageRecord
from nextread.events.urls import plain_host

MAX_FEED_BYTES = 50 * 2**20  # what the sitemap protocol allows
FEED_TIMEOUT_S = 30.0
SITEMAPS_A_POLL = 10
RECENT_MS = 48 * HOUR_MS  # of a plain sitemap, only what changed this lately is read
Item = TypeVar("Item")


class News(NamedTuple):
    """What a poll found that the one before did not, under cleaned addresses."""

    kind: str  # of the feed; empty if it has not changed
    stories: list[PageRecord]
    addresses: list[str]  # of pages that must be read to know what they are
    left_out: list[tuple[str, str]]  # addresses, each with the reason


@dataclass
class _File:
    """What is remembered of a feed, or of one sitemap of an index."""

    validators: dict[str, str] = field(default_factory=dict)
    entries: dict[str, PageRecord] | None = None  # by address; None before the first answer
    sitemaps: list[PageRecord] = field(default_factory=list)
    lastmod: int | None = None  # by the index, when it was last asked for
    asked_s: float = 0.0


class Poller:
    """Polls a feed with conditional requests. A sitemap index is followed one level down."""

    def __init__(self, url: str, addresses: Addresses, fetcher: Fetcher, parser: Parser) -> None:
        self._url = _with_embedded_terms(url)
        self._addresses = addresses
        self._fetcher = fetcher
        self._parser = parser
        self._file = _File()
        self._sitemaps: dict[str, _File] = {}

    async def poll(self) -> News:
        """Raises `Unreadable` if the feed cannot be read, or none of the sitemaps that it names."""
        news = await self._poll(self._url, self._file)
        named = [sitemap for sitemap in self._file.sitemaps if sitemap.updated is None or _is_recent(sitemap.updated)]
        self._sitemaps = {sitemap.url: self._sitemaps.get(sitemap.url) or _File() for sitemap in named}
        named.reverse()  # a CMS adds new posts to its last sitemap
        due = sorted(named, key=self._turn)[:SITEMAPS_A_POLL]
        failures = []
        for sitemap in due:
            file = self._sitemaps[sitemap.url]
            file.asked_s = time.monotonic()
            file.lastmod = sitemap.updated
            try:
                more = await self._poll(sitemap.url, file)
            except Unreadable as unreadable:
                failures.append((sitemap.url, str(unreadable)))
            else:
                news.stories.extend(more.stories)
                news.addresses.extend(more.addresses)
                news.left_out.extend(more.left_out)
        if due and len(failures) == len(due):
            raise Unreadable("names the sitemap {}, which {}".format(*failures[0]))
        news.left_out.extend(failures)
        return news

    def _turn(self, sitemap: PageRecord) -> tuple[bool, bool, float]:
        """Those that the index says have changed come first, and the others in rotation."""
        file = self._sitemaps[sitemap.url]
        return not self._fetcher.allows(sitemap.url), file.lastmod == sitemap.updated, file.asked_s

    async def _poll(self, url: str, file: _File) -> News:
        response = await self._fetcher.get(
            url, max_bytes=MAX_FEED_BYTES, timeout_s=FEED_TIMEOUT_S, headers=file.validators
        )
        if response.status == 304:
            return News("", [], [], [])
        if response.status != 200:
            raise Unreadable(f"answers {response.status}")
        if response.cut:
            raise Unreadable(f"is larger than {MAX_FEED_BYTES >> 20} MB")
        feed = await self._parser.run(parse_feed, response.body, response.url, response.content_type)
        news = await self._news(feed, file.entries)
        file.validators = response.validators
        file.entries = {entry.url: entry for entry in (*feed.stories, *feed.addresses)}
        file.sitemaps = feed.sitemaps
        return news

    async def _news(self, feed: Feed, before: dict[str, PageRecord] | None) -> News:
        addresses = self._addresses
        entries = [*feed.stories, *feed.addresses]
        news = News(feed.kind, [], [], [])
        for host, _ in Counter(plain_host(entry.url) for entry in entries).most_common(1):
            addresses.adopt(host)
        async for index, entry in in_turns(enumerate(entries)):
            if before and before.get(entry.url) == entry:
                continue
            appeared = before is not None and entry.url not in before
            url = addresses.clean(entry.url)
            if not addresses.owns(url):
                news.left_out.append((entry.url, "is on another host; if that is the site's, add it to `hosts`"))
            elif not addresses.key(url):
                news.left_out.append((entry.url, "has no article's address"))
            elif index < len(feed.stories):
                published = entry.published or (wall_clock_ms() if appeared else None)
                news.stories.append(msgspec.structs.replace(entry, url=url, published=published))
            elif _is_recent(entry.updated) if entry.updated else appeared:
                news.addresses.append(url)
        return news


async def in_turns(items: Iterable[Item]) -> AsyncIterator[Item]:
    """Let the event loop run after every hundred, since the stream shares its thread."""
    for count, item in enumerate(items, 1):
        yield item
        if count % 100 == 0:
            await asyncio.sleep(0)


def _is_recent(ms: int) -> bool:
    return ms > wall_clock_ms() - RECENT_MS


def _with_embedded_terms(url: str) -> str:
    """WordPress gives sections, tags and images only as numbers, unless it is asked to embed them."""
    parsed = URL(url)
    wordpress = "/wp/v2/" in parsed.path + parsed.query.get("rest_route", "")
    return str(parsed.update_query(_embed="1")) if wordpress and "_embed" not in parsed.query else url
