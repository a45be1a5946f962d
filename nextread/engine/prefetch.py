"""Fetches what the next few views will need. Each look-up waits on memory several times, so it goes in stages."""

from nextread.engine.state import State
from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.pools import find_key, likely_slot, prefetch_key
from nextread.kernels.simd import prefetch
from nextread.kernels.structs import Records

FURTHEST = 4


@inline
def _keys(state: State, views: Records, outcomes: Records, row: int) -> tuple[int, int]:
    site_key = state.sites.rows[outcomes[row].site].key
    return mix(views[row].reader_key, site_key), mix(views[row].event, site_key)


@inner
def fetch_ahead(state: State, views: Records, outcomes: Records, row: int) -> None:
    """There must be `FURTHEST` rows after `row`."""
    readers, repeats = state.readers, state.repeats.index
    reader, event = _keys(state, views, outcomes, row + FURTHEST)
    prefetch_key(readers.index, reader)
    prefetch_key(repeats, event)
    prefetch(state.articles.rows, outcomes[row + FURTHEST].article, 128)
    reader, event = _keys(state, views, outcomes, row + 2)
    prefetch(readers.rows, likely_slot(readers.index, reader), 128)
    likely_slot(repeats, event)
    known = readers.rows[find_key(readers.index, _keys(state, views, outcomes, row + 1)[0])]
    prefetch(state.arena.ints, known.trail, 4 * known.size)
    prefetch(readers.lists, known.lists, 128)
