"""Which hosts are a site's own. Anyone can send a page view, and so do translation proxies and copied pages."""

import re
from collections import Counter
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

from nextread.events.urls import is_url, plain_host

SETTLED = 20  # pages on the home domain, from which no flood of other pages takes its place
_PATH = re.compile(r"/(?![\s/\\])")  # browsers read a second slash as the start of a host
_public_suffixes = cache(PublicSuffixList)


def _host(url: str) -> str:
    """Empty if `url` has none, or is no link to a web page."""
    url = f"https:{url}" if url.startswith("//") else url
    return plain_host(url) if is_url(url) else ""


@lru_cache(maxsize=4096)
def _domain(host: str) -> str:
    """The part of a host that someone registered: `example.co.uk` of `sport.example.co.uk`."""
    return host if not host or host[-1].isdigit() else _public_suffixes().privatesuffix(host) or host


class Hosts:
    """The hosts that the site lists, with their subdomains.

    If it lists none: the domains of its catalogue's URLs, and of its own name if pages are viewed there.
    Failing both, its home: the domain on which most of its first pages were viewed.
    """

    def __init__(self, site: str, listed: tuple[str, ...]) -> None:
        self._name = plain_host(site) if "." in site else ""
        self._listed = tuple(f".{plain_host(host)}" for host in listed)
        self._pages: Counter[str] = Counter()
        self.catalogued: set[str] = set()
        self.home = ""

    def owns(self, url: str) -> bool:
        host = _host(url)
        if not host:
            return bool(_PATH.match(url))
        if self._listed:
            return f".{host}".endswith(self._listed)
        domain = _domain(host)
        named = _domain(self._name)
        if named in self._pages:
            return domain == named or domain in self.catalogued
        return domain in self.catalogued if self.catalogued else self.home in (domain, "")

    def add_catalogued(self, url: str) -> bool:
        """Return whether that may have changed which hosts are the site's own."""
        domain = _domain(_host(url))
        if not domain or domain in self.catalogued:
            return False
        self.catalogued.add(domain)
        return not self._listed and (domain in self._pages or len(self.catalogued) == 1)

    def add_viewed(self, url: str) -> bool:
        """Return whether that may have changed which hosts are the site's own."""
        domain = "" if self._listed else _domain(_host(url))
        pages = self._pages
        if not domain:
            return False
        pages[domain] += 1
        leads = pages[self.home] < min(pages[domain], SETTLED)
        if leads:
            self.home = domain
        return leads or (domain == _domain(self._name) and pages[domain] == 1)

    def remove_viewed(self, url: str) -> None:
        if not self._listed and (domain := _domain(_host(url))) in self._pages:
            self._pages[domain] -= 1
            if not self._pages[domain]:
                del self._pages[domain]
