"""Making one list: models offer articles in any order, and the rules decide before the cut."""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import WIDTH, count_bits, load, mask_above, prefetch, splat, store
from nextread.kernels.structs import Doubles, Floats, Ints, Record, Struct
from nextread.store.articles import ANY_LANGUAGE, RECENT, id_precedes, is_public, languages_fit, published_until
from nextread.store.cells import Cells, count_of, places_of, prefetch_direct
from nextread.store.rules import BLOCKED, BURIED, open_scopes, weight_of
from nextread.store.top_k import top_k
from nextread.store.visit import Visit

# A fill's `views` are positive if it is among the most read. Else they count down from one of these, by its source.
_RECENT = 0
_CATALOGUE = -(1 << 32)
_HISTORY = -(2 << 32)
RETURNED = -(3 << 32)  # a twin of a listed article
_BURIED = -(4 << 32)
PINNED = -(5 << 32)  # whatever its score


@inner
def begin_list(visit: Visit) -> None:
    visit.length = 0
    visit.ticket = 0
    visit.has_interests = 0
    visit.aside_size = 0
    visit.language = ANY_LANGUAGE if visit.any_language else visit.articles.rows[visit.article].language
    open_scopes(visit.rules, visit.site, visit.article, visit.editorial_ms)
    offer_anew(visit)


@inline
def offer_anew(visit: Visit) -> None:
    """Let every article be offered anew, but for the excluded ones and those of the session."""
    visit.stamp += 1
    rows = visit.articles.rows
    rows[0].stamp = visit.stamp
    for at in range(visit.start, visit.size):
        read = rows[visit.trail[at]]
        read.stamp = visit.stamp
        rows[read.story].stamp = visit.stamp
    for at in range(visit.start if visit.history_last else 0):
        read = rows[visit.trail[at]]
        read.history_stamp = visit.stamp
        rows[read.story].history_stamp = visit.stamp
    for at in range(visit.excluded_size):
        rows[visit.excluded[at]].stamp = visit.stamp


@inline
def _is_fit(visit: Visit, row: Record) -> bool:
    dated_ms = row.dated_ms + (row.dated_ms == 0) * row.first_ms
    return bool(
        is_public(row, visit.editorial_ms)
        & (dated_ms >= visit.oldest_ms)
        & (dated_ms <= visit.newest_ms)
        & languages_fit(row.language, visit.language)
    )


@inner
def is_allowed(visit: Visit, article: int) -> bool:
    """Whether the rules allow an article in this list, whoever its reader is."""
    return _is_fit(visit, visit.articles.rows[article]) and weight_of(visit.rules, article) != BLOCKED


@inline
def take_if_allowed(visit: Visit, article: int) -> bool:
    """Whether the rules allow an article in this list. Only the first call for an article can say yes."""
    row = visit.articles.rows[np.uint64(article)]
    stamp = row.stamp
    row.stamp = visit.stamp
    is_open: bool = (stamp != visit.stamp) & _is_fit(visit, row)
    if visit.rules.apply:
        return is_open and weight_of(visit.rules, article) != BLOCKED
    return is_open


@inline
def _beats(visit: Visit, article: int, score: float, views: int, place: int) -> bool:
    other_score = visit.scores[np.uint64(place)]
    other_views = visit.views[np.uint64(place)]
    if (score == other_score) & (views == other_views):
        return id_precedes(visit.articles, article, visit.items[place])
    return bool((score > other_score) | ((score == other_score) & (views > other_views)))


@inline
def out_of_reach(visit: Visit, score: float) -> bool:
    return visit.length == visit.top and bool(score * visit.rules.reach < visit.scores[visit.top - 1])


@inline
def is_settled(visit: Visit, score: float) -> bool:
    """For articles that come best first: whether none from this score on can get in. Only a rule can reorder them."""
    return out_of_reach(visit, score) if visit.rules.apply and score else visit.length == visit.top


@inner
def _set_aside(visit: Visit, article: int, score: float) -> None:
    if visit.aside_size < len(visit.aside):
        visit.aside[visit.aside_size] = article
        visit.aside_scores[visit.aside_size] = score
        visit.aside_size += 1


@inner
def _place_of_twin(visit: Visit, article: int) -> int:
    for place in range(visit.length):
        if visit.twins[visit.items[place]] == visit.twins[article]:
            return place
    return -1


