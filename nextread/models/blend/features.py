"""Writes the net's inputs: a row for each candidate, and one for the visit. `feature_table` names their columns.

A row is written from left to right, a vector at a time. What a vector has to spare is overwritten by the next.
"""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, Vector, first, fma, load, rough_log2, splat, store, total
from nextread.kernels.structs import Floats, Ints, Ints2, Longs, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates
from nextread.models.blend.feature_table import (
    CANDIDATE_COLUMNS,
    LOG_SCALE,
    MATCH,
    PRIOR,
    ROW,
    SUBJECTS,
    VISIT_ROW,
    padded,
    write_candidate_values,
    write_visit_values,
)
from nextread.models.blend.feature_values import Evidence
from nextread.models.blend.tables import FOLLOWS_LANE, PAIRS, POPULAR, RECENT_INTRA, Tables
from nextread.store.cells import Cells, direct_cell, find_cells, prefetch_buckets, prefetch_row
from nextread.store.counts import path_rows, region_row
from nextread.store.visit import Visit, earlier_end
from nextread.store.windows import Relation

# A candidate's row starts with three runs of counts. Single values follow.
VIEWS = 0
CURRENT = VIEWS + len(POPULAR)
EARLIER = CURRENT + len(PAIRS)
SINGLES = EARLIER + len(PAIRS)
_SINGLES_ROW = padded(SUBJECTS - SINGLES)
_REGION_LIFT = CANDIDATE_COLUMNS.index("region lift")
_REFERRER_LIFT = CANDIDATE_COLUMNS.index("referrer lift")
_PATH_LIFT = CANDIDATE_COLUMNS.index("path lift")

LEAST_PRIOR = 1e-5
MOST_EARLIER = 8
_LEAST_EARLIER = 2  # a short session borrows from the one before
# The rows in which the candidates are looked up.
_POPULAR, _CURRENT, _REGION, _REFERRER, _PATH, _EARLIER = range(6)


class Features(Struct):
    """The net's inputs for the list in hand, and the scratch in which they are made."""

    rows: Floats  # [candidate, ROW]
    visit_row: Floats
    priors: Floats  # [candidate, part, WIDTH] the terms of the prior: from `VIEWS`, `CURRENT` and `EARLIER`
    mixture: Floats  # [part, WIDTH] the weight of each lane in the prior
    # Scratch.
    keys: Longs  # of the rows looked up
    earlier: int  # how many of them are of earlier articles
    cells: Ints2  # [row looked up, candidate]
    scales: Floats  # [earlier article, WIDTH] what turns its counts into weighted shares
    singles: Floats  # [candidate, _SINGLES_ROW] the columns from `SINGLES` on, before the logarithm
    totals: Floats

    def __init__(self) -> None:
        self.rows = reserve((MOST_CANDIDATES + 4) * ROW, np.float32)
        self.visit_row = reserve(VISIT_ROW + WIDTH, np.float32)
        self.priors = reserve(MOST_CANDIDATES * 3 * WIDTH, np.float32)
        mixture = np.zeros((3, WIDTH), np.float32)
        mixture[0, : len(POPULAR)] = 0.1
        mixture[1, : len(PAIRS)] = 1
        mixture[2, : len(PAIRS)] = [(lane.relation == Relation.NEARBY) / 256 for lane in PAIRS]
        self.mixture = mixture.reshape(-1)
        self.cells = np.zeros((_EARLIER + MOST_EARLIER, MOST_CANDIDATES), np.int32)
        self.keys = np.zeros(len(self.cells), np.int64)
        self.scales = reserve(MOST_EARLIER * WIDTH, np.float32)
        self.singles = reserve(MOST_CANDIDATES * _SINGLES_ROW, np.float32)
        self.totals = reserve(WIDTH, np.float32)


@inner
def _totals(features: Features, cells: Cells, row: int) -> Vector:
    for lane in range(WIDTH):
        features.totals[lane] = cells.totals[row, lane] if lane < cells.lanes else 0
    return load(features.totals, 0)


@inline
def _log(vector: Vector) -> Vector:
    return rough_log2(vector) * LOG_SCALE


@inline
def _cells_of(tables: Tables, row: int) -> Cells:
    return tables.context if row == _REGION else tables.paths if row in (_REFERRER, _PATH) else tables.pairs


@inner
def choose_rows(features: Features, tables: Tables, visit: Visit) -> None:
    """Name the rows to look the candidates up in, and begin to fetch them."""
    keys = features.keys
    last = earlier_end(visit)
    keys[_CURRENT] = visit.article
    keys[_REGION] = region_row(visit)
    keys[_REFERRER], keys[_PATH] = path_rows(visit, last, visit.context) if visit.article else (0, 0)
    features.earlier = min(max(min(last - visit.start, MOST_EARLIER), _LEAST_EARLIER), last)
    for back in range(features.earlier):
        keys[_EARLIER + back] = visit.trail[last - 1 - back]
    for row in range(_CURRENT, _EARLIER + features.earlier):
        prefetch_row(_cells_of(tables, row), keys[row])


