"""Making one list: models offer articles in any order, and the rules decide before the cut."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, count_bits, load, mask_above, prefetch, splat, store
from nextread.kernels.structs import Doubles, Floats, Ints, Struct
from nextread.store.articles import RECENT, id_precedes, is_public, languages_fit, published_until
from nextread.store.cells import Cells, count_of, places_of, prefetch_direct
from nextread.store.top_k import top_k
from nextread.store.visit import Visit

# A fill's `views` are positive if it is among the most read. Else they count down from one of these, by its source.
_RECENT = 0
_CATALOGUE = -(1 << 32)
_HISTORY = -(2 << 32)


@inner
def begin_list(visit: Visit) -> None:
    visit.length = 0
    visit.ticket = 0
    visit.has_interests = 0
    visit.language = visit.articles.rows[visit.article].language
    _bar_read(visit)


@inline
def _bar_read(visit: Visit) -> None:
    """Let every article be offered anew, but for the excluded ones and those of the session."""
    visit.stamp += 1
    rows = visit.articles.rows
    rows[0].stamp = visit.stamp
    for at in range(visit.start, visit.size):
        read = rows[visit.trail[at]]
        read.stamp = visit.stamp
        rows[read.story].stamp = visit.stamp
    for at in range(visit.excluded_size):
        rows[visit.excluded[at]].stamp = visit.stamp


@inline
def take_if_allowed(visit: Visit, article: int) -> bool:
    """Whether the rules allow an article in this list. Only the first call for an article can say yes."""
    row = visit.articles.rows[np.uint64(article)]
    stamp = row.stamp
    row.stamp = visit.stamp
    return bool(
        (stamp != visit.stamp)
        & is_public(row, visit.editorial_ms)
        & ((row.dated_ms + (row.dated_ms == 0) * row.first_ms) >= visit.oldest_ms)
        & (row.placements & visit.placement == visit.placement)
        & languages_fit(row.language, visit.language)
    )


@inline
def _beats(visit: Visit, article: int, score: float, views: int, place: int) -> bool:
    other_score = visit.scores[np.uint64(place)]
    other_views = visit.views[np.uint64(place)]
    if (score == other_score) & (views == other_views):
        return id_precedes(visit.articles, article, visit.items[place])
    return bool((score > other_score) | ((score == other_score) & (views > other_views)))


@inline
def out_of_reach(visit: Visit, score: float) -> bool:
    return visit.length == visit.top and bool(score < visit.scores[visit.top - 1])


@inner
def place_article(visit: Visit, article: int, score: float, views: int) -> None:
    """Put an allowed article where it belongs: by score, then by views in the window, then by id."""
    for at in range(visit.start if visit.history_last else 0):  # only now, so that a model still learns about these
        read = visit.trail[at]
        if read == article or visit.articles.rows[read].story == article:
            return
    leaving = min(visit.length, visit.top - 1)
    category = visit.articles.rows[article].category if visit.per_category else 0
    if category:
        alike = 0
        for place in range(visit.length):
            alike += visit.articles.rows[visit.items[place]].category == category
            if alike == visit.per_category:
                leaving = place
                break
    if leaving == visit.length:
        visit.length += 1
    elif not _beats(visit, article, score, views, leaving):
        return
    items = visit.items
    scores = visit.scores
    tie_breaks = visit.views
    place = leaving
    while place and _beats(visit, article, score, views, place - 1):
        to = np.uint64(place)
        above = np.uint64(place - 1)
        items[to] = items[above]
        scores[to] = scores[above]
        tie_breaks[to] = tie_breaks[above]
        place -= 1
    items[place] = article
    scores[place] = score
    tie_breaks[place] = views


@inner
def place_scored(visit: Visit, articles: Ints, scores: Floats, order: Ints) -> None:
    """Place allowed articles, best first so that none has to move. `scores` has a vector's room beyond them."""
    count = len(articles)
    store(scores, count, splat(0))
    for at in range(count):
        order[at] = -1
    for at in range(count):
        rank = 0
        for others in range(0, count, WIDTH):
            rank += count_bits(mask_above(load(scores, others), scores[at]))
        while order[rank] >= 0:  # a tie
            rank += 1
        order[rank] = at
    for at in order[:count]:
        if out_of_reach(visit, scores[at]):
            break
        place_article(visit, articles[at], scores[at], 0)


