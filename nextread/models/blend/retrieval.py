"""Retrieval: the 150 or so articles that the counts put forward for one list, each with votes from every source."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, Vector, fma, load, splat, store
from nextread.kernels.structs import Floats, Ints, Struct
from nextread.models.blend.feature_table import VOTE_COLUMNS
from nextread.models.blend.tables import DAYS, FOLLOWS_LANE, LONG, LONG_INTRA, RECENT_INTRA, Tables, is_thin
from nextread.store.cells import Cells, prefetch_top_k
from nextread.store.counts import category_row, region_row
from nextread.store.top_k import top_k
from nextread.store.visit import Visit, earlier_end

MOST_RETRIEVED = 320
TRENDING = 100  # how many of the hour's most read are retrieved, before all others
NEXT = VOTE_COLUMNS.index("votes: next")
NEAR = VOTE_COLUMNS.index("votes: near")
MOST_READ = VOTE_COLUMNS.index("votes: most read")
AFTER_CATEGORY = VOTE_COLUMNS.index("votes: after category")
IN_REGION = VOTE_COLUMNS.index("count in region")
READ = VOTE_COLUMNS.index("votes: read")
NEAR_PREVIOUS = VOTE_COLUMNS.index("votes: near previous")
NEAR_EARLIER = VOTE_COLUMNS.index("votes: near earlier")
NEAR_LAST_VISIT = VOTE_COLUMNS.index("votes: near last visit")
LONG_NEXT = VOTE_COLUMNS.index("votes: long next")
LONG_NEAR = VOTE_COLUMNS.index("votes: long near")
LONG_NEAR_EARLIER = VOTE_COLUMNS.index("votes: long near earlier")
ALL = VOTE_COLUMNS.index("votes: all")
_SUM_WEIGHTS = {AFTER_CATEGORY: 0.15, IN_REGION: 0.15, NEAR_PREVIOUS: 0.5, NEAR_EARLIER: 0.5, NEAR_LAST_VISIT: 0.25}
_SMOOTHING = 20  # added to a row's total, so that a few counts make no large share
_FEW = 48  # retrieved articles


class Retrieved(Struct):
    """The articles retrieved for the list in hand. An article's votes are one vector, with a column for each source."""

    articles: Ints
    votes: Floats  # [retrieved article, WIDTH]
    count: int
    places: Ints  # [article] 1 + its place among them, or 0
    ballots: Floats  # [source, WIDTH] what all of a source's votes add up to
    view_scales: Floats  # [WIDTH] what the pre-ranker multiplies an article's views by

    def __init__(self, articles: int) -> None:
        self.articles = np.zeros(MOST_RETRIEVED, np.int32)
        self.places = reserve(articles, np.int32)
        self.votes = reserve(MOST_RETRIEVED * WIDTH, np.float32)
        weights = np.ones(WIDTH, np.float32)
        weights[list(_SUM_WEIGHTS)] = list(_SUM_WEIGHTS.values())
        ballots = np.diag(1_000 * weights)
        ballots[:, ALL] = 10_000 * weights
        self.ballots = ballots.reshape(-1)
        self.view_scales = np.ones(WIDTH, np.float32)


@inline
def _vote(retrieved: Retrieved, count: int, article: int, ballot: Vector, times: float) -> int:
    """Return the new number of retrieved articles."""
    place = retrieved.places[np.uint32(article)]
    is_new = place == 0
    place = count + 1 if is_new else place
    retrieved.places[np.uint32(article)] = place
    retrieved.articles[np.uint64(place - 1)] = article
    store(retrieved.votes, (place - 1) * WIDTH, fma(ballot, times, load(retrieved.votes, (place - 1) * WIDTH)))
    return count + int(is_new)


