"""The candidates for a list, and what the counts say of each."""

import numpy as np

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.models.articles import FRESH_MS, published_until
from nextread.models.cells import Cells, find_cell, leaders_of
from nextread.models.counts import Counts, category_code, context_row
from nextread.models.jit import inline, inner, reserve
from nextread.models.lists import claim
from nextread.models.simd import WIDTH, fma, load, rough_log2, splat, store
from nextread.models.structs import Floats, Ints, Longs, Struct
from nextread.models.visit import CONTEXT_FIELDS, Visit
from nextread.models.windows import Lane, Relation

LONG_MS = 30 * DAY_MS


def _lanes(relation: Relation, *windows_ms: int) -> tuple[Lane, ...]:
    return tuple(Lane(relation, window_ms) for window_ms in windows_ms)


POPULAR = (
    *_lanes(Relation.VIEWS, HOUR_MS, DAY_MS, LONG_MS, 5 * MINUTE_MS, 20 * MINUTE_MS, 6 * HOUR_MS),
    *_lanes(Relation.FOLLOWS, HOUR_MS, DAY_MS, LONG_MS, 5 * MINUTE_MS, 20 * MINUTE_MS, 6 * HOUR_MS),
)
PAIRS = (
    *_lanes(Relation.NEARBY, 4 * HOUR_MS, LONG_MS, 30 * MINUTE_MS, 2 * DAY_MS),
    *_lanes(Relation.INTRA, 4 * HOUR_MS, LONG_MS, 30 * MINUTE_MS, 2 * DAY_MS),
    *_lanes(Relation.INTER, 4 * HOUR_MS, LONG_MS, 30 * MINUTE_MS, 2 * DAY_MS),
)
CONTEXT = _lanes(Relation.CONTEXT, HOUR_MS, DAY_MS)
FOLLOWS = 6

MOST_CANDIDATES = 192
# Where each group of features starts in a candidate's row.
VIEWS, CURRENT, SESSION, HISTORY, LIFTS, FACTS, FEATURES = 0, 12, 24, 36, 48, 58, 72
ROW = 80
SETTING = 32  # features of the visit alone
_LOG = np.float32(0.25)


class Evidence(Struct):
    popular: Cells
    pairs: Cells
    context: Cells
    candidates: Ints
    count: int
    places: Ints  # [article] 1 + its place among the candidates; zero between uses
    cells: Ints  # [1 + candidate] scratch
    features: Floats  # [candidate, ROW]
    setting: Floats
    sums: Floats  # [candidate, WIDTH] scratch
    scratch: Floats
    affinity: Floats
    knobs: Longs

    def __init__(self, counts: Counts) -> None:
        self.popular = counts.table(*POPULAR, ranked=3).cells
        self.pairs = counts.table(*PAIRS, ranked=2).cells
        self.context = counts.table(*CONTEXT, ranked=1).cells
        self.candidates, self.cells = np.zeros(MOST_CANDIDATES, np.int32), np.zeros(MOST_CANDIDATES + 1, np.int32)
        self.places = reserve(len(counts.articles.rows), np.int32)
        self.features, self.setting = reserve((MOST_CANDIDATES + 4) * ROW, np.float32), reserve(SETTING + WIDTH, np.float32)
        self.sums, self.scratch = reserve(MOST_CANDIDATES * WIDTH, np.float32), reserve(4 * WIDTH, np.float32)
        self.affinity = reserve(1024, np.float32)
        self.knobs = np.array([50, 30, 15, 10, 15, 0, 3, 5, 100, 0, 0, 0])


@inline
def _nominate(evidence: Evidence, visit: Visit, article: int) -> None:
    if evidence.count < MOST_CANDIDATES and claim(visit, article):
        evidence.candidates[evidence.count] = article
        evidence.count += 1


@inner
def _nominate_leaders(evidence: Evidence, visit: Visit, cells: Cells, row: int, lane: int, most: int, enough: int) -> None:
    if evidence.count < enough and most:
        first, end = leaders_of(cells, row, lane)
        for at in range(first, min(end, first + 2 * most), 2):
            _nominate(evidence, visit, cells.arena.ints[at])
            if evidence.count == enough:
                break


@inline
def _category(visit: Visit, article: int) -> int:
    return category_code(visit.articles.rows[article].category)


