"""What may be listed, and under which title: the catalogue and each site's editorial rules."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.catalogue.headlines import Headlines
from nextread.engine.catalogue.hearsay import Sighting, Testimony
from nextread.engine.catalogue.labels import field_labels, label
from nextread.engine.catalogue.languages import language_of
from nextread.engine.catalogue.reasons import Reason
from nextread.engine.catalogue.site import Entry, SiteCatalogue, bare_entry
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
from nextread.events.site_names import SiteNames
from nextread.events.urls import RULES_VERSION, url_identity
from nextread.store.articles import ANY_LANGUAGE

FOREVER = 2**62
_PAGE_ROWS = 5_000
_SHARED_STANDINGS = 10_000
_RECENT_ENTRIES = 10_000
_LAPSED_A_RECORD = 5  # a barred name takes about a fifth of the memory of a record


class Standing(NamedTuple):
    """What the engine needs to know to list an article. It applies ages, caps and reader counts itself."""

    from_ms: int
    until_ms: int  # it may be listed in [from_ms, until_ms); 0 is never
    dated_ms: int  # updated, else published, else 0
    published_ms: int  # 0 if unknown
    category: str
    labels: tuple[int, ...]  # by which rules and filters find it, besides its id
    readers_needed: int  # for a page that format 1 knew only by its URL, the readers that the engine must count
    reason: Reason  # why `until_ms` is 0
    language: int
    story: str  # another id under which the same story is listed, if any
    hears_anonymous: bool
    settled: bool  # more views matter to the catalogue only if they differ
    text: str  # its title, tags and description; none for an alias, or its story would be found twice
    twin_title: str  # these two tell which articles share a place in a list
    twin_story: str


class _Page(msgspec.Struct, omit_defaults=True):
    """A part of one site's catalogue, as saved. Aliases are not: they follow from the URLs and the config."""

    site: str
    entries: list[tuple[str, Entry]] = []
    urls: list[tuple[str, str]] = []
    sightings: list[tuple[str, Sighting]] = []  # only in format 1
    testimonies: list[tuple[str, Testimony]] = []
    withdrawn: list[str] = []
    lapsed: list[str] = []
    hosts: list[str] = []
    home: str = ""
    url_rules: str = ""  # those by which the aliases in `withdrawn` and `lapsed` were made
    site_pages: list[PageRecord] = []


