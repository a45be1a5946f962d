"""Editors' rules and a request's filters, as kernels read them.

Both match *labels*: the hashes of an article's names, category, tags and language. A rule's *target* is the label of
the articles that it acts on. Its *scope* is where it holds: everywhere, in a placement, or under pages with a label.

An article remembers its weight under the rules that hold everywhere, and works it out again only when a rule or a label
has changed. So a list costs about the same under a thousand rules as under one.
"""

from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import Arena, allocate, release
from nextread.kernels.structs import Ints2, Layout, Longs, Record, Records, Struct

# An article's weight multiplies its score, but for these two.
BLOCKED = 0.0
BURIED = -1.0
EXCLUDED = 1  # the bit of a filter's labels that keep an article out
NEVER = 1 << 62
_MOST_MATCHES = 32
_MOST_OPEN = 4096  # scopes of one list; an article has fewer labels

_WHERE_AND_WHEN = [("target", "i8"), ("scope", "i8"), ("placement", "i8"), ("from_ms", "i8"), ("until_ms", "i8")]
WEIGHT = np.dtype([*_WHERE_AND_WHEN, ("weight", "f8")])
PIN = np.dtype(
    [
        *_WHERE_AND_WHEN,
        ("place", "i8"),  # from 0
        ("order", "i8"),  # by place, and then the newest first
        ("names_article", "i8"),  # and not a category or a tag
        ("article", "i8"),  # the number of the one that it names; 0 while that has none
        ("matched_for", "i8"),  # the minute and the labels for which its `matches` were found
    ]
)
SCOPE = np.dtype(
    [
        ("label", "i8"),
        ("reach", "f8"),  # its greatest boost
        ("first_pin", "i8"),
        ("end_pin", "i8"),
        ("stamp", "i8"),  # equal to that of `Rules` while the scope is open
    ]
)
SITE = np.dtype(
    [
        ("first_weight", "i8"),
        ("end_weight", "i8"),
        ("everywhere", "i8"),  # its first scope; 0 if it has no rules
        ("end_scope", "i8"),
        ("version", "i8"),
        ("from_ms", "i8"),  # no rule begins or ends within [from_ms, until_ms)
        ("until_ms", "i8"),
    ]
)
_ARTICLE = np.dtype(
    [
        ("version", "i4"),  # the site's, when the next two and the labels' places were worked out
        ("label_count", "i4"),
        ("weight", "f8"),
        ("scope_bits", "i8"),  # of the other scopes with a rule on it
        ("label_bits", "i8"),  # one for each label, so that most searches end here
        ("labels", "i8"),  # a block
    ]
)
# Each label takes three words of its block: itself, the first weight with it as target, and its scope or 0.
_FIRST_WEIGHT, _SCOPE, _WORDS = 1, 2, 3


class Rules(Struct):
    """The tables of all sites' rules, and what of them holds for the list in hand."""

    arena: Arena
    sites: Annotated[Records, Layout(SITE)]
    weights: Annotated[Records, Layout(WEIGHT)]  # blocks, burials and boosts, by site and then by target
    scopes: Annotated[Records, Layout(SCOPE)]  # from 1, by site and then by label
    pins: Annotated[Records, Layout(PIN)]  # by scope
    articles: Annotated[Records, Layout(_ARTICLE)]  # 0 can stand in for an article that has no number
    matches: Ints2  # [pin] the first articles of its category or tag, up to a 0
    versions: int
    relabellings: int

    # Set by a request.
    placement: int  # its label
    has_stand_in: int  # whether article 0 has the labels of the page being read
    are_off: int  # whether the list is made as if there were no rules
    filter_labels: Longs
    filter_bits: Longs  # for each of those, `EXCLUDED` or the bit of its group
    filter_size: int
    filter_groups: int  # an article needs a label of each

    # Set by `open_scopes`.
    apply: int  # whether there is any rule or filter
    site: int
    now_ms: int
    version: int
    stamp: int
    open: Longs
    open_size: int
    scope_bits: int
    reach: float  # no weight is greater

    due: Longs  # scratch for the pins of one list

    def __init__(self, arena: Arena, *, articles: int, sites: int) -> None:
        self.arena = arena
        self.sites = np.zeros(sites + 1, SITE)
        self.articles = reserve(articles, _ARTICLE)
        self.open = np.zeros(_MOST_OPEN, np.int64)
        self.filter_labels = np.zeros(0, np.int64)
        self.filter_bits = np.zeros(0, np.int64)
        self.reach = 1.0
        self.set_tables(np.zeros(0, WEIGHT), np.zeros(1, SCOPE), np.zeros(0, PIN))

    def set_tables(self, weights: Records, scopes: Records, pins: Records) -> None:
        self.weights = weights
        self.scopes = scopes
        self.pins = pins
        self.matches = np.zeros((len(pins), _MOST_MATCHES), np.int32)
        self.due = np.zeros(len(pins), np.int64)


