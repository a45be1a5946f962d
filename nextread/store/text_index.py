"""An inverted index of the articles' texts: each article's terms, and each term's frequency and newest articles.

What it answers depends only on the articles, their texts and the time, never on the order of changes. So workers
agree, and a snapshot holds nothing of it. An article enters at its time of publication, so no list is moved by a
text of the future.
"""

from typing import Annotated

import numpy as np

from nextread.durations import SECOND_MS
from nextread.kernels.jit import inline, inner, kernel, mix, reserve
from nextread.kernels.pools import Arena, KeyIndex, add_key, find_key, release, remove_key, resize, slots_left
from nextread.kernels.simd import move_items
from nextread.kernels.structs import Bytes, Ints, Ints2, Layout, Longs, Record, Records, Struct
from nextread.store.articles import Articles, id_precedes
from nextread.store.terms import MOST_TERMS, character_kinds, code_points, write_terms

NEWEST = 16  # articles of a term that can be found by it
_HELD = 2 * NEWEST  # the rest stand by, so that a removal seldom needs a search for the next
_ARTICLE_BITS = 28
_MOST_SLOTS = 1 << 30

_DOCUMENT = np.dtype(
    [
        ("date_ms", "i8"),  # as of when it entered
        ("size", "i4"),  # its terms, once it has entered
        ("waiting", "i4"),  # and until then
    ]
)
_POSTINGS = np.dtype([("block", "i8"), ("held", "i8")])  # exactly the term's newest `held` articles, newest first
_SITE = np.dtype(
    [
        ("articles", "i8"),
        ("version", "i8"),  # the serial number of its last change
        ("queue", "i8"),  # a block with a heap of the waiting articles, each below its second of publication
        ("queued", "i8"),
    ]
)


class TextIndex(Struct):
    """Terms are numbered from 1 over all sites, and no two sites share one."""

    arena: Arena
    articles: Articles
    documents: Annotated[Records, Layout(_DOCUMENT)]  # [article]
    terms: Ints2  # [article, MOST_TERMS] their numbers and then zeros; while it waits, their hashes
    vocabulary: KeyIndex
    frequencies: Ints  # [term] the articles that hold it
    postings: Annotated[Records, Layout(_POSTINGS)]  # [term]
    is_short: Bytes  # [term] whether removals have left it holding too few
    any_short: int
    sites: Annotated[Records, Layout(_SITE)]
    changes: int
    highest: int  # of the articles that ever had a text

    def __init__(self, arena: Arena, articles: Articles, *, sites: int) -> None:
        self.arena = arena
        self.articles = articles
        slots = min(len(articles.rows) * MOST_TERMS, _MOST_SLOTS)
        self.documents = reserve(len(articles.rows), _DOCUMENT)
        self.terms = reserve((len(articles.rows), MOST_TERMS), np.int32)
        self.vocabulary = KeyIndex(slots)
        self.frequencies = reserve(slots + 1, np.int32)
        self.postings = reserve(slots + 1, _POSTINGS)
        self.is_short = reserve(slots + 1, np.uint8)
        self.sites = np.zeros(sites + 1, _SITE)

    def set_text(self, article: int, text: str) -> None:
        """Call it when the article's text or its time of publication may have changed."""
        if text:
            _set_text(self, article, character_kinds(), code_points(text))
        elif article <= self.highest:
            self.forget(np.array([article]))

    def forget(self, articles: Longs) -> None:
        """Call it while their rows still name their sites."""
        _forget(self, articles)

    def catch_up(self, clocks_ms: Longs, wall_ms: int) -> None:
        """Enter what is due by now. Models do so before each list, but a worker may make none."""
        if self.highest:
            _catch_up(self, clocks_ms, wall_ms)


@inline
def is_newer(index: TextIndex, first: int, second: int) -> bool:
    one, other = index.documents[first].date_ms, index.documents[second].date_ms
    return bool(one > other) if one != other else id_precedes(index.articles, first, second)


@inner
def _post(index: TextIndex, term: int, article: int, may_be_last: bool) -> None:
    """Put the article among the term's newest. The last place is for one that no article left out can be newer than."""
    postings = index.postings[term]
    ints = index.arena.ints
    held = postings.held
    beats_last = held > 0 and is_newer(index, article, ints[postings.block + held - 1])
    if not beats_last and (held == _HELD or not may_be_last):
        return
    place = 0 if beats_last else held
    while place < held and not is_newer(index, article, ints[postings.block + place]):
        place += 1
    if held < _HELD:
        postings.block = resize(index.arena, postings.block, held, held + 1)
        postings.held += 1
    move_items(ints, postings.block + place + 1, postings.block + place, postings.held - place - 1)
    ints[postings.block + place] = article


@inner
def _cut(index: TextIndex, postings: Record, held: int) -> None:
    if held:
        postings.block = resize(index.arena, postings.block, postings.held, held)
    else:
        release(index.arena, postings.block, postings.held)
        postings.block = 0
    postings.held = held


@inline
def _note_change(index: TextIndex, article: int, added: int) -> None:
    if index.documents[article].size:
        site = index.sites[index.articles.rows[article].site]
        site.articles += added
        index.changes += 1
        site.version = index.changes


