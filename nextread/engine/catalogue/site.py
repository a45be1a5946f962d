"""What is known of one site's articles, in falling order of trust: the publisher's records, the site, page views.

The tiers meet in `entry`, which takes each field from the highest that has it, and in `reason`, where the highest that
knows an article vouches for it.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec import UNSET

from nextread.config.sites import Site
from nextread.engine.catalogue.exclusions import exclusion, needs_any
from nextread.engine.catalogue.hearsay import Hearsay, Sighting, Testimony
from nextread.engine.catalogue.hosts import Hosts, host_of
from nextread.engine.catalogue.reasons import Reason
from nextread.engine.catalogue.site_pages import Claim, SitePages
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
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
    description: str | None = None
    unreadable: tuple[str, ...] = ()  # the fields whose latest value could not be read
    language: str | None = None
    story: str | None = None  # shared by the versions of one story


_FROM_PAGES = tuple(name for name in Entry.__struct_fields__ if name in PageRecord.__struct_fields__)


@lru_cache(maxsize=4096)
def bare_entry(category: str | None) -> Entry:
    """Archives often give only a category, so such articles share their entry."""
    return Entry(category=category)


def _given_fields(record: ArticleRecord) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(record)  # leaves out what is unset
    del fields["site"], fields["article"]
    fields.pop("recommendable", None)
    fields.pop("unreadable", None)
    return fields


class SiteCatalogue:
    """An *alias* is the id that a view known only by its URL carries. Changes return the ids that they touch."""

    def __init__(self, site: str, rules: Site) -> None:
        self.rules = rules
        self.hosts = Hosts(site, rules.hosts)
        self.entries: dict[str, Entry] = {}  # the longest unchanged first
        self.pages = SitePages(self._alias, max(rules.min_readers, 1))
        self._went_by_url = False
        self._is_crawled = rules.is_crawled  # if not, pages that were read before are kept, but not used
        self.hearsay = Hearsay(site, rules, self.hosts)
        self.withdrawn: set[str] = set()  # articles and aliases
        self.lapsed: dict[str, None] = {}  # the same, oldest first, of evicted records that barred their article
        self._articles: dict[str, str] = {}  # alias -> the article whose record last had that URL
        self._urls: dict[str, dict[str, str]] = {}  # the reverse: article -> alias -> URL
        self._also_at: dict[str, set[str]] = {}  # alias -> other articles that would be listed with that URL
        self._linked: dict[str, str] = {}  # the reverse

    def resolve(self, article: str) -> str:
        if article in self._articles or not self._is_crawled or article in self.entries:
            return self._articles.get(article, article)
        addresses = self.pages.addresses(article)
        return self._owner(addresses) if addresses else article

    def _owner(self, addresses: list[str]) -> str:
        """The article that a page is listed as: one whose record has its address, else the most viewed there."""
        for alias in addresses:
            if alias in self._articles or alias in self.entries:
                return self._articles.get(alias, alias)
        return self.pages.strongest_claimant(addresses)

    def _addresses(self, article: str) -> list[str]:
        """The aliases of an article's page, the canonical one first; none if the site has not told of it."""
        if not (self._is_crawled and self.pages.records):
            return []
        entry = self.entries.get(article)
        if entry and entry.url:
            return self.pages.addresses(self._alias(entry.url))
        own = next(iter(self._urls.get(article, ())), article)
        if addresses := self.pages.addresses(own):
            return addresses
        addresses = self.pages.addresses(self.pages.claimed_by(article))
        # One with a record is listed whoever owns the page, so it must not borrow another's title and link.
        return [] if entry and addresses and self._owner(addresses) != article else addresses

    def _sharing_page(self, article: str) -> list[str]:
        """The names whose standing can depend on this article's, since they have its page."""
        addresses = self._addresses(article)
        return [*addresses, self._owner(addresses), self.pages.strongest_claimant(addresses)] if addresses else []

    def update_page(self, record: PageRecord) -> set[str]:
        alias = self._alias(record.url)
        before = self.pages.addresses(alias)
        self.pages.update(record)
        touched = self.recount() if record.vouches and self.hosts.add_catalogued(host_of(record.url)) else set()
        return touched | self._at(alias, *before, *self.pages.addresses(alias)) | self._changed_owners()

    def drop_page(self, alias: str) -> set[str]:
        touched = self._at(alias, *self.pages.addresses(alias))
        self.pages.remove(alias)
        return touched | self._changed_owners()

    def _changed_owners(self) -> set[str]:
        """The articles whose pages changed hands, if `goes_by_url` has turned since the last call."""
        if self._went_by_url == self.pages.goes_by_url:
            return set()
        self._went_by_url = self.pages.goes_by_url
        return self._at(*(each for alias in self.pages.weakly_claimed() for each in self.pages.addresses(alias)))

    def _at(self, *aliases: str) -> set[str]:
        """All articles that have one of these addresses."""
        names = ((each, self._articles.get(each, each), *self._also_at.get(each, ())) for each in aliases)
        return set().union(*names)

    def address(self, article: str) -> str:
        """Where its page is, for all that is known; empty if nothing says."""
        return self.entry(article).url or self.hearsay.of(article).likely_url

    def update(self, record: ArticleRecord) -> list[str]:
        name = record.article
        if record == ArticleRecord(record.site, name, category=record.category) and self._is_new(name):
            self.entries[name] = bare_entry(record.category or None)  # the short way, for an archive of categories
            return [name, *self._sharing_page(name)]
        by_url = is_url(name)
        alias = self._alias(name) if by_url else name
        article = self._articles.get(alias, name)
        changes = _given_fields(record)
        faulty = self.entries[article].unreadable if article in self.entries else ()
        if faulty or record.unreadable:
            still = {field for field in faulty if getattr(record, field) is UNSET}
            changes["unreadable"] = tuple(sorted(still.union(record.unreadable)))
        touched = [article, *self._sharing_page(article)]
        only_restores = record.recommendable is True and (by_url or name in self.withdrawn)
        if changes or not (record.recommendable is False or only_restores):
            if moves := "url" in changes:
                self._unlink(article)
            self._merge(article, changes)
            if by_url:
                self.add_url(article, name)
            if record.url:
                self.add_url(article, record.url)
                if self.hosts.add_catalogued(host_of(record.url)):
                    touched += self.recount()
            elif moves:
                self._link(article)
        if record.recommendable is not UNSET:
            touched += self._set_withdrawn(article, alias, not record.recommendable)
        touched += self._urls.get(article, ())
        touched += self._also_at.get(article, ())
        touched += self._sharing_page(article)
        return touched + [page for each in touched for page in self.hearsay.namesakes(each)]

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
            names.update(self._sharing_page(self.resolve(alias)))
            self.withdrawn -= names
        return names.union(*({self.resolve(name), *self._also_at.get(name, ())} for name in names))

    def is_withdrawn(self, name: str) -> bool:
        """Whether an id or a URL has been withdrawn as such."""
        return (self._alias(name) if is_url(name) else name) in self.withdrawn

    def respell(self, names: Iterable[str]) -> list[str]:
        """The aliases that today's rules give to stored ones. An id may look like an alias, so keep both."""
        urls = (
            name if is_url(name) else f"https://{name}"
            for name in names
            if "." in name.partition("/")[0] or is_url(name)
        )
        return [alias for url in urls if (alias := url_identity(url, self.rules))]

    def reason(self, article: str, entry: Entry) -> Reason:
        """Why it may not be listed at any time. `entry` is its own."""
        addresses = self._addresses(article)
        if addresses and self.withdrawn and self._is_page_withdrawn(addresses):
            return Reason.WITHDRAWN
        if self.withdrawn and not self.withdrawn.isdisjoint(
            (article, self._listed_alias(article), *self.hearsay.same_story(article))
        ):
            return Reason.WITHDRAWN
        if article in self.lapsed:
            return Reason.DROPPED_RECORD
        if article in self._articles:
            return Reason.OLD_ADDRESS
        if reason := self.excludes(entry, self.hearsay.of(article).likely_url):
            return reason
        if addresses and (reason := self._page_reason(article, addresses)):
            return reason
        if article in self.entries:
            return Reason.NONE if self.hosts.owns(host_of(entry.url or "")) else Reason.FOREIGN_HOST
        if self.rules.catalogued_only:
            return Reason.NOT_CATALOGUED
        if addresses:
            return Reason.NONE
        if self._has_outdated_id(article):
            return Reason.OLD_ADDRESS
        return Reason.NOT_VOUCHED if self.rules.read_pages_from else self.hearsay.doubt(article)

    def _is_page_withdrawn(self, addresses: list[str]) -> bool:
        """Under any of its names. A few views that give a withdrawn id another's address do not count."""
        claimants = (name for alias in addresses for name in self.pages.claimants(alias).keys() & self.withdrawn)
        seen = (name for name in claimants if self.hearsay.of(name).url)
        return not self.withdrawn.isdisjoint((*addresses, self._owner(addresses), *seen))

    def _page_reason(self, article: str, addresses: list[str]) -> Reason:
        record = self.entries.get(article)
        if self.pages.records[addresses[0]].gone and not (record and (record.url or article in self._urls)):
            return Reason.PAGE_GONE
        if not record and self._owner(addresses) != article:
            return Reason.OLD_ADDRESS
        if record and record.category:
            return Reason.NONE
        # A page may call by another name the section that the editors excluded by its name in views.
        return exclusion(self.rules, category=self.hearsay.of(article).category, tags=(), url="")

    def names(self, article: str) -> set[str]:
        """Its id, and the aliases by which an editor may name it."""
        listed = self._listed_alias(article) or article
        aliases = (*self._urls.get(article, ()), *self._addresses(article), *self.hearsay.same_story(article))
        return {article, listed, *aliases}

    def named(self, name: str) -> list[str]:
        """The articles that an id or an alias may stand for, the likeliest first. One view's word does not count."""
        return [self.resolve(name), *sorted(each for each in self._also_at.get(name, ()) if self.entry(each).url)]

    def story_of(self, article: str) -> str:
        """The id under which this article's story is listed."""
        if article in self.entries:
            return article
        addresses = self._addresses(article)
        return self._owner(addresses) if addresses else self.hearsay.story_of(article)

    def excludes(self, entry: Entry, likely_url: str = "") -> Reason:
        if entry.unreadable and needs_any(self.rules, entry.unreadable):
            return Reason.UNREADABLE_RECORD
        url = entry.url or likely_url
        return exclusion(self.rules, category=entry.category or "", tags=entry.tags or (), url=url)

    def _has_outdated_id(self, article: str) -> bool:
        """Whether its id was made from its URL by rules that have changed since."""
        seen = self.hearsay.of(article)
        return bool(seen.url) and seen.by_url and "/" in article and self._alias(seen.url) != article

    def hear(self, article: str, said: Sighting, at_ms: int, voter: int) -> set[str]:
        return self._relink(self.hearsay.hear(article, said, at_ms, voter))

    def adopt(self, article: str, said: Sighting) -> set[str]:
        return self._relink(self.hearsay.adopt(article, said))

    def drop(self, article: str) -> set[str]:
        return self._relink(self.hearsay.drop(article) | {article})

    def recount(self) -> set[str]:
        """Call this when the site's own hosts have changed."""
        return self._relink(self.hearsay.recount_all())

    def _relink(self, articles: set[str]) -> set[str]:
        sharing: list[str] = []
        for article in articles:
            self._link(article)
            if self._is_crawled:
                sharing += self._sharing_page(article)
                self._claim_page(article)
                sharing += self._sharing_page(article)
        return articles.union(sharing, self._changed_owners()) if self._is_crawled else articles

    def _claim_page(self, article: str) -> None:
        """Once a view has given an id with no link, it takes enough readers to give it one."""
        testimony = self.hearsay.testimonies.get(article)
        seen = self.hearsay.of(article)
        url = seen.url if testimony and testimony.bare else seen.likely_url
        stamps = testimony.links.stamps if testimony and testimony.links else []
        readers = min(len(stamps), max(self.rules.min_readers, 1))
        claim = Claim(readers, not seen.by_url, -min(stamps, default=0), article)
        self.pages.claim(self._alias(url) if url else None, claim)

    def load_testimony(self, article: str, testimony: Testimony) -> None:
        self._relink(self.hearsay.load(article, testimony))

    def entry(self, article: str) -> Entry:
        """The record, with its gaps filled by the site, and then by what enough readers saw."""
        entry = self.entries.get(article) or bare_entry(None)
        if addresses := self._addresses(article):
            page = self.pages.records[addresses[0]]
            gaps = {name: getattr(page, name) for name in _FROM_PAGES if getattr(entry, name) is None}
            entry = msgspec.structs.replace(entry, **gaps)
        seen = self.hearsay.of(article)
        if not (seen.url or seen.title or seen.category) or (entry.url and entry.title and entry.category):
            return entry
        return msgspec.structs.replace(
            entry,
            url=entry.url or self.hearsay.link(article) or None,
            title=entry.title or self.hearsay.title(article) or None,
            category=entry.category or seen.category or None,
        )

    def likeness(self, article: str) -> Hashable:
        """Equal for articles whose standings are equal, since at most their categories are known; else None."""
        entry = self.entries.get(article)
        seen = self.hearsay.of(article)
        if seen.likely_url or seen.likely_title or seen.by_url or (entry and entry is not bare_entry(entry.category)):
            return None
        if article in self._articles or article in self._urls or article in self.withdrawn or article in self.lapsed:
            return None
        return None if self._addresses(article) else (entry, seen)

    def unread(self, count: int) -> list[str]:
        """Up to `count` records of articles that nobody reads now, the longest unchanged first."""
        read = self.hearsay.testimonies
        return list(islice((article for article in self.entries if article not in read), count))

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
        url = (entry and entry.url) or self.hearsay.of(article).likely_url
        return self._alias(url) if url else None

    def _link(self, article: str) -> None:
        self._unlink(article)
        if (alias := self._listed_alias(article)) and self._articles.get(alias, alias) != article:
            self._also_at.setdefault(alias, set()).add(article)
            self._linked[article] = alias

    def _unlink(self, article: str) -> None:
        if alias := self._linked.pop(article, None):
            self._also_at[alias].discard(article)
            if not self._also_at[alias]:
                del self._also_at[alias]
