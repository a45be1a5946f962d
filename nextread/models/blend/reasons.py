"""Why an article is listed: the group of features without which its score would fall the most."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.kernels.jit import inner, kernel
from nextread.kernels.simd import WIDTH, load, maximum, store, total
from nextread.kernels.structs import Floats, Ints, Longs2, Struct
from nextread.models.blend.candidates import Candidates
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
from nextread.models.model import lately, read_both, readers, went_on
from nextread.store.cells import Cells, count_of
from nextread.store.top_k import top_k
from nextread.store.visit import Visit, earlier_end
from nextread.store.windows import Lane, Relation

# A trial scores a candidate without one group of features. Trial 0 leaves none out.
_GROUPS = ["", *dict.fromkeys(feature.reason for feature in CANDIDATE_FEATURES if feature.reason)]
_TRIALS = len(_GROUPS)
_LEFT_OUT = np.zeros((_TRIALS, ROW), np.float32)
_LEFT_OUT[:, : len(CANDIDATE_FEATURES)] = [[each.reason == group for each in CANDIDATE_FEATURES] for group in _GROUPS]
_FROM_CURRENT = _GROUPS.index(FROM_CURRENT)
_FROM_EARLIER = _GROUPS.index(FROM_EARLIER)
_DECISIVE = 0.4  # a group must make the article half as likely again; otherwise its popularity put it there
_MOST_READ = 20
_TELLING = 10  # readers, which a window should hold if a reason is to quote it


def _windows(lanes: tuple[Lane, ...], relation: Relation) -> Longs2:
    """A relation's lanes, the shortest first, each with its length; 0 where that varies."""
    windows = sorted((lane.window_ms, at) for at, lane in enumerate(lanes) if lane.relation == relation)
    return np.array([(at, 0 if lanes[at].enough else window_ms) for window_ms, at in windows])


_INTRA = _windows(PAIRS, Relation.INTRA)
_NEARBY = _windows(PAIRS, Relation.NEARBY)
_VIEWS = _windows(POPULAR, Relation.VIEWS)


class _Cause(IntEnum):
    """What a reason says. From 1 up, it is instead a trial, whose group has words of its own."""

    CLICKED = 0
    WENT_ON = -1
    READ_BOTH = -2
    MOST_READ = -3
    READ = -4
    UNREAD = -5


_WORDS = dict(enumerate(_GROUPS)) | {
    _Cause.CLICKED: "often clicked when it is shown",
    _Cause.MOST_READ: "most read now",
}


class Reasons(Struct):
    """The parts of `blend` that still hold the last list's workings."""

    net: Net
    features: Features
    candidates: Candidates
    tables: Tables
    rows: Floats  # one for each trial, and the three that `forward` may read beyond them

    def __init__(self, net: Net, features: Features, candidates: Candidates, tables: Tables) -> None:
        self.net = net
        self.features = features
        self.candidates = candidates
        self.tables = tables
        self.rows = np.zeros((_TRIALS + 3) * ROW, np.float32)

    def of(
        self, articles: list[int], visit: Visit, weights: Floats, context: Ints, title: Callable[[int], str]
    ) -> list[str]:
        findings = np.zeros((len(articles), 4), np.int64)
        _find_all(self, np.array(articles, np.int32), visit, weights, context, findings)
        return [_WORDS.get(finding[0]) or _with_figures(finding, visit, title) for finding in findings.tolist()]


def _with_figures(finding: list[int], visit: Visit, title: Callable[[int], str]) -> str:
    cause, about, count, window_ms = finding
    if cause == _Cause.WENT_ON:
        return went_on(count, title(about), window_ms)
    if cause == _Cause.READ_BOTH:
        return read_both(count, title(about), window_ms)
    if cause == _Cause.READ:
        return f"{readers(count)} read this {lately(window_ms)}"
    published_ms = visit.articles.rows["published_ms"][about]
    age_ms = visit.editorial_ms - published_ms
    age = f"{age_ms // HOUR_MS} hours" if age_ms >= 2 * HOUR_MS else f"{age_ms // MINUTE_MS} minutes"
    return f"new: published {age} ago" if published_ms else "read on an earlier visit"


