"""What kernels know of each article. Articles are numbered from 1 over all sites; 0 is no article."""

from typing import Annotated

import numpy as np

from nextread.durations import HOUR_MS
from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.pools import Arena
from nextread.kernels.simd import WIDTH, lowest_bit, mask_equal, move_items
from nextread.kernels.structs import Bytes, Ints, Ints2, Layout, Longs, Record, Records, Struct

RECENT = 200
FRESH_MS = 48 * HOUR_MS
# A language is the two bytes of its ISO 639-1 code, with these above them. Bits that are 0 say nothing.
ANY_LANGUAGE = 0
FITS_UNMARKED = 1 << 16  # alone, a URL that names none; with a code, one such as /it/ that may only name a section
DECLARED = 1 << 17  # a record or a page gave the code
SCRIPT_SHIFT = 18  # from here on, a number for the script of the title
_CODE = FITS_UNMARKED - 1
_CODE_AND_MARKS = (1 << SCRIPT_SHIFT) - 1
# Bits of `listens`.
UNSETTLED = 1
TO_ANONYMOUS = 2

ARTICLE = np.dtype(  # two lines of the processor's cache; the first is what decides whether it may be listed
    [
        ("from_ms", "i8"),  # it may be listed in [from_ms, until_ms)
        ("until_ms", "i8"),
        ("dated_ms", "i8"),  # what a maximum age counts from; 0 for the first view
        ("history_stamp", "i8"),  # equal to the visit's if its story was read in an earlier session
        ("first_ms", "i8"),
        ("category", "i4"),  # a hash; 0 for none
        ("readers_needed", "i4"),
        ("reader_count", "i4"),  # distinct readers, counted only up to `readers_needed`
        ("language", "i4"),
        ("stamp", "i8"),  # equal to the visit's once read, excluded or offered
        ("published_ms", "i8"),
        ("last_ms", "i8"),
        ("readers", "i8"),  # a block of their fingerprints, until there are enough
        ("name", "i8"),  # a block with the id, escaped for JSON
        ("key", "i8"),  # a hash of the site and the id, the same on every worker
        ("agreed", "i8"),  # the digest of the link, title and category that lead
        ("site", "i4"),
        ("story", "i4"),  # another article under which the same story is listed; 0 for none
        ("name_size", "i2"),
        ("reason", "i1"),  # the catalogue's `Reason` for an `until_ms` of 0
        ("described", "i1"),  # a bit for each field that a view has supplied; the rest serves engine/hearing.py too
        ("listens", "i1"),  # UNSETTLED and TO_ANONYMOUS
        ("dissent", "i1"),
        ("heard_minute", "u1"),
        ("heard", "u1"),  # views heard in `heard_minute`
    ]
)


class Articles(Struct):
    """A row for each article, and each site's recently viewed and newly published articles."""

    rows: Annotated[Records, Layout(ARTICLE)]
    prefixes: Longs  # [article] the first bytes of the id as a number, which settles most ties at a glance
    digests: Longs  # [row of the batch in hand] a hash of its link, title and category
    text: Bytes  # the arena as bytes
    words: Longs  # and eight at a time
    recent: Ints2  # [site, RECENT] the most recently viewed, latest first
    schedule: Ints  # articles with a time of publication, by site and then by that time
    schedule_starts: Longs  # [site + 1] where each site's begin

    def __init__(self, arena: Arena, *, capacity: int, sites: int) -> None:
        self.rows = reserve(capacity + 1, ARTICLE)
        self.prefixes = reserve(capacity + 1, np.int64)
        self.digests = reserve(capacity + 1, np.int64)
        self.text = arena.ints.view(np.uint8)
        self.words = arena.longs
        self.recent = reserve((sites + 1, RECENT), np.int32)
        self.schedule = np.zeros(0, np.int32)
        self.schedule_starts = np.zeros(sites + 2, np.int64)


def are_public(rows: Record, at_ms: Record) -> Record:
    """Whether articles may be shown at all. It takes one row or an array of them, in a kernel or outside."""
    published = (rows["from_ms"] <= at_ms) & (at_ms < rows["until_ms"])
    return published & (rows["reader_count"] >= rows["readers_needed"])


is_public = inline(are_public)


def are_one_language(one: Record, other: Record) -> Record:
    """Whether two articles may be in one language. It takes numbers or arrays, in a kernel or outside."""
    unknown = (one & _CODE_AND_MARKS == 0) | (other & _CODE_AND_MARKS == 0)
    in_doubt = one & other & (FITS_UNMARKED | DECLARED) == FITS_UNMARKED
    script = one >> SCRIPT_SHIFT
    other_script = other >> SCRIPT_SHIFT
    scripts_fit = (script == other_script) | (script * other_script == 0)
    return (unknown | in_doubt | ((one ^ other) & _CODE == 0)) & scripts_fit


languages_fit = inline(are_one_language)


@inner
def _text_precedes(articles: Articles, first: int, second: int) -> bool:
    one, other = articles.rows[first], articles.rows[second]
    size = min(one.name_size, other.name_size)
    word = 0
    while word < size // 8 and articles.words[one.name // 2 + word] == articles.words[other.name // 2 + word]:
        word += 1  # URLs share a long start
    for at in range(8 * word, size):
        left, right = articles.text[4 * one.name + at], articles.text[4 * other.name + at]
        if left != right:
            return bool(left < right)
    return bool(one.name_size < other.name_size)


@inline
def id_precedes(articles: Articles, first: int, second: int) -> bool:
    """The last tie-break. It goes by the id's text, since numbers differ between workers."""
    one, other = articles.prefixes[first], articles.prefixes[second]
    return bool(one < other) if one != other else _text_precedes(articles, first, second)


@inline
def note_viewed(articles: Articles, site: int, article: int) -> None:
    """Move the article to the front of the site's `recent`."""
    recent = articles.recent[site]
    place = RECENT - 1
    for first in range(0, RECENT, WIDTH):
        start = min(first, RECENT - WIDTH)
        found = mask_equal(recent, start, article)
        if found:
            place = start + lowest_bit(found)
            break
    move_items(recent, 1, 0, place)
    recent[0] = article


@inner
def published_until(articles: Articles, site: int, at_ms: int) -> int:
    """Return the place in the schedule just after the site's last article published by `at_ms`."""
    low: int = articles.schedule_starts[site]
    high = articles.schedule_starts[site + 1]
    while low < high:
        middle = (low + high) // 2
        if articles.rows[articles.schedule[middle]].published_ms <= at_ms:
            low = middle + 1
        else:
            high = middle
    return low
