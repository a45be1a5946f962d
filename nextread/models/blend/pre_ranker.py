"""A quick linear score of each nominee, from its votes, its views and the reader's taste. It learns to imitate the net.

The net and its features cost many times as much, so only the nominees that score best here get them.
"""

import numpy as np

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inline, inner
from nextread.kernels.simd import WIDTH, Vector, add_to, fma, load, prefetch, rough_log2, total
from nextread.kernels.structs import Floats
from nextread.models.blend.candidates import Candidates
from nextread.models.blend.embeddings import Tastes, agreement
from nextread.models.blend.retrieval import (
    ALL,
    FIRST_POLLED,
    NEW_SINCE_VISIT,
    OLDER_THAN_VISIT,
    SAME_CATEGORY,
    Nominees,
)
from nextread.models.blend.tables import POPULAR
from nextread.store.cells import Cells
from nextread.store.visit import Visit

_VOTES, _VIEWS, _TASTE, SIEVE = (part * WIDTH for part in range(4))  # where its weights start, and their number
_VOTES_SCALE, _VIEWS_SCALE = 0.25, 0.125  # to about unit size
_YES = 15  # with the 1 that is added, its scaled logarithm is 1
# A cell's other columns are no counts. Their weights start at zero, and stay there.
_COUNTED = (np.arange(WIDTH) < len(POPULAR)).astype(np.float32)


def first_sieve() -> Floats:
    weights = np.zeros(SIEVE, np.float32)
    weights[_VOTES + ALL], weights[_TASTE] = np.log(2) / _VOTES_SCALE, 1
    return weights


@inline
def _logs(nominees: Nominees, popular: Cells, place: int) -> tuple[Vector, Vector]:
    cell = popular.direct[np.uint32(nominees.articles[np.uint64(place)])]
    return rough_log2(load(nominees.votes, place * WIDTH) + 1), rough_log2(load(popular.counts, cell * WIDTH) + 1)


@inner
def sift(
    nominees: Nominees, popular: Cells, tastes: Tastes, taste: Vector, weights: Floats, visit: Visit, scores: Floats
) -> None:
    """Write each nominee's score."""
    rows, last_visit_ms = visit.articles.rows, visit.last_visit_ms
    category = rows[visit.article].category or -1
    for article in nominees.articles[FIRST_POLLED : nominees.count]:  # the first are the same from list to list
        prefetch(rows, article, 1)
        prefetch(popular.direct, article, 1)
        prefetch(tastes.averages, article, 128)
    for article in nominees.articles[FIRST_POLLED : nominees.count]:
        prefetch(popular.counts, popular.direct[np.uint32(article)], 1)
    for at in range(nominees.count):
        about, votes = rows[np.uint32(nominees.articles[at])], nominees.votes[at * WIDTH : at * WIDTH + WIDTH]
        votes[SAME_CATEGORY] = _YES * (about.category == category)
        votes[NEW_SINCE_VISIT] = _YES * ((last_visit_ms > 0) & (about.first_ms > last_visit_ms))
        votes[OLDER_THAN_VISIT] = np.float32(max(last_visit_ms - about.first_ms, 0)) * np.float32(0.1 / MINUTE_MS)
    by_votes, by_views = load(weights, _VOTES) * _VOTES_SCALE, load(weights, _VIEWS) * _VIEWS_SCALE
    taste = taste[0] * weights[_TASTE], taste[1] * weights[_TASTE]
    for at in range(nominees.count):
        backing, views = _logs(nominees, popular, at)
        liking = agreement(tastes.averages, taste, nominees.articles[at])
        scores[at] = total(fma(by_votes, backing, fma(by_views, views, liking)))


@inner
def imitate(
    nominees: Nominees, popular: Cells, candidates: Candidates, logits: Floats, weights: Floats, gradient: Floats
) -> None:
    """Add the gradient of the variance of (score - logit) among the candidates that it chose."""
    places, matches, errors = candidates.places[: candidates.sifted], candidates.matches, candidates.errors
    by_votes, by_views = load(weights, _VOTES) * _VOTES_SCALE, load(weights, _VIEWS) * _VIEWS_SCALE
    mean = np.float32(0)
    for at, place in enumerate(places):
        votes, views = _logs(nominees, popular, place)
        errors[at] = total(fma(by_votes, votes, by_views * views)) + weights[_TASTE] * matches[at] - logits[at]
        mean += errors[at]
    by_votes, by_views, by_taste = by_votes * 0, by_views * 0, np.float32(0)
    share = np.float32(1 / max(len(places), 1))
    for at, place in enumerate(places):
        (votes, views), error = _logs(nominees, popular, place), errors[at] - mean * share
        by_votes, by_views = fma(error, votes, by_votes), fma(error, views, by_views)
        by_taste += error * matches[at]
    add_to(gradient, _VOTES, share * _VOTES_SCALE, by_votes)
    add_to(gradient, _VIEWS, share * _VIEWS_SCALE, by_views * load(_COUNTED, 0))
    gradient[_TASTE] += share * by_taste
