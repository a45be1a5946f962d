"""What the counts say of each candidate, as logarithms of about unit size. Zero means no evidence.

A row is written from left to right, sixteen lanes at a time: a group's spare lanes are overwritten by the next.
"""

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, Vector, first, fma, load, rough_log2, splat, store, total
from nextread.kernels.structs import Floats, Ints, Ints2, Longs, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates
from nextread.models.blend.tables import FOLLOWS_LANE, PAIRS, POPULAR, RECENT_INTRA, Tables
from nextread.store.cells import Cells, find_cells, prefetch_buckets, prefetch_row
from nextread.store.counts import CATEGORY_CODES, category_code, path_rows, region_row
from nextread.store.visit import Visit
from nextread.store.windows import Relation

# The columns of a candidate's row.
VIEWS = 0  # its counts in `POPULAR`
CURRENT = VIEWS + len(POPULAR)  # its counts in `PAIRS` from the article being read
EARLIER = CURRENT + len(PAIRS)  # its shares of those rows of the articles before
FACTS = EARLIER + len(PAIRS)
REGION_LIFT, REFERRER_LIFT, PATH_LIFT = range(FACTS, FACTS + 3)  # seen over expected
AGE, OLDER_THAN_VISIT, UNREAD_FOR, NEW_SINCE_VISIT, READ_BEFORE = range(PATH_LIFT + 1, PATH_LIFT + 6)
SAME_CATEGORY, CATEGORY_IN_HISTORY, CATEGORY_IN_SESSION = range(READ_BEFORE + 1, READ_BEFORE + 4)
PRIOR = CATEGORY_IN_SESSION + 1  # a plain mixture of the shares in every window
TASTE = PRIOR + 1
ROW = 48
SETTING = 32  # features of the visit alone

LEAST_PRIOR = 1e-5
_YES = 16  # before the logarithm, which makes it 1
MOST_EARLIER, _LEAST_EARLIER = 8, 2  # a short session borrows from the one before
# The rows in which the candidates are looked up.
_POPULAR, _CURRENT, _REGION, _REFERRER, _PATH, _EARLIER = range(6)


class Features(Struct):
    rows: Floats  # [candidate, ROW]
    setting: Floats
    priors: Floats  # [candidate, part, WIDTH] the terms of the mixture: from `VIEWS`, `CURRENT` and `EARLIER`
    mixture: Floats  # [part, WIDTH] the weight of each lane in it
    # Scratch.
    keys: Longs  # of the rows looked up
    earlier: int  # how many of them are of earlier articles
    cells: Ints2  # [row looked up, candidate]
    scales: Floats  # [earlier article, WIDTH] what turns its counts into weighted shares
    facts: Floats  # [candidate, WIDTH] the columns from `FACTS` on, before the logarithm
    totals: Floats
    read: Floats  # [article] its `READ_BEFORE`; zero between uses
    categories: Ints  # [2, CATEGORY_CODES] views in the history and in the session; zero between uses

    def __init__(self, articles: int) -> None:
        self.rows, self.setting = reserve((MOST_CANDIDATES + 4) * ROW, np.float32), reserve(SETTING + WIDTH, np.float32)
        self.priors, mixture = reserve(MOST_CANDIDATES * 3 * WIDTH, np.float32), np.zeros((3, WIDTH), np.float32)
        mixture[0, : len(POPULAR)], mixture[1, : len(PAIRS)] = 0.1, 1
        mixture[2, : len(PAIRS)] = [(lane.relation == Relation.NEARBY) / 256 for lane in PAIRS]
        self.mixture, self.cells = mixture.reshape(-1), np.zeros((_EARLIER + MOST_EARLIER, MOST_CANDIDATES), np.int32)
        self.scales, self.totals = reserve(MOST_EARLIER * WIDTH, np.float32), reserve(WIDTH, np.float32)
        self.facts, self.read = reserve(MOST_CANDIDATES * WIDTH, np.float32), reserve(articles, np.float32)
        self.keys = np.zeros(len(self.cells), np.int64)
        self.facts[:], self.categories = 1, np.zeros(2 * CATEGORY_CODES, np.int32)