@kernel
def _find_all(parts: Reasons, articles: Ints, visit: Visit, weights: Floats, context: Ints, findings: Longs2) -> None:
    """A finding is the cause, the article that it is about, a count of readers, and the window of that count."""
    for at, article in enumerate(articles):
        for place in range(parts.candidates.count):
            if parts.candidates.articles[place] == article:
                trial = _strongest_trial(parts, weights, context, place)
                for column, value in enumerate(_find(parts.tables, visit, article, trial)):
                    findings[at, column] = value


@inner
def _strongest_trial(parts: Reasons, weights: Floats, context: Ints, place: int) -> int:
    """Return the trial that costs the candidate most; 0 if none is decisive."""
    features = parts.features
    rows = parts.rows
    scores = parts.net.scores
    for column in range(0, ROW, WIDTH):
        values = load(features.rows, place * ROW + column)
        in_favour = maximum(values, 0)  # only evidence for it can be a reason
        for at in range(column, _TRIALS * ROW, ROW):
            store(rows, at, values - in_favour * load(_LEFT_OUT, at))
    whole = LEAST_PRIOR
    for part in range(3):
        whole += total(load(features.priors, (3 * place + part) * WIDTH))
    for part, trial in enumerate((_FROM_CURRENT, _FROM_EARLIER), 1):
        share = total(load(features.priors, (3 * place + part) * WIDTH)) / whole
        rows[trial * ROW + PRIOR] += np.log2(1 - share) * LOG_SCALE
    forward(parts.net, weights, rows, features.visit_row, context, _TRIALS)
    strongest = 1
    for trial in range(2, _TRIALS):
        if scores[trial] < scores[strongest]:
            strongest = trial
    return strongest if scores[0] - scores[strongest] > _DECISIVE else 0


@inner
def _find(tables: Tables, visit: Visit, article: int, trial: int) -> tuple[int, int, int, int]:
    if trial in (_FROM_CURRENT, _FROM_EARLIER):
        source = visit.article if trial == _FROM_CURRENT else _strongest_earlier(tables.pairs, visit, article)
        count, window_ms = _telling_count(tables.pairs, _INTRA, source, article)
        if count:
            return _Cause.WENT_ON.value, source, count, window_ms
        count, window_ms = _telling_count(tables.pairs, _NEARBY, source, article)
        if count:
            return _Cause.READ_BOTH.value, source, count, window_ms
    elif trial:
        return trial, article, 0, 0
    count, window_ms = _telling_count(tables.popular, _VIEWS, visit.site, article)
    if not count:
        return _Cause.UNREAD.value, article, 0, 0
    for entry in top_k(tables.trending, visit.site, 0)[:_MOST_READ]:
        if entry.article == article:
            return _Cause.MOST_READ.value, article, count, window_ms
    return _Cause.READ.value, article, count, window_ms


@inner
def _strongest_earlier(pairs: Cells, visit: Visit, article: int) -> int:
    """The earlier article of the trail that was most often read together with `article`."""
    end = earlier_end(visit)
    strongest = 0
    most = -1
    for earlier in visit.trail[max(end - MOST_EARLIER, 0) : end]:
        count = max(count_of(pairs, earlier, article, LONG), count_of(pairs, earlier, article, DAYS))
        if count > most:
            strongest = earlier
            most = count
    return strongest


@inner
def _telling_count(cells: Cells, windows: Longs2, row: int, article: int) -> tuple[int, int]:
    """Return the count and the length of the shortest window that holds `_TELLING`, or else as much as any does."""
    most = 0
    window_ms = 0
    for at in range(len(windows)):
        count = count_of(cells, row, article, windows[at, 0])
        if most < _TELLING and count > most:
            most = count
            window_ms = windows[at, 1]
    return most, window_ms
