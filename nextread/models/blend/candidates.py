"""The sixty or so articles that the net ranks for one list: the sieve's best, and some that are newly published."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, count_bits, lanes_above, load, lowest_bit, splat, store
from nextread.kernels.structs import Floats, Ints, Struct
from nextread.models.blend.retrieval import MOST_NOMINEES, Nominees
from nextread.models.blend.tables import DAYS, LONG, Tables
from nextread.store.articles import FRESH_MS, published_until
from nextread.store.cells import Cells
from nextread.store.lists import claim
from nextread.store.top_k import leaders_of
from nextread.store.visit import Visit

_NEWEST, _IN_TURN = 8, 8  # of the articles published in the last 48 hours
_SIFTED, _MOST_SIFTED = 64, 112
MOST_CANDIDATES = _MOST_SIFTED + _NEWEST + _IN_TURN
_BOUND, _OUT = 128.0, -1e30  # no score is as large as the first; the second marks a nominee that is dealt with


class Candidates(Struct):
    articles: Ints
    matches: Floats  # with the reader's taste
    count: int
    sifted: int  # the first so many were nominees
    places: Ints  # of each of those among the nominees
    scores: Floats  # [nominee] the sieve's
    errors: Floats  # of the sieve, while it learns

    def __init__(self) -> None:
        self.articles, self.places = np.zeros((2, MOST_CANDIDATES), np.int32)
        self.matches, self.errors = np.zeros((2, MOST_CANDIDATES), np.float32)
        self.scores = reserve(MOST_NOMINEES + WIDTH, np.float32)


@inline
def _bracket(scores: Floats, size: int, wanted: int) -> tuple[float, float]:
    """Return two close thresholds: at most `wanted` scores lie above the first, and more, or all, above the second."""
    high, low = _BOUND, -_BOUND
    for _ in range(13):
        middle, above = (low + high) / 2, 0
        for at in range(0, size, WIDTH):
            above += count_bits(lanes_above(load(scores, at), middle))
        high, low = (high, middle) if above > wanted else (middle, low)
    return high, low


@inline
def _admit(candidates: Candidates, visit: Visit, count: int, article: int) -> int:
    candidates.articles[np.uint64(count)] = article
    return count + claim(visit, article)


@inner
def _admit_best(candidates: Candidates, nominees: Nominees, visit: Visit, enough: int) -> int:
    scores, count, low = candidates.scores, 0, _BOUND
    store(scores, nominees.count, splat(_OUT))
    for at in range(visit.start, visit.size):  # the rules would refuse these, which would take another round
        if nominees.places[visit.trail[at]]:
            scores[nominees.places[visit.trail[at]] - 1] = _OUT
    while count < enough and low > -_BOUND:
        high, low = _bracket(scores, nominees.count, enough - count)
        for threshold in (high, low):  # what lies between the two is as good as tied
            for at in range(0, nominees.count, WIDTH):
                above = lanes_above(load(scores, at), threshold)
                while above and count < enough:
                    place, above = np.uint64(at + lowest_bit(above)), above & above - 1
                    candidates.places[np.uint64(count)], scores[place] = place, _OUT
                    count = _admit(candidates, visit, count, nominees.articles[place])
    return count


@inner
def _admit_leaders(candidates: Candidates, visit: Visit, count: int, cells: Cells, lane: int, enough: int) -> int:
    first, end = leaders_of(cells, visit.site, lane) if count < enough else (0, 0)
    while first < end and count < enough:
        count, first = _admit(candidates, visit, count, cells.arena.ints[first]), first + 2
    return count


@inner
def _admit_fresh(candidates: Candidates, visit: Visit, count: int) -> int:
    articles = visit.articles
    first = published_until(articles, visit.site, visit.editorial_ms - FRESH_MS)
    end = published_until(articles, visit.site, visit.editorial_ms)
    older = max(end - first - _NEWEST, 0)
    for at in range(first + older, end):
        count = _admit(candidates, visit, count, articles.schedule[at])
    for turn in range(min(older, _IN_TURN)):
        count = _admit(candidates, visit, count, articles.schedule[first + (visit.at_ms + turn) % older])
    return count


@inner
def choose_candidates(candidates: Candidates, nominees: Nominees, tables: Tables, visit: Visit) -> None:
    """`candidates.scores` holds the sieve's. A long list, or one with a cap for each category, takes more."""
    enough = _MOST_SIFTED if visit.per_category else min(max(_SIFTED, 2 * visit.top), _MOST_SIFTED)
    count = candidates.sifted = _admit_best(candidates, nominees, visit, enough)
    for cells, lane in ((tables.trending, 0), (tables.popular, DAYS), (tables.popular, LONG)):
        count = _admit_leaders(candidates, visit, count, cells, lane, enough)
    candidates.count = _admit_fresh(candidates, visit, count)