class Catalogue:
    """Holds about `limits.articles` records. Past that, those of unread articles go, but never a withdrawal."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._site_names = SiteNames(settings)
        self._sites: dict[str, SiteCatalogue] = {}
        self._headlines: dict[str, Headlines] = {}  # of the sites that have been searched
        self._standings: dict[tuple[str, Hashable], Standing] = {}  # by site and `SiteCatalogue.likeness`
        self._recent_entries: dict[tuple[str, str], Entry] = {}  # as `entry` gave them since the last change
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
        """The sites that have records, or whose pages were read."""
        return {site for site, each in self._sites.items() if each.entries or each.withdrawn or each.pages.records}

    def adds_withdrawal(self, record: ArticleRecord) -> bool:
        catalogue = self._sites.get(record.site)
        return record.recommendable is False and not (catalogue and catalogue.is_withdrawn(record.article))

    def update(self, record: ArticleRecord, now_ms: int = 0) -> list[str]:
        """Merge a record field by field. Return the ids on its site whose standing may have changed."""
        catalogue = self._to_change(record.site)
        entries = len(catalogue.entries)
        touched = catalogue.update(record)
        self._note(record.site, touched)
        self._size += len(catalogue.entries) - entries
        if self._size > self._evict_above:
            self._evict(now_ms)
        return touched

    def update_page(self, site: str, record: PageRecord) -> set[str]:
        """Merge what the site itself says. Past `limits.articles` pages of one site, the longest unchanged goes."""
        catalogue = self._to_change(site)
        touched = catalogue.update_page(record)
        self._note(site, touched)
        if len(catalogue.pages.records) > self._settings.limits.articles:
            touched |= catalogue.drop_page(next(iter(catalogue.pages.records)))
            self.evicted += 1
        return touched

    def site_pages(self, site: str) -> dict[str, PageRecord]:
        """What the site itself has said, by alias. Do not change it."""
        return self._sites[site].pages.records if site in self._sites else {}

    def address(self, site: str, article: str) -> str:
        """Where an article's page is, for all that is known; empty if nothing says."""
        return self._sites[site].address(article) if site in self._sites else ""

    def rules(self, site: str) -> Site:
        return self._settings.of_site(site)

    def hear(self, site: str, article: str, said: Sighting, *, at_ms: int, voter: int) -> set[str]:
        """Count what a view says. Return the ids on its site whose standing may have changed."""
        touched = self._to_change(site).hear(article, said, at_ms, voter)
        if said.title:
            self._note(site, touched)
        return touched

    def adopt(self, site: str, article: str, said: Sighting) -> set[str]:
        """Like `hear`, for a view that format 1 stored. What it says stands without a vote."""
        return self._to_change(site).adopt(article, said)

    def agrees(self, site: str, article: str, said: Sighting) -> tuple[bool, bool, bool]:
        """Whether the link, title and category of a view that was just heard are those that lead."""
        return self._sites[site].hearsay.agrees(article, said)

    def drop(self, site: str, article: str) -> set[str]:
        """Forget what views said of an article. Return the ids on its site whose standing may have changed."""
        if site not in self._sites:
            return set()
        touched = self._to_change(site).drop(article)
        self._discard_if_empty(site)
        return touched

    def resolve(self, site: str, article: str) -> str:
        """An alias's article, else the id itself."""
        return self._sites[site].resolve(article) if site in self._sites else article

    def entry(self, site: str, article: str) -> Entry:
        if entry := self._recent_entries.get((site, article)):
            return entry
        if not (catalogue := self._sites.get(site)):
            return bare_entry(None)
        if len(self._recent_entries) == _RECENT_ENTRIES:
            self._recent_entries.clear()
        entry = self._recent_entries[site, article] = catalogue.entry(catalogue.resolve(article))
        return entry

    def records(self, site: str) -> Mapping[str, Entry]:
        """What the site's records say, without what views add; and its pages that belong to no other id."""
        catalogue = self._sites.get(site)
        if catalogue is None:
            return {}
        return _RecordsAndPages(catalogue) if catalogue.rules.is_crawled else catalogue.entries

    def latest(self, site: str, most: int) -> list[str]:
        """The articles whose records last changed, or else their pages, or else that views last brought."""
        if not (catalogue := self._sites.get(site)):
            return []
        tiers = (
            reversed(catalogue.entries),
            reversed(catalogue.pages.records),
            reversed(catalogue.hearsay.testimonies),
        )
        return list(dict.fromkeys(map(catalogue.resolve, islice(chain(*tiers), most))))

    def headlines(self, site: str) -> Headlines:
        if site not in self._sites:
            return Headlines(SiteCatalogue(site, self._settings.of_site(site)))
        if site not in self._headlines:
            self._headlines[site] = Headlines(self._sites[site])
        return self._headlines[site]

    def _note(self, site: str, articles: Iterable[str]) -> None:
        if headlines := self._headlines.get(site):
            headlines.note(articles)
            if headlines.is_outdated:
                del self._headlines[site]

    def labels(self, site: str, article: str) -> list[int]:
        """What rules and filters find an article by."""
        catalogue = self._sites.get(site) or SiteCatalogue(site, self._settings.of_site(site))
        article = catalogue.resolve(article)
        return [label("article", article), *_other_labels(catalogue, article, catalogue.entry(article))]

    def named(self, site: str, name: str) -> list[str]:
        """The articles that an id or an alias may stand for, the likeliest first."""
        return self._sites[site].named(name) if site in self._sites else [name]

    def standing(self, site: str, article: str) -> Standing:
        catalogue = self._sites.get(site) or SiteCatalogue(site, self._settings.of_site(site))
        if not (likeness := catalogue.likeness(article)):
            return self._judge(catalogue, article)
        if not (standing := self._standings.get((site, likeness))):
            if len(self._standings) == _SHARED_STANDINGS:
                self._standings.clear()
            standing = self._standings[site, likeness] = self._judge(catalogue, article)
        return standing

    @staticmethod
    def _judge(catalogue: SiteCatalogue, article: str) -> Standing:
        rules = catalogue.rules
        entry = catalogue.entry(article)
        reason = catalogue.reason(article, entry)
        hearsay = catalogue.hearsay
        seen = hearsay.of(article)
        testimony = None if article in catalogue.entries else hearsay.testimonies.get(article)
        story = catalogue.story_of(article)
        language = language_of(entry.url or seen.likely_url, entry.language, entry.title)
        is_alias = reason is Reason.OLD_ADDRESS and catalogue.resolve(article) != article
        return Standing(
            from_ms=entry.published or 0,
            until_ms=0 if reason else FOREVER if entry.expires is None else entry.expires,
            dated_ms=entry.updated or entry.published or 0,
            published_ms=entry.published or 0,
            category=entry.category or "",
            labels=_other_labels(catalogue, article, entry),
            readers_needed=rules.min_readers if testimony and testimony.stored and testimony.by_url else 0,
            reason=reason,
            language=language if rules.same_language else ANY_LANGUAGE,
            story="" if story == article else story,
            hears_anonymous=not rules.min_readers,
            settled=seen.settled,
            text="" if is_alias else "\n".join(filter(None, (entry.title, *(entry.tags or ()), entry.description))),
            twin_title=entry.title or "" if rules.one_per_story else "",
            twin_story=entry.story or "" if rules.one_per_story else "",
        )

    def save(self) -> Iterator[bytes]:
        """Pages for `load`, in order."""
        return map(msgspec.msgpack.encode, self._pages())

    def load(self, packed: bytes) -> None:
        page = msgspec.msgpack.decode(packed, type=_Page)
        catalogue = self._to_change(page.site)
        for article, entry in page.entries:
            shared = bare_entry(entry.category)
            catalogue.entries[article] = shared if entry == shared else entry
        self._size += len(page.entries)
        if page.url_rules != _url_rules(catalogue.rules):
            page.withdrawn += catalogue.respell(page.withdrawn)
            page.lapsed += catalogue.respell(page.lapsed)
        catalogue.withdrawn.update(page.withdrawn)
        if page.withdrawn and not page.url_rules:  # views without a site may have gone to another since format 1
            self._to_change(self._site_names.resolve(page.site, "")).withdrawn.update(page.withdrawn)
        catalogue.lapsed |= dict.fromkeys(page.lapsed)
        for article, url in page.urls:
            catalogue.add_url(article, url)
        for record in page.site_pages:
            catalogue.pages.update(record)
        for article, sighting in page.sightings:
            catalogue.adopt(article, sighting)
            if sighting.by_url and (alias := url_identity(sighting.url, catalogue.rules)) and alias != article:
                catalogue.adopt(alias, sighting)  # the title follows its page to today's id
        for article, testimony in page.testimonies:
            catalogue.load_testimony(article, testimony)
        if page.hosts or page.home:
            catalogue.hosts.catalogued.update(page.hosts)
            catalogue.hosts.restore_home(page.home)
            catalogue.recount()

    def _pages(self) -> Iterator[_Page]:
        for site, catalogue in self._sites.items():
            tables: dict[str, Iterator[Any]] = {
                "entries": iter(catalogue.entries.items()),
                "urls": catalogue.urls(),
                "withdrawn": iter(catalogue.withdrawn),
                "lapsed": iter(catalogue.lapsed),
                "site_pages": iter(catalogue.pages.records.values()),
                "testimonies": iter(catalogue.hearsay.testimonies.items()),
            }
            for name, rows in tables.items():
                while some := list(islice(rows, _PAGE_ROWS)):
                    yield msgspec.structs.replace(_Page(site, url_rules=_url_rules(catalogue.rules)), **{name: some})
            yield _Page(site, hosts=sorted(catalogue.hosts.catalogued), home=catalogue.hosts.home)

    def _to_change(self, site: str) -> SiteCatalogue:
        self._recent_entries.clear()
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
                    article, barred=bool(dated) or entry.expires is not None or bool(catalogue.excludes(entry))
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
        known = catalogue.entries or catalogue.pages.records or catalogue.hearsay.testimonies
        if not (known or catalogue.withdrawn or catalogue.lapsed):
            del self._sites[site]
            self._headlines.pop(site, None)


class _RecordsAndPages(Mapping[str, Entry]):
    def __init__(self, catalogue: SiteCatalogue) -> None:
        self._catalogue = catalogue

    def __getitem__(self, article: str) -> Entry:
        catalogue = self._catalogue
        if article not in catalogue.entries and self._is_page(article):
            return catalogue.entry(article)
        return catalogue.entries[article]

    def __iter__(self) -> Iterator[str]:
        entries = self._catalogue.entries
        yield from entries
        yield from (alias for alias in self._catalogue.pages.records if alias not in entries and self._is_page(alias))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _is_page(self, alias: str) -> bool:
        return alias in self._catalogue.pages.records and self._catalogue.resolve(alias) == alias


def _other_labels(catalogue: SiteCatalogue, article: str, entry: Entry) -> tuple[int, ...]:
    """All of an article's labels but that of its own id."""
    return (*[label("article", name) for name in catalogue.names(article) if name != article], *field_labels(entry))


def _url_rules(rules: Site) -> str:
    return repr((RULES_VERSION, rules.hosts, rules.article_pattern, rules.id_parameters))