@inline
def offer(visit: Visit, popular: Cells, article: int, score: float) -> None:
    """Offer an article with a positive score. The first lane of `popular` breaks ties."""
    if not out_of_reach(visit, score):
        views = count_of(popular, visit.site, article, 0)
        if (visit.length < visit.top or _beats(visit, article, score, views, visit.top - 1)) and take_if_allowed(
            visit, article
        ):
            place_article(visit, article, score, views)


@inline
def prefetch_article(visit: Visit, popular: Cells, article: int) -> None:
    """Begin to fetch what `offer` reads first."""
    prefetch_direct(popular, article)
    prefetch(visit.articles.rows, article, 1)


@inner
def offer_most_read(visit: Visit, popular: Cells, weight: float) -> None:
    """Fill the list with the most read of the first lane, scored by `weight` times their views."""
    most_read = top_k(popular, visit.site, 0)
    for entry in most_read:
        if visit.length == visit.top:
            return
        if take_if_allowed(visit, entry.article):
            place_article(visit, entry.article, weight * entry.count, entry.count)
    may_have_more = len(most_read) == popular.depth
    if visit.length < visit.top and may_have_more and popular.rows[visit.site].size <= visit.patience:
        for place in places_of(popular, visit.site):
            views = popular.counts[place.cell, 0]
            if views and take_if_allowed(visit, place.article):
                place_article(visit, place.article, weight * views, views)


@inline
def _fill_with(visit: Visit, article: int, views: int) -> bool:
    """Return whether the list is now full."""
    if take_if_allowed(visit, article):
        place_article(visit, article, 0.0, views)
    return visit.length == visit.top


@inner
def _fill_from_recent(visit: Visit) -> None:
    for place in range(RECENT):
        article = visit.articles.recent[visit.site, place]
        if not article or _fill_with(visit, article, _RECENT - place):
            return


@inner
def _fill_from_catalogue(visit: Visit) -> None:
    articles = visit.articles
    end = published_until(articles, visit.site, visit.editorial_ms)
    fresh = min(end - articles.schedule_starts[visit.site], visit.patience)
    for place in range(fresh):
        if _fill_with(visit, articles.schedule[end - 1 - place], _CATALOGUE - place):
            return
    for at in range(visit.backlist_starts[visit.site], visit.backlist_starts[visit.site + 1]):
        if _fill_with(visit, visit.backlist[at], _CATALOGUE - fresh - at):
            return


@inner
def _fill_from_history(visit: Visit) -> None:
    visit.history_last = 0
    _bar_read(visit)
    for place in range(visit.length):
        visit.articles.rows[visit.items[place]].stamp = visit.stamp
    for at in range(visit.start):
        if _fill_with(visit, visit.trail[at], _HISTORY - at):
            break
    visit.history_last = 1


@inner
def fill_list(visit: Visit, popular: Cells) -> None:
    if visit.length < visit.top:
        offer_most_read(visit, popular, 0.0)
    if visit.length < visit.top:
        _fill_from_recent(visit)
    if visit.length < visit.top:
        _fill_from_catalogue(visit)
    if visit.length < visit.top and visit.history_last:
        _fill_from_history(visit)


def source_of_fill(views: int) -> str:
    """The reason for an article that only fills its list."""
    if views > _RECENT:
        return "filled from most-read"
    if views > _CATALOGUE:
        return "filled from recently read"
    return "filled from the catalogue" if views > _HISTORY else "filled from an earlier visit"


class Sums(Struct):
    """Scratch in which a model adds up scores from several sources."""

    scores: Doubles  # [article] zero between uses
    touched: Ints
    size: int

    def __init__(self, articles: int) -> None:
        self.scores = reserve(articles, np.float64)
        self.touched = reserve(articles + 1, np.int32)


@inline
def add_score(sums: Sums, article: int, score: float) -> None:
    sums.touched[np.uint64(sums.size)] = article
    sums.size += not sums.scores[np.uint64(article)]
    sums.scores[np.uint64(article)] += score


@inner
def offer_sums(visit: Visit, popular: Cells, sums: Sums) -> None:
    for at in range(sums.size):
        article = sums.touched[at]
        # Rounding keeps equal sums equal, whatever the order in which they were added.
        offer(visit, popular, article, np.ceil(sums.scores[article] * 1e9 - 0.5) / 1e9)
        sums.scores[article] = 0.0
    sums.size = 0
