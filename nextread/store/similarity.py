"""How alike two articles' texts are: the cosine of their terms, each weighted by log2(1 + articles / its frequency).

Weights follow the index at once. What is kept of an article is worked out again after any change on its site.
"""

from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, inline_view, inner, reserve
from nextread.kernels.simd import WIDTH, load, prefetch, rough_log2, splat, store, total, where_positive
from nextread.kernels.structs import Floats, Ints, Layout, Longs, Records, Struct
from nextread.store.terms import MOST_TERMS
from nextread.store.text_index import NEWEST, TextIndex, enter_due, is_newer
from nextread.store.visit import Visit

QUERIES = 3  # that one pass over an article's terms answers
MOST_RELATED = 12
_BITS = 21  # of a word, for each query's weight of a term
_SCALE = 2048  # of those weights. No text is longer than 200, so a query's articles may weigh up to 5 in all
_COMMON_SHARE = 1 / 32  # of the articles; a commoner term takes time, and seldom changes which are the most related
_NEVER_COMMON = 64  # articles
_STRIDE = 8  # terms that are read with no branch between them
_NORM = np.dtype([("version", "i8"), ("inverse", "f8")])
_RELATED = np.dtype([("version", "i8"), ("count", "i8")])


class Similarity(Struct):
    """Scratch for comparing texts, and what is kept of each article between changes."""

    index: TextIndex
    site_articles: int  # those with a text, on the site in hand
    version: int
    weights: Floats  # [MOST_TERMS] the squared weights of one article's terms
    queries: Longs  # [term] zero between uses
    norms: Annotated[Records, Layout(_NORM)]  # [article]
    related: Annotated[Records, Layout(_RELATED)]  # [article]
    related_articles: Ints  # [article, MOST_RELATED]
    overlaps: Floats  # [article] zero between uses
    found: Ints
    best: Floats  # the overlaps of one article's related ones

    def __init__(self, index: TextIndex) -> None:
        articles = len(index.documents)
        self.index = index
        self.weights = np.zeros(MOST_TERMS + WIDTH, np.float32)
        self.queries = reserve(len(index.frequencies), np.int64)
        self.norms = reserve(articles, _NORM)
        self.related = reserve(articles, _RELATED)
        self.related_articles = reserve(articles * MOST_RELATED, np.int32)
        self.overlaps = reserve(articles, np.float32)
        self.found = np.zeros(MOST_TERMS * NEWEST + 1, np.int32)
        self.best = np.zeros(MOST_RELATED + 1, np.float32)


@inline
def open_site(similarity: Similarity, visit: Visit) -> None:
    """Call it first for each list."""
    index = similarity.index
    if index.highest:
        enter_due(index, visit.site, max(visit.editorial_ms, visit.now_ms))
        similarity.site_articles = index.sites[visit.site].articles
        similarity.version = index.sites[visit.site].version


@inline_view
def _terms_of(index: TextIndex, article: int) -> Ints:
    return index.terms[np.uint32(article), : index.documents[np.uint32(article)].size]


@inner
def _weigh(similarity: Similarity, article: int) -> float:
    """Fill `weights`, and return 1 / the length of the article's vector."""
    weights = similarity.weights
    frequencies = similarity.index.frequencies
    terms = _terms_of(similarity.index, article)
    for at, term in enumerate(terms):
        weights[np.uint32(at)] = frequencies[np.uint32(term)]
    store(weights, len(terms), splat(0))
    squares = splat(0)
    for at in range(0, len(terms), WIDTH):
        frequency = load(weights, at)
        weight = where_positive(frequency, rough_log2(similarity.site_articles / frequency + 1))
        store(weights, at, weight * weight)
        squares += weight * weight
    return float(1 / np.sqrt(max(total(squares), np.float32(1))))


