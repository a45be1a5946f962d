"""Puts pinned articles into a finished list. The model never hears of them."""

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.structs import Ints
from nextread.store.cells import Cells
from nextread.store.lists import PINNED, RETURNED, offer_anew, take_if_allowed
from nextread.store.rules import Rules, has_label, holds
from nextread.store.top_k import top_k
from nextread.store.visit import Visit


@inline
def _gather(rules: Rules) -> int:
    """Put the pins that hold into `rules.due`, in their order, and return how many there are."""
    count = 0
    for scope in rules.open[: rules.open_size]:
        for pin in range(rules.scopes[scope].first_pin, rules.scopes[scope].end_pin):
            if holds(rules, rules.pins[pin]):
                at = count
                while at and rules.pins[rules.due[at - 1]].order > rules.pins[pin].order:
                    rules.due[at] = rules.due[at - 1]
                    at -= 1
                rules.due[at] = pin
                count += 1
    return count


@inline
def _takes(visit: Visit, label: int, article: int) -> bool:
    return has_label(visit.rules, article, label) and take_if_allowed(visit, article)


@inner
def _first_of(visit: Visit, label: int, articles: Ints) -> int:
    for article in articles:
        if not article:
            break
        if _takes(visit, label, article):
            return int(article)
    return 0


@inner
def _add_match(rules: Rules, pin: int, article: int) -> None:
    if article and has_label(rules, article, rules.pins[pin].target):
        matches = rules.matches[pin]
        for at in range(len(matches)):
            if matches[at] == 0 or matches[at] == article:
                matches[at] = article
                break


@inner
def _find_matches(visit: Visit, popular: Cells, pin: int) -> None:
    """The most read first, then the lately read, then the newest."""
    rules = visit.rules
    for at in range(rules.matches.shape[1]):
        rules.matches[pin, at] = 0
    for entry in top_k(popular, visit.site, 0):
        _add_match(rules, pin, entry.article)
    for article in visit.articles.recent[visit.site]:
        _add_match(rules, pin, article)
    for article in visit.backlist[visit.backlist_starts[visit.site] : visit.backlist_starts[visit.site + 1]]:
        _add_match(rules, pin, article)


@inner
def _choose(visit: Visit, popular: Cells, index: int) -> int:
    """The article that a pin names, or the best of its category or tag; 0 if none is allowed."""
    rules = visit.rules
    pin = rules.pins[index]
    if pin.names_article:
        return int(pin.article) * take_if_allowed(visit, pin.article)
    listed = _first_of(visit, pin.target, visit.items[: visit.length])
    if listed:
        return listed
    # A search for each list would cost more than making the list.
    matched_for = mix(rules.now_ms // MINUTE_MS, rules.relabellings)
    if pin.matched_for != matched_for:
        pin.matched_for = matched_for
        _find_matches(visit, popular, index)
    return _first_of(visit, pin.target, rules.matches[index])


@inline
def _move(visit: Visit, source: int, place: int) -> None:
    visit.items[place] = visit.items[source]
    visit.scores[place] = visit.scores[source]
    visit.views[place] = visit.views[source]


@inline
def _put(visit: Visit, place: int, article: int, score: float, views: int) -> None:
    visit.items[place] = article
    visit.scores[place] = score
    visit.views[place] = views


@inline
def _has_pinned_twin(visit: Visit, article: int, pins: int) -> bool:
    found = False
    for at in range(pins if visit.twins[article] else 0):
        found |= visit.twins[visit.pinned[at, 0]] == visit.twins[article]
    return found


@inner
def _drop_stale_interest(visit: Visit, article: int) -> None:
    for place in range(visit.length):
        if visit.items[place] == article and visit.scores[place]:
            return
    visit.interests[article] = 0


@inner
def _make_way(visit: Visit, pins: int) -> None:
    """Take the pinned articles out of the list, and move other versions of their stories to its end."""
    kept = 0
    twins = 0
    for place in range(visit.length):
        article = visit.items[place]
        if visit.articles.rows[article].stamp == visit.stamp:  # only a pin has taken any since `offer_anew`
            continue
        if _has_pinned_twin(visit, article, pins):
            visit.aside[twins] = article
            twins += 1
        else:
            _move(visit, place, kept)
            kept += 1
    for at in range(twins):
        _put(visit, kept + at, visit.aside[at], 0.0, RETURNED)
    visit.length = kept + twins


@inner
def _merge(visit: Visit, pins: int) -> None:
    """From the end, so that each article moves once."""
    others = visit.length
    visit.length = min(others + pins, visit.top)
    for place in range(visit.length - 1, -1, -1):
        if not pins:
            break
        if place == min(visit.pinned[pins - 1, 1], others + pins - 1):
            pins -= 1
            score = visit.scores[min(place - pins, others - 1)] if others else 0.0
            _put(visit, place, visit.pinned[pins, 0], score, PINNED)
        else:
            _move(visit, place - pins, place)


@inner
def place_pins(visit: Visit, popular: Cells) -> None:
    """Of two pins for one place, the older takes the next. Each takes the score of the article that it displaces."""
    rules = visit.rules
    due = _gather(rules)
    if not due:
        return
    offer_anew(visit)
    count = 0
    free = 0
    order = -1
    for index in rules.due[:due]:
        if rules.pins[index].order == order:  # the same rule, in a second open scope
            continue
        order = rules.pins[index].order
        place = max(rules.pins[index].place, free)
        if place >= visit.top:
            break
        article = _choose(visit, popular, index)
        if article:
            if visit.has_interests:
                _drop_stale_interest(visit, article)
            visit.pinned[count, 0] = article
            visit.pinned[count, 1] = place
            count += 1
            free = place + 1
    _make_way(visit, count)
    _merge(visit, count)