@inner
def choose_candidates(evidence: Evidence, visit: Visit) -> None:
    knobs, site, most = evidence.knobs, visit.site, MOST_CANDIDATES
    evidence.count = 0
    _nominate_leaders(evidence, visit, evidence.popular, site, 0, knobs[0], most)
    _nominate_leaders(evidence, visit, evidence.pairs, visit.article, 0, knobs[1], most)
    _nominate_leaders(evidence, visit, evidence.pairs, visit.article, 1, knobs[2], most)
    for at in range(visit.size - 2, max(visit.size - 2 - knobs[9] - 1, -1), -1):
        _nominate_leaders(evidence, visit, evidence.pairs, visit.trail[at], 0, knobs[3], most)
    _nominate_leaders(evidence, visit, evidence.context, context_row(site, CONTEXT_FIELDS, _category(visit, visit.article)), 0, knobs[4], most)
    _nominate_leaders(evidence, visit, evidence.context, context_row(site, 2, visit.context[2]), 0, knobs[5], most)
    for at in range(knobs[10]):
        _nominate(evidence, visit, visit.articles.recent[site, at])
    first, end = (
        published_until(visit.articles, site, visit.editorial_ms - FRESH_MS),
        published_until(visit.articles, site, visit.editorial_ms),
    )
    for at in range(end - 1, max(first, end - 16) - 1, -1):
        _nominate(evidence, visit, visit.articles.schedule[at])
    _nominate_leaders(evidence, visit, evidence.pairs, visit.article, 1, 127, knobs[8])
    for lane in range(3):
        _nominate_leaders(evidence, visit, evidence.popular, site, lane, 255, knobs[8])


@inner
def _find_cells(evidence: Evidence, cells: Cells, row: int) -> None:
    """Leave each candidate's cell of the row in `evidence.cells`."""
    header, ints, found, count = cells.rows[row], cells.arena.ints, evidence.cells, evidence.count
    if header.places > 4 * count:
        for at in range(count):
            found[at + 1] = find_cell(cells, row, evidence.candidates[at])
        return
    for at in range(count + 1):
        found[at] = 0
    for at in range(np.uint64(header.entries), np.uint64(header.entries + 2 * header.places), np.uint64(2)):
        found[np.uint32(evidence.places[np.uint32(ints[at])])] = ints[at + np.uint64(1)]


@inner
def _totals(evidence: Evidence, cells: Cells, row: int):
    for lane in range(WIDTH):
        evidence.scratch[lane] = cells.totals[row, lane]
    return load(evidence.scratch, 0)


@inner
def _sum_shares(evidence: Evidence, visit: Visit, first: int, end: int, column: int, decay: float) -> None:
    """Each candidate's share of the rows of a stretch of the trail, later articles weighing more."""
    count, sums, weight = evidence.count, evidence.sums, 256.0
    for at in range(count):
        store(sums, at * WIDTH, splat(1))
    for source in range(end - 1, first - 1, -1):
        scale = weight / (_totals(evidence, evidence.pairs, visit.trail[source]) + 10)
        _find_cells(evidence, evidence.pairs, visit.trail[source])
        for at in range(count):
            store(sums, at * WIDTH, fma(load(evidence.pairs.counts, evidence.cells[at + 1] * WIDTH), scale, load(sums, at * WIDTH)))
        weight *= decay
    for at in range(count):
        store(evidence.features, at * ROW + column, rough_log2(load(sums, at * WIDTH)) * _LOG)