@inline
def _label_words(rules: Rules, article: int) -> range:
    row = rules.articles[article]
    return range(row.labels // 2, row.labels // 2 + _WORDS * row.label_count, _WORDS)


@inline
def has_label(rules: Rules, article: int, label: int) -> bool:
    if not rules.articles[np.uint64(article)].label_bits >> (label & 63) & 1:
        return False
    found = False
    for at in _label_words(rules, article):
        found |= rules.arena.longs[at] == label
    return found


@inner
def release_labels(rules: Rules, article: int) -> None:
    row = rules.articles[article]
    release(rules.arena, row.labels, 2 * _WORDS * row.label_count)
    row.labels = 0
    row.label_count = 0
    row.label_bits = 0


@inner
def write_labels(rules: Rules, article: int, labels: Longs) -> None:
    row = rules.articles[article]
    release_labels(rules, article)
    if len(labels):
        row.labels = allocate(rules.arena, 2 * _WORDS * len(labels))
    row.label_count = len(labels)
    row.version = 0
    rules.relabellings += article > 0
    for at, label in enumerate(labels):
        rules.arena.longs[row.labels // 2 + _WORDS * at] = label
        row.label_bits |= 1 << (label & 63)


@inline
def holds(rules: Rules, rule: Record) -> bool:
    """Whether a weight or a pin holds for the list in hand."""
    return bool(
        (rules.scopes[np.uint64(rule.scope)].stamp == rules.stamp)
        & ((rule.placement == 0) | (rule.placement == rules.placement))
        & (rule.from_ms <= rules.now_ms)
        & (rules.now_ms < rule.until_ms)
    )


@inner
def _first_weight(rules: Rules, label: int) -> int:
    site = rules.sites[rules.site]
    low: int = site.first_weight
    high = site.end_weight
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rules.weights[middle].target < label else (low, middle)
    return low


@inner
def _scope_of(rules: Rules, label: int) -> int:
    site = rules.sites[rules.site]
    low: int = site.everywhere + 1
    high = site.end_scope
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rules.scopes[middle].label < label else (low, middle)
    return low if low < site.end_scope and rules.scopes[low].label == label else 0


@inner
def _combine(rules: Rules, article: int, only_scope: int) -> float:
    """The weight under the rules that hold, or those of `only_scope`. Only the strongest boost each way counts."""
    words = rules.arena.longs
    end = rules.sites[rules.site].end_weight
    highest = 1.0
    lowest = 1.0
    scope_bits = 0
    is_blocked = False
    for at in _label_words(rules, article):
        for index in range(words[at + _FIRST_WEIGHT], end):
            rule = rules.weights[np.uint64(index)]
            if rule.target != words[at]:
                break
            if only_scope and rule.scope != only_scope:
                scope_bits |= 1 << (rule.scope & 63)
            elif holds(rules, rule):
                is_blocked |= rule.weight == BLOCKED
                highest = max(highest, rule.weight)
                lowest = min(lowest, rule.weight)
    if only_scope:
        rules.articles[article].scope_bits = scope_bits
    return BLOCKED if is_blocked else BURIED if lowest == BURIED else highest * lowest


@inner
def _catch_up(rules: Rules, article: int) -> None:
    words = rules.arena.longs
    for at in _label_words(rules, article):
        words[at + _FIRST_WEIGHT] = _first_weight(rules, words[at])
        words[at + _SCOPE] = _scope_of(rules, words[at])
    rules.articles[article].weight = _combine(rules, article, rules.sites[rules.site].everywhere)
    rules.articles[article].version = rules.version


@inner
def passes_filter(rules: Rules, article: int) -> bool:
    bits = 0
    for at in _label_words(rules, article):
        for entry in range(rules.filter_size):
            if rules.filter_labels[entry] == rules.arena.longs[at]:
                bits |= rules.filter_bits[entry]
    return bits == rules.filter_groups


@inline
def weight_of(rules: Rules, article: int) -> float:
    """An article's weight in the list in hand. One that a filter refuses is `BLOCKED`."""
    if not rules.apply:
        return 1.0
    if rules.filter_size and not passes_filter(rules, article):
        return BLOCKED
    row = rules.articles[np.uint64(article)]
    if row.version != rules.version:
        _catch_up(rules, article)
    return _combine(rules, article, 0) if row.scope_bits & rules.scope_bits else float(row.weight)


@inner
def _begin_version(rules: Rules) -> None:
    """A rule has begun or ended, so every article's weight is out of date."""
    site = rules.sites[rules.site]
    rules.versions = rules.versions % 0x7FFFFFFF + 1
    site.version = rules.versions
    site.from_ms = -NEVER
    site.until_ms = NEVER
    for rule in rules.weights[site.first_weight : site.end_weight]:
        for at_ms in (rule.from_ms, rule.until_ms):
            if at_ms <= rules.now_ms:
                site.from_ms = max(site.from_ms, at_ms)
            else:
                site.until_ms = min(site.until_ms, at_ms)


@inline
def _open(rules: Rules, scope: int) -> None:
    if scope and rules.open_size < _MOST_OPEN:
        rules.scopes[scope].stamp = rules.stamp
        rules.reach = max(rules.reach, rules.scopes[scope].reach)
        rules.scope_bits |= 1 << (scope & 63)
        rules.open[rules.open_size] = scope
        rules.open_size += 1


@inner
def _open_site(rules: Rules, page: int) -> None:
    site = rules.sites[rules.site]
    if not site.from_ms <= rules.now_ms < site.until_ms:
        _begin_version(rules)
    rules.version = site.version
    rules.stamp += 1
    _open(rules, site.everywhere)
    rules.scope_bits = 0
    if rules.placement:
        _open(rules, _scope_of(rules, rules.placement))
    if rules.has_stand_in:
        page = 0
    elif not page:
        return
    if rules.articles[page].version != rules.version:
        _catch_up(rules, page)
    for at in _label_words(rules, page):
        _open(rules, rules.arena.longs[at + _SCOPE])


@inline
def open_scopes(rules: Rules, site: int, page: int, now_ms: int) -> None:
    """Begin a list under a page."""
    rules.reach = 1.0
    rules.open_size = 0
    site *= not rules.are_off
    rules.apply = rules.sites[site].everywhere | rules.filter_size
    if rules.apply:
        rules.site = site
        rules.now_ms = now_ms
        _open_site(rules, page)


@inline
def clear_request(rules: Rules) -> None:
    rules.placement = 0
    rules.has_stand_in = 0
    rules.are_off = 0
    rules.filter_size = 0


@kernel
def stand_in(rules: Rules, labels: Longs) -> None:
    """Let article 0 stand in for a page that has no number."""
    write_labels(rules, 0, labels)
    rules.has_stand_in = 1


@kernel
def weigh(rules: Rules, labels: Longs) -> float:
    """The weight that an article with these labels would have had in the last list."""
    write_labels(rules, 0, labels)
    return weight_of(rules, 0)
