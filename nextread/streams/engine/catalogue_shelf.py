"""What is known of one site's articles: records, the URLs that stand for them, withdrawals, and what views said."""

from functools import lru_cache
from itertools import islice

import msgspec
from msgspec import UNSET

from nextread.streams.config.sites import Site
from nextread.streams.engine.catalogue_hosts import Hosts
from nextread.streams.events.articles import ArticleRecord
from nextread.streams.events.urls import url_identity


class Entry(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """An article's fields; None where unknown. Times are epoch ms."""

    title: str | None = None
    url: str | None = None
    image: str | None = None
    category: str | None = None
    tags: tuple[str, ...] | None = None
    published: int | None = None
    updated: int | None = None
    expires: int | None = None


class Sighting(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What page views said of an article."""

    url: str = ""
    title: str = ""
    category: str = ""
    by_url: bool = False


@lru_cache(maxsize=4096)
def bare_entry(category: str | None) -> Entry:
    """Archives often give only a category, so such articles share their entry."""
    return Entry(category=category)


class Shelf:
    """An *alias* is the id that a view known only by its URL carries. Changes return the ids that they touch."""

    def __init__(self, site: str, rules: Site) -> None:
        self.rules = rules
        self.hosts = Hosts(site, rules.hosts)
        self.entries: dict[str, Entry] = {}  # the longest unchanged first
        self.urls: dict[str, dict[str, str]] = {}  # article -> alias -> a URL that its record has had
        self.sightings: dict[str, Sighting] = {}
        self.withdrawn: set[str] = set()  # articles and aliases
        self.lapsed: set[str] = set()  # the same, of evicted records that kept their article out of lists
        self._articles: dict[str, str] = {}  # alias -> article
        self._sighted_at: dict[str, set[str]] = {}  # alias -> other ids that views gave with that URL

    def resolve(self, article: str) -> str:
        return self._articles.get(article, article)

    def update(self, record: ArticleRecord) -> list[str]:
        name = record.article
        is_url = name.startswith(("http://", "https://"))
        alias = self._alias(name) if is_url else name
        article = self._articles.get(alias, name)
        changes = {field: value for field in Entry.__struct_fields__ if (value := getattr(record, field)) is not UNSET}
        touched = [article]
        if changes or record.recommendable is not False:
            self._merge(article, changes)
            if is_url:
                self.add_url(article, name)
            if record.url:
                self.add_url(article, record.url)
                if self.hosts.add_catalogued(record.url):
                    touched += self.sightings
        if record.recommendable is not UNSET:
            touched += self._set_withdrawn(article, alias, not record.recommendable)
        if article in self.urls:
            touched += self.urls[article]
        return touched

    def _merge(self, article: str, changes: dict[str, object]) -> None:
        entry = self.entries.pop(article, None)
        if entry is None and changes.keys() <= {"category"}:
            self.entries[article] = bare_entry(changes.get("category"))
        else:
            self.entries[article] = msgspec.structs.replace(entry or bare_entry(None), **changes)
        self.lapsed.discard(article)

    def add_url(self, article: str, url: str) -> None:
        alias = self._alias(url)
        if alias == article:
            return
        if (former := self._articles.get(alias, article)) != article:
            del self.urls[former][alias]
        self._articles[alias] = article
        self.urls.setdefault(article, {})[alias] = url
        if alias in self.withdrawn:
            self.withdrawn.add(article)

    def _set_withdrawn(self, article: str, alias: str, withdrawn: bool) -> set[str]:
        names = {article, alias, *(other for other in self._sighted_at.get(alias, ()) if not self._has_url(other))}
        if withdrawn:
            self.withdrawn |= names
        else:
            names.update(self.urls.get(article, ()))
            if sighted := self._sighted_alias(article):
                names.add(sighted)
            self.withdrawn -= names
        return names

    def is_barred(self, article: str) -> bool:
        """Whether it is withdrawn, under its id or its URL, or only an alias of another article."""
        if article in self.withdrawn or article in self.lapsed or article in self._articles:
            return True
        return bool(self.withdrawn) and self._sighted_alias(article) in self.withdrawn

    def describe(self, article: str, new: Sighting) -> list[str]:
        """The first view to give a field fixes it, except that a view on a foreign host yields to one at home."""
        old = self.sightings.get(article)
        if old and old.url and new.url and self.hosts.owns(old.url) != self.hosts.owns(new.url):
            if self.hosts.owns(old.url):
                return []
        elif old:
            new = Sighting(
                old.url or new.url, old.title or new.title, old.category or new.category, old.by_url and new.by_url
            )
        if new == old:
            return []
        self.drop(article)
        self.sightings[article] = new
        if new.url:
            if (alias := self._alias(new.url)) != article:
                self._sighted_at.setdefault(alias, set()).add(article)
            if self.hosts.add_viewed(new.url):
                return list(self.sightings)
        return [article]

    def drop(self, article: str) -> None:
        sighting = self.sightings.pop(article, None)
        if sighting and sighting.url:
            self.hosts.remove_viewed(sighting.url)
            if others := self._sighted_at.get(alias := self._alias(sighting.url)):
                others.discard(article)
                if not others:
                    del self._sighted_at[alias]

    def doubts(self, article: str) -> bool:
        sighting = self.sightings.get(article)
        return bool(sighting and sighting.url and not self.hosts.owns(sighting.url))

    def entry(self, article: str) -> Entry:
        """The record, with its gaps filled by views."""
        entry, sighting = self.entries.get(article) or bare_entry(None), self.sightings.get(article)
        if not sighting or not (sighting.url or sighting.title or sighting.category):
            return entry
        if (entry.url and entry.title and entry.category) or self.doubts(article):
            return entry
        return msgspec.structs.replace(
            entry,
            url=entry.url or sighting.url or None,
            title=entry.title or sighting.title or None,
            category=entry.category or sighting.category or None,
        )

    def unread(self, count: int) -> list[str]:
        """Up to `count` records of articles that nobody reads now, the longest unchanged first."""
        return list(islice((article for article in self.entries if article not in self.sightings), count))

    def evict(self, article: str, *, barred: bool) -> None:
        """Forget a record, but not that its article, under any of its names, must stay out of lists."""
        del self.entries[article]
        aliases = self.urls.pop(article, {})
        for alias in aliases:
            del self._articles[alias]
        if article in self.withdrawn:
            self.withdrawn.update(aliases)
        if barred:
            self.lapsed.update((article, *aliases))

    def _alias(self, url: str) -> str:
        return url_identity(url, self.rules) or url

    def _has_url(self, article: str) -> bool:
        return article in self.entries and bool(self.entries[article].url)

    def _sighted_alias(self, article: str) -> str | None:
        """The alias of the URL that views gave, unless the catalogue knows better."""
        sighting = self.sightings.get(article)
        return self._alias(sighting.url) if sighting and sighting.url and not self._has_url(article) else None
