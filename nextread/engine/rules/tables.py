"""Turns the rule book into the tables of store/rules.py, whenever it or the numbering of articles has changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.catalogue.labels import label, unreadable
from nextread.engine.rules.book import RuleBook
from nextread.engine.rules.rule import DEFAULT_FACTOR, Rule, Selector
from nextread.engine.state import State
from nextread.events.urls import article_id, is_url
from nextread.store.rules import BLOCKED, BURIED, NEVER, PIN, SCOPE, WEIGHT

_EVERYWHERE = 0


class Entry(NamedTuple):
    """A rule in labels."""

    rule: Rule
    target: int
    scope: int
    placement: int

    @property
    def times(self) -> tuple[int, int]:
        return self.rule.start or -NEVER, self.rule.until or NEVER


def _weight(rule: Rule) -> float:
    return {"block": BLOCKED, "bury": BURIED}.get(rule.action, rule.factor or DEFAULT_FACTOR)


class RuleTables:
    """Keeps `Visit.rules` up to date, and tells which rules act on an article."""

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, book: RuleBook) -> None:
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self._book = book
        self._made_for: tuple[int, ...] = ()
        self._on_trial: list[Rule] = []
        self._by_target: dict[str, dict[int, list[Entry]]] = {}  # by site
        self._pins: list[Rule] = []

    @contextmanager
    def trying(self, rule: Rule) -> Iterator[None]:
        """Meanwhile, lists are made as if the rule were in the book."""
        self._on_trial = [rule]
        self._made_for = ()
        try:
            self.refresh()
            yield
        finally:
            self._on_trial = []
            self._made_for = ()
            self.refresh()

    def refresh(self) -> None:
        index = self._index
        made_for = (self._book.changes, index.clear_outs, len(self._state.sites.numbers))
        if made_for != self._made_for:
            self._made_for = made_for
            self._make()
            index.has_news_of_watched = True
        if index.has_news_of_watched:
            self._state.visit.rules.pins["article"] = [self._number(pin) if pin.article else 0 for pin in self._pins]
            index.has_news_of_watched = False
            index.update_schedule()

    @property
    def are_empty(self) -> bool:
        return not self._by_target

    def has_rules(self, site: str) -> bool:
        return site in self._by_target

    def acting_on(
        self, site: str, labels: Collection[int], *, page: Collection[int], placement: str | None, now_ms: int
    ) -> list[Rule]:
        """The rules that hold for an article with these labels, under a page with those."""
        placed = label("placement", placement) if placement else 0
        by_target = self._by_target.get(site, {})
        rules = {
            entry.rule.id: entry.rule
            for target in labels
            for entry in by_target.get(target, ())
            if (entry.scope in (_EVERYWHERE, placed) or entry.scope in page)
            and entry.placement in (0, placed)
            and entry.times[0] <= now_ms < entry.times[1]
        }
        return list(rules.values())

    def naming(self, site: str, labels: Collection[int]) -> list[Rule]:
        """The live rules for an article with these labels, wherever they hold. The newest come first."""
        by_target = self._by_target.get(site, {})
        rules = {entry.rule.id: entry.rule for target in labels for entry in by_target.get(target, ())}
        live = (rule for rule in rules.values() if rule.is_live(self._state.wall_ms))
        return sorted(live, key=lambda rule: -rule.made)

    def _names(self, site: str, given: str) -> list[str]:
        """What an editor may have meant: an id, a URL, or an address with no scheme."""
        rules = self._catalogue.rules(site)
        typed = article_id(f"https://{given}", rules) if "." in given and not is_url(given) else given
        return list(dict.fromkeys((given, article_id(given, rules), typed)))

    def _labels(self, rule: Rule, selector: Selector) -> list[int]:
        """A block also takes the articles whose category or tags could not be read."""
        if selector.article:
            return [label("article", name) for name in self._names(rule.site, selector.article)]
        found = label(selector.field, selector.name)
        return [found, unreadable(selector.field)] if rule.action == "block" else [found]

    def _entries(self, rule: Rule) -> list[Entry]:
        placement = label("placement", rule.placement) if rule.placement else 0
        scopes = self._labels(rule, rule.under) if rule.under else [placement or _EVERYWHERE]
        return [Entry(rule, target, scope, placement) for target, scope in product(self._labels(rule, rule), scopes)]

    def _make(self) -> None:
        sites = self._state.sites.numbers
        by_site: defaultdict[str, list[Entry]] = defaultdict(list)
        for rule in (*self._on_trial, *self._book.newest_first()):
            if rule.site in sites and rule.is_live(self._state.wall_ms):
                by_site[rule.site] += self._entries(rule)
        tables = _Tables()
        rules = self._state.visit.rules
        rules.sites[:] = 0
        self._by_target = {}
        for site, entries in by_site.items():
            rules.sites[sites[site]] = tables.add_site(entries)
            self._by_target[site] = defaultdict(list)
            for entry in entries:
                self._by_target[site][entry.target].append(entry)
        rules.set_tables(np.array(tables.weights, WEIGHT), np.array(tables.scopes, SCOPE), np.array(tables.pins, PIN))
        self._pins = tables.pin_rules
        self._index.watched = {each for pin in self._pins if pin.article for each in self._labels(pin, pin)}

    def _number(self, pin: Rule) -> int:
        """The number of a pin's article. A name that no view or record has given gets none."""
        site = self._state.sites.numbers[pin.site]
        records = self._catalogue.records(pin.site)
        names = self._names(pin.site, pin.name)
        for article in (article for name in names for article in self._catalogue.named(pin.site, name)):
            number = self._index.number(site, article) if article in records else self._index.find(site, article)
            if number and self._state.articles.rows["until_ms"][number]:
                return number
        return 0


class _Tables:
    """The rows of the tables, as they grow site by site."""

    def __init__(self) -> None:
        self.weights: list[tuple[Any, ...]] = []
        self.scopes: list[tuple[Any, ...]] = [(0, 1.0, 0, 0, 0)]
        self.pins: list[tuple[int, ...]] = []
        self.pin_rules: list[Rule] = []

    def add_site(self, entries: list[Entry]) -> tuple[int, ...]:
        """Take a site's entries, newest first, and return its row."""
        first_weight = len(self.weights)
        everywhere = len(self.scopes)
        by_scope: defaultdict[int, list[tuple[int, Entry]]] = defaultdict(list)
        orders: dict[str, int] = {}
        for entry in sorted(entries, key=lambda entry: entry.rule.position or 1):
            by_scope[entry.scope].append((orders.setdefault(entry.rule.id, len(orders)), entry))
        weights = []
        for scope, name in enumerate([_EVERYWHERE, *sorted(by_scope.keys() - {_EVERYWHERE})], everywhere):
            first_pin = len(self.pins)
            reach = 1.0
            for order, entry in by_scope[name]:
                rule = entry.rule
                shared = (entry.target, scope, entry.placement, *entry.times)
                if rule.action == "pin":
                    self.pins.append((*shared, (rule.position or 1) - 1, order, bool(rule.article), 0, 0))
                    self.pin_rules.append(rule)
                else:
                    weights.append((*shared, _weight(rule)))
                    reach = max(reach, _weight(rule))
            self.scopes.append((name, reach, first_pin, len(self.pins), 0))
        self.weights += sorted(weights)
        return first_weight, len(self.weights), everywhere, len(self.scopes), 0, 0, 0