@inner
def gather_features(evidence: Evidence, visit: Visit) -> None:
    """Fill the features from left to right: a vector's unused lanes are overwritten by the next group."""
    count, features, site, setting, knobs = evidence.count, evidence.features, visit.site, evidence.setting, evidence.knobs
    popular, context, rows, scratch = evidence.popular, evidence.context, visit.articles.rows, evidence.scratch
    for at in range(count):
        evidence.places[evidence.candidates[at]] = at + 1

    totals = rough_log2(_totals(evidence, popular, site) + 1)
    _find_cells(evidence, popular, site)
    follows = evidence.sums
    for at in range(count):
        views = rough_log2(load(popular.counts, evidence.cells[at + 1] * WIDTH) + 1)
        store(features, at * ROW + VIEWS, fma(totals, -0.5, views) * _LOG)
        features[at * ROW + 78], features[at * ROW + 79] = popular.counts[evidence.cells[at + 1], FOLLOWS] , popular.counts[evidence.cells[at + 1], FOLLOWS + 1]

    store(setting, 0, rough_log2(_totals(evidence, evidence.pairs, visit.article) + 1) * 0.125 - 0.5)
    _find_cells(evidence, evidence.pairs, visit.article)
    for at in range(count):
        store(features, at * ROW + CURRENT, rough_log2(load(evidence.pairs.counts, evidence.cells[at + 1] * WIDTH) + 1) * _LOG)

    last = visit.size - 1
    _sum_shares(evidence, visit, max(visit.start, last - knobs[6]), last, SESSION, 0.6)
    _sum_shares(evidence, visit, max(0, visit.start - knobs[7]), visit.start, HISTORY, 0.9)

    category = _category(visit, visit.article)
    for field in range(CONTEXT_FIELDS + 1):
        row = context_row(site, field, visit.context[field] if field < CONTEXT_FIELDS else category)
        scratch[2 * WIDTH + 2 * field] = context.totals[row, 0] / (popular.totals[site, FOLLOWS] + 1)
        scratch[3 * WIDTH + 2 * field + 1] = context.totals[row, 1] / (popular.totals[site, FOLLOWS + 1] + 1)
        _find_cells(evidence, context, row)
        for at in range(count):
            cell = evidence.cells[at + 1]
            follows[at * WIDTH + 2 * field], follows[at * WIDTH + 2 * field + 1] = context.counts[cell, 0], context.counts[cell, 1]
    short, long = load(scratch, 2 * WIDTH), load(scratch, 3 * WIDTH)
    for at in range(count):
        expected = fma(short, features[at * ROW + 78], fma(long, features[at * ROW + 79], 1))
        features[at * ROW + 78] = features[at * ROW + 79] = 0
        store(features, at * ROW + LIFTS, (rough_log2(load(follows, at * WIDTH) + 1) - rough_log2(expected)) * 0.5)

    for at in range(visit.size):
        evidence.affinity[_category(visit, visit.trail[at]) + 512 * (at >= visit.start)] += 1
    evidence.affinity[0] = evidence.affinity[512] = 0
    facts = evidence.sums
    for at in range(count):
        article = evidence.candidates[at]
        about, own = rows[article], _category(visit, article)
        born_ms = about.first_ms or visit.now_ms
        age_ms = visit.editorial_ms - about.published_ms if about.published_ms else visit.now_ms - born_ms
        store(facts, at * WIDTH, splat(1))
        facts[at * WIDTH] = 1 + max(age_ms, 0) / (10 * MINUTE_MS)
        facts[at * WIDTH + 1] = 16 if visit.last_visit_ms and born_ms > visit.last_visit_ms else 1
        facts[at * WIDTH + 2] = 16 if own and own == category else 1
        facts[at * WIDTH + 3] = (1 + evidence.affinity[own]) ** 2
        facts[at * WIDTH + 4] = (1 + evidence.affinity[own + 512]) ** 2
        facts[at * WIDTH + 5] = 1 + max(visit.last_visit_ms - born_ms, 0) / (10 * MINUTE_MS)
        facts[at * WIDTH + 6] = 1 + max(visit.now_ms - about.last_ms, 0) / (MINUTE_MS)
    for at in range(visit.size):
        evidence.affinity[_category(visit, visit.trail[at]) + 512 * (at >= visit.start)] = 0
        place = evidence.places[visit.trail[at]]
        if place:
            facts[(place - 1) * WIDTH + 7] = 16
            facts[(place - 1) * WIDTH + 8] = 16 if at >= visit.previous else 1
    for at in range(count):
        store(features, at * ROW + FACTS, rough_log2(load(facts, at * WIDTH)) * _LOG)
        evidence.places[evidence.candidates[at]] = 0

    cell = find_cell(popular, site, visit.article)
    store(setting, 12, fma(totals, -0.5, rough_log2(load(popular.counts, cell * WIDTH) + 1)) * _LOG)
    setting[24] = 1
    setting[25] = np.log2(1 + visit.size - visit.start) * 0.5
    setting[26] = np.log2(1 + visit.start) * 0.25
    setting[27] = np.log2(1 + max(visit.at_ms - visit.last_visit_ms, 0) / HOUR_MS) * 0.25 if visit.last_visit_ms else 0
    setting[28] = visit.last_visit_ms == 0
    setting[29] = np.log2(1 + max(visit.now_ms - rows[visit.article].first_ms, 0) / (10 * MINUTE_MS)) * 0.125
    setting[30] = np.log2(1 + popular.totals[site, 0]) * 0.125 - 1
    setting[31] = visit.size - visit.start == 1