@inner
def _totals(features: Features, cells: Cells, row: int) -> Vector:
    for lane in range(WIDTH):
        features.totals[lane] = cells.totals[row, lane] if lane < cells.lanes else 0
    return load(features.totals, 0)


@inline
def _log(vector: Vector) -> Vector:
    return rough_log2(vector) * 0.25


@inline
def _cells_of(tables: Tables, row: int) -> Cells:
    return tables.context if row == _REGION else tables.paths if row in (_REFERRER, _PATH) else tables.pairs


@inner
def choose_rows(features: Features, tables: Tables, visit: Visit) -> None:
    """Name the rows to look the candidates up in, and begin to fetch them."""
    keys, last = features.keys, visit.size - (visit.article > 0)
    keys[_CURRENT], keys[_REGION] = visit.article, region_row(visit)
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
        features.cells[_POPULAR, at] = tables.popular.direct[np.uint32(article)]
    in_session, weight = visit.size - (visit.article > 0) - visit.start, 256.0
    for back in range(features.earlier):
        totals = _totals(features, tables.pairs, features.keys[_EARLIER + back])
        store(features.scales, back * WIDTH, weight * (1 if back < in_session else 0.4) / (totals + 10))
        weight *= 0.8


@inner
def _note_facts(features: Features, articles: Ints, visit: Visit) -> None:
    rows, categories, last_visit_ms = visit.articles.rows, features.categories, visit.last_visit_ms
    for place, article in enumerate(visit.trail[: visit.size]):
        code = category_code(rows[article].category)
        categories[code + CATEGORY_CODES * (place >= visit.start)] += code > 0
        features.read[article] = 7 + 200 / (visit.size - place)
    own, now_ms, editorial_ms = rows[visit.article].category, visit.now_ms, visit.editorial_ms
    for at, article in enumerate(articles):
        about, fact = rows[np.uint32(article)], features.facts[at * WIDTH : at * WIDTH + WIDTH]
        code, first_ms = category_code(about.category), about.first_ms or now_ms
        age_ms = editorial_ms - about.published_ms if about.published_ms else now_ms - first_ms
        fact[AGE - FACTS] = 1 + max(age_ms, 0) * (0.1 / MINUTE_MS)
        fact[OLDER_THAN_VISIT - FACTS] = 1 + max(last_visit_ms - first_ms, 0) * (0.1 / MINUTE_MS)
        fact[UNREAD_FOR - FACTS] = 1 + max(now_ms - about.last_ms if about.last_ms else age_ms, 0) * (1 / MINUTE_MS)
        fact[NEW_SINCE_VISIT - FACTS] = 1 + (_YES - 1) * ((last_visit_ms > 0) & (first_ms > last_visit_ms))
        fact[READ_BEFORE - FACTS] = 1 + features.read[np.uint32(article)]
        fact[SAME_CATEGORY - FACTS] = 1 + (_YES - 1) * ((own > 0) & (own == about.category))
        fact[CATEGORY_IN_HISTORY - FACTS] = (1 + categories[np.uint32(code)]) ** 2
        fact[CATEGORY_IN_SESSION - FACTS] = (1 + categories[np.uint32(code + CATEGORY_CODES)]) ** 2
    for article in visit.trail[: visit.size]:
        code = category_code(rows[article].category)
        categories[code] = categories[code + CATEGORY_CODES] = features.read[article] = 0


@inline
def _count(cells: Cells, found: Ints, at: int, lane: int) -> int:
    return int(cells.counts[np.uint32(found[at]), np.uint32(lane)])


@inner
def _note_lift(
    features: Features, column: int, cells: Cells, found: Ints, usual: Cells, known: Ints, lane: int
) -> None:
    """Compare the counts in the cells `found` with the same sum, shared out as in the lane of the cells `known`."""
    seen, expected, one = 0, 1, np.float32(1)
    for at in range(len(found)):
        seen, expected = seen + _count(cells, found, at, 0), expected + _count(usual, known, at, lane)
    share = np.float32(seen / expected)
    for at in range(len(found)):
        lift = (one + np.float32(_count(cells, found, at, 0))) / (
            one + share * np.float32(_count(usual, known, at, lane))
        )
        features.facts[np.uint64(at * WIDTH + column - FACTS)] = lift * lift


