"""The pre-ranker: a quick linear score of each retrieved article, from its votes, its views and its match.

The net and its features cost many times as much, so only the articles that score best here get them. The pre-ranker is
distilled from the net: it learns to give the net's logits.
"""

import numpy as np

from nextread.kernels.jit import inline, inner
from nextread.kernels.simd import WIDTH, Vector, add_to, fma, load, prefetch, rough_log2, splat, total
from nextread.kernels.structs import Floats
from nextread.models.blend.candidates import Candidates
from nextread.models.blend.embeddings import Embeddings, agreement
from nextread.models.blend.feature_table import LOG_SCALE, write_pre_ranker_values
from nextread.models.blend.feature_values import Evidence
from nextread.models.blend.retrieval import TRENDING, Retrieved
from nextread.models.blend.tables import POPULAR
from nextread.store.cells import Cells, direct_cell, prefetch_direct
from nextread.store.visit import Visit

_VOTES, _VIEWS, _MATCH = 0, WIDTH, 2 * WIDTH  # where its weights start, as in `PRE_RANKER_COLUMNS`
_VIEWS_SCALE = LOG_SCALE / 2  # to about unit size
# A cell's other columns are no counts. Their weights start at zero, and stay there.
_COUNTED = (np.arange(WIDTH) < len(POPULAR)).astype(np.float32)


@inline
def _logs(retrieved: Retrieved, popular: Cells, place: int) -> tuple[Vector, Vector]:
    """Return the logarithms of an article's votes and of its views."""
    cell = direct_cell(popular, retrieved.articles[np.uint64(place)])
    views = fma(load(popular.counts, cell * WIDTH), load(retrieved.view_scales, 0), 1.0)
    return rough_log2(load(retrieved.votes, place * WIDTH) + 1), rough_log2(views)


@inner
def pre_rank(
    retrieved: Retrieved,
    evidence: Evidence,
    embeddings: Embeddings,
    reader: Vector,
    weights: Floats,
    visit: Visit,
    scores: Floats,
) -> None:
    """Write each retrieved article's score. `reader` is the reader's embedding."""
    popular = evidence.tables.popular
    uncached = retrieved.articles[TRENDING : retrieved.count]  # the first are the same from list to list
    for article in uncached:
        prefetch(visit.articles.rows, article, 1)
        prefetch_direct(popular, article)
        prefetch(embeddings.averages, article, 128)
    for article in uncached:
        prefetch(popular.counts, direct_cell(popular, article), 1)
    for at in range(retrieved.count):
        write_pre_ranker_values(evidence, visit, retrieved.articles[at], retrieved.votes, at * WIDTH)
    by_votes = load(weights, _VOTES) * LOG_SCALE
    by_views = load(weights, _VIEWS) * _VIEWS_SCALE
    weighted_reader = reader[0] * weights[_MATCH], reader[1] * weights[_MATCH]
    for at in range(retrieved.count):
        votes, views = _logs(retrieved, popular, at)
        match = agreement(embeddings.averages, weighted_reader, retrieved.articles[at])
        scores[at] = total(fma(by_votes, votes, fma(by_views, views, match)))


@inner
def distil(
    retrieved: Retrieved,
    popular: Cells,
    candidates: Candidates,
    logits: Floats,
    weights: Floats,
    gradient: Floats,
) -> None:
    """Add the gradient of half the variance of (score - logit) among the candidates that the pre-ranker chose."""
    places = candidates.places[: candidates.pre_ranked]
    matches = candidates.matches
    errors = candidates.errors
    by_votes = load(weights, _VOTES) * LOG_SCALE
    by_views = load(weights, _VIEWS) * _VIEWS_SCALE
    error_sum = np.float32(0)
    for at, place in enumerate(places):
        votes, views = _logs(retrieved, popular, place)
        errors[at] = total(fma(by_votes, votes, by_views * views)) + weights[_MATCH] * matches[at] - logits[at]
        error_sum += errors[at]
    votes_slope = splat(0)
    views_slope = splat(0)
    match_slope = np.float32(0)
    share = np.float32(1 / max(len(places), 1))
    for at, place in enumerate(places):
        votes, views = _logs(retrieved, popular, place)
        error = errors[at] - error_sum * share
        votes_slope = fma(error, votes, votes_slope)
        views_slope = fma(error, views, views_slope)
        match_slope += error * matches[at]
    add_to(gradient, _VOTES, share * LOG_SCALE, votes_slope)
    add_to(gradient, _VIEWS, share * _VIEWS_SCALE, views_slope * load(_COUNTED, 0))
    gradient[_MATCH] += share * match_slope
