"""Counts, for each rule, the blocks seen that it changed, and the clicks on them.

Serving keeps no record of its lists. So each block that is reported as shown is compared with the list that its page
would get with no rules and no reader. A pin or a boost has changed the block if one of its articles stands higher
there; a block or a burial, if one stands lower or is gone.
"""

from collections.abc import Callable
from functools import lru_cache

from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.catalogue import Catalogue
from nextread.engine.list_ids import placement_code
from nextread.engine.outcomes import Verdict
from nextread.engine.rules.book import RuleBook
from nextread.engine.rules.rule import DEFAULT_FACTOR, Rule
from nextread.engine.rules.tables import RuleTables
from nextread.engine.state import State
from nextread.events.views import Views
from nextread.kernels.structs import Records

_MOST_BLOCKS = 200_000  # that are remembered for their clicks
_MOST_PAGES = 10_000  # that are remembered, for a minute

Place = tuple[str, str, str | None, int]  # a site, a page, a placement and a block's length


class _Page:
    """What the blocks at one place have in common."""

    def __init__(self, labels: set[int], plain_list: list[str]) -> None:
        self.labels = labels
        self.plain_list = plain_list
        self.rules: dict[str, list[Rule]] = {}  # by article


class Effects:
    """Keeps the book's figures. `plain_list` gives a place's articles as they would be with no rules."""

    def __init__(
        self,
        state: State,
        catalogue: Catalogue,
        book: RuleBook,
        tables: RuleTables,
        settings: Settings,
        plain_list: Callable[[str, str, str | None, int], list[str]],
    ) -> None:
        self._state = state
        self._catalogue = catalogue
        self._book = book
        self._tables = tables
        self._plain_list = plain_list
        self._placements = {placement_code(name): name for name in settings.placements}
        self._changed_by: dict[tuple[int, int], set[str]] = {}  # by list and reader, the oldest first
        self._pages: dict[Place, _Page] = {}
        self._pages_for = (0, 0)
        self._labels = lru_cache(_MOST_PAGES)(catalogue.labels)

    def observe(self, views: Views, outcomes: Records) -> None:
        if self._tables.are_empty and not self._changed_by:
            return
        are_shown = outcomes["verdict"] == Verdict.SHOWN
        for row in (are_shown | outcomes["caused"]).nonzero()[0].tolist():
            key = (views.rows["list"].item(row), views.rows["reader_key"].item(row))
            if not are_shown[row]:
                for rule_id in self._changed_by.get(key, set()) & self._book.figures.keys():
                    self._book.figures[rule_id].clicks += 1
            elif not outcomes["control"][row] and (rule_ids := self._changers(views, outcomes, row)):
                for rule_id in rule_ids & self._book.figures.keys():
                    self._book.figures[rule_id].blocks += 1
                self._changed_by[key] = rule_ids
        if len(self._changed_by) > _MOST_BLOCKS:
            self._changed_by = dict(list(self._changed_by.items())[_MOST_BLOCKS // 4 :])

    def _changers(self, views: Views, outcomes: Records, row: int) -> set[str]:
        site = self._state.sites.names[outcomes["site"][row]]
        if not self._tables.has_rules(site):
            return set()
        now_ms = views.rows["ts"].item(row)
        placement = self._placements.get(outcomes["placement"].item(row))
        shown = [self._catalogue.resolve(site, article) for article in views.shown_items(row)]
        page = self._page((site, views.texts[views.rows["url"].item(row)], placement, len(shown)), now_ms)
        places = {article: place for place, article in enumerate(shown)}
        plain_places = {article: place for place, article in enumerate(page.plain_list)}
        rule_ids = set()
        for article in places | plain_places:
            if article not in page.rules:
                page.rules[article] = self._tables.acting_on(
                    site, self._labels(site, article), page=page.labels, placement=placement, now_ms=now_ms
                )
            rise = plain_places.get(article, len(shown)) - places.get(article, len(shown))
            rule_ids |= {rule.id for rule in page.rules[article] if rule.made <= now_ms and _explains(rule, rise)}
        return rule_ids

    def _page(self, place: Place, now_ms: int) -> _Page:
        pages_for = (self._book.changes, max(now_ms // MINUTE_MS, self._pages_for[1]))
        if pages_for != self._pages_for or len(self._pages) == _MOST_PAGES:
            self._pages_for = pages_for
            self._pages.clear()
            self._labels.cache_clear()
        if place not in self._pages:
            site, page, *_ = place
            self._pages[place] = _Page(set(self._labels(site, page)), self._plain_list(*place))
        return self._pages[place]


def _explains(rule: Rule, rise: int) -> bool:
    raises = rule.action == "pin" or (rule.action == "boost" and (rule.factor or DEFAULT_FACTOR) > 1)
    return rise > 0 if raises else rise < 0
