"""Transitions within sessions and between them, summed over the reader's recent articles.

    inter(i, j) = pairs of consecutive sessions with i in the first and j in the second / sessions that hold i
    T = alpha * intra + (1 - alpha) * inter

Both matrices are shares, so they lie in [0, 1] as they are. Each article passes on only its k strongest T.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from nextread.durations import HOUR_MS, Duration
from nextread.kernels.jit import inner, kernel
from nextread.kernels.structs import Doubles, Ints
from nextread.models.model import Hooks, Model, Options, came_back, look_up, went_on
from nextread.store.articles import id_precedes
from nextread.store.cells import Cells, count_of
from nextread.store.counts import Counts
from nextread.store.lists import Sums, add_score, offer_sums
from nextread.store.top_k import top_k
from nextread.store.visit import HISTORY, Visit
from nextread.store.windows import Lane, Relation


class IntraInterOptions(Options, frozen=True):
    """`window` is intra's, and inter's unless that has its own. `recent` says whose articles are summed over."""

    window: Duration = Duration(3 * HOUR_MS)
    inter_window: Duration | None = None
    alpha: Annotated[float, Meta(ge=0, le=1)] = 0.8
    k: Annotated[int, Meta(ge=1, le=127)] = 100
    recent: Literal["session", "reader"] = "session"


@inner
def _sources(model: "IntraInter", visit: Visit) -> tuple[int, int]:
    return max(visit.size - HISTORY, 0 if model.whole_history else visit.start), visit.size


@inner
def _weights(model: "IntraInter", site: int, source: int) -> tuple[float, float]:
    """What one count of each matrix adds to T in this row."""
    strongest = top_k(model.inter, source, 0)
    # A session can leave the window before its successor does, and a share must not pass 1.
    sessions = max(count_of(model.sessions, site, source, 0), strongest[0].count if len(strongest) else 1)
    return model.alpha / max(model.intra.totals[source, 0], 1), (1.0 - model.alpha) / sessions


@inner
def _keep_strongest(model: "IntraInter", visit: Visit) -> None:
    """Move the k strongest of the gathered row into the sums, ties by id."""
    row = model.row
    best = model.best
    strengths = model.strengths
    size = 0
    for at in range(row.size):
        article = row.touched[at]
        strength = row.scores[article]
        row.scores[article] = 0.0
        place = size
        while (
            row.size > model.k
            and place
            and (
                strength > strengths[place - 1]
                or (strength == strengths[place - 1] and id_precedes(visit.articles, article, best[place - 1]))
            )
        ):
            best[place] = best[place - 1]
            strengths[place] = strengths[place - 1]
            place -= 1
        best[place] = article
        strengths[place] = strength
        size = min(size + 1, model.k)
    row.size = 0
    for at in range(size):
        add_score(model.sums, best[at], strengths[at])


@inner
def _gather(row: Sums, cells: Cells, weight: float, other: Cells, other_weight: float, source: int) -> None:
    """Gather T for the top-k of one matrix."""
    if not weight:
        return
    for entry in top_k(cells, source, 0):
        if not row.scores[entry.article]:
            strength = weight * entry.count + other_weight * count_of(other, source, entry.article, 0)
            add_score(row, entry.article, strength)


def _rank(model: "IntraInter", visit: Visit) -> None:
    first, end = _sources(model, visit)
    for at in range(first, end):
        source = visit.trail[at]
        intra, inter = _weights(model, visit.site, source)
        _gather(model.row, model.intra, intra, model.inter, inter, source)
        _gather(model.row, model.inter, inter, model.intra, intra, source)
        _keep_strongest(model, visit)
    offer_sums(visit, model.popular, model.sums)


@kernel
def _strongest_term(model: "IntraInter", visit: Visit, article: int) -> tuple[int, bool]:
    """Return the source that adds most to the article's score, and whether it does so within sessions."""
    most = 0.0
    term = (0, True)
    first, end = _sources(model, visit)
    for at in range(first, end):
        source = int(np.int64(visit.trail[at]))
        intra, inter = _weights(model, visit.site, source)
        intra = intra * count_of(model.intra, source, article, 0)
        inter = inter * count_of(model.inter, source, article, 0)
        if max(intra, inter) > most:
            most = max(intra, inter)
            term = (source, intra >= inter)
    return term


class IntraInter(Model):
    """Scores an article by the sum of T from each of the reader's recent articles."""

    name = "intra-inter"
    options = IntraInterOptions
    hooks = Hooks(_rank)
    intra: Cells
    inter: Cells
    sessions: Cells
    alpha: float
    k: int
    whole_history: int
    row: Sums
    sums: Sums
    best: Ints
    strengths: Doubles

    def __init__(self, counts: Counts, options: IntraInterOptions) -> None:
        super().__init__(counts, options)
        self.inter_window_ms = options.inter_window or options.window
        self.intra = counts.table(Lane(Relation.INTRA, options.window)).cells
        self.inter = counts.table(Lane(Relation.INTER, self.inter_window_ms)).cells
        self.sessions = counts.table(Lane(Relation.SESSIONS, self.inter_window_ms)).cells
        self.alpha = options.alpha
        self.k = options.k
        self.whole_history = options.recent == "reader"
        self.row = Sums(len(counts.articles.rows))
        self.sums = Sums(len(counts.articles.rows))
        self.best = np.zeros(options.k + 1, np.int32)
        self.strengths = np.zeros(options.k + 1)

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        source, within = _strongest_term(self, visit, article)
        if within:
            return went_on(look_up(self.intra, source, article, 0), title(source), self.window_ms)
        return came_back(look_up(self.inter, source, article, 0), title(source), self.inter_window_ms)
