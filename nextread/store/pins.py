"""Puts pinned articles into a finished list. The model never hears of them."""

from nextread.kernels.jit import inline, inner
from nextread.kernels.structs import Ints, Record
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
def _takes(visit: Visit, pin: Record, article: int) -> bool:
    return has_label(visit.rules, article, pin.target) and take_if_allowed(visit, article)


@inner
def _first_of(visit: Visit, pin: Record, articles: Ints) -> int:
    for article in articles:
        if _takes(visit, pin, article):
            return int(article)
    return 0


@inner
def _most_read_of(visit: Visit, popular: Cells, pin: Record) -> int:
    for entry in top_k(popular, visit.site, 0):
        if _takes(visit, pin, entry.article):
            return int(entry.article)
    return 0


@inner
def _choose(visit: Visit, popular: Cells, pin: Record) -> int:
    """The article that a pin names, or the best of its category or tag; 0 if none is allowed."""
    site = visit.site
    if pin.names_article:
        return int(pin.article) * take_if_allowed(visit, pin.article)
    return (
        _first_of(visit, pin, visit.items[: visit.length])
        or _most_read_of(visit, popular, pin)
        or _first_of(visit, pin, visit.articles.recent[site])
        or _first_of(visit, pin, visit.backlist[visit.backlist_starts[site] : visit.backlist_starts[site + 1]])
    )


@inline
def _move(visit: Visit, source: int, place: int) -> None:
    visit.items[place] = visit.items[source]
    visit.scores[place] = visit.scores[source]
    visit.views[place] = visit.views[source]


@inline
def _remove(visit: Visit, place: int) -> None:
    visit.length -= 1
    for at in range(place, visit.length):
        _move(visit, at + 1, at)


@inner
def _insert(visit: Visit, place: int, article: int, score: float, views: int) -> None:
    visit.length = min(visit.length + 1, visit.top)
    for at in range(visit.length - 1, place, -1):
        _move(visit, at - 1, at)
    visit.items[place] = article
    visit.scores[place] = score
    visit.views[place] = views


@inner
def _make_way(visit: Visit, article: int) -> None:
    """Take a pinned article out of the list, and move another version of its story to the end."""
    is_scored = False
    for place in range(visit.length):
        if visit.items[place] == article:
            is_scored = visit.scores[place] > 0
            _remove(visit, place)
            break
    visit.interests[article] *= is_scored
    twins = visit.twins[article]
    for place in range(visit.length if twins else 0):
        twin = visit.items[place]
        if visit.twins[twin] == twins:
            _remove(visit, place)
            _insert(visit, visit.length, twin, 0.0, RETURNED)
            break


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
        article = _choose(visit, popular, rules.pins[index])
        if article:
            _make_way(visit, article)
            visit.pinned[count, 0] = article
            visit.pinned[count, 1] = place
            count += 1
            free = place + 1
    for at in range(count):
        place = min(visit.pinned[at, 1], visit.length)
        score = visit.scores[min(place, visit.length - 1)] if visit.length else 0.0
        _insert(visit, place, visit.pinned[at, 0], score, PINNED)