@inner
def _retrieve_from(retrieved: Retrieved, source: int, cells: Cells, row: int, lane: int, most: int) -> None:
    """Give each of the first `most` of the row's top-k its share of the source's votes."""
    entries = top_k(cells, row, lane)
    count = retrieved.count
    ballot = load(retrieved.ballots, source * WIDTH) * (1 / (cells.totals[row, lane] + _SMOOTHING))
    for entry in entries[: min(most, MOST_RETRIEVED - count)]:
        count = _vote(retrieved, count, entry.article, ballot, entry.count)
    retrieved.count = count


@inline
def _retrieve_from_region(retrieved: Retrieved, tables: Tables, site: int, row: int) -> None:
    """The region's own column gets plain counts, for the pre-ranker to compare with those that it expects there."""
    total = tables.context.totals[row, 0]
    retrieved.ballots[IN_REGION * WIDTH + IN_REGION] = total + _SMOOTHING
    retrieved.view_scales[FOLLOWS_LANE] = total / (tables.popular.totals[site, FOLLOWS_LANE] + 1)
    _retrieve_from(retrieved, IN_REGION, tables.context, row, 0, 63)


@inline
def _retrieve_from_long_windows(retrieved: Retrieved, tables: Tables, visit: Visit, previous: int) -> None:
    _retrieve_from(retrieved, LONG_NEXT, tables.pairs, visit.article, LONG_INTRA, 31)
    _retrieve_from(retrieved, LONG_NEAR, tables.pairs, visit.article, LONG, 31)
    _retrieve_from(retrieved, MOST_READ, tables.popular, visit.site, LONG, 10)
    for at in range(previous, max(previous - 8, visit.start - 1), -1):
        _retrieve_from(retrieved, LONG_NEAR_EARLIER, tables.pairs, visit.trail[at], LONG, 15)


@inner
def retrieve(retrieved: Retrieved, tables: Tables, visit: Visit) -> None:
    article = visit.article
    pairs = tables.pairs
    by_category = category_row(visit, article)
    by_region = region_row(visit)
    prefetch_top_k(pairs, article, RECENT_INTRA)
    prefetch_top_k(pairs, article, DAYS)
    prefetch_top_k(tables.context, by_category, 0)
    prefetch_top_k(tables.context, by_region, 0)
    previous = earlier_end(visit) - 1
    for at in range(max(previous - 1, 0), previous + 1):
        prefetch_top_k(pairs, visit.trail[at], DAYS)
    for at in range(retrieved.count):
        retrieved.places[np.uint32(retrieved.articles[at])] = 0
        store(retrieved.votes, at * WIDTH, splat(0))
    retrieved.count = 0
    _retrieve_from(retrieved, MOST_READ, tables.trending, visit.site, 0, TRENDING)
    _retrieve_from(retrieved, NEXT, pairs, article, RECENT_INTRA, 31)
    _retrieve_from(retrieved, NEAR, pairs, article, DAYS, 31)
    _retrieve_from(retrieved, AFTER_CATEGORY, tables.context, by_category, 0, 31)
    _retrieve_from_region(retrieved, tables, visit.site, by_region)
    for at in range(max(visit.start - 6, 0), visit.start):
        retrieved.count = _vote(
            retrieved, retrieved.count, visit.trail[at], load(retrieved.ballots, READ * WIDTH), 0.003
        )
    totals = pairs.totals[article]
    for at in range(previous, max(previous - 8, -1), -1):
        source = NEAR_LAST_VISIT if at < visit.start else NEAR_PREVIOUS if at == previous else NEAR_EARLIER
        # Further back, only an article that is rarer than the page says more than it.
        if at > previous - 2 or (at >= visit.start and 2 * pairs.totals[visit.trail[at], DAYS] < totals[DAYS]):
            _retrieve_from(retrieved, source, pairs, visit.trail[at], DAYS, 25)
    if is_thin(tables, article) and (2 * totals[LONG] > 3 * totals[DAYS] or retrieved.count < _FEW):
        _retrieve_from_long_windows(retrieved, tables, visit, previous)
