"""The leading worker's crawlers: they hear of views from the engine, and write what they read to the changelog."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable
from functools import partial

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.crawl.crawler import Crawler, Pace
from nextread.crawl.poller import in_turns
from nextread.engine.metrics.demand import Used
from nextread.events.page_records import PageRecord
from nextread.events.urls import plain_host
from nextread.streams.changelog.replica import Replica
from nextread.streams.context import Context
from nextread.streams.records import Pages, in_records

PACE = Pace()
RECORDS_AT_A_TIME = 100
LOOKS_A_SWEEP = 5  # at what was viewed, for each look at what was listed
logger = logging.getLogger("nextread")


class Crawling:
    """Runs a crawler for each site that has `feeds` or `read_pages_from`."""

    def __init__(self, context: Context, replica: Replica) -> None:
        self._context = context
        self._replica = replica
        self._crawlers: dict[str, Crawler] = {}

    def jobs(self) -> list[Coroutine[None, None, None]]:
        return [self._run()] if self._sites() else []

    def _sites(self) -> dict[str, Site]:
        return crawled_sites(self._context.settings, self._replica.engine.clocks)

    async def _run(self) -> None:
        engine = self._replica.engine
        tasks: dict[str, asyncio.Task[None]] = {}
        try:
            with engine.watching() as demand:
                while True:
                    sites = self._sites()
                    for name in tasks.keys() - sites.keys():
                        tasks.pop(name).cancel()
                        del self._crawlers[name]
                    for name in sites.keys() - tasks.keys():
                        tasks[name] = asyncio.create_task(self._crawl(name, sites[name]))
                    for _ in range(LOOKS_A_SWEEP):
                        await asyncio.sleep(PACE.sweep_s / LOOKS_A_SWEEP)
                        await self._tell(demand.take_viewed())
                    await self._tell(demand.take_listed())
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    async def _crawl(self, name: str, site: Site) -> None:
        """The web holds anything, and no fault in reading it may stop the worker."""
        owner = _SiteOwner(self._context, self._replica, name)
        try:
            while True:
                self._crawlers[name] = Crawler(name, site, owner, PACE)
                try:
                    await self._crawlers[name].run()
                except Exception:
                    logger.exception("The crawler of %s failed, and will start again.", name)
                    owner.count("crawler", "failed")
                    await asyncio.sleep(PACE.retry_s)
        finally:
            owner.clear_alarms()

    async def _tell(self, articles: Iterable[Used]) -> None:
        catalogue = self._replica.engine.catalogue
        async for site, article, readers in in_turns(articles):
            if (crawler := self._crawlers.get(site)) and (url := catalogue.address(site, article)):
                if readers:
                    crawler.viewed(url, *readers)
                else:
                    crawler.listed(url)


def crawled_sites(settings: Settings, viewed: Callable[[], Iterable[str]]) -> dict[str, Site]:
    """Where the config names no site, the feeds are those of the site named after their host, else the first viewed."""
    site = settings.site
    if settings.sites or not site.is_crawled:
        return {name: site for name, site in settings.sites.items() if site.is_crawled}
    host = plain_host((*site.hosts, site.read_pages_from or site.feeds[0])[0])
    names = list(viewed())
    return {names[0] if names and host not in names else host: site}


class _SiteOwner:
    """The `Owner` of one site's crawler."""

    def __init__(self, context: Context, replica: Replica, site: str) -> None:
        self._context = context
        self._replica = replica
        self._site = site
        self._rung: set[tuple[str, str]] = set()

    def pages(self) -> dict[str, PageRecord]:
        return self._replica.engine.catalogue.site_pages(self._site)

    async def store(self, records: list[PageRecord]) -> None:
        for start in range(0, len(records), RECORDS_AT_A_TIME):
            for entry in in_records(records[start : start + RECORDS_AT_A_TIME], partial(Pages, self._site)):
                await self._context.append(entry)
            await self._replica.catch_up()

    def count(self, kind: str, result: str) -> None:
        self._context.activity.reads[kind, result] += 1

    def alarm(self, name: str, address: str, sentence: str | None) -> None:
        if sentence:
            self._rung.add((name, address))
            self._context.alarms.ring(name, sentence, (self._site, address))
        else:
            self._context.alarms.clear(name, (self._site, address))

    def clear_alarms(self) -> None:
        for name, address in self._rung:
            self.alarm(name, address, None)
