"""The site and the article of each event, from its ids and its URL."""

from typing import NamedTuple

import numpy as np

from nextread.streams.config.settings import Settings
from nextread.streams.events.columns import Column, Mask, either
from nextread.streams.events.context import Memo
from nextread.streams.events.urls import Page, plain_host, read_page


class Pages(NamedTuple):
    """What the events' URLs say: `pages[codes[row]]`."""

    codes: np.ndarray
    pages: list[Page]

    def column(self, field: str) -> Column:
        index = Page._fields.index(field)
        return Column(self.codes, [page[index] for page in self.pages])

    def private(self) -> Mask:
        return np.array([page.private for page in self.pages]).take(self.codes)


class PageReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._site_of_host = {plain_host(host): name for name, site in settings.sites.items() for host in site.hosts}
        self._hosts = Memo(plain_host)
        # Sites with no settings of their own share those under None.
        self._pages = {name: self._memo(name) for name in (None, *settings.sites)}

    def sites(self, given: Column | None, urls: Column | None) -> Column | None:
        """The site that lists each URL's host, else the one given, else the host."""
        if urls is None:
            return given
        hosts = urls.map(self._hosts.__getitem__)
        return either(either(hosts.map(self._listing), given) if self._site_of_host else given, hosts)

    def read(self, sites: Column, urls: Column) -> Pages:
        memos = [self._pages.get(name, self._pages[None]) for name in sites.texts]
        if all(memo is memos[0] for memo in memos):
            return Pages(urls.codes, list(map(memos[0].__getitem__, urls.texts)))
        width = len(urls.texts)
        pairs, codes = np.unique(sites.codes.astype(np.int64) * width + urls.codes, return_inverse=True)
        pages = [memos[pair // width][urls.texts[pair % width]] for pair in pairs.tolist()]
        return Pages(codes.astype(np.int32), pages)

    def _memo(self, name: str | None) -> Memo[Page]:
        site = self._settings.site if name is None else self._settings.sites[name]
        return Memo(lambda url: read_page(url, site))

    def _listing(self, host: str) -> str:
        while host and host not in self._site_of_host:
            host = host.partition(".")[2]
        return self._site_of_host.get(host, "")
