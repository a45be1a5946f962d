"""The features that are one small function each. `feature_table` names them.

Each takes the evidence, the visit and an article. A candidate's feature returns a number from 0 up, where 0 means no
evidence, and the net gets log2(1 + that) / 4. A visit's feature is given the page being read, and goes in as it is.
"""

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.structs import Floats, Ints, Record, Struct
from nextread.models.blend.tables import Tables
from nextread.store.counts import CATEGORY_CODES, category_code
from nextread.store.visit import Visit

YES = 15  # which the logarithm makes 1
_PER_TEN_MINUTES = 0.1 / MINUTE_MS


class Evidence(Struct):
    """What a feature can read beside the visit: the counts, and the reader's trail by article and by category."""

    tables: Tables
    read: Floats  # [article] higher the more lately it was read; 0 if it is not in the trail
    in_history: Ints  # [category code] views in earlier sessions
    in_session: Ints  # [category code] views in this one

    def __init__(self, tables: Tables, articles: int) -> None:
        self.tables = tables
        self.read = reserve(articles, np.float32)
        self.in_history = np.zeros(CATEGORY_CODES, np.int32)
        self.in_session = np.zeros(CATEGORY_CODES, np.int32)


@inline
def _about(visit: Visit, article: int) -> Record:
    return visit.articles.rows[np.uint32(article)]


@inline
def _category(visit: Visit, article: int) -> np.uint32:
    return np.uint32(category_code(_about(visit, article).category))


@inner
def mark_trail(evidence: Evidence, visit: Visit) -> None:
    for place, article in enumerate(visit.trail[: visit.size]):
        code = _category(visit, article)
        views = evidence.in_session if place >= visit.start else evidence.in_history
        views[code] += code > 0
        evidence.read[article] = 7 + 200 / (visit.size - place)


@inner
def clear_trail(evidence: Evidence, visit: Visit) -> None:
    for article in visit.trail[: visit.size]:
        code = _category(visit, article)
        evidence.in_history[code] = 0
        evidence.in_session[code] = 0
        evidence.read[article] = 0


@inline
def _first_viewed_ms(visit: Visit, article: int) -> int:
    """An article that nobody has viewed counts as first viewed now."""
    first_ms: int = _about(visit, article).first_ms
    return first_ms or visit.now_ms


@inline
def _age_ms(visit: Visit, article: int) -> int:
    published_ms: int = _about(visit, article).published_ms
    return visit.editorial_ms - published_ms if published_ms else visit.now_ms - _first_viewed_ms(visit, article)


# Of a candidate.


def age(evidence: Evidence, visit: Visit, article: int) -> float:
    return max(_age_ms(visit, article), 0) * _PER_TEN_MINUTES


def published_apart(evidence: Evidence, visit: Visit, article: int) -> float:
    return abs(_age_ms(visit, article) - _age_ms(visit, visit.article)) * _PER_TEN_MINUTES


def older_than_visit(evidence: Evidence, visit: Visit, article: int) -> float:
    return max(visit.last_visit_ms - _first_viewed_ms(visit, article), 0) * _PER_TEN_MINUTES


def new_since_visit(evidence: Evidence, visit: Visit, article: int) -> float:
    return YES * ((visit.last_visit_ms > 0) & (_first_viewed_ms(visit, article) > visit.last_visit_ms))


def unread_for(evidence: Evidence, visit: Visit, article: int) -> float:
    last_ms: int = _about(visit, article).last_ms
    return max(visit.now_ms - last_ms if last_ms else _age_ms(visit, article), 0) * (1 / MINUTE_MS)


def read_before(evidence: Evidence, visit: Visit, article: int) -> float:
    recency: float = evidence.read[np.uint32(article)]
    return recency


def same_category(evidence: Evidence, visit: Visit, article: int) -> float:
    own: int = _about(visit, visit.article).category
    other: int = _about(visit, article).category
    return YES * ((own > 0) & (own == other))


def category_in_history(evidence: Evidence, visit: Visit, article: int) -> float:
    views: int = evidence.in_history[_category(visit, article)]
    return (1 + views) ** 2 - 1


def category_in_session(evidence: Evidence, visit: Visit, article: int) -> float:
    views: int = evidence.in_session[_category(visit, article)]
    return (1 + views) ** 2 - 1


# Of the visit.


@inline
def _log(value: float) -> float:
    return float(np.log(np.float32(value)) * 0.36)  # the same scale as a candidate's


def bias(evidence: Evidence, visit: Visit, article: int) -> float:
    return 1.0


def session_length(evidence: Evidence, visit: Visit, article: int) -> float:
    return _log((1.0 + visit.size - visit.start) ** 2)


def history_length(evidence: Evidence, visit: Visit, article: int) -> float:
    return _log(1.0 + visit.start)


def time_away(evidence: Evidence, visit: Visit, article: int) -> float:
    away_ms = max(visit.at_ms - visit.last_visit_ms, 0) if visit.last_visit_ms else 0
    return _log(1 + away_ms / HOUR_MS)


def page_age(evidence: Evidence, visit: Visit, article: int) -> float:
    age_ms = max(visit.now_ms - _first_viewed_ms(visit, article), 0)
    return _log((1 + age_ms * _PER_TEN_MINUTES) ** 0.5)


def first_visit(evidence: Evidence, visit: Visit, article: int) -> float:
    return visit.last_visit_ms == 0


def first_view(evidence: Evidence, visit: Visit, article: int) -> float:
    return visit.size - visit.start == 1
