"""Which hosts are a site's own. Anyone can send a page view, and so do translation proxies and copied pages."""

from collections import Counter
from urllib.parse import urlsplit

SETTLED = 20  # pages on the home host, from which no flood of other pages takes its place
NO_HOST = "?"


def host_of(url: str) -> str:
    """The host that a browser would open, without `www.`: empty for a relative link, `NO_HOST` for no web link."""
    try:
        parts = urlsplit(url.replace("\\", "/"))
    except ValueError:
        return NO_HOST
    if parts.scheme not in ("", "http", "https"):
        return NO_HOST
    if parts.hostname:
        return parts.hostname.rstrip(".").removeprefix("www.")
    return NO_HOST if parts.scheme or url.replace("\\", "/").strip().startswith("//") else ""


class Hosts:
    """The hosts that the site lists, with their subdomains.

    If it lists none: those of its catalogue's URLs, and its own name if pages are viewed there.
    Failing both, its home: the host on which most of its first pages were viewed.
    """

    def __init__(self, site: str, listed: tuple[str, ...]) -> None:
        self._name = site.lower().removeprefix("www.")
        self._listed = {host_of(host if "//" in host else f"//{host.removeprefix('*.')}") for host in listed}
        self._pages: Counter[str] = Counter()
        self.catalogued: set[str] = set()
        self.home = ""

    def owns(self, url: str) -> bool:
        host = host_of(url)
        if not host:
            return True
        labels = host.split(".")
        domains = {".".join(labels[start:]) for start in range(len(labels))}
        if self._listed:
            return not domains.isdisjoint(self._listed)
        if self._name in self._pages:
            return self._name in domains or not domains.isdisjoint(self.catalogued)
        return not domains.isdisjoint(self.catalogued or (self.home,))

    def add_catalogued(self, url: str) -> bool:
        """Return whether that may have changed which hosts are the site's own."""
        host = host_of(url)
        if self._listed or host in ("", NO_HOST) or host in self.catalogued:
            return False
        self.catalogued.add(host)
        return True

    def add_viewed(self, url: str) -> bool:
        """Return whether that may have changed which hosts are the site's own."""
        host, pages = host_of(url), self._pages
        if self._listed or host in ("", NO_HOST):
            return False
        pages[host] += 1
        leads = pages[self.home] < min(pages[host], SETTLED)
        if leads:
            self.home = host
        return leads or (host == self._name and pages[host] == 1)

    def remove_viewed(self, url: str) -> None:
        host = host_of(url)
        self._pages[host] -= 1
        if self._pages[host] <= 0:
            del self._pages[host]
