"""The middle tier of trust: what one site's feeds and pages say, and which article each page belongs to."""

from collections.abc import Callable
from typing import NamedTuple

from nextread.events.page_records import PageRecord, merge

MAX_OTHER_ADDRESSES = 20  # of one page; a site that routes by id has any number
_MAX_HOPS = 5


class Claim(NamedTuple):
    """An article's right to the page at which it was viewed. The greatest wins."""

    readers: int = 0  # up to `min_readers`
    is_id: bool = False
    seniority: int = 0  # greater if its readers came earlier
    article: str = ""


class SitePages:
    """Pages are known by their aliases. Views *claim* a page for their article, by giving its address as their link."""

    def __init__(self, alias_of: Callable[[str], str], enough_readers: int) -> None:
        self._alias_of = alias_of
        self._enough_readers = enough_readers
        self.records: dict[str, PageRecord] = {}  # the longest unchanged first
        self._moved_to: dict[str, str] = {}
        self._moved_from: dict[str, set[str]] = {}
        self._claimed: dict[str, str] = {}  # article -> alias
        self._claims: dict[str, dict[str, Claim]] = {}  # alias -> article -> its claim
        self._strongest: dict[str, Claim] = {}  # by alias
        self._lead_of_urls = 0  # pages that enough readers viewed with no id, less those that enough viewed with one

    @property
    def goes_by_url(self) -> bool:
        """Whether the site's views mostly carry no id. An id with few readers is then likely to be made up."""
        return self._lead_of_urls > 0

    def _tally(self, alias: str, step: int) -> None:
        """Call it with -1 before a change at this address, and with 1 after."""
        claim = self._strongest.get(alias)
        if claim and claim.readers >= self._enough_readers and alias in self.records:
            self._lead_of_urls += -step if claim.is_id else step

    def weakly_claimed(self) -> list[str]:
        """The addresses whose owner depends on `goes_by_url`."""
        strongest = self._strongest.items()
        return [alias for alias, claim in strongest if claim.is_id and claim.readers < self._enough_readers]

    def update(self, record: PageRecord) -> None:
        alias = self._alias_of(record.url)
        record = merge(self.records.get(alias), record)
        self.remove(alias)
        if record.canonical and (target := self._alias_of(record.canonical)) != alias:
            others = self._moved_from.setdefault(target, set())
            if len(others) >= MAX_OTHER_ADDRESSES:
                return
            others.add(alias)
            self._moved_to[alias] = target
        self.records[alias] = record
        self._tally(alias, 1)

    def remove(self, alias: str) -> None:
        self._tally(alias, -1)
        self.records.pop(alias, None)
        if target := self._moved_to.pop(alias, None):
            self._moved_from[target].discard(alias)
            if not self._moved_from[target]:
                del self._moved_from[target]

    def addresses(self, alias: str | None) -> list[str]:
        """All aliases of the page at `alias`, the canonical one first; none if no such page is known."""
        for _ in range(_MAX_HOPS):
            alias = self._moved_to.get(alias or "", alias)
        if alias not in self.records or alias in self._moved_to:
            return []
        found = [alias]
        for each in found:
            found += sorted(self._moved_from.get(each, ()))
        return found

    def claimed_by(self, article: str) -> str | None:
        return self._claimed.get(article)

    def claimants(self, alias: str) -> dict[str, Claim]:
        return self._claims.get(alias, {})

    def strongest_claimant(self, addresses: list[str]) -> str:
        """The canonical alias itself, unless a credible id has as many readers at one of the addresses as any alias."""
        claim = max(self._strongest.get(alias, Claim()) for alias in addresses)
        is_believed = claim.readers >= self._enough_readers or not self.goes_by_url
        return claim.article if claim.is_id and is_believed else addresses[0]

    def claim(self, alias: str | None, claim: Claim) -> None:
        """Replace an article's claim. The result does not depend on the order of the calls."""
        article = claim.article
        if former := self._claimed.pop(article, None):
            self._tally(former, -1)
            claims = self._claims[former]
            old = claims.pop(article)
            if not claims:
                del self._claims[former], self._strongest[former]
            elif self._strongest[former] == old and not (alias == former and claim >= old):
                self._strongest[former] = max(claims.values())
            self._tally(former, 1)
        if alias:
            self._tally(alias, -1)
            self._claimed[article] = alias
            self._claims.setdefault(alias, {})[article] = claim
            self._strongest[alias] = max(self._strongest.get(alias, claim), claim)
            self._tally(alias, 1)
