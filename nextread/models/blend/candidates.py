"""The articles that the net ranks for one list: the pre-ranker's best, and some new, related or lately read ones."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, count_bits, load, mask_above, prefetch, splat, store
from nextread.kernels.structs import Floats, Ints, Struct
from nextread.models.blend.retrieval import MOST_RETRIEVED, Retrieved
from nextread.models.blend.tables import DAYS, LONG, Tables, is_quiet, is_thin
from nextread.store.articles import FRESH_MS, published_until
from nextread.store.cells import Cells
from nextread.store.lists import may_give_way, take_if_allowed
from nextread.store.similarity import MOST_RELATED, Similarity, related_to
from nextread.store.top_k import top_k
from nextread.store.visit import Visit, earlier_end

_NEWEST = 8  # of the articles published in the last 48 hours
_IN_TURN = 8  # of the rest of those, in rotation
_PRE_RANKED = 64
_PRE_RANKED_WITH_TEXTS = 46  # which leaves the rest of the time to related articles
_QUIET_PRE_RANKED_WITH_TEXTS = 54
_MOST_PRE_RANKED = 112
_RELATED_TO_BUSY = 4  # by their texts, to a page whose counts say much
_RELATED_TO_PREVIOUS = 4
_LATELY_READ = 90  # on a quiet site, as far as there is room
MOST_CANDIDATES = _MOST_PRE_RANKED + _NEWEST + _IN_TURN + MOST_RELATED + _RELATED_TO_PREVIOUS
_MARGIN = 1.1  # in logits: the net seldom lifts an article into the list from further below its last place
_MARGIN_WITH_TEXTS = 0.9  # on a site that is not quiet; it again leaves time to related articles
_LEAST_PLACES = 20  # a shorter list has the same candidates, so that it is the start of a longer one
_SPARE = 4  # candidates beyond the list's places, at the least
_BOUND = 128.0  # no score is as large
_OUT = -1e30  # the score of a retrieved article that is dealt with


class Candidates(Struct):
    """The articles that the net ranks for the list in hand."""

    articles: Ints
    matches: Floats  # with the reader's embedding
    count: int
    pre_ranked: int  # the first so many came through the pre-ranker
    places: Ints  # of each of those among the retrieved articles
    scores: Floats  # [retrieved article] the pre-ranker's
    above: Ints  # scratch: places among the retrieved articles
    errors: Floats  # of the pre-ranker, while it learns

    def __init__(self) -> None:
        self.articles, self.places = np.zeros((2, MOST_CANDIDATES), np.int32)
        self.matches, self.errors = np.zeros((2, MOST_CANDIDATES), np.float32)
        self.above = np.zeros(MOST_RETRIEVED + 1, np.int32)
        self.scores = reserve(MOST_RETRIEVED + WIDTH, np.float32)


@inline
def _count_above(scores: Floats, size: int, threshold: float) -> int:
    above = 0
    for at in range(0, size, WIDTH):
        above += count_bits(mask_above(load(scores, at), threshold))
    return above


@inner
def _bracket(scores: Floats, size: int, wanted: int) -> tuple[float, float]:
    """Return two close thresholds: at most `wanted` scores lie above the first, and more, or all, above the second."""
    high, low = _BOUND, -_BOUND
    for _ in range(12):
        middle = (low + high) / 2
        high, low = (high, middle) if _count_above(scores, size, middle) > wanted else (middle, low)
    return high, low


@inline
def _admit(candidates: Candidates, visit: Visit, count: int, article: int) -> int:
    candidates.articles[np.uint64(count)] = article
    return count + take_if_allowed(visit, article)


@inner
def _admit_above(
    candidates: Candidates, retrieved: Retrieved, visit: Visit, count: int, threshold: float, enough: int
) -> int:
    scores = candidates.scores
    above = candidates.above
    size = 0
    for place in range(retrieved.count):  # a branch here could not be predicted
        above[np.uint64(size)] = place
        size += scores[np.uint64(place)] > np.float32(threshold)
    for place in above[:size]:
        prefetch(visit.articles.rows, retrieved.articles[np.uint32(place)], 128)
    for place in above[:size]:
        if count == enough:
            break
        candidates.places[np.uint64(count)] = place
        scores[np.uint32(place)] = _OUT
        count = _admit(candidates, visit, count, retrieved.articles[np.uint32(place)])
    return count


@inline
def _strike_session(scores: Floats, retrieved: Retrieved, visit: Visit) -> None:
    """The rules would refuse the session's articles, which would take another round."""
    store(scores, retrieved.count, splat(_OUT))
    for article in visit.trail[visit.start : visit.size]:
        if retrieved.places[article]:
            scores[retrieved.places[article] - 1] = _OUT


