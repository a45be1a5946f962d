"""The hundred or so articles that the net ranks for one list."""

import numpy as np

from nextread.models.articles import FRESH_MS, published_until
from nextread.models.blend.tables import DAYS, LONG, Tables
from nextread.models.cells import Cells, leaders_of
from nextread.models.counts import category_code, context_row
from nextread.models.jit import inline, inner
from nextread.models.lists import claim
from nextread.models.structs import Ints, Struct
from nextread.models.visit import CONTEXT_FIELDS, REGION, Visit

MOST_CANDIDATES = 160
_ENOUGH = 96
_NEWEST, _IN_TURN = 8, 8  # of the articles published in the last 48 hours
_ALL = 255
_THIN = 60  # transitions from an article lately; with fewer, the long windows add their strongest


class Candidates(Struct):
    articles: Ints
    count: int

    def __init__(self) -> None:
        self.articles = np.zeros(MOST_CANDIDATES, np.int32)


@inline
def _nominate(candidates: Candidates, visit: Visit, article: int) -> None:
    if candidates.count < MOST_CANDIDATES:
        candidates.articles[candidates.count] = article
        candidates.count += claim(visit, article)


@inner
def _nominate_leaders(candidates: Candidates, visit: Visit, cells: Cells, row: int, lane: int, most: int) -> None:
    """Nominate the row's `most` strongest; with `_ALL`, as many as it takes to have enough."""
    enough = max(_ENOUGH, visit.top) if most == _ALL else MOST_CANDIDATES
    if candidates.count < enough:
        first, end = leaders_of(cells, row, lane)
        for at in range(first, min(end, first + 2 * most), 2):
            _nominate(candidates, visit, cells.arena.ints[at])
            if candidates.count == enough:
                break


@inner
def _nominate_fresh(candidates: Candidates, visit: Visit) -> None:
    articles = visit.articles
    first = published_until(articles, visit.site, visit.editorial_ms - FRESH_MS)
    end = published_until(articles, visit.site, visit.editorial_ms)
    older = max(end - first - _NEWEST, 0)
    for at in range(first + older, end):
        _nominate(candidates, visit, articles.schedule[at])
    for turn in range(min(older, _IN_TURN)):
        _nominate(candidates, visit, articles.schedule[first + (visit.at_ms + turn) % older])


@inner
def choose_candidates(candidates: Candidates, tables: Tables, visit: Visit) -> None:
    site, article = visit.site, visit.article
    category = category_code(visit.articles.rows[article].category)
    candidates.count = 0
    _nominate_leaders(candidates, visit, tables.trending, site, 0, 50)
    _nominate_leaders(candidates, visit, tables.successors, article, 0, 20)
    _nominate_leaders(candidates, visit, tables.pairs, article, DAYS, 25)
    _nominate_fresh(candidates, visit)
    for at in range(visit.size - 2, max(visit.size - 4, -1), -1):
        _nominate_leaders(candidates, visit, tables.pairs, visit.trail[at], DAYS, 12)
    _nominate_leaders(candidates, visit, tables.context, context_row(site, CONTEXT_FIELDS, category), 0, 15)
    _nominate_leaders(candidates, visit, tables.context, context_row(site, REGION, visit.context[REGION]), 0, 20)
    for at in range(max(visit.start - 6, 0), visit.start):
        _nominate(candidates, visit, visit.trail[at])
    totals = tables.pairs.totals[article]
    for at in range(visit.size - 2, max(visit.size - 10, visit.start - 1), -1):
        if 2 * tables.pairs.totals[visit.trail[at], DAYS] < totals[DAYS]:  # a rarer article says more of the session
            _nominate_leaders(candidates, visit, tables.pairs, visit.trail[at], DAYS, 25)
    long_lived = 2 * totals[LONG] > 3 * totals[DAYS] or candidates.count < _ENOUGH // 2
    if tables.successors.totals[article, 0] < _THIN and long_lived:
        _nominate_leaders(candidates, visit, tables.lasting, article, 0, 30)
        _nominate_leaders(candidates, visit, tables.pairs, article, LONG, 30)
        for at in range(visit.size - 2, max(visit.size - 10, visit.start - 1), -1):
            _nominate_leaders(candidates, visit, tables.pairs, visit.trail[at], LONG, 15)
        _nominate_leaders(candidates, visit, tables.popular, site, LONG, 10)
    _nominate_leaders(candidates, visit, tables.trending, site, 0, _ALL)
    _nominate_leaders(candidates, visit, tables.popular, site, DAYS, _ALL)
    _nominate_leaders(candidates, visit, tables.popular, site, LONG, _ALL)
