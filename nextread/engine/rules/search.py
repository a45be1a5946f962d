"""The search for more articles, when filters or rules leave a requested list short.

Kernels see only articles that have a number, and an archive is too large to number. So the catalogue is indexed by
label, from the first search on, and the matches that are found get numbers.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.config.sites import Filter
from nextread.durations import MINUTE_MS
from nextread.engine.article_index import ArticleIndex, room_for_unread
from nextread.engine.catalogue import Catalogue, Entry
from nextread.engine.catalogue.labels import field_labels
from nextread.engine.rules.filters import LabelFilter, in_labels
from nextread.engine.state import State
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints
from nextread.store.lists import is_allowed
from nextread.store.rules import BLOCKED, EXCLUDED, weigh
from nextread.store.visit import Visit

ENOUGH = 300  # matches of each kind: numbered, and from the catalogue
_MOST_RECORDS = 5_000  # that one search looks at
_RECORDS_A_STEP = 1_000  # that are indexed at a time
_MOST_NUMBERS = 200_000
_MOST_SEARCHES = 1_000  # whose results are kept, for a minute at most


class Unfinished(Exception):
    """The engine took one step towards a list, so as not to stall its worker. Let others run, and ask again."""


class _Index:
    """One site's records, a row for each change of one. Nothing is removed, so check each."""

    def __init__(self, articles: list[str]) -> None:
        self.room = 2 * len(articles) + _MOST_RECORDS  # past that, most rows are outdated
        self.waiting = articles[::-1]  # the next one last
        self.articles: list[str] = []
        self._dated_ms = array("q")
        self._rows: defaultdict[int, array[int]] = defaultdict(partial(array, "i"))  # by label

    def add(self, article: str, entry: Entry) -> None:
        for each in field_labels(entry):
            self._rows[each].append(len(self.articles))
        self.articles.append(article)
        self._dated_ms.append(_dated_ms(entry))

    def newest(self, filters: LabelFilter, oldest_ms: int, newest_ms: int) -> Iterable[str]:
        """The articles that passed the filters when they were added, the newest first."""
        dated_ms = np.array(self._dated_ms)
        passes = (oldest_ms <= dated_ms) & (dated_ms <= newest_ms)
        passes &= ~self._have_any(filters.labels[filters.bits == EXCLUDED].tolist())
        for group in filters.groups:
            passes &= self._have_any(group)
        rows = passes.nonzero()[0]
        if len(rows) > _MOST_RECORDS:
            dates = dated_ms[rows]
            rows = rows[dates >= np.partition(dates, -_MOST_RECORDS)[-_MOST_RECORDS]]
        rows = rows[dated_ms[rows].argsort(kind="stable")[::-1][:_MOST_RECORDS]]
        return map(self.articles.__getitem__, rows.tolist())

    def _have_any(self, labels: list[int]) -> NDArray[np.bool_]:
        have = np.zeros(len(self.articles), np.bool_)
        for each in self._rows.keys() & labels:
            have[np.array(self._rows[each])] = True
        return have


def _dated_ms(entry: Entry) -> int:
    return entry.updated or entry.published or 0


class Search:
    """Finds articles that the visit's filters and rules allow."""

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, settings: Settings) -> None:
        self.in_steps = False  # whether it may raise `Unfinished`
        self._visit = state.visit
        self._rows = state.articles.rows
        self._index = index
        self._catalogue = catalogue
        self._room = room_for_unread(settings.limits)
        self._indexes: dict[str, _Index] = {}
        self._found: dict[Hashable, Ints] = {}

    def note(self, site: str, article: str) -> None:
        """Call it after the catalogue has taken a record or a page."""
        self._found.clear()
        if index := self._indexes.get(site):
            article = self._catalogue.resolve(site, article)
            index.add(article, self._catalogue.entry(site, article))
            if len(index.articles) > index.room:
                del self._indexes[site]

    def more_candidates(self, site: str, filters: tuple[Filter, ...]) -> Ints:
        """Return more candidates for the list that was just made, the newest first."""
        visit = self._visit
        rules = visit.rules
        scopes = (rules.version, rules.placement, *rules.open[: rules.open_size].tolist()) if rules.apply else ()
        key = (site, filters, scopes, visit.language, visit.editorial_ms // MINUTE_MS, self._index.clear_outs)
        if key not in self._found:
            if len(self._found) == _MOST_SEARCHES:
                self._found.clear()
            index = self._of_site(site)
            numbered = np.zeros(ENOUGH, np.int32)
            count = _find_numbered(visit, len(self._index.names), numbered)
            numbers = {*numbered[:count].tolist(), *self._from_catalogue(site, index, filters)}
            dated_ms = self._rows["dated_ms"]
            first_ms = self._rows["first_ms"]
            order = sorted(numbers, key=lambda each: (-(dated_ms[each] or first_ms[each]), self._index.names[each]))
            self._found[key] = np.array(order, np.int32)
        return self._found[key]

    def _from_catalogue(self, site: str, index: _Index, filters: tuple[Filter, ...]) -> list[int]:
        visit = self._visit
        records = self._catalogue.records(site)
        numbers: list[int] = []
        for article in dict.fromkeys(index.newest(in_labels(filters), visit.oldest_ms, visit.newest_ms)):
            entry = records.get(article)
            if entry is None or not visit.oldest_ms <= _dated_ms(entry) <= visit.newest_ms:
                continue
            if weigh(visit.rules, np.array(field_labels(entry), np.int64)) == BLOCKED:
                continue
            standing = self._catalogue.standing(site, article)
            if standing.from_ms <= visit.editorial_ms < standing.until_ms:
                if len(numbers) == ENOUGH or self._index.count >= self._room:
                    break
                numbers.append(self._index.number(visit.site, article))
        self._index.update_schedule()
        return numbers

    def _of_site(self, site: str) -> _Index:
        records = self._catalogue.records(site)
        if site not in self._indexes:
            self._indexes[site] = _Index(list(iter(records)))  # with `iter`, nothing counts them first
        index = self._indexes[site]
        for _ in range(min(len(index.waiting), _RECORDS_A_STEP if self.in_steps else len(index.waiting))):
            if (entry := records.get(article := index.waiting.pop())) is not None:
                index.add(article, entry)
        if index.waiting:
            raise Unfinished
        return index


@kernel
def _find_numbered(visit: Visit, end: int, found: Ints) -> int:
    count = 0
    for article in range(end - 1, max(end - _MOST_NUMBERS, 0), -1):
        if count < len(found) and visit.articles.rows[article].site == visit.site and is_allowed(visit, article):
            found[count] = article
            count += 1
    return count