@inline
def _admit_contenders(
    candidates: Candidates, retrieved: Retrieved, visit: Visit, most: int, margin: float
) -> tuple[int, int]:
    """Admit the articles that score close to the list's last place or above it, unless there are over `most`.

    Return how many were admitted, and how many are wanted in all: `most`, if the rules may push several of them down.
    """
    places = max(visit.top, _LEAST_PLACES)
    _, last = _bracket(candidates.scores, retrieved.count, places)
    floor = last - margin - np.log(visit.rules.reach)
    contenders = _count_above(candidates.scores, retrieved.count, floor)
    if retrieved.count <= places or contenders > most:
        return 0, most
    enough = min(max(contenders, places + _SPARE), most)
    count = _admit_above(candidates, retrieved, visit, 0, floor, enough)
    doubtful = 0
    for article in candidates.articles[:count]:
        doubtful += may_give_way(visit, article)
    return count, most if 2 * doubtful > _SPARE else enough


@inline
def _admit_best(candidates: Candidates, retrieved: Retrieved, visit: Visit, count: int, enough: int) -> int:
    low = _BOUND
    while count < enough and low > -_BOUND:
        high, low = _bracket(candidates.scores, retrieved.count, enough - count)
        for threshold in (high, low):  # what lies between the two is as good as tied
            count = _admit_above(candidates, retrieved, visit, count, threshold, enough)
    return count


@inner
def _admit_most_read(candidates: Candidates, visit: Visit, count: int, cells: Cells, lane: int, enough: int) -> int:
    if count < enough:
        for entry in top_k(cells, visit.site, lane):
            count = _admit(candidates, visit, count, entry.article)
            if count == enough:
                break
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
def _admit_each(candidates: Candidates, visit: Visit, count: int, articles: Ints) -> int:
    for article in articles[: MOST_CANDIDATES - count]:
        count = _admit(candidates, visit, count, article)
    return count


@inner
def _admit_related(candidates: Candidates, visit: Visit, count: int, similarity: Similarity, thin: bool) -> int:
    """Add the articles with the most similar texts, and more of them where the page's counts say little."""
    related = related_to(similarity, visit.article)
    count = _admit_each(candidates, visit, count, related[: MOST_RELATED if thin else _RELATED_TO_BUSY])
    end = earlier_end(visit)
    if end and (thin or not len(related)):
        related = related_to(similarity, visit.trail[end - 1])
        count = _admit_each(candidates, visit, count, related[:_RELATED_TO_PREVIOUS])
    return count


@inner
def choose_candidates(
    candidates: Candidates, retrieved: Retrieved, tables: Tables, similarity: Similarity, visit: Visit, may_narrow: bool
) -> None:
    """`candidates.scores` holds the pre-ranker's. A long list, or one with a cap for each category, takes more.

    With `may_narrow`, the scores are trusted to tell how many candidates the list needs.
    """
    usual = _PRE_RANKED
    if similarity.site_articles:
        usual = _QUIET_PRE_RANKED_WITH_TEXTS if is_quiet(tables, visit.site) else _PRE_RANKED_WITH_TEXTS
    enough = _MOST_PRE_RANKED if visit.per_category else min(max(usual, 2 * visit.top), _MOST_PRE_RANKED)
    _strike_session(candidates.scores, retrieved, visit)
    count = 0
    if may_narrow and not visit.per_category:
        margin = _MARGIN_WITH_TEXTS if similarity.site_articles and not is_quiet(tables, visit.site) else _MARGIN
        count, enough = _admit_contenders(candidates, retrieved, visit, enough, margin)
    count = _admit_best(candidates, retrieved, visit, count, enough)
    candidates.pre_ranked = count
    for cells, lane in ((tables.trending, 0), (tables.popular, DAYS), (tables.popular, LONG)):
        count = _admit_most_read(candidates, visit, count, cells, lane, enough)
    count = _admit_fresh(candidates, visit, count)
    if similarity.site_articles:
        count = _admit_related(candidates, visit, count, similarity, is_thin(tables, visit.article))
    if is_quiet(tables, visit.site):
        count = _admit_each(candidates, visit, count, visit.articles.recent[visit.site, :_LATELY_READ])
    candidates.count = count