@inner
def _write_rows(features: Features, count: int, tables: Tables, visit: Visit) -> None:
    rows, found, priors, popular, pairs = features.rows, features.cells, features.priors, tables.popular, tables.pairs
    site_totals, own_totals = _totals(features, popular, visit.site), _totals(features, pairs, visit.article)
    half_total, by_earlier = _log(site_totals + 1) * 0.5, load(features.mixture, 2 * WIDTH)
    by_views = load(features.mixture, 0) / (site_totals + 100)
    by_current = load(features.mixture, WIDTH) / (own_totals + 20)
    for at in range(count):
        views = load(popular.counts, found[_POPULAR, at] * WIDTH)
        current, shares = load(pairs.counts, found[_CURRENT, at] * WIDTH), splat(0)
        for back in range(features.earlier):
            counts = load(pairs.counts, found[_EARLIER + back, at] * WIDTH)
            shares = fma(counts, load(features.scales, back * WIDTH), shares)
        store(rows, at * ROW + VIEWS, _log(views + 1) - half_total)
        store(rows, at * ROW + CURRENT, _log(current + 1))
        store(rows, at * ROW + EARLIER, _log(shares + 1))
        store(rows, at * ROW + FACTS, _log(load(features.facts, at * WIDTH)))
        views, current, shares = views * by_views, current * by_current, shares * by_earlier
        store(priors, 3 * at * WIDTH, views)
        store(priors, (3 * at + 1) * WIDTH, current)
        store(priors, (3 * at + 2) * WIDTH, shares)
        rows[at * ROW + PRIOR] = first(_log(splat(total(views + current + shares) + np.float32(LEAST_PRIOR)) * 100))


@inner
def _write_setting(features: Features, tables: Tables, visit: Visit) -> None:
    setting, popular = features.setting, tables.popular
    own_views = load(popular.counts, popular.direct[visit.article] * WIDTH)
    store(setting, 0, _log(own_views + 1) - _log(_totals(features, popular, visit.site) + 1) * 0.5)
    store(setting, len(POPULAR), _log(_totals(features, tables.pairs, visit.article) + 1) * 0.5 - 0.5)
    store(setting, len(POPULAR) + len(PAIRS), splat(0))
    first, depth = len(POPULAR) + len(PAIRS), visit.size - visit.start
    away_ms = max(visit.at_ms - visit.last_visit_ms, 0) if visit.last_visit_ms else 0
    age_ms = max(visit.now_ms - (visit.articles.rows[visit.article].first_ms or visit.now_ms), 0)
    values = (2.0, (1.0 + depth) ** 2, 1.0 + visit.start, 1 + away_ms / HOUR_MS, (1 + age_ms * 0.1 / MINUTE_MS) ** 0.5)
    for at, value in enumerate(values):
        setting[first + at] = np.log(np.float32(value)) * 0.36
    setting[first], setting[SETTING - 2], setting[SETTING - 1] = 1, visit.last_visit_ms == 0, depth == 1


@inner
def write_features(features: Features, candidates: Candidates, tables: Tables, visit: Visit) -> None:
    count, found = candidates.count, features.cells
    articles = candidates.articles[:count]
    for row in range(_CURRENT, _EARLIER + features.earlier):
        prefetch_buckets(_cells_of(tables, row), features.keys[row], articles)
    _note_facts(features, articles, visit)  # this and the setting are made while memory is on its way
    _look_up(features, articles, tables, visit)
    _write_setting(features, tables, visit)
    _note_lift(
        features, REGION_LIFT, tables.context, found[_REGION, :count], tables.popular, found[_POPULAR], FOLLOWS_LANE
    )
    for column, row in ((REFERRER_LIFT, _REFERRER), (PATH_LIFT, _PATH)):
        _note_lift(features, column, tables.paths, found[row, :count], tables.pairs, found[_CURRENT], RECENT_INTRA)
    _write_rows(features, count, tables, visit)
    for at in range(count):
        features.rows[at * ROW + TASTE] = candidates.matches[at]