@inner
def add_to_query(similarity: Similarity, query: int, article: int, weight: float) -> None:
    scale = np.float32(_weigh(similarity, article) * weight * _SCALE)
    queries = similarity.queries
    weights = similarity.weights
    for at, term in enumerate(_terms_of(similarity.index, article)):
        queries[np.uint32(term)] += np.int64(weights[np.uint32(at)] * scale) << query * _BITS


@inner
def clear_queries(similarity: Similarity, articles: Ints) -> None:
    """`articles` are all that were added."""
    queries = similarity.queries
    for article in articles:
        for term in _terms_of(similarity.index, article):
            queries[np.uint32(term)] = 0


@inline
def cosines(similarity: Similarity, article: int) -> tuple[float, float, float]:
    """For each query, return the weighted sum of the article's cosines with those in it."""
    queries = similarity.queries
    sums = 0
    terms = similarity.index.terms[np.uint32(article)]
    for start in range(0, similarity.index.documents[np.uint32(article)].size, _STRIDE):
        for at in range(_STRIDE):  # any beyond its size are term 0, which no query holds
            sums += queries[np.uint32(terms[np.uint32(start + at)])]
    norm = similarity.norms[np.uint32(article)]
    if norm.version != similarity.version:
        norm.inverse = _weigh(similarity, article) / _SCALE
        norm.version = similarity.version
    mask = (1 << _BITS) - 1
    return (sums & mask) * norm.inverse, (sums >> _BITS & mask) * norm.inverse, (sums >> 2 * _BITS) * norm.inverse


@inner
def find_overlapping(similarity: Similarity, article: int, common_share: float) -> int:
    """Fill `found` with the newest articles of each of the article's terms, and return their number.

    Terms that more than `common_share` of the articles hold are passed over. The caller sets the `overlaps` of
    those found back to zero.
    """
    index = similarity.index
    ints = index.arena.ints
    overlaps = similarity.overlaps
    found = similarity.found
    commonest = max(int(similarity.site_articles * common_share), _NEVER_COMMON)
    terms = _terms_of(index, article)
    for term in terms:
        prefetch(index.postings, term, 1)
    _weigh(similarity, article)
    for term in terms:
        prefetch(ints, index.postings[term].block, 4 * NEWEST)
    count = 0
    overlaps[article] = 1  # so it is never found
    for at, term in enumerate(terms):
        frequency = index.frequencies[term]
        if 1 < frequency <= commonest:
            weight = similarity.weights[at]
            block = index.postings[term].block
            for other in ints[block : block + min(frequency, NEWEST)]:
                found[np.uint32(count)] = other
                count += overlaps[np.uint32(other)] == 0
                overlaps[np.uint32(other)] += weight
    overlaps[article] = 0
    return count


@inner
def _relate(similarity: Similarity, article: int) -> None:
    best = similarity.best
    chosen = similarity.related_articles[article * MOST_RELATED :]
    count = 0
    for other in similarity.found[: find_overlapping(similarity, article, _COMMON_SHARE)]:
        overlap = similarity.overlaps[np.uint32(other)]
        similarity.overlaps[np.uint32(other)] = 0
        place = count
        while place and (
            overlap > best[place - 1]
            or (overlap == best[place - 1] and is_newer(similarity.index, other, chosen[place - 1]))
        ):
            place -= 1
            if place + 1 < MOST_RELATED:
                best[place + 1] = best[place]
                chosen[place + 1] = chosen[place]
        if place < MOST_RELATED:
            best[place] = overlap
            chosen[place] = other
            count = min(count + 1, MOST_RELATED)
    similarity.related[article].count = count
    similarity.related[article].version = similarity.version


@inline_view
def related_to(similarity: Similarity, article: int) -> Ints:
    """Return the articles that share the most weight with this one, best first, of those that its terms find."""
    if similarity.related[article].version != similarity.version:
        _relate(similarity, article)
    start = article * MOST_RELATED
    return similarity.related_articles[start : start + similarity.related[article].count]
