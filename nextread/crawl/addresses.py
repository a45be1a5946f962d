"""Which addresses are a site's own, and where their pages are asked for."""

from urllib.parse import urlsplit

from nextread.config.sites import Site
from nextread.crawl.fetch import origin_of
from nextread.events.urls import clean_url, plain_host, takes_in, url_identity


class Addresses:
    """The origin that serves the pages may be an inner one, under another name than readers see."""

    def __init__(self, name: str, site: Site) -> None:
        self.site = site
        self.configured = [*filter(None, [site.read_pages_from]), *site.feeds]
        self.origin = origin_of(self.configured[0])
        self._origin_host = plain_host(self.origin)
        self._hosts = set(site.hosts or map(plain_host, [name, *self.configured]))

    def key(self, url: str) -> str:
        """What all spellings of an article's address share; empty if it can be no article's."""
        return url_identity(url, self.site) or ""

    def clean(self, url: str) -> str:
        return clean_url(url, self.site) or ""

    def owns(self, url: str) -> bool:
        return any(takes_in(own, plain_host(url)) for own in self._hosts)

    def adopt(self, url: str) -> None:
        """Take the host of a link that the site itself gave as its own, unless `hosts` lists them."""
        if not self.site.hosts:
            self._hosts.add(plain_host(url))

    def is_served(self, url: str) -> bool:
        """False for a subdomain of the origin, whose pages the origin need not have."""
        return not plain_host(url).endswith(f".{self._origin_host}")

    def at_origin(self, url: str) -> str:
        """Only the path and the id parameters of `url` are used."""
        return _moved(self.clean(url), self.origin)

    def public(self, url: str, like: str) -> str:
        """An address at the origin as readers see it, who came by the address `like`."""
        inner = origin_of(url) == self.origin and plain_host(like) != self._origin_host
        return _moved(url, origin_of(like)) if inner and self.owns(like) and self.is_served(like) else url


def _moved(url: str, origin: str) -> str:
    parts = urlsplit(url)
    return f"{origin}{parts.path or '/'}{'?' if parts.query else ''}{parts.query}"
