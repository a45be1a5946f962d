"""Embeddings learn what the counts miss: which articles suit a reader with this trail and context.

The reader's embedding is a weighted sum of a vector for each article read and each value of the context. A candidate's
match is the dot product with its own vector, and is added to the net's logit. Both sides learn from every case.
"""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, Vector, add_to, fma, load, splat, total
from nextread.kernels.structs import Floats, Floats2, Ints, Struct
from nextread.store.articles import Articles
from nextread.store.visit import CONTEXT_FIELDS, HISTORY, Visit

LENGTH = 2 * WIDTH
MOST_SOURCES = HISTORY + CONTEXT_FIELDS
CONTEXT_VALUES = 256 * CONTEXT_FIELDS
_NOISE = 1 << 14


class Embeddings(Struct):
    """The learned vectors. An article's row is its number, and the values of each site's context follow."""

    articles: Articles
    noise: Floats  # a source's vector starts as a stretch of this, chosen by its hash
    sources: Floats2  # [source, LENGTH] what it has learned since
    targets: Floats2  # [article, LENGTH]
    averages: Floats2  # of the targets; lists are made with these
    evidence: Floats2  # [source, 2] how much each has learned as a source and as a target, which slows it down

    def __init__(self, articles: Articles, sites: int) -> None:
        self.articles = articles
        rows = len(articles.rows) + (sites + 1) * CONTEXT_VALUES
        self.noise = np.random.default_rng(0).normal(0, LENGTH**-0.5, _NOISE + LENGTH).astype(np.float32)
        self.sources, self.targets, self.averages = (reserve((rows, LENGTH), np.float32) for _ in range(3))
        self.evidence = reserve((rows, 2), np.float32)


@inline
def _vector(table: Floats2, row: int) -> tuple[Vector, Vector]:
    return load(table, row * LENGTH), load(table, row * LENGTH + WIDTH)


@inline
def _move(table: Floats2, row: int, rate: float, low: Vector, high: Vector) -> None:
    add_to(table, row * LENGTH, rate, low)
    add_to(table, row * LENGTH + WIDTH, rate, high)


@inner
def list_sources(visit: Visit, sources: Ints, weights: Floats) -> int:
    """Write what makes up this reader's embedding, and return how many there are."""
    count = 0
    last = visit.size - 1
    session = 0.7 / np.sqrt(max(last - visit.start, 1))
    history = 1 / np.sqrt(max(visit.start, 1))
    for place in range(max(visit.size - HISTORY, 0), visit.size):
        sources[count] = visit.trail[place]
        weights[count] = history if place < visit.start else 0.7 if place == last else session
        count += visit.trail[place] > 0
    for field in range(CONTEXT_FIELDS):
        sources[count] = len(visit.articles.rows) + visit.site * CONTEXT_VALUES + 256 * field + visit.context[field]
        weights[count] = 0.3
        count += 1
    return count


@inline
def embed_reader(embeddings: Embeddings, sources: Ints, weights: Floats) -> Vector:
    """Return the two halves of the reader's embedding."""
    low, high = splat(0), splat(0)
    rows = embeddings.articles.rows
    for at, source in enumerate(sources):
        noise = (rows[source].key if source < len(rows) else (source - len(rows)) % CONTEXT_VALUES * 13) % _NOISE
        first, second = _vector(embeddings.sources, source)
        low = fma(weights[at], first + load(embeddings.noise, noise), low)
        high = fma(weights[at], second + load(embeddings.noise, noise + WIDTH), high)
    return low, high


@inline
def agreement(targets: Floats2, reader: Vector, article: int) -> Vector:
    """Its total is the article's match."""
    low, high = _vector(targets, article)
    return fma(reader[0], low, reader[1] * high)


@inner
def match(targets: Floats2, reader: Vector, articles: Ints, matches: Floats) -> None:
    for at, article in enumerate(articles):
        matches[at] = total(agreement(targets, reader, article))


@inner
def adjust(
    embeddings: Embeddings, sources: Ints, weights: Floats, candidates: Ints, errors: Floats, reader: Vector
) -> None:
    """Take a step of AdaGrad, whose rate has a floor so that an old article still adapts."""
    low, high = splat(0), splat(0)
    for at, candidate in enumerate(candidates):
        error = errors[at]
        (first, second) = _vector(embeddings.targets, candidate)
        low, high = fma(error, first, low), fma(error, second, high)
        evidence = min(embeddings.evidence[candidate, 1] + error * error, np.float32(100))
        embeddings.evidence[candidate, 1] = evidence
        _move(embeddings.targets, candidate, np.float32(-0.2) * error / np.sqrt(evidence + np.float32(2)), *reader)
        first, second = _vector(embeddings.targets, candidate)
        old_first, old_second = _vector(embeddings.averages, candidate)
        _move(embeddings.averages, candidate, np.float32(0.15) * abs(error), first - old_first, second - old_second)
    for at, source in enumerate(sources):
        evidence = min(embeddings.evidence[source, 0] + weights[at] ** 2, 1000)
        embeddings.evidence[source, 0] = evidence
        _move(embeddings.sources, source, -0.7 * weights[at] / np.sqrt(evidence + 10), low, high)
