"""A newly published article's trial: a good place in some lists, until its own clicks can speak for it."""

import numpy as np

from nextread.kernels.jit import inline, inner
from nextread.kernels.structs import Floats, Ints, Record
from nextread.models.blend.clicks.appeal import Appeals
from nextread.store.articles import FRESH_MS
from nextread.store.rules import weight_of
from nextread.store.situations import READ
from nextread.store.visit import Visit

LISTS_A_TRIAL = 10
_PLACE = 3
# A trial ends once the article has so many clicks fewer than the site's average link, or so many in all.
_CLICKS_BEHIND = 3
_ENOUGH_CLICKS = 30


@inline
def _is_undecided(teaser: Record, link_rate: float) -> bool:
    is_behind = teaser.showings * link_rate - teaser.clicks >= _CLICKS_BEHIND
    return not is_behind and bool(max(teaser.clicks, teaser.expected) < _ENOUGH_CLICKS)


@inner
def _is_held_down(visit: Visit, articles: Ints, scores: Floats, at: int) -> bool:
    """By a rule or a better twin. It would stay the least shown, and so use up every trial."""
    twins = visit.twins[articles[at]]
    for other in range(len(articles) if twins else 0):
        if visit.twins[articles[other]] == twins and scores[other] > scores[at]:
            return True
    return weight_of(visit.rules, articles[at]) < 1


@inline
def _score_at_place(visit: Visit, articles: Ints, scores: Floats) -> float:
    bar = np.inf
    for _ in range(min(_PLACE, visit.top)):
        next_best = 0.0
        for at, article in enumerate(articles):
            if next_best < scores[at] < bar and not (visit.history_last and visit.wears[article] == READ):
                next_best = scores[at]
        bar = next_best
    return bar


@inner
def try_new_article(appeals: Appeals, link_rate: float, visit: Visit, articles: Ints, scores: Floats) -> int:
    """Lift the new candidate that was shown least, and return it; 0 for none. The reader must be marked."""
    chosen = -1
    fewest = np.inf
    for at, article in enumerate(articles):
        teaser = appeals.teasers[article]
        is_new = visit.articles.rows[article].published_ms > visit.editorial_ms - FRESH_MS
        is_due = is_new and teaser.showings < fewest and not visit.wears[article] and _is_undecided(teaser, link_rate)
        if is_due and not _is_held_down(visit, articles, scores, at):
            chosen = at
            fewest = teaser.showings
    if chosen < 0:
        return 0
    bar = _score_at_place(visit, articles, scores)
    if scores[chosen] >= bar:
        return 0
    scores[chosen] = bar * 1.001
    return int(articles[chosen])
