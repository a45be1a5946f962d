"""The search for more articles, when filters or rules leave a requested list short.

Kernels see only articles that have a number, and an archive is too large to number. So the catalogue is indexed by
label, from the first search on, and the matches that are found get numbers.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import islice, zip_longest

import numpy as np

from nextread.config.settings import Settings
from nextread.config.sites import Filter
from nextread.durations import MINUTE_MS
from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.catalogue.labels import field_labels
from nextread.engine.rules.filters import in_labels
from nextread.engine.state import State
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints
from nextread.store.lists import is_allowed
from nextread.store.rules import BLOCKED, weigh
from nextread.store.visit import Visit

ENOUGH = 300  # matches of each kind: numbered, and from the catalogue
_MOST_RECORDS = 5_000  # that one search looks at
_MOST_NUMBERS = 200_000
_MOST_SEARCHES = 1_000  # whose results are kept, for a minute at most
_ROOM = 0.95  # of `limits.articles`; the rest is left to views


class _Index:
    """One site's records by label, the latest change last. Label 0 has all. Nothing is removed, so check each."""

    def __init__(self, records: int) -> None:
        self.room = 2 * records + _MOST_RECORDS  # past that, most entries are outdated
        self.articles: defaultdict[int, list[str]] = defaultdict(list)

    def add(self, article: str, labels: Iterable[int]) -> None:
        for each in (0, *labels):
            self.articles[each].append(article)

    def latest_first(self, groups: list[list[int]]) -> Iterable[str]:
        """The articles with a label of the rarest group."""
        choices = [[self.articles.get(each, []) for each in group] for group in groups or [[0]]]
        rarest = min(choices, key=lambda lists: sum(map(len, lists)))
        return (article for turn in zip_longest(*map(reversed, rarest)) for article in turn if article)


class Search:
    """Finds articles that the visit's filters and rules allow."""

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, settings: Settings) -> None:
        self._visit = state.visit
        self._rows = state.articles.rows
        self._index = index
        self._catalogue = catalogue
        self._room = _ROOM * settings.limits.articles
        self._indexes: dict[str, _Index] = {}
        self._found: dict[Hashable, Ints] = {}

    def note(self, site: str, article: str) -> None:
        """Call it after the catalogue has taken a record or a page."""
        self._found.clear()
        if index := self._indexes.get(site):
            article = self._catalogue.resolve(site, article)
            index.add(article, field_labels(self._catalogue.entry(site, article)))
            if len(index.articles[0]) > index.room:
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
            numbered = np.zeros(ENOUGH, np.int32)
            count = _find_numbered(visit, len(self._index.names), numbered)
            numbers = {*numbered[:count].tolist(), *self._from_catalogue(site, filters)}
            dated_ms = self._rows["dated_ms"]
            first_ms = self._rows["first_ms"]
            order = sorted(numbers, key=lambda each: (-(dated_ms[each] or first_ms[each]), self._index.names[each]))
            self._found[key] = np.array(order, np.int32)
        return self._found[key]

    def _from_catalogue(self, site: str, filters: tuple[Filter, ...]) -> list[int]:
        visit = self._visit
        records = self._catalogue.records(site)
        numbers: list[int] = []
        matches = self._of_site(site).latest_first(in_labels(filters).groups)
        for article in dict.fromkeys(islice(matches, _MOST_RECORDS)):
            entry = records.get(article)
            if entry is None or not visit.oldest_ms <= (entry.updated or entry.published or 0) <= visit.newest_ms:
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
        if site not in self._indexes:
            records = list(self._catalogue.records(site).items())
            self._indexes[site] = index = _Index(len(records))
            for article, entry in sorted(records, key=lambda pair: pair[1].updated or pair[1].published or 0):
                index.add(article, field_labels(entry))
        return self._indexes[site]


@kernel
def _find_numbered(visit: Visit, end: int, found: Ints) -> int:
    count = 0
    for article in range(end - 1, max(end - _MOST_NUMBERS, 0), -1):
        if count < len(found) and visit.articles.rows[article].site == visit.site and is_allowed(visit, article):
            found[count] = article
            count += 1
    return count
