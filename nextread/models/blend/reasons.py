"""Why an article is listed: the group of features without which its score would fall the most."""

from collections.abc import Callable
from functools import cache

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.kernels.jit import kernel
from nextread.kernels.simd import WIDTH, load, total
from nextread.kernels.structs import Floats, Ints
from nextread.models.blend.feature_table import (
    CANDIDATE_FEATURES,
    FROM_CURRENT,
    FROM_EARLIER,
    LOG_SCALE,
    PRIOR,
    ROW,
)
from nextread.models.blend.features import LEAST_PRIOR, MOST_EARLIER, Features
from nextread.models.blend.net import Net, forward
from nextread.models.blend.tables import DAYS, LONG, PAIRS, POPULAR, Tables
from nextread.models.model import lately, look_up, read_both, readers, went_on
from nextread.store.cells import Cells
from nextread.store.top_k import read_top_k
from nextread.store.visit import Visit, end_of_earlier
from nextread.store.windows import Lane, Relation

_POPULAR = "popular"
_GROUPS = list(dict.fromkeys(feature.reason for feature in CANDIDATE_FEATURES if feature.reason))
# The whole row, the row without each group, and the three that `forward` may read beyond them.
_MASKS = np.zeros((1 + len(_GROUPS) + 3, ROW), np.bool_)
_MASKS[1 : 1 + len(_GROUPS), : len(CANDIDATE_FEATURES)] = [
    [feature.reason == group for feature in CANDIDATE_FEATURES] for group in _GROUPS
]
_IN_THE_PRIOR = (1 + _GROUPS.index(FROM_CURRENT), 1 + _GROUPS.index(FROM_EARLIER))
_TRIALS = 1 + len(_GROUPS)
_DECISIVE = 0.4  # a group must make the article half as likely again; otherwise its popularity put it there
_MOST_READ = 20


def strongest_group(net: Net, weights: Floats, features: Features, context: Ints, place: int) -> str:
    trial = _strongest_trial(net, weights, features, context, place, np.empty(_MASKS.size, np.float32))
    return _GROUPS[trial - 1] if trial else _POPULAR


def put_in_words(group: str, tables: Tables, visit: Visit, article: int, title: Callable[[int], str]) -> str:
    if group in (FROM_CURRENT, FROM_EARLIER):
        trail = visit.trail[: end_of_earlier(visit)][-MOST_EARLIER:].tolist()
        source = (
            visit.article
            if group == FROM_CURRENT
            else max(trail, key=lambda each: max(look_up(tables.pairs, each, article, lane) for lane in (LONG, DAYS)))
        )
        for relation, words in ((Relation.INTRA, went_on), (Relation.NEARBY, read_both)):
            if found := _telling_count(tables.pairs, PAIRS, relation, source, article):
                return words(found[0], title(source), found[1])
    elif group != _POPULAR:
        return group
    if not (found := _telling_count(tables.popular, POPULAR, Relation.VIEWS, visit.site, article)):
        published_ms = visit.articles.rows["published_ms"][article]
        age_ms = visit.editorial_ms - published_ms
        age = f"{age_ms // HOUR_MS} hours" if age_ms >= 2 * HOUR_MS else f"{age_ms // MINUTE_MS} minutes"
        return f"new: published {age} ago" if published_ms else "read on an earlier visit"
    most_read = article in read_top_k(tables.trending, visit.site, 0)["article"][:_MOST_READ].tolist()
    return "most read now" if most_read else f"{readers(found[0])} read this {lately(found[1])}"


def _telling_count(
    cells: Cells, lanes: tuple[Lane, ...], relation: Relation, row: int, article: int
) -> tuple[int, int] | None:
    """Return the count and the length of the shortest window that holds ten, or else as much as any does."""
    counts = [(look_up(cells, row, article, at), window_ms) for at, window_ms in _windows(lanes, relation)]
    enough = min(max(counts)[0], 10)
    return next(found for found in counts if found[0] >= enough) if enough else None


@cache
def _windows(lanes: tuple[Lane, ...], relation: Relation) -> list[tuple[int, int]]:
    """A relation's lanes, the shortest first, each with its length; 0 where that varies."""
    windows = sorted((lane.window_ms, at) for at, lane in enumerate(lanes) if lane.relation == relation)
    return [(at, 0 if lanes[at].enough else window_ms) for window_ms, at in windows]


@kernel
def _strongest_trial(net: Net, weights: Floats, features: Features, context: Ints, place: int, rows: Floats) -> int:
    """Score the candidate without each group. Return the row of `_MASKS` that costs it most; 0 if none is decisive."""
    for trial in range(len(_MASKS)):
        for column in range(ROW):
            value = features.rows[place * ROW + column]
            is_left_out = _MASKS[trial, column] and value > 0  # only evidence for it can be a reason
            rows[trial * ROW + column] = 0 if is_left_out else value
    whole = LEAST_PRIOR
    for part in range(3):
        whole += total(load(features.priors, (3 * place + part) * WIDTH))
    for part, trial in enumerate(_IN_THE_PRIOR, 1):
        share = total(load(features.priors, (3 * place + part) * WIDTH)) / whole
        rows[trial * ROW + PRIOR] += np.log2(1 - share) * LOG_SCALE
    forward(net, weights, rows, features.visit_row, context, _TRIALS)
    strongest = 1
    for trial in range(2, _TRIALS):
        if net.scores[trial] < net.scores[strongest]:
            strongest = trial
    return strongest if net.scores[0] - net.scores[strongest] > _DECISIVE else 0
