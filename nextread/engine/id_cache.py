"""Remembers the numbers of recent (site, article) texts, so that most views are numbered without Python."""

import secrets
from typing import Annotated

import numpy as np

from nextread.events.kinds import IS_VIEW
from nextread.events.texts import hash_bytes, span
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.structs import Bytes, Ints, Layout, Longs, Records, Struct

_PLACES = 1 << 18
_ENTRY = np.dtype([("key", "i8"), ("site", "i4"), ("article", "i4")])
_PAIR = np.dtype([*_ENTRY.descr, ("site_code", "i4"), ("article_code", "i4")])


class IdCache(Struct):
    """A direct-mapped cache from the hash of a site's and an article's texts to their numbers."""

    entries: Annotated[Records, Layout(_ENTRY)]  # [key % _PLACES] a newer one takes the place of an older
    places: Ints  # [article] where its entry is, or was
    seed: int  # secret, so that nobody can make up an id that passes for another
    # Of the batch in hand.
    pairs: Annotated[Records, Layout(_PAIR)]  # its distinct pairs of texts, with their hashes and numbers
    which: Ints  # [row] its pair
    unknown: Ints  # the pairs that were not remembered

    def __init__(self, articles: int, *, rows: int) -> None:
        self.entries = reserve(_PLACES, _ENTRY)
        self.places = reserve(articles, np.int32)
        self.seed = secrets.randbits(63)
        self.pairs = reserve(rows, _PAIR)
        self.which = reserve(rows, np.int32)
        self.unknown = reserve(rows + 1, np.int32)

    def forget(self, articles: Longs | list[int]) -> None:
        self.entries["key"][self.places[articles]] = 0


@inline
def _hash(key: int, data: Bytes, ends: Longs, code: int) -> int:
    start, end = span(data, ends, code)
    return hash_bytes(key, data, start, end)


@inline
def hash_site(cache: IdCache, data: Bytes, ends: Longs, site: int) -> int:
    return _hash(cache.seed, data, ends, site)


@inline
def cached_number(cache: IdCache, site_hash: int, data: Bytes, start: int, end: int) -> int:
    """The number of the article whose id lies in `data`; 0 if it is not remembered."""
    key = hash_bytes(site_hash, data, start, end)
    entry = cache.entries[key % _PLACES]
    return int(entry.article * (entry.key == key))


@inner
def find_pairs(cache: IdCache, views: Records, data: Bytes, ends: Longs, seen: Ints) -> int:
    """List the batch's distinct pairs, and number those that are remembered. Return how many are not."""
    pairs = cache.pairs
    count = 0
    for row in range(len(views)):
        site = views[row].site
        article = views[row].article if IS_VIEW[views[row].kind] else 0
        if not seen[article] or pairs[seen[article] - 1].site_code != site:
            pair = pairs[count]
            count = count + 1
            pair.site_code = site
            pair.article_code = article
            seen[article] = count
            pair.key = _hash(hash_site(cache, data, ends, site), data, ends, article)
        cache.which[row] = seen[article] - 1
    unknown = 0
    for at, pair in enumerate(pairs[:count]):
        entry = cache.entries[pair.key % _PLACES]
        pair.site = entry.site
        pair.article = entry.article * (entry.key == pair.key)
        cache.unknown[unknown] = at
        unknown += pair.article == 0
    return unknown


@kernel
def remember_pairs(cache: IdCache, chosen: Ints) -> None:
    for at in chosen:
        pair = cache.pairs[at]
        entry = cache.entries[pair.key % _PLACES]
        entry.key, entry.site, entry.article = pair.key, pair.site, pair.article
        cache.places[pair.article] = pair.key % _PLACES


@inner
def spread_pairs(cache: IdCache, views: Records, outcomes: Records) -> None:
    for row in range(len(views)):
        pair = cache.pairs[cache.which[row]]
        outcomes[row].site = pair.site
        outcomes[row].article = pair.article
        if IS_VIEW[views[row].kind]:
            views[row].article = pair.article_code