@inner
def _last_of_full_category(visit: Visit, article: int) -> int:
    """The place of the last listed article of this one's category, if that is at its cap; else -1."""
    category = visit.articles.rows[article].category
    alike = 0
    for place in range(visit.length if category else 0):
        alike += visit.articles.rows[visit.items[place]].category == category
        if alike == visit.per_category:
            return place
    return -1


@inline
def _same_category(visit: Visit, article: int, place: int) -> bool:
    return bool(visit.articles.rows[article].category == visit.articles.rows[visit.items[place]].category)


@inline
def _put(visit: Visit, article: int, score: float, views: int, rival: int) -> None:
    """Insert an article. If it has a `rival`, it must beat that one, which then leaves."""
    leaving = rival if rival >= 0 else min(visit.length, visit.top - 1)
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


@inline
def may_give_way(visit: Visit, article: int) -> bool:
    """Whether `place_article` may put an allowed article lower than its score alone would."""
    was_read = visit.articles.rows[np.uint64(article)].history_stamp == visit.stamp
    return bool(was_read or visit.twins[np.uint64(article)] or weight_of(visit.rules, article) < 1)


@inner
def place_article(visit: Visit, article: int, score: float, views: int) -> None:
    """Put an allowed article where it belongs: by score, then by views in the window, then by id."""
    if visit.articles.rows[np.uint64(article)].history_stamp == visit.stamp:
        return  # only now, so that a model still learns about these
    if visit.rules.apply:
        weight = weight_of(visit.rules, article)
        if weight == BURIED:
            _set_aside(visit, article, score)
            return
        score *= weight
    capped = _last_of_full_category(visit, article) if visit.per_category else -1
    twin = _place_of_twin(visit, article) if visit.twins[np.uint64(article)] else -1
    if twin < 0:
        _put(visit, article, score, views, capped)
    elif (capped < 0 or _same_category(visit, article, twin)) and _beats(visit, article, score, views, twin):
        _set_aside(visit, visit.items[twin], visit.scores[twin])
        _put(visit, article, score, views, twin)
    else:
        _set_aside(visit, article, score)


@inline
def _falls_short(visit: Visit, article: int, score: float) -> bool:
    return visit.length == visit.top and bool(score * weight_of(visit.rules, article) < visit.scores[visit.top - 1])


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
        if visit.rules.reach > 1 and _falls_short(visit, articles[at], scores[at]):
            continue
        place_article(visit, articles[at], scores[at], 0)


@inline
def offer(visit: Visit, popular: Cells, article: int, score: float) -> None:
    """Offer an article with a positive score. The first lane of `popular` breaks ties."""
    if not out_of_reach(visit, score):
        views = count_of(popular, visit.site, article, 0)
        may_enter = visit.length < visit.top or _beats(visit, article, score * visit.rules.reach, views, visit.top - 1)
        if may_enter and take_if_allowed(visit, article):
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
        if is_settled(visit, weight * entry.count):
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
    for at in range(visit.found_size):
        if _fill_with(visit, visit.found[at], _CATALOGUE - fresh - len(visit.backlist) - at):
            return


@inner
def _fill_from_history(visit: Visit) -> None:
    visit.history_last = 0
    offer_anew(visit)
    for place in range(visit.length):
        visit.articles.rows[visit.items[place]].stamp = visit.stamp
    for at in range(visit.start):
        if _fill_with(visit, visit.trail[at], _HISTORY - at):
            break
    visit.history_last = 1


@inner
def _take_back(visit: Visit) -> None:
    """Fill the list with what was set aside: twins, and then buried articles, each by its score."""
    for at in range(visit.aside_size):
        article = visit.aside[at]
        score = np.float32(visit.aside_scores[at])
        behind = 0x7FFFFFFF - int(score.view(np.int32)) if score else 0x7FFFFFFF + at  # its bits rise with it
        source = _BURIED if weight_of(visit.rules, article) == BURIED else RETURNED
        _put(visit, article, 0.0, source - behind, _last_of_full_category(visit, article) if visit.per_category else -1)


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
    if visit.length < visit.top and visit.aside_size:
        _take_back(visit)


def source_of_fill(views: int) -> str:
    """The reason for an article that no model chose."""
    if views > _RECENT:
        return "filled from most-read"
    if views > _CATALOGUE:
        return "filled from recently read"
    if views > _HISTORY:
        return "filled from the catalogue"
    if views > RETURNED:
        return "filled from an earlier visit"
    if views > _BURIED:
        return "another version of a listed story"
    return "buried by an editor" if views > PINNED else "pinned by an editor"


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