@inner
def _enter(index: TextIndex, article: int) -> None:
    row = index.articles.rows[article]
    document = index.documents[article]
    document.date_ms = row.published_ms or row.first_ms
    document.size = min(document.waiting, slots_left(index.vocabulary.slots))
    document.waiting = 0
    for at in range(document.size):
        key = mix(index.terms[article, at], row.site)
        term = find_key(index.vocabulary, key) or add_key(index.vocabulary, key)
        index.terms[article, at] = term
        _post(index, term, article, index.postings[term].held == index.frequencies[term])
        index.frequencies[term] += 1
    for at in range(document.size, MOST_TERMS):
        index.terms[article, at] = 0
    _note_change(index, article, 1)


@inner
def _remove(index: TextIndex, article: int) -> None:
    document = index.documents[article]
    ints = index.arena.ints
    for term in index.terms[article, : document.size]:
        postings = index.postings[term]
        end = postings.block + postings.held
        for at in range(postings.block, end):
            if ints[at] == article:
                move_items(ints, at, at + 1, end - at - 1)
                _cut(index, postings, postings.held - 1)
                break
        index.frequencies[term] -= 1
        if not index.frequencies[term]:
            remove_key(index.vocabulary, term)
        elif postings.held < min(index.frequencies[term], NEWEST):
            index.is_short[term] = True
            index.any_short = True
    _note_change(index, article, -1)
    document.size = 0
    document.waiting = 0


@inner
def _refill(index: TextIndex) -> None:
    """Find the newest articles of the terms that ran short, in one pass over all articles."""
    terms = index.vocabulary.slots.highest + 1
    for term in range(terms):
        if index.is_short[term]:
            _cut(index, index.postings[term], 0)
    for article in range(index.highest, 0, -1):
        for term in index.terms[article, : index.documents[article].size]:
            if index.is_short[term]:
                _post(index, term, article, True)
    for term in range(terms):
        index.is_short[term] = False
    index.any_short = False


@inner
def _push(arena: Arena, site: Record, entry: int) -> None:
    site.queue = resize(arena, site.queue, 2 * site.queued, 2 * site.queued + 2)
    heap = arena.longs[site.queue // 2 :]
    place = site.queued
    site.queued += 1
    while place and entry < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = entry


@inner
def _pop(arena: Arena, site: Record) -> int:
    heap = arena.longs[site.queue // 2 :]
    least: int = heap[0]
    site.queued -= 1
    entry = heap[site.queued]
    place = 0
    while 2 * place + 1 < site.queued:
        child = 2 * place + 1
        if child + 1 < site.queued and heap[child + 1] < heap[child]:
            child += 1
        if entry <= heap[child]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = entry
    site.queue = resize(arena, site.queue, 2 * site.queued + 2, 2 * site.queued)
    return least


@inline
def _second_due(index: TextIndex, article: int) -> int:
    published_ms: int = index.articles.rows[article].published_ms
    return min(max(published_ms // SECOND_MS, 0), (1 << 63 - _ARTICLE_BITS) - 1)


@inner
def enter_due(index: TextIndex, site: int, now_ms: int) -> None:
    """Bring the site's part of the index up to date. Call it before reading."""
    waiting = index.sites[site]
    now = now_ms // SECOND_MS
    while waiting.queued and index.arena.longs[waiting.queue // 2] >> _ARTICLE_BITS <= now:
        article = _pop(index.arena, waiting) & (1 << _ARTICLE_BITS) - 1
        # Since it was queued, it may have been put off, or have left its number to another.
        is_due = index.articles.rows[article].site == site and _second_due(index, article) <= now
        if is_due and index.documents[article].waiting:
            _enter(index, article)
    if index.any_short:
        _refill(index)


@inline
def _is_unchanged(index: TextIndex, article: int, hashes: Ints) -> bool:
    row = index.articles.rows[article]
    document = index.documents[article]
    if document.size != len(hashes) or not document.date_ms or document.date_ms != (row.published_ms or row.first_ms):
        return False
    same = 0
    for at, hashed in enumerate(hashes):
        same += index.vocabulary.links[index.terms[article, at]].key == mix(hashed, row.site)
    return same == len(hashes)


@kernel
def _set_text(index: TextIndex, article: int, kinds: Bytes, points: Ints) -> None:
    hashes = index.terms[0]  # no article has this row
    count = write_terms(kinds, points, hashes)
    if count and _is_unchanged(index, article, hashes[:count]):
        return
    _remove(index, article)
    if count:
        for at in range(count):
            index.terms[article, at] = hashes[at]
        index.documents[article].waiting = count
        index.highest = max(index.highest, article)
        site = index.sites[index.articles.rows[article].site]
        _push(index.arena, site, _second_due(index, article) << _ARTICLE_BITS | article)


@kernel
def _forget(index: TextIndex, articles: Longs) -> None:
    for article in articles:
        if article <= index.highest:
            _remove(index, article)


@kernel
def _catch_up(index: TextIndex, clocks_ms: Longs, wall_ms: int) -> None:
    for site in range(len(clocks_ms)):
        if index.sites[site].queued or index.any_short:  # most sites' numbers are not in use
            enter_due(index, site, max(clocks_ms[site], wall_ms))
