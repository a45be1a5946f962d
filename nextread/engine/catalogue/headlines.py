"""Finds a site's articles by the words of their headlines.

Nothing is kept until the first search. The headlines are then copied into blocks of plain text, which `bytes.find`
goes through at about the speed of memory. An article that changes is copied again, into a later block, so each match is
checked against the catalogue. A search is a series of short steps, between which the stream runs.
"""

import math
from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from nextread.engine.catalogue.site import SiteCatalogue
from nextread.store.terms import spaced_words

BLOCK = 400  # articles
_SPARE_COPIES = 10_000


class _Text(NamedTuple):
    lines: bytes  # each headline between two line breaks, the newest first
    articles: tuple[str, ...]
    published_ms: "array[int]"  # 0 if unknown


class _Block:
    """Some articles. Their headlines are read when a search first comes by."""

    def __init__(self, site: SiteCatalogue, articles: tuple[str, ...]) -> None:
        self._site = site
        self.articles = articles
        self.newest_ms = math.inf  # until its text is read

    @cached_property
    def text(self) -> _Text:
        rows = []
        for article in reversed(self.articles):
            entry = self._site.entries.get(article)
            if not (entry and entry.title):
                entry = self._site.entry(article)
            if entry.title:
                rows.append((entry.published or 0, article, entry.title.replace("\n", " ")))
        rows.sort(key=lambda row: -row[0])
        self.newest_ms = rows[0][0] if rows else 0
        published_ms, articles, titles = zip(*rows, strict=True) if rows else ((), (), ())
        return _Text(spaced_words("\n".join(("", *titles, ""))), articles, array("q", published_ms))


class _Match(NamedTuple):
    is_whole: bool  # the words are the whole headline
    published_ms: int


class Search:
    """The best `most` articles whose headlines have a word that starts with each of the words given.

    One whose whole headline was given comes first. The rest follow by their time of publication, the latest first.
    """

    def __init__(self, site: SiteCatalogue, blocks: list[_Block], words: str, most: int) -> None:
        self._site = site
        self._most = most
        self._whole = spaced_words(" ".join(words.split()))
        self._parts = sorted(filter(None, map(spaced_words, set(words.split()))), key=len, reverse=True)
        # The newest go first, from the end. Most others then have nothing better, and are passed over.
        self._blocks = sorted(blocks, key=lambda block: block.newest_ms) if self._parts else []
        self._best: dict[str, _Match] = {}  # the best first

    @property
    def found(self) -> list[str]:
        return list(self._best)

    def step(self) -> bool:
        """Go through one block. Return False once none is left."""
        if self._blocks:
            text = self._blocks.pop().text
            if all(map(text.lines.__contains__, self._parts)):
                self._take(text, b"\n" + self._whole + b"\n", is_whole=True)
                self._take(text, self._parts[0], is_whole=False)
        return bool(self._blocks)

    def _take(self, text: _Text, needle: bytes, *, is_whole: bool) -> None:
        if not self._has_room_for(_Match(is_whole, text.published_ms[0])):
            return
        for row, line in _lines_with(text.lines, needle):
            if not self._matches(line, is_whole):
                continue
            match = _Match(is_whole, text.published_ms[row])
            if not self._has_room_for(match):
                return
            article = self._site.resolve(text.articles[row])
            if article not in self._best and self._matches(
                spaced_words(self._site.entry(article).title or ""), is_whole
            ):
                self._best[article] = match
                self._best = dict(sorted(self._best.items(), key=lambda pair: pair[1], reverse=True)[: self._most])

    def _matches(self, headline: bytes, is_whole: bool) -> bool:
        return headline == self._whole if is_whole else all(map(headline.__contains__, self._parts))

    def _has_room_for(self, match: _Match) -> bool:
        return len(self._best) < self._most or match > next(reversed(self._best.values()))


def _lines_with(lines: bytes, needle: bytes) -> Iterator[tuple[int, bytes]]:
    """The lines in which `needle` is found, with their numbers."""
    row = -1
    end = 0
    while (at := lines.find(needle, end)) >= 0:
        start = lines.rfind(b"\n", 0, at + 1) + 1
        row += lines.count(b"\n", end, start)
        end = lines.index(b"\n", start)
        yield row, lines[start:end]


class Headlines:
    """One site's headlines, from records, from its own pages and from views."""

    def __init__(self, site: SiteCatalogue) -> None:
        self._site = site
        self._blocks: list[_Block] = []
        self._changed: dict[str, None] = {}
        self._copies = 0
        self._add(chain(site.hearsay.testimonies, site.pages.records, site.entries))

    def note(self, articles: Iterable[str]) -> None:
        """Their headlines may have changed."""
        self._changed.update(dict.fromkeys(articles))

    @property
    def is_outdated(self) -> bool:
        """Whether most of what it holds is old copies."""
        site = self._site
        size = len(site.entries) + len(site.pages.records) + len(site.hearsay.testimonies)
        return self._copies + len(self._changed) > 2 * size + _SPARE_COPIES

    def search(self, words: str, most: int) -> Search:
        if self._changed:
            last = self._blocks.pop().articles if self._blocks else ()  # or each search would leave a tiny block
            self._copies -= len(last)
            self._add(iter(dict.fromkeys(last) | self._changed))
            self._changed = {}
        return Search(self._site, self._blocks, words, most)

    def _add(self, articles: Iterator[str]) -> None:
        while some := tuple(islice(articles, BLOCK)):
            self._blocks.append(_Block(self._site, some))
            self._copies += len(some)
