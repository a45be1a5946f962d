"""Which hosts are a site's own. Anyone can send a page view, and so do translation proxies and copied pages."""

import re
from collections import Counter
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

from nextread.events.urls import is_url, plain_host, takes_in

SETTLED = 20  # pages on the home domain, from which no flood of other pages takes its place
NO_LINK = "?"  # the host of a text that a page must not link to
_PATH = re.compile(r"/(?![\s/\\])")  # browsers read a second slash as the start of a host
_LOCAL = re.compile(r"[^.]*|.*(?:\d|\.local|\.localhost|\.internal)")
_public_suffixes = cache(PublicSuffixList)


@lru_cache(maxsize=4096)
def host_of(url: str) -> str:
    """Empty for a path alone, or for no URL."""
    if not url or _PATH.match(url):
        return ""
    url = f"https:{url}" if url.startswith("//") else url
    return (is_url(url) and plain_host(url)) or NO_LINK


@lru_cache(maxsize=4096)
def _domain(host: str) -> str:
    """The part of a host that someone registered: `example.co.uk` of `sport.example.co.uk`."""
    if host in ("", NO_LINK):
        return ""
    return host if host[-1].isdigit() else _public_suffixes().privatesuffix(host) or host


class Hosts:
    """The hosts that the site lists.

    If it lists none: the domains of its catalogue's URLs, and of its own name if pages are read there.
    Failing both, its home: the domain on which most of its first pages were read. A developer's machine is the home
    only until there is another.
    """

    def __init__(self, site: str, listed: tuple[str, ...]) -> None:
        self._name = plain_host(site) if "." in site else ""
        self._listed = listed
        self._pages: Counter[str] = Counter()
        self.catalogued: set[str] = set()
        self.home = ""

    def owns(self, host: str) -> bool:
        if host in ("", NO_LINK):
            return not host
        if self._listed:
            return any(takes_in(listed, host) for listed in self._listed)
        domain = _domain(host)
        if host != self._name and not takes_in(domain, host):
            return False
        named = _domain(self._name)
        if named in self._pages:
            return domain == named or domain in self.catalogued
        return domain in self.catalogued if self.catalogued else self.home in (domain, "")

    def add_catalogued(self, host: str) -> bool:
        """Return whether that may have changed which hosts are the site's own."""
        domain = _domain(host)
        if not domain or domain in self.catalogued:
            return False
        self.catalogued.add(domain)
        return not self._listed and (domain in self._pages or len(self.catalogued) == 1)

    def add_page(self, host: str) -> bool:
        """Count a page that has enough readers. Return whether that may have changed which hosts are the site's own."""
        domain = "" if self._listed else _domain(host)
        pages = self._pages
        if not domain:
            return False
        pages[domain] += 1
        leads = pages[self.home] < min(pages[domain], SETTLED)
        is_local = bool(_LOCAL.fullmatch(domain))
        if self.home and is_local != bool(_LOCAL.fullmatch(self.home)):
            leads = not is_local
        if leads:
            self.home = domain
        return leads or (domain == _domain(self._name) and pages[domain] == 1)

    def restore_home(self, home: str) -> None:
        if not _LOCAL.fullmatch(home):
            self.home = home

    def remove_page(self, host: str) -> None:
        if not self._listed and (domain := _domain(host)) in self._pages:
            self._pages[domain] -= 1
            if not self._pages[domain]:
                del self._pages[domain]
