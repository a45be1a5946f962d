"""One site's crawler: what is read when, and what is believed."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from nextread.config.sites import Site
from nextread.crawl.addresses import Addresses
from nextread.crawl.failure import Unreadable
from nextread.crawl.fetch import Fetcher
from nextread.crawl.parser import Parser
from nextread.crawl.poller import Poller, in_turns
from nextread.crawl.reader import PageReader, Verdict
from nextread.crawl.waiting import Waiting
from nextread.durations import HOUR_MS, wall_clock_ms
from nextread.events.page_records import PageRecord, merge

YOUNG_MS = 24 * HOUR_MS
FAILURES_TO_ALARM = 3
READS_AT_ONCE = 4  # in each queue
CONTROLS = 3
MAX_REMEMBERED = 20_000  # addresses in each of the crawler's own tables
Value = TypeVar("Value")


class Pace(NamedTuple):
    """How often things are done, in seconds."""

    poll_s: float = 60.0
    read_s: float = 0.5  # between two pages of one queue
    retry_s: float = 60.0  # after a page that failed, or was missing
    again_s: float = 900.0  # the longest between two readings of a young or listed page
    sweep_s: float = 5.0  # between two looks for pages that are due


class Owner(Protocol):
    """Where a crawler keeps what it has read, and reports how it fares."""

    def pages(self) -> dict[str, PageRecord]:
        """What is stored, by `Addresses.key`, the longest unchanged first."""

    async def store(self, records: list[PageRecord]) -> None:
        """Merge these into `pages`."""

    def count(self, kind: str, result: str) -> None: ...

    def alarm(self, name: str, address: str, sentence: str | None) -> None:
        """Ring an alarm about an address, or with no sentence, clear it."""


class Crawler:
    """Pages wait in three queues, each with a rate of its own, so that none holds up another.

    The first has what a feed gave or several readers viewed, the second any viewed page, the third pages to read again.
    """

    def __init__(self, name: str, site: Site, owner: Owner, pace: Pace) -> None:
        self._site = site
        self._owner = owner
        self._pace = pace
        self._addresses = Addresses(name, site)
        self._fetcher = Fetcher(self._addresses.configured)
        self._page_parser = Parser()
        self._feed_parser = Parser()
        self._reader = PageReader(self._addresses, self._fetcher, self._page_parser)
        self._from_feeds: dict[str, str] = {}  # key -> URL
        self._viewed = Waiting()
        self._due: list[str] = []  # URLs, the most overdue last
        self._wanted_ms: dict[str, int] = {}  # key of a known page -> until when it is read again
        self._resting_s: dict[str, float] = {}  # key -> until when it is not asked for
        self._missed: dict[str, str] = {}  # key -> URL, of new pages that failed along with the site
        self._failures = 0  # in a row
        self._down_s: float | None = None  # when the site was last found not to work; None while it does
        self._checking = asyncio.Lock()

    def viewed(self, url: str, *readers: int) -> None:
        """Note views. `readers` are any numbers that tell readers apart."""
        key = self._addresses.key(url)
        known = self._owner.pages().get(key)
        if known and known.vouches:
            self.listed(url)
        elif key and self._site.read_pages_from and not self._is_resting(key):
            for reader in readers:
                self._viewed.add(key, url, reader)

    def listed(self, url: str) -> None:
        """Note that a page is in use, so that it is read again."""
        if (key := self._addresses.key(url)) in self._owner.pages():
            self._want(key, wall_clock_ms() + int(2000 * self._pace.again_s))

    async def run(self) -> None:
        latest = list(islice(reversed(self._owner.pages().items()), MAX_REMEMBERED))
        async for key, page in in_turns(reversed(latest)):
            self._want_while_young(key, page)
            if page.vouches:
                self._addresses.adopt(page.url)
        with closing(self._page_parser), closing(self._feed_parser):
            async with self._fetcher, asyncio.TaskGroup() as tasks:
                for feed in self._site.feeds:
                    tasks.create_task(self._follow(feed))
                for queue in (self._next_urgent, self._viewed.take, self._next_due):
                    tasks.create_task(self._work_through(queue, tasks))
                tasks.create_task(self._sweep())

    async def _follow(self, url: str) -> None:
        poller = Poller(url, self._addresses, self._fetcher, self._feed_parser)
        failures = 0
        while True:
            next_s = time.monotonic() + self._pace.poll_s
            try:
                news = await poller.poll()
            except Unreadable as unreadable:
                self._owner.count("feed", "failed")
                failures += 1
                if failures >= FAILURES_TO_ALARM:
                    shown = url.partition("?")[0]  # a query may hold a key
                    self._owner.alarm(
                        "feed_failing", url, f"The feed {shown} {unreadable}. Its new stories are missed."
                    )
            else:
                failures = 0
                self._owner.count("feed", "read" if news.kind else "unchanged")
                self._owner.alarm("feed_failing", url, None)
                await self._take_stories(news.stories)
                for address in news.addresses:
                    if (key := self._addresses.key(address)) not in self._owner.pages():
                        _remember(self._from_feeds, key, address)
            await asyncio.sleep(next_s - time.monotonic())

    async def _take_stories(self, stories: list[PageRecord]) -> None:
        changed = {}
        async for story in in_turns(stories):
            key = self._addresses.key(story.url)
            known = self._owner.pages().get(key)
            story = msgspec.structs.replace(story, found_ms=wall_clock_ms())
            if merge(known, story) != known:
                changed[key] = story
            elif not (known and known.gone):
                continue
            if self._site.read_pages_from and (_age_ms(story) < YOUNG_MS or known):
                _remember(self._from_feeds, key, story.url)
        await self._store(list(changed.values()))

    async def _store(self, records: list[PageRecord]) -> None:
        if records:
            await self._owner.store(records)
        for key in (self._addresses.key(record.url) for record in records):
            if page := self._owner.pages().get(key):
                self._want_while_young(key, page)

    def _next_urgent(self) -> str | None:
        feeds = self._from_feeds
        return self._viewed.take(min_readers=2) or (feeds.pop(next(reversed(feeds))) if feeds else None)

    def _next_due(self) -> str | None:
        return self._due.pop() if self._due else None

    async def _work_through(self, queue: Callable[[], str | None], tasks: asyncio.TaskGroup) -> None:
        slots = asyncio.Semaphore(READS_AT_ONCE)
        while True:
            await slots.acquire()
            while (url := queue()) is None:
                await asyncio.sleep(self._pace.read_s / 2)
            self._rest(self._addresses.key(url), self._pace.retry_s)
            tasks.create_task(self._read(url)).add_done_callback(lambda _: slots.release())
            await asyncio.sleep(self._pace.read_s)

    async def _read(self, url: str) -> None:
        key = self._addresses.key(url)
        known = self._owner.pages().get(key)
        if known and known.canonical:
            known = None  # an old address keeps leading to its article, and so does a takedown under it
        try:
            verdict = await self._reader.read(url, known)
            if not verdict.is_article and known and not known.gone:
                verdict = await self._confirm_loss(url, known, verdict)
        except Unreadable as unreadable:
            self._owner.count("page", "failed")
            if known is None:
                _remember(self._missed, key, url)
            self._failures += 1
            if self._failures >= FAILURES_TO_ALARM and await self._site_works(key, f"{url} {unreadable}"):
                self._missed.clear()  # the fault is these pages' own
            return
        self._owner.count("page", "read" if verdict.is_article else "refused")
        read_ms = wall_clock_ms()
        if verdict.is_article and verdict.record:
            self._recover()
            records = [msgspec.structs.replace(verdict.record, found_ms=read_ms, read_ms=read_ms)]
            if self._addresses.key(verdict.record.url) != key:
                records.append(PageRecord(url, canonical=verdict.record.url, found_ms=read_ms, read_ms=read_ms))
                self._rest(key, self._pace.again_s)
            self._addresses.adopt(verdict.record.url)
            await self._store(records)
        elif known and (known.read_ms or self._addresses.is_served(url)):
            await self._store([PageRecord(known.url, gone=verdict.reason, read_ms=read_ms)])
        elif verdict.lasting:
            self._rest(key, self._pace.again_s)

    async def _confirm_loss(self, url: str, known: PageRecord, verdict: Verdict) -> Verdict:
        """A page is believed gone only if it is so both before and after another is found to be there."""
        if not await self._site_works(self._addresses.key(url), f"{url} {verdict.reason}"):
            raise Unreadable(verdict.reason)
        return await self._reader.read(url, known)

    async def _site_works(self, suspect: str, symptom: str) -> bool:
        """Whether other articles than `suspect` can be read. If not, the site has failed, and the alarm rings."""
        async with self._checking:
            if self._down_s and time.monotonic() - self._down_s < self._pace.sweep_s:
                return False
            if await self._any_control_works(suspect):
                self._recover()
                return True
            self._down_s = time.monotonic()
            origin = self._addresses.origin
            sentence = f"No article can be read from {origin}: {symptom[:300]}. Lists keep what was read before."
            self._owner.alarm("site_failing", origin, sentence)
            return False

    async def _any_control_works(self, suspect: str) -> bool:
        pages = self._owner.pages()
        latest = (pages[key] for key in islice(reversed(pages), 200) if key != suspect)
        others = [page for page in latest if page.vouches and self._addresses.is_served(page.url)]
        for page in random.sample(others, min(CONTROLS, len(others))):
            with suppress(Unreadable):
                if (await self._reader.read(page.url, page)).is_article:
                    return True
        with suppress(Unreadable):
            return not others and await self._reader.front_page_answers()
        return False

    def _recover(self) -> None:
        self._failures = 0
        if self._down_s:
            self._down_s = None
            self._owner.alarm("site_failing", self._addresses.origin, None)
            for key, url in self._missed.items():
                self._viewed.add(key, url, reader=0)
            self._missed.clear()

    async def _sweep(self) -> None:
        while True:
            at_ms = wall_clock_ms()
            pages = self._owner.pages()
            due = []
            async for key in in_turns(list(self._wanted_ms)):
                if self._wanted_ms.get(key, 0) <= at_ms or key not in pages:
                    self._wanted_ms.pop(key, None)
                elif (due_ms := self._due_ms(pages[key])) <= at_ms and not self._is_resting(key):
                    due.append((due_ms, pages[key].url))
            self._due = [url for _, url in sorted(due, reverse=True)]
            if self._down_s and time.monotonic() - self._down_s > self._pace.retry_s:
                await self._site_works("", "it still fails")
            await asyncio.sleep(self._pace.sweep_s)

    def _due_ms(self, page: PageRecord) -> float:
        """Headlines change most, and stories are pulled most often, in their first minutes."""
        if not page.read_ms and (not self._site.read_pages_from or self._addresses.key(page.url) in self._from_feeds):
            return float("inf")
        wait_ms = min(max(_age_ms(page) / 4, 1000 * self._pace.retry_s), 1000 * self._pace.again_s)
        return page.read_ms + wait_ms

    def _want_while_young(self, key: str, page: PageRecord) -> None:
        if not page.canonical and (age_ms := _age_ms(page)) < YOUNG_MS:
            self._want(key, wall_clock_ms() + YOUNG_MS - age_ms)

    def _want(self, key: str, until_ms: int) -> None:
        _remember(self._wanted_ms, key, max(until_ms, self._wanted_ms.get(key, 0)))

    def _rest(self, key: str, seconds: float) -> None:
        _remember(self._resting_s, key, time.monotonic() + seconds)

    def _is_resting(self, key: str) -> bool:
        return self._resting_s.get(key, 0) > time.monotonic()


def _remember(table: dict[str, Value], key: str, value: Value) -> None:
    """Set a key, and drop the longest unset one if the table is full."""
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        del table[next(iter(table))]


def _age_ms(page: PageRecord) -> int:
    return max(wall_clock_ms() - (page.published or page.found_ms), 0)
