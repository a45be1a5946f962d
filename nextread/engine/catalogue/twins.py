"""Finds *twins*: articles that tell one story, and so share one place in a list.

A record's `story` decides. Without one, two titles are alike if one is the other with a few words added, or if they
are long and differ only in a few words that are no names or numbers. Scripts without spaces count each character as a
word. Titles that are alike form groups, and a large group is taken for a formula, such as a column's, and left apart.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from nextread.kernels.structs import Longs, Records

MOST_TWINS = 20
MOST_TITLES = 50_000  # that are compared; the latest
_LEAST_WORDS = 3  # of a title within another
_LEAST_SHARE_WITHIN = 0.6  # of the longer title's words, if it holds all of the shorter's
_LEAST_SHARE_EDITED = 0.87  # if it does not
_KEYS = 4  # pairs of neighbouring words by which a title is found
_TITLES_A_KEY = 32
_BITS = 512
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"  # accents, and Indic scripts with their vowel signs
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]+|[{_MARKS}])+")
_MODEL_NAME = re.compile(r"(?<=\d) +([A-Z]\w*)")  # the `Pro` of `iPhone 15 Pro`


class _Title(NamedTuple):
    text: str
    site: int
    size: int  # in words
    bits: int  # one for each word
    keys: tuple[int, ...]


def _words(title: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", title).casefold())


def _title(text: str, site: int) -> _Title:
    words = _words(text)
    hashes = [crc32(word.encode()) for word in words]
    pairs = {hash((site, *pair)) for pair in pairwise(hashes)} or {hash((site, *hashes))}
    bits = sum({1 << each % _BITS for each in hashes})
    return _Title(text, site, len(words), bits, tuple(sorted(pairs)[:_KEYS]) if words else ())


def _plain_words(title: str) -> set[str]:
    """Those that are surely no name or number. A script without capitals has none."""
    words = _WORD.findall(unicodedata.normalize("NFKC", title))
    return {word.casefold() for word in words if word.islower() and word.isalpha()}


def _adds_a_model_name(title: str, other: str) -> bool:
    return any(not set(_words(name)) <= set(_words(other)) for name in _MODEL_NAME.findall(title))


def are_alike(one: str, other: str) -> bool:
    if _adds_a_model_name(one, other) or _adds_a_model_name(other, one):
        return False
    shorter, longer = sorted((_words(one), _words(other)), key=lambda words: (len(words), words))
    rest = iter(longer)
    if all(word in rest for word in shorter):
        return shorter == longer or len(shorter) >= max(_LEAST_WORDS, _LEAST_SHARE_WITHIN * len(longer))
    changed = (Counter(shorter) - Counter(longer)) + (Counter(longer) - Counter(shorter))
    if not changed.keys() <= _plain_words(one) | _plain_words(other):  # one formula, filled in for two stories
        return False
    shared = sum(block.size for block in SequenceMatcher(None, shorter, longer, autojunk=False).get_matching_blocks())
    return shared >= _LEAST_SHARE_EDITED * len(longer)


def _may_be_alike(one: _Title, other: _Title) -> bool:
    """A quick test that alike titles always pass."""
    unshared = min((one.bits & ~other.bits).bit_count(), (other.bits & ~one.bits).bit_count())
    return unshared <= (1 - _LEAST_SHARE_EDITED) * max(one.size, other.size)


class Twins:
    """Keeps `twins`, by article: equal for twins, and 0 for an article that has none."""

    def __init__(self, rows: Records, twins: Longs) -> None:
        self._rows = rows
        self._twins = twins
        self._titles: dict[int, _Title] = {}  # the oldest first
        self.waiting: dict[int, str] = {}
        self._by_key: defaultdict[int, list[int]] = defaultdict(list)
        self._alike: dict[int, set[int]] = {}
        self._with_story: set[int] = set()

    def note(self, number: int, title: str, story: str) -> None:
        """Take an article's latest title and `story`. Titles are compared by `catch_up`."""
        if number in self._titles:
            if self._titles[number].text == title and not story:
                return
            self._remove(number)
        self.waiting.pop(number, None)
        if story:
            self._with_story.add(number)
            self._twins[number] = hash(story) | -(1 << 62)  # negative, unlike a group of titles
        elif number in self._with_story:
            self._with_story.remove(number)
            self._twins[number] = 0
        if title and not story:
            self.waiting[number] = title

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.note(number, "", "")

    def catch_up(self) -> None:
        numbers = list(self.waiting)
        if len(numbers) > MOST_TITLES:
            rows = self._rows[numbers]
            latest = rows["last_ms"].clip(min=rows["published_ms"]).argsort(kind="stable")[-MOST_TITLES:]
            numbers = [numbers[at] for at in latest.tolist()]
        for number in numbers:
            self._add(number, _title(self.waiting[number], self._rows["site"].item(number)))
            if len(self._titles) > MOST_TITLES:
                self._remove(next(iter(self._titles)))
        self.waiting.clear()

    def _add(self, number: int, title: _Title) -> None:
        alike: set[int] = set()
        for other in dict.fromkeys(other for key in title.keys for other in self._by_key[key]):
            theirs = self._titles[other]
            if _may_be_alike(title, theirs) and (title.text == theirs.text or are_alike(title.text, theirs.text)):
                alike.add(other)
                if len(alike) == MOST_TWINS:
                    break
        self._titles[number] = title
        for key in title.keys:
            self._by_key[key] = [number, *self._by_key[key][: _TITLES_A_KEY - 1]]
        if alike:
            for other in alike:
                if self._twins[other]:
                    self._twins[self._group(other)] = 0
            self._alike[number] = alike
            for other in alike:
                self._alike.setdefault(other, set()).add(number)
            self._mark(number)

    def _remove(self, number: int) -> None:
        for key in self._titles.pop(number).keys:
            if others := [other for other in self._by_key.pop(key, ()) if other != number]:
                self._by_key[key] = others
        self._twins[number] = 0
        alike = self._alike.pop(number, set())
        for other in alike:
            self._alike[other].remove(number)
        for other in alike:
            self._mark(other)

    def _group(self, number: int) -> list[int]:
        """The articles that a chain of alike titles joins to this one. It stops once there are too many."""
        group = [number]
        for member in group:
            group += self._alike.get(member, set()).difference(group)
            if len(group) > MOST_TWINS:
                break
        return group

    def _mark(self, number: int) -> None:
        group = self._group(number)
        self._twins[group] = min(group) if 1 < len(group) <= MOST_TWINS else 0
