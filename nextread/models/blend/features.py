"""What the counts say of each candidate, as logarithms of about unit size. Zero means no evidence.

A row is written from left to right, sixteen lanes at a time: a group's spare lanes are overwritten by the next.
"""

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates
from nextread.models.blend.tables import FOLLOWS_LANE, INTRA_LANE, PAIRS, POPULAR, Tables
from nextread.models.cells import Cells, find_cell, find_cells
from nextread.models.counts import CATEGORY_CODES, COUNTED_FIELDS, category_code, context_row, path_rows
from nextread.models.jit import inline, inner, reserve
from nextread.models.simd import WIDTH, Vector, fma, load, rough_log2, splat, store, total
from nextread.models.structs import Floats, Ints, Struct
from nextread.models.visit import CONTEXT_FIELDS, Visit

# The columns of a candidate's row.
VIEWS = 0  # its counts in `POPULAR`
CURRENT = VIEWS + len(POPULAR)  # its counts in `PAIRS` from the article being read
EARLIER = CURRENT + len(PAIRS)  # its shares of those rows of the articles before
LIFTS = EARLIER + len(PAIRS)  # seen over expected: in each context field, after this category, and on three paths
DEVICE_LIFT, REGION_LIFT, REFERRER_LIFT, CATEGORY_LIFT, PATH_LIFTS = range(LIFTS, LIFTS + 5)
AGE, OLDER_THAN_VISIT, UNREAD_FOR, NEW_SINCE_VISIT, READ_BEFORE = range(PATH_LIFTS + 3, PATH_LIFTS + 8)
SAME_CATEGORY, CATEGORY_IN_HISTORY, CATEGORY_IN_SESSION = range(READ_BEFORE + 1, READ_BEFORE + 4)
PRIOR = CATEGORY_IN_SESSION + 1  # a plain mixture of the shares in every window
TASTE = PRIOR + 1  # filled in from the tastes
ROW = 48
SETTING = 32  # features of the visit alone

LEAST_PRIOR = 1e-5
_YES = 16  # before the logarithm, which makes it 1
MOST_EARLIER, _LEAST_EARLIER = 8, 2  # a short session borrows from the one before


