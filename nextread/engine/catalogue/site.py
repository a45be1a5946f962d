"""What is known of one site's articles: records, the URLs that stand for them, withdrawals, and what views said."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec import UNSET

from nextread.config.sites import Site
from nextread.engine.catalogue.hosts import Hosts
from nextread.events.articles import ArticleRecord
from nextread.events.urls import clean_url, is_url, url_identity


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
    misled: bool = False  # the latest of them was on a foreign host, and was passed over


@lru_cache(maxsize=4096)
def bare_entry(category: str | None) -> Entry:
    """Archives often give only a category, so such articles share their entry."""
    return Entry(category=category)


def _given_fields(record: ArticleRecord) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(record)  # leaves out what is unset
    del fields["site"], fields["article"]
    fields.pop("recommendable", None)
    return fields


class SiteCatalogue:
    """An *alias* is the id that a view known only by its URL carries. Changes return the ids that they touch."""

    def __init__(self, site: str, rules: Site) -> None:
        self.rules = rules
        self.hosts = Hosts(site, rules.hosts)
        self.entries: dict[str, Entry] = {}  # the longest unchanged first
        self.sightings: dict[str, Sighting] = {}
        self.withdrawn: set[str] = set()  # articles and aliases
        self.lapsed: dict[str, None] = {}  # the same, oldest first, of evicted records that barred their article
        self._articles: dict[str, str] = {}  # alias -> the article whose record last had that URL
        self._urls: dict[str, dict[str, str]] = {}  # the reverse: article -> alias -> URL
        self._also_at: dict[str, set[str]] = {}  # alias -> other articles that would be listed with that URL

    def resolve(self, article: str) -> str:
        return self._articles.get(article, article)

    def update(self, record: ArticleRecord) -> list[str]:
        name = record.article
        if record == ArticleRecord(record.site, name, category=record.category) and self._is_new(name):
            self.entries[name] = bare_entry(record.category or None)  # the short way, for an archive of categories
            return [name]
        by_url = is_url(name)
        alias = self._alias(name) if by_url else name
        article = self._articles.get(alias, name)
        changes = _given_fields(record)
        touched = [article]
        only_restores = record.recommendable is True and (by_url or name in self.withdrawn)
        if changes or not (record.recommendable is False or only_restores):
            if moves := "url" in changes:
                self._unlink(article)
            self._merge(article, changes)
            if by_url:
                self.add_url(article, name)
            if record.url:
                self.add_url(article, record.url)
                if self.hosts.add_catalogued(record.url):
                    touched += self.sightings
            elif moves:
                self._link(article)
        if record.recommendable is not UNSET:
            touched += self._set_withdrawn(article, alias, not record.recommendable)
        touched += self._urls.get(article, ())
        touched += self._also_at.get(article, ())
        return touched

    def _is_new(self, name: str) -> bool:
        return not (name in self.entries or name in self._articles or name in self.lapsed or "://" in name)

    def _merge(self, article: str, changes: dict[str, Any]) -> None:
        self.entries[article] = msgspec.structs.replace(self.entries.pop(article, bare_entry(None)), **changes)
        self.lapsed.pop(article, None)

    def add_url(self, article: str, url: str) -> None:
        alias = self._alias(url)
        if alias in self.withdrawn:
            self.withdrawn.add(article)
        if alias in self.entries:  # an id with a record of its own is no alias
            self._link(article)
            return
        former = self._articles.get(alias, article)
        self._articles[alias] = article
        self._urls.setdefault(article, {})[alias] = url
        if former != article:
            del self._urls[former][alias]
            self._link(former)

    def urls(self) -> Iterator[tuple[str, str]]:
        """Articles with their records' URLs, in an order in which `add_url` rebuilds the aliases."""
        sharing = {article for articles in self._also_at.values() for article in articles}
        for article, entry in self.entries.items():
            if entry.url and (article in sharing or article not in self._urls):
                yield article, entry.url
        for article, urls in self._urls.items():
            yield from ((article, url) for url in urls.values())

    def _set_withdrawn(self, article: str, alias: str, withdrawn: bool) -> set[str]:
        names = {article, alias, *self._also_at.get(alias, ())}
        if withdrawn:
            self.withdrawn |= names
        else:
            names.update(self._urls.get(article, ()), [self._listed_alias(article) or article])
            self.withdrawn -= names
        return names.union(*({self.resolve(name), *self._also_at.get(name, ())} for name in names))

    def is_withdrawn(self, name: str) -> bool:
        """Whether an id or a URL has been withdrawn as such."""
        return (self._alias(name) if is_url(name) else name) in self.withdrawn

    def is_barred(self, article: str) -> bool:
        """Whether it is withdrawn, under its id or its URL, or only an alias of another article."""
        if article in self.withdrawn or article in self.lapsed or article in self._articles:
            return True
        return bool(self.withdrawn) and self._listed_alias(article) in self.withdrawn

    def describe(self, article: str, new: Sighting) -> list[str]:
        """The first view to give a field fixes it, except that a view on a foreign host yields to any other."""
        old = self.sightings.get(article)
        if old and self._is_foreign(new) and not self._is_foreign(old):
            new = msgspec.structs.replace(old, misled=True)
        elif old and self._is_foreign(new) == self._is_foreign(old):
            new = Sighting(
                old.url or new.url, old.title or new.title, old.category or new.category, old.by_url and new.by_url
            )
        if new == old:
            return []
        self.drop(article)
        self.sightings[article] = new
        self._link(article)
        return list(self.sightings) if new.url and self.hosts.add_viewed(new.url) else [article]

    def drop(self, article: str) -> None:
        if article in self.sightings:
            self._unlink(article)
            self.hosts.remove_viewed(self.sightings.pop(article).url)
            self._link(article)

    def is_foreign(self, article: str) -> bool:
        """Whether it was viewed only on foreign hosts."""
        return article in self.sightings and self._is_foreign(self.sightings[article])

    def doubts(self, article: str) -> bool:
        return article in self.sightings and (self.sightings[article].misled or self.is_foreign(article))

    def _is_foreign(self, sighting: Sighting) -> bool:
        return bool(sighting.url) and not self.hosts.owns(sighting.url)

    def entry(self, article: str) -> Entry:
        """The record, with its gaps filled by views."""
        entry = self.entries.get(article) or bare_entry(None)
        sighting = self.sightings.get(article)
        if not sighting or not (sighting.url or sighting.title or sighting.category):
            return entry
        if (entry.url and entry.title and entry.category) or self._is_foreign(sighting):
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
        self._unlink(article)
        del self.entries[article]
        aliases = set(self._urls.pop(article, ()))
        for alias in aliases:
            del self._articles[alias]
        if article in self.withdrawn:
            self.withdrawn |= aliases
        if barred:
            self.lapsed |= dict.fromkeys((article, *sorted(aliases)))

    def _alias(self, url: str) -> str:
        return url_identity(url, self.rules) or clean_url(url, self.rules) or url

    def _listed_alias(self, article: str) -> str | None:
        """The alias of the URL with which it would be listed."""
        entry = self.entries.get(article)
        sighting = self.sightings.get(article)
        url = (entry and entry.url) or (sighting and sighting.url)
        return self._alias(url) if url else None

    def _link(self, article: str) -> None:
        if (alias := self._listed_alias(article)) and self.resolve(alias) != article:
            self._also_at.setdefault(alias, set()).add(article)

    def _unlink(self, article: str) -> None:
        if self._also_at and (alias := self._listed_alias(article)) in self._also_at:
            self._also_at[alias].discard(article)
            if not self._also_at[alias]:
                del self._also_at[alias]
