"""What may be listed, and under which title: the catalogue and each site's editorial rules."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.catalogue.site import Entry, Sighting, SiteCatalogue, bare_entry
from nextread.events.articles import ArticleRecord

FOREVER = 2**62
_PAGE_ROWS = 5_000
_LAPSED_A_RECORD = 5  # a barred name takes about a fifth of the memory of a record


class Standing(NamedTuple):
    """What the engine needs to know to list an article. It applies ages, caps and reader counts itself."""

    from_ms: int
    until_ms: int  # it may be listed in [from_ms, until_ms); 0 is never
    dated_ms: int  # updated, else published, else 0
    published_ms: int  # 0 if unknown
    category: str
    placements: int  # bit i: it passes the tags of the i-th placement
    readers_needed: int  # distinct readers before it may be listed


class _Page(msgspec.Struct, omit_defaults=True):
    """A part of one site's catalogue, as saved. Aliases are not: they follow from the URLs and the config."""

    site: str
    entries: list[tuple[str, Entry]] = []
    urls: list[tuple[str, str]] = []
    sightings: list[tuple[str, Sighting]] = []
    withdrawn: list[str] = []
    lapsed: list[str] = []
    hosts: list[str] = []
    home: str = ""


class Catalogue:
    """Holds about `limits.articles` records. Past that, those of unread articles go, but never a withdrawal."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._placement_tags = [_folded(placement.tags) for placement in settings.placements.values()]
        self._sites: dict[str, SiteCatalogue] = {}
        self._size = 0
        self._evict_above = settings.limits.articles
        self.evicted = 0

    def __len__(self) -> int:
        return self._size

    @property
    def withdrawals(self) -> int:
        """How many ids and URLs are withdrawn."""
        return sum(len(catalogue.withdrawn) for catalogue in self._sites.values())

    def sites(self) -> set[str]:
        """The sites that have records."""
        return {site for site, catalogue in self._sites.items() if catalogue.entries or catalogue.withdrawn}

    def adds_withdrawal(self, record: ArticleRecord) -> bool:
        catalogue = self._sites.get(record.site)
        return record.recommendable is False and not (catalogue and catalogue.is_withdrawn(record.article))

    def update(self, record: ArticleRecord, now_ms: int = 0) -> list[str]:
        """Merge a record field by field. Return the ids on its site whose standing may have changed."""
        catalogue = self._site_catalogue(record.site)
        entries = len(catalogue.entries)
        touched = catalogue.update(record)
        self._size += len(catalogue.entries) - entries
        if self._size > self._evict_above:
            self._evict(now_ms)
        return touched

    def describe(self, site: str, article: str, *, url: str, title: str, category: str, by_url: bool) -> list[str]:
        """Note what a view says. Return the ids on its site whose standing may have changed."""
        return self._site_catalogue(site).describe(article, Sighting(url, title, category, by_url))

    def doubts(self, site: str, article: str) -> bool:
        """Whether a view on a foreign host has described it, so that the next view should be heard too."""
        return site in self._sites and self._sites[site].doubts(article)

    def drop(self, site: str, article: str) -> None:
        """Forget what views said of an article."""
        if site in self._sites:
            self._sites[site].drop(article)
            self._discard_if_empty(site)

    def resolve(self, site: str, article: str) -> str:
        """An alias's article, else the id itself."""
        return self._sites[site].resolve(article) if site in self._sites else article

    def entry(self, site: str, article: str) -> Entry:
        catalogue = self._sites.get(site)
        return catalogue.entry(catalogue.resolve(article)) if catalogue else bare_entry(None)

    def standing(self, site: str, article: str) -> Standing:
        catalogue = self._sites.get(site) or SiteCatalogue(site, self._settings.of_site(site))
        rules = catalogue.rules
        entry = catalogue.entry(article)
        sighting = catalogue.sightings.get(article)
        catalogued = article in catalogue.entries
        barred = (
            catalogue.is_barred(article)
            or _excludes(rules, entry)
            or bool(entry.url and not catalogue.hosts.owns(entry.url))
        )
        if not catalogued:
            barred = barred or rules.catalogued_only or catalogue.is_foreign(article)
        tags = _folded(entry.tags or ())
        return Standing(
            from_ms=entry.published or 0,
            until_ms=0 if barred else FOREVER if entry.expires is None else entry.expires,
            dated_ms=entry.updated or entry.published or 0,
            published_ms=entry.published or 0,
            category=entry.category or "",
            placements=sum(1 << i for i, wanted in enumerate(self._placement_tags) if not wanted or wanted & tags),
            readers_needed=rules.min_readers if sighting and sighting.by_url and not catalogued else 0,
        )

    def save(self) -> Iterator[bytes]:
        """Pages for `load`, in order."""
        return map(msgspec.msgpack.encode, self._pages())

    def load(self, packed: bytes) -> None:
        page = msgspec.msgpack.decode(packed, type=_Page)
        catalogue = self._site_catalogue(page.site)
        for article, entry in page.entries:
            shared = bare_entry(entry.category)
            catalogue.entries[article] = shared if entry == shared else entry
        self._size += len(page.entries)
        catalogue.withdrawn.update(page.withdrawn)
        catalogue.lapsed |= dict.fromkeys(page.lapsed)
        for article, url in page.urls:
            catalogue.add_url(article, url)
        for article, sighting in page.sightings:
            catalogue.describe(article, sighting)
        catalogue.hosts.catalogued.update(page.hosts)
        catalogue.hosts.home = page.home or catalogue.hosts.home

    def _pages(self) -> Iterator[_Page]:
        for site, catalogue in self._sites.items():
            tables: dict[str, Iterator[Any]] = {
                "entries": iter(catalogue.entries.items()),
                "urls": catalogue.urls(),
                "withdrawn": iter(catalogue.withdrawn),
                "lapsed": iter(catalogue.lapsed),
                "sightings": iter(catalogue.sightings.items()),
            }
            for name, rows in tables.items():
                while some := list(islice(rows, _PAGE_ROWS)):
                    yield msgspec.structs.replace(_Page(site), **{name: some})
            yield _Page(site, hosts=sorted(catalogue.hosts.catalogued), home=catalogue.hosts.home)

    def _site_catalogue(self, site: str) -> SiteCatalogue:
        if site not in self._sites:
            self._sites[site] = SiteCatalogue(site, self._settings.of_site(site))
        return self._sites[site]

    def _evict(self, now_ms: int) -> None:
        """Free a twentieth of the room, from the largest sites first, so that one site's flood spares the others."""
        limit = self._settings.limits.articles
        for site, catalogue in sorted(self._sites.items(), key=lambda item: -len(item[1].entries)):
            for article in catalogue.unread(self._size - (limit - limit // 20)):
                entry = catalogue.entries[article]
                # Without its record, nothing would hold an article to its dates.
                dated = entry.published and (catalogue.rules.max_age or 0 < now_ms < entry.published)
                catalogue.evict(
                    article, barred=bool(dated) or entry.expires is not None or _excludes(catalogue.rules, entry)
                )
                self._size -= 1
                self.evicted += 1
            self._discard_if_empty(site)
        self._evict_above = max(limit, self._size + limit // 20)
        excess = sum(len(catalogue.lapsed) for catalogue in self._sites.values()) - _LAPSED_A_RECORD * limit
        for catalogue in sorted(self._sites.values(), key=lambda catalogue: -len(catalogue.lapsed)):
            for name in list(islice(catalogue.lapsed, max(excess, 0))):
                del catalogue.lapsed[name]
                excess -= 1

    def _discard_if_empty(self, site: str) -> None:
        catalogue = self._sites[site]
        if not (catalogue.entries or catalogue.sightings or catalogue.withdrawn or catalogue.lapsed):
            del self._sites[site]


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}


def _excludes(rules: Site, entry: Entry) -> bool:
    return bool(
        (entry.category and entry.category.casefold() in _folded(rules.exclude_categories))
        or (entry.tags and _folded(entry.tags) & _folded(rules.exclude_tags))
        or (entry.url and any(re.search(pattern, entry.url) for pattern in rules.exclude_urls))
    )