@inner
def _look_up(features: Features, articles: Ints, tables: Tables, visit: Visit) -> None:
    for row in range(_CURRENT, _EARLIER + features.earlier):
        find_cells(_cells_of(tables, row), features.keys[row], articles, features.cells[row])
    for at, article in enumerate(articles):
        features.cells[_POPULAR, at] = direct_cell(tables.popular, article)
    in_session = earlier_end(visit) - visit.start
    weight = 256.0
    for back in range(features.earlier):
        totals = _totals(features, tables.pairs, features.keys[_EARLIER + back])
        store(features.scales, back * WIDTH, weight * (1 if back < in_session else 0.4) / (totals + 10))
        weight *= 0.8


@inline
def _count(cells: Cells, found: Ints, at: int, lane: int) -> int:
    return int(cells.counts[np.uint32(found[at]), np.uint32(lane)])


@inner
def _write_lift(
    features: Features, column: int, cells: Cells, found: Ints, usual: Cells, known: Ints, lane: int
) -> None:
    """Compare the counts in the cells `found` with the same sum, shared out as in the lane of the cells `known`."""
    seen = 0
    expected = 1
    one = np.float32(1)
    for at in range(len(found)):
        seen = seen + _count(cells, found, at, 0)
        expected = expected + _count(usual, known, at, lane)
    share = np.float32(seen / expected)
    for at in range(len(found)):
        here = np.float32(_count(cells, found, at, 0))
        usually = np.float32(_count(usual, known, at, lane))
        lift = (one + here) / (one + share * usually)
        features.singles[np.uint64(at * _SINGLES_ROW + column - SINGLES)] = lift * lift - one


@inline
def _write_lifts(features: Features, count: int, tables: Tables) -> None:
    found = features.cells
    in_region = found[_REGION, :count]
    _write_lift(features, _REGION_LIFT, tables.context, in_region, tables.popular, found[_POPULAR], FOLLOWS_LANE)
    for column, row in ((_REFERRER_LIFT, _REFERRER), (_PATH_LIFT, _PATH)):
        _write_lift(features, column, tables.paths, found[row, :count], tables.pairs, found[_CURRENT], RECENT_INTRA)


@inner
def _write_rows(features: Features, count: int, tables: Tables, site_totals: Vector, own_totals: Vector) -> None:
    rows = features.rows
    found = features.cells
    priors = features.priors
    half_total = _log(site_totals + 1) * 0.5
    by_views = load(features.mixture, 0) / (site_totals + 100)
    by_current = load(features.mixture, WIDTH) / (own_totals + 20)
    by_earlier = load(features.mixture, 2 * WIDTH)
    for at in range(count):
        views = load(tables.popular.counts, found[_POPULAR, at] * WIDTH)
        current = load(tables.pairs.counts, found[_CURRENT, at] * WIDTH)
        shares = splat(0)
        for back in range(features.earlier):
            counts = load(tables.pairs.counts, found[_EARLIER + back, at] * WIDTH)
            shares = fma(counts, load(features.scales, back * WIDTH), shares)
        store(rows, at * ROW + ROW - WIDTH, splat(0))  # where the texts may have no say
        store(rows, at * ROW + VIEWS, _log(views + 1) - half_total)
        store(rows, at * ROW + CURRENT, _log(current + 1))
        store(rows, at * ROW + EARLIER, _log(shares + 1))
        for column in range(0, _SINGLES_ROW, WIDTH):
            store(rows, at * ROW + SINGLES + column, _log(load(features.singles, at * _SINGLES_ROW + column) + 1))
        views *= by_views
        current *= by_current
        shares *= by_earlier
        store(priors, 3 * at * WIDTH, views)
        store(priors, (3 * at + 1) * WIDTH, current)
        store(priors, (3 * at + 2) * WIDTH, shares)
        rows[at * ROW + PRIOR] = first(_log(splat(total(views + current + shares) + np.float32(LEAST_PRIOR)) * 100))


@inline
def _write_visit_row(row: Floats, evidence: Evidence, visit: Visit, site_totals: Vector, own_totals: Vector) -> None:
    popular = evidence.tables.popular
    own_views = load(popular.counts, direct_cell(popular, visit.article) * WIDTH)
    store(row, 0, _log(own_views + 1) - _log(site_totals + 1) * 0.5)
    store(row, len(POPULAR), _log(own_totals + 1) * 0.5 - 0.5)
    store(row, len(POPULAR) + len(PAIRS), splat(0))
    write_visit_values(evidence, visit, visit.article, row, 0)


@inner
def write_features(features: Features, candidates: Candidates, evidence: Evidence, visit: Visit) -> None:
    tables = evidence.tables
    articles = candidates.articles[: candidates.count]
    for row in range(_CURRENT, _EARLIER + features.earlier):
        prefetch_buckets(_cells_of(tables, row), features.keys[row], articles)
    for at, article in enumerate(articles):  # this and the visit's row are made while memory is on its way
        write_candidate_values(evidence, visit, article, features.singles, at * _SINGLES_ROW - SINGLES)
    _look_up(features, articles, tables, visit)
    site_totals = _totals(features, tables.popular, visit.site)
    own_totals = _totals(features, tables.pairs, visit.article)
    _write_visit_row(features.visit_row, evidence, visit, site_totals, own_totals)
    _write_lifts(features, len(articles), tables)
    _write_rows(features, len(articles), tables, site_totals, own_totals)
    for at in range(len(articles)):
        features.rows[at * ROW + MATCH] = candidates.matches[at]