class Features(Struct):
    rows: Floats  # [candidate, ROW]
    setting: Floats
    places: Ints  # [article] 1 + its place among the candidates; zero between uses
    # Scratch.
    cells: Ints  # [1 + candidate]
    seen: Floats  # [candidate, WIDTH] the counts behind the lifts
    shares: Floats  # [2, WIDTH] each lift's row total over that of `follows`, or of `intra`
    sums: Floats  # [candidate, WIDTH]
    priors: Floats  # [candidate, part, WIDTH] the terms of the mixture: from `VIEWS`, `CURRENT` and `EARLIER`
    mixture: Floats  # [part, WIDTH] the weight of each lane in it
    follows: Floats  # [candidate]
    intra: Floats
    totals: Floats
    categories: Ints  # [2, CATEGORY_CODES] views in the history and in the session; zero between uses

    def __init__(self, articles: int) -> None:
        self.rows, self.setting = reserve((MOST_CANDIDATES + 4) * ROW, np.float32), reserve(SETTING, np.float32)
        self.places, self.cells = reserve(articles, np.int32), np.zeros(MOST_CANDIDATES + 1, np.int32)
        self.sums, self.totals = reserve(MOST_CANDIDATES * WIDTH, np.float32), reserve(WIDTH, np.float32)
        self.priors, mixture = reserve(MOST_CANDIDATES * 3 * WIDTH, np.float32), np.zeros((3, WIDTH), np.float32)
        mixture[0, : len(POPULAR)], mixture[1, : len(PAIRS)], mixture[2, : len(PAIRS) // 2] = 0.1, 1, 1 / 256
        self.mixture = mixture.reshape(-1)
        self.shares = reserve(2 * WIDTH, np.float32)
        self.seen = reserve(MOST_CANDIDATES * WIDTH, np.float32)
        self.follows, self.intra = np.zeros((2, MOST_CANDIDATES), np.float32)
        self.categories = np.zeros(2 * CATEGORY_CODES, np.int32)


@inline
def _find(features: Features, candidates: Candidates, cells: Cells, row: int) -> None:
    find_cells(cells, row, candidates.articles, candidates.count, features.cells)


@inline
def _counts(features: Features, cells: Cells, at: int) -> Vector:
    return load(cells.counts, features.cells[at] * WIDTH)


@inner
def _totals(features: Features, cells: Cells, row: int) -> Vector:
    for lane in range(WIDTH):
        features.totals[lane] = cells.totals[row, lane]
    return load(features.totals, 0)


@inline
def _log(vector: Vector) -> Vector:
    return rough_log2(vector) * 0.25


@inner
def _write_counts(features: Features, candidates: Candidates, tables: Tables, visit: Visit) -> None:
    rows, popular, pairs = features.rows, tables.popular, tables.pairs
    totals, priors = _totals(features, popular, visit.site), features.priors
    half_total, shares = _log(totals + 1) * 0.5, load(features.mixture, 0) / (totals + 100)
    _find(features, candidates, popular, visit.site)
    for at in range(candidates.count):
        store(rows, at * ROW + VIEWS, _log(_counts(features, popular, at) + 1) - half_total)
        store(priors, 3 * at * WIDTH, _counts(features, popular, at) * shares)
        features.follows[at] = popular.counts[np.uint32(features.cells[at]), FOLLOWS_LANE]
    totals = _totals(features, pairs, visit.article)
    shares = load(features.mixture, WIDTH) / (totals + 20)
    _find(features, candidates, pairs, visit.article)
    for at in range(candidates.count):
        store(rows, at * ROW + CURRENT, _log(_counts(features, pairs, at) + 1))
        store(priors, (3 * at + 1) * WIDTH, _counts(features, pairs, at) * shares)
        features.intra[at] = pairs.counts[np.uint32(features.cells[at]), INTRA_LANE]
    own_views = load(popular.counts, find_cell(popular, visit.site, visit.article) * WIDTH)
    store(features.setting, 0, _log(own_views + 1) - half_total)
    store(features.setting, len(POPULAR), _log(totals + 1) * 0.5 - 0.5)


@inner
def _write_earlier(features: Features, candidates: Candidates, pairs: Cells, visit: Visit) -> None:
    count, sums, weight, last = candidates.count, features.sums, 256.0, visit.size - (visit.article > 0)
    for at in range(count):
        store(sums, at * WIDTH, splat(1))
    first = max(min(max(visit.start, last - MOST_EARLIER), last - _LEAST_EARLIER), 0)
    for place in range(last - 1, first - 1, -1):
        source = visit.trail[place]
        scale = weight * (1 if place >= visit.start else 0.4) / (_totals(features, pairs, source) + 10)
        _find(features, candidates, pairs, source)
        for at in range(count):
            store(sums, at * WIDTH, fma(_counts(features, pairs, at), scale, load(sums, at * WIDTH)))
        weight *= 0.8
    for at in range(count):
        shares = load(sums, at * WIDTH)
        store(features.rows, at * ROW + EARLIER, _log(shares))
        store(sums, at * WIDTH, splat(1))  # the facts start from here
        terms, parts = (shares - 1) * load(features.mixture, 2 * WIDTH), 3 * at * WIDTH
        store(features.priors, parts + 2 * WIDTH, terms)
        prior = total(terms + load(features.priors, parts) + load(features.priors, parts + WIDTH))
        sums[at * WIDTH + PRIOR - LIFTS] = 100 * (prior + LEAST_PRIOR)


@inner
def _note_seen(features: Features, candidates: Candidates, cells: Cells, row: int, column: int) -> int:
    """Note each candidate's count in the row, and return their sum."""
    seen = 0
    if cells.rows[row].size:
        _find(features, candidates, cells, row)
        for at in range(candidates.count):
            count = cells.counts[np.uint32(features.cells[at]), 0]
            features.seen[np.uint64(at * WIDTH + column - LIFTS)] = count
            seen += count
    return seen


@inner
def _write_lifts(features: Features, candidates: Candidates, tables: Tables, visit: Visit) -> None:
    """Write the lifts and the facts. A lift compares a row's counts with the same sum shared out as usual."""
    shares, follows, intra = features.shares, np.float32(1), np.float32(1)
    for at in range(candidates.count):
        store(features.seen, at * WIDTH, splat(0))
        follows, intra = follows + features.follows[at], intra + features.intra[at]
    for at, field in enumerate(COUNTED_FIELDS):
        row = context_row(visit.site, field, visit.context[field])
        shares[at] = _note_seen(features, candidates, tables.context, row, LIFTS + at) / follows
    row = context_row(visit.site, CONTEXT_FIELDS, category_code(visit.articles.rows[visit.article].category))
    shares[CATEGORY_LIFT - LIFTS] = _note_seen(features, candidates, tables.context, row, CATEGORY_LIFT) / follows
    for at, row in enumerate(path_rows(visit, visit.size - 1, visit.context) if visit.article else (0, 0, 0)):
        seen = _note_seen(features, candidates, tables.paths, row, PATH_LIFTS + at)
        shares[WIDTH + PATH_LIFTS + at - LIFTS] = seen / intra
    for at in range(candidates.count):
        expected = fma(load(shares, 0), features.follows[at], fma(load(shares, WIDTH), features.intra[at], 1))
        lifts = (_log(load(features.seen, at * WIDTH) + 1) - _log(expected)) * 2
        store(features.rows, at * ROW + LIFTS, lifts + _log(load(features.sums, at * WIDTH)))


@inner
def _note_facts(features: Features, candidates: Candidates, visit: Visit) -> None:
    rows, facts, categories, last_visit_ms = (
        visit.articles.rows,
        features.sums,
        features.categories,
        visit.last_visit_ms,
    )
    for place in range(visit.size):
        code = category_code(rows[visit.trail[place]].category)
        categories[code + CATEGORY_CODES * (place >= visit.start)] += code > 0
        if features.places[visit.trail[place]]:
            facts[(features.places[visit.trail[place]] - 1) * WIDTH + READ_BEFORE - LIFTS] = 8 + 200 / (
                visit.size - place
            )
    own, now_ms, editorial_ms = rows[visit.article].category, visit.now_ms, visit.editorial_ms
    for at in range(candidates.count):
        about, fact = rows[np.uint32(candidates.articles[at])], facts[at * WIDTH : at * WIDTH + WIDTH]
        code, first_ms = category_code(about.category), about.first_ms or now_ms
        age_ms = editorial_ms - about.published_ms if about.published_ms else now_ms - first_ms
        fact[AGE - LIFTS] = 1 + max(age_ms, 0) * (0.1 / MINUTE_MS)
        fact[OLDER_THAN_VISIT - LIFTS] = 1 + max(last_visit_ms - first_ms, 0) * (0.1 / MINUTE_MS)
        fact[UNREAD_FOR - LIFTS] = 1 + max(now_ms - about.last_ms if about.last_ms else age_ms, 0) * (1 / MINUTE_MS)
        fact[NEW_SINCE_VISIT - LIFTS] = _YES if (last_visit_ms > 0) & (first_ms > last_visit_ms) else 1
        fact[SAME_CATEGORY - LIFTS] = _YES if (own > 0) & (own == about.category) else 1
        fact[CATEGORY_IN_HISTORY - LIFTS] = (1 + categories[code]) ** 2
        fact[CATEGORY_IN_SESSION - LIFTS] = (1 + categories[code + CATEGORY_CODES]) ** 2
    for place in range(visit.size):
        code = category_code(rows[visit.trail[place]].category)
        categories[code] = categories[code + CATEGORY_CODES] = 0


@inner
def _write_setting(setting: Floats, visit: Visit) -> None:
    first, depth = len(POPULAR) + len(PAIRS), visit.size - visit.start
    away_ms = max(visit.at_ms - visit.last_visit_ms, 0) if visit.last_visit_ms else 0
    age_ms = max(visit.now_ms - (visit.articles.rows[visit.article].first_ms or visit.now_ms), 0)
    values = (2.0, (1.0 + depth) ** 2, 1.0 + visit.start, 1 + away_ms / HOUR_MS, (1 + age_ms * 0.1 / MINUTE_MS) ** 0.5)
    for at in range(first, SETTING):
        setting[at] = np.log(values[at - first]) * 0.36 if at - first < len(values) else 0
    setting[first], setting[-2], setting[-1] = 1, visit.last_visit_ms == 0, depth == 1


@inner
def write_features(features: Features, candidates: Candidates, tables: Tables, visit: Visit) -> None:
    for at in range(candidates.count):
        features.places[candidates.articles[at]] = at + 1
    _write_counts(features, candidates, tables, visit)
    _write_earlier(features, candidates, tables.pairs, visit)
    _note_facts(features, candidates, visit)
    _write_lifts(features, candidates, tables, visit)
    for at in range(candidates.count):
        features.places[candidates.articles[at]] = 0
    _write_setting(features.setting, visit)
