"""The catalogued articles that fill a short list whatever their age, and whether or not anyone has read them.

Kernels see only articles that have a number, and an archive is too large to number. So each site keeps a pool of its
newest listable articles. A change of the catalogue costs as much as the records that it touches.
A site's whole catalogue is searched only after a restore, and when a pool has lost half.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from nextread.config.limits import Limits
from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.article_index import ArticleIndex, room_for_unread
from nextread.engine.catalogue import FOREVER, Catalogue
from nextread.engine.state import State
from nextread.kernels.structs import Longs

POOL_SIZE = 200
ARCHIVE_SIZE = 10_000
_IMPORTED = 100  # records in one change, which show that an import is under way

Rank = tuple[int, str]  # minus an article's date, and its id


@dataclass
class _Pool:
    members: list[Rank] = field(default_factory=list)  # newest first
    is_cut: bool = False  # older articles found no room


class _Newest:
    """One site's newest articles."""

    def __init__(self) -> None:
        self.published: dict[str, int] = {}
        self.ranks: list[tuple[int, str]] = []  # a heap of times and ids, the oldest first; some are outdated

    def put(self, article: str, published: int, size: int) -> None:
        if self.published.get(article) == published:
            return
        self.published[article] = published
        heapq.heappush(self.ranks, (published, article))
        if len(self.ranks) > 2 * size:
            self.ranks = sorted((at_ms, name) for name, at_ms in self.published.items())
        while len(self.published) > size:
            at_ms, oldest = heapq.heappop(self.ranks)
            if self.published.get(oldest) == at_ms:
                del self.published[oldest]


