"""A link's situation: what is known of it and its reader, beyond their interest, that bears on a click.

It is one small number, so that a commit can carry it to the workers that do not hold the reader.
"""

import numpy as np

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inline, inner
from nextread.store.block import MOST_PASSES, PASS_BITS
from nextread.store.visit import CATEGORY_SLOTS, Visit

# A link's wear is the times that its reader has passed it over, or else `READ`.
READ = MOST_PASSES + 1
WEARS = READ + 1

# Bits of its circumstances.
FAMILIAR = 1  # the reader has read in its category
CURRENT = 2  # its article is being read now
LATER_PAGE = 4  # the session has had a page before this one
CIRCUMSTANCES = 8

_FAMILIAR_FROM = 32  # the last so many articles of the trail
_CURRENT_MS = 15 * MINUTE_MS  # since an article's last view


@inner
def mark_reader(visit: Visit, on: bool) -> None:
    """Set the marks that `situation_of` reads, and afterwards clear them."""
    for entry in visit.passed[: visit.passed_size]:
        visit.wears[entry >> PASS_BITS] = (entry & MOST_PASSES) * on
    for article in visit.trail[: visit.size]:
        visit.wears[article] = READ * on
    for article in visit.trail[max(visit.size - _FAMILIAR_FROM, 0) : visit.size]:
        category = visit.articles.rows[article].category
        visit.familiar[category % CATEGORY_SLOTS] = on and category != 0


@inline
def situation_of(visit: Visit, article: int) -> int:
    """It is never 0."""
    row = visit.articles.rows[np.uint64(article)]
    circumstances = (
        FAMILIAR * visit.familiar[np.uint64(row.category) % np.uint64(CATEGORY_SLOTS)]
        | CURRENT * (visit.now_ms - row.last_ms < _CURRENT_MS)
        | LATER_PAGE * (visit.size - visit.start > 1)
    )
    return int(1 + CIRCUMSTANCES * visit.wears[np.uint64(article)] + circumstances)


@inline
def wear_in(situation: int) -> int:
    return (situation - 1) // CIRCUMSTANCES


@inline
def circumstances_in(situation: int) -> int:
    return (situation - 1) % CIRCUMSTANCES
