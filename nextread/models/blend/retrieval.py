"""The 150 or so articles that the counts put forward for one list, each with its votes from every source."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, Vector, fma, load, splat, store
from nextread.kernels.structs import Floats, Ints, Struct
from nextread.models.blend.tables import DAYS, LONG, LONG_INTRA, RECENT_INTRA, Tables
from nextread.store.cells import Cells, prefetch_leaders
from nextread.store.counts import category_row, region_row
from nextread.store.top_k import leaders_of
from nextread.store.visit import Visit

MOST_NOMINEES, FIRST_POLLED = 320, 100
# The lanes of a nominee's votes. The last holds their sum, and the sieve fills the three before it.
NEXT, NEAR, MOST_READ, AFTER_CATEGORY, IN_REGION, READ, NEAR_PREVIOUS, NEAR_EARLIER, NEAR_LAST_VISIT = range(9)
LONG_NEXT, LONG_NEAR, LONG_NEAR_EARLIER = range(9, 12)
SAME_CATEGORY, NEW_SINCE_VISIT, OLDER_THAN_VISIT, ALL = range(12, WIDTH)
_SUM_WEIGHTS = {AFTER_CATEGORY: 0.15, IN_REGION: 0.15, NEAR_PREVIOUS: 0.5, NEAR_EARLIER: 0.5, NEAR_LAST_VISIT: 0.25}
_THIN = 60  # transitions from an article lately; with fewer, the long windows vote too
_FEW = 48


class Nominees(Struct):
    articles: Ints
    votes: Floats  # [nominee, WIDTH]
    count: int
    places: Ints  # [article] 1 + its place among them, or 0
    ballots: Floats  # [source, WIDTH] what all of a source's votes add up to

    def __init__(self, articles: int) -> None:
        self.articles, self.places = np.zeros(MOST_NOMINEES, np.int32), reserve(articles, np.int32)
        self.votes, weights = reserve(MOST_NOMINEES * WIDTH, np.float32), np.ones(WIDTH, np.float32)
        weights[list(_SUM_WEIGHTS)] = list(_SUM_WEIGHTS.values())
        ballots = np.diag(1_000 * weights)
        ballots[:, ALL] = 10_000 * weights
        self.ballots = ballots.reshape(-1)


@inline
def _vote(nominees: Nominees, count: int, article: int, ballot: Vector, times: float) -> int:
    """Return the new count of nominees."""
    place = nominees.places[np.uint32(article)]
    is_new = place == 0
    place = count + 1 if is_new else place
    nominees.places[np.uint32(article)], nominees.articles[np.uint64(place - 1)] = place, article
    store(nominees.votes, (place - 1) * WIDTH, fma(ballot, times, load(nominees.votes, (place - 1) * WIDTH)))
    return count + int(is_new)


@inner
def _poll(nominees: Nominees, source: int, cells: Cells, row: int, lane: int, most: int) -> None:
    """Give each of the row's `most` strongest its share of the source's votes."""
    first, end = leaders_of(cells, row, lane)
    ints, count = cells.arena.ints, nominees.count
    ballot = load(nominees.ballots, source * WIDTH) * (1 / (cells.totals[row, lane] + 20))
    for at in range(first, min(end, first + 2 * min(most, MOST_NOMINEES - count)), 2):
        count = _vote(nominees, count, ints[np.uint64(at)], ballot, ints[np.uint64(at + 1)])
    nominees.count = count


@inline
def _poll_long_windows(nominees: Nominees, tables: Tables, visit: Visit, previous: int) -> None:
    _poll(nominees, LONG_NEXT, tables.pairs, visit.article, LONG_INTRA, 31)
    _poll(nominees, LONG_NEAR, tables.pairs, visit.article, LONG, 31)
    _poll(nominees, MOST_READ, tables.popular, visit.site, LONG, 10)
    for at in range(previous, max(previous - 8, visit.start - 1), -1):
        _poll(nominees, LONG_NEAR_EARLIER, tables.pairs, visit.trail[at], LONG, 15)


@inner
def nominate(nominees: Nominees, tables: Tables, visit: Visit) -> None:
    article, pairs = visit.article, tables.pairs
    by_category, by_region = category_row(visit, article), region_row(visit)
    prefetch_leaders(pairs, article, RECENT_INTRA)
    prefetch_leaders(pairs, article, DAYS)
    prefetch_leaders(tables.context, by_category, 0)
    prefetch_leaders(tables.context, by_region, 0)
    previous = visit.size - 1 - (article > 0)  # a request need not name an article
    for at in range(max(previous - 1, 0), previous + 1):
        prefetch_leaders(pairs, visit.trail[at], DAYS)
    for at in range(nominees.count):
        nominees.places[np.uint32(nominees.articles[at])] = 0
        store(nominees.votes, at * WIDTH, splat(0))
    nominees.count = 0
    _poll(nominees, MOST_READ, tables.trending, visit.site, 0, FIRST_POLLED)
    _poll(nominees, NEXT, pairs, article, RECENT_INTRA, 31)
    _poll(nominees, NEAR, pairs, article, DAYS, 31)
    _poll(nominees, AFTER_CATEGORY, tables.context, by_category, 0, 31)
    _poll(nominees, IN_REGION, tables.context, by_region, 0, 31)
    for at in range(max(visit.start - 6, 0), visit.start):
        nominees.count = _vote(nominees, nominees.count, visit.trail[at], load(nominees.ballots, READ * WIDTH), 0.003)
    totals = pairs.totals[article]
    for at in range(previous, max(previous - 8, -1), -1):
        source = NEAR_LAST_VISIT if at < visit.start else NEAR_PREVIOUS if at == previous else NEAR_EARLIER
        if at >= visit.start and 2 * pairs.totals[visit.trail[at], DAYS] < totals[DAYS]:  # a rarer article says more
            _poll(nominees, source, pairs, visit.trail[at], DAYS, 25)
        elif at > previous - 2:
            _poll(nominees, source, pairs, visit.trail[at], DAYS, 12)
    if totals[RECENT_INTRA] < _THIN and (2 * totals[LONG] > 3 * totals[DAYS] or nominees.count < _FEW):
        _poll_long_windows(nominees, tables, visit, previous)