class Archive:
    """Keeps each site's newest titled articles numbered, so that a model that reads texts can find them.

    Only an article with a number is in the text index, and a number costs about 1 kB and 0.1 ms.
    """

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, limits: Limits) -> None:
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self._size = min(ARCHIVE_SIZE, limits.articles // 4)
        self._room = limits.articles // 2  # the rest is left to views
        self._of_site: dict[str, _Newest] = {}
        self.due_ms = FOREVER  # when to call `renumber`

    def update(self, site: str, changed: Collection[str], now_ms: int) -> None:
        """Call it with the articles whose records or pages have changed."""
        if not self._state.counts.texts:
            return
        newest = self._of_site.setdefault(site, _Newest())
        records = self._catalogue.records(site)
        titled = []
        for article in changed:
            if (entry := records.get(article)) and entry.title:
                titled.append((entry.published or 0, article))
            else:
                newest.published.pop(article, None)
        is_import = len(titled) >= _IMPORTED and len(newest.published) == self._size
        best = heapq.nlargest(self._size, titled)
        for published, article in best:
            newest.put(article, published, self._size)
        if is_import:  # in order of time, each of its records would be among the newest for a moment
            self.due_ms = now_ms + MINUTE_MS
        else:
            self._number(site, [article for _, article in best if article in newest.published])

    def renumber(self) -> None:
        """Call it after articles have lost their numbers, or a site has got one."""
        self.due_ms = FOREVER
        for site, newest in self._of_site.items():
            records = self._catalogue.records(site)
            self._number(site, [article for article in newest.published if article in records])

    def _number(self, site: str, articles: list[str]) -> None:
        if site_number := self._state.sites.numbers.get(site):
            for article in articles:
                if self._index.count >= self._room:
                    break
                self._index.number(site_number, article)

    def numbers(self) -> Longs:
        sites = self._state.sites.numbers
        find = self._index.find
        numbered = ((sites[site], newest) for site, newest in self._of_site.items() if site in sites)
        return np.array([find(site, article) for site, newest in numbered for article in newest.published], np.int64)


class Backlist:
    """Keeps `Visit.backlist` and the `archive` up to date with the catalogue."""

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, settings: Settings) -> None:
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self.archive = Archive(state, index, catalogue, settings.limits)
        self._room = room_for_unread(settings.limits)
        self._size = min(POOL_SIZE, settings.limits.articles // 4)
        self._pools: dict[str, _Pool] = {}
        self._changed: defaultdict[str, set[str]] = defaultdict(set)
        self._numbers: dict[str, list[int]] = {}  # of each site's members
        self._numbered_at = (0, 0)  # the clear-outs and the sites that there had been
        self._due: list[tuple[int, str, str]] = []  # a heap of publications and expiries, with site and article
        self._is_due: set[tuple[int, str, str]] = set()

    def note(self, site: str, article: str) -> None:
        """Call it after the catalogue has taken a record or a page."""
        if site not in self._changed:
            self._state.sites.number(site)  # so that it has lists before its first view
        self._changed[site].add(self._catalogue.resolve(site, article))

    def note_all(self) -> None:
        for site in self._catalogue.sites():
            self._changed[site].update(self._catalogue.records(site))

    def refresh(self) -> None:
        if not (self._pools or self._changed):
            return
        clear_outs = self._index.clear_outs
        sites = self._state.sites
        now_ms = self._state.wall_ms or int(sites.rows["clock_ms"].max())
        while self._due and self._due[0][0] <= now_ms:
            _, site, article = due = heapq.heappop(self._due)
            self._is_due.remove(due)
            self._changed[site].add(article)
        if self.archive.due_ms <= now_ms:
            self.archive.renumber()
        if not self._changed and self._numbered_at == (clear_outs, len(sites.numbers)):
            return
        for site, changed in self._changed.items():
            pool = self._pools.setdefault(site, _Pool())
            self._choose(site, pool, changed, now_ms)
            if pool.is_cut and len(pool.members) < self._size // 2:
                pool.is_cut = False
                self._choose(site, pool, self._catalogue.records(site), now_ms)
            self._numbers.pop(site, None)
            self.archive.update(site, changed, now_ms)
        self._changed.clear()
        if clear_outs != self._numbered_at[0]:
            self._numbers.clear()
        if self._numbered_at != (clear_outs, len(sites.numbers)):
            self.archive.renumber()
        self._numbered_at = (clear_outs, len(sites.numbers))
        self._publish()

    def _choose(self, site: str, pool: _Pool, changed: Collection[str], now_ms: int) -> None:
        records = self._catalogue.records(site)
        ranks = [rank for rank in pool.members if rank[1] not in changed]
        for article in changed:
            entry = records.get(article)
            if entry is None:
                continue
            if entry.published and entry.published > now_ms:
                self._look_again(entry.published, site, article)
            else:
                ranks.append((-(entry.updated or entry.published or 0), article))
        heapq.heapify(ranks)
        pool.members = []
        while ranks and len(pool.members) < self._size:
            rank = heapq.heappop(ranks)
            if rank[1] not in changed or self._may_be_listed(site, rank[1], now_ms):
                pool.members.append(rank)
        pool.is_cut |= bool(ranks)

    def _may_be_listed(self, site: str, article: str, now_ms: int) -> bool:
        until_ms = self._catalogue.standing(site, article).until_ms
        if now_ms < until_ms < FOREVER:
            self._look_again(until_ms, site, article)
        return now_ms < until_ms

    def _look_again(self, at_ms: int, site: str, article: str) -> None:
        if (due := (at_ms, site, article)) not in self._is_due:
            self._is_due.add(due)
            heapq.heappush(self._due, due)

    def _publish(self) -> None:
        visit = self._state.visit
        sites = self._state.sites.numbers
        numbers: list[int] = []
        sizes = np.zeros_like(visit.backlist_starts)
        for site in sorted(self._pools.keys() & sites.keys(), key=sites.__getitem__):
            if site not in self._numbers:
                self._numbers[site] = self._number_members(site, sites[site])
            numbers += self._numbers[site]
            sizes[sites[site] + 1] = len(self._numbers[site])
        visit.backlist = np.array(numbers, np.int32)
        visit.backlist_starts[:] = sizes.cumsum()

    def _number_members(self, site: str, site_number: int) -> list[int]:
        index = self._index
        records = self._catalogue.records(site)
        return [
            index.number(site_number, article) if index.count < self._room else index.find(site_number, article)
            for _, article in self._pools[site].members
            if article in records
        ]
