"""Fetches what the next few views will need. Each look-up waits on memory several times, so it goes in stages."""

from nextread.engine.sites import key_on_site
from nextread.engine.state import State
from nextread.kernels.jit import inner
from nextread.kernels.pools import find_key, likely_slot, prefetch_key
from nextread.kernels.simd import prefetch
from nextread.kernels.structs import Records

FURTHEST = 4


@inner
def prefetch_rows(state: State, views: Records, outcomes: Records, row: int) -> None:
    """There must be `FURTHEST` rows after `row`."""
    sites = state.sites
    readers = state.readers
    event_ids = state.dedup.index

    ahead = row + FURTHEST  # the buckets of the hash tables, and the article
    site = outcomes[ahead].site
    prefetch_key(readers.index, key_on_site(sites, site, views[ahead].reader_key))
    prefetch_key(event_ids, key_on_site(sites, site, views[ahead].event))
    prefetch(state.articles.rows, outcomes[ahead].article, 128)

    ahead = row + 2  # the slots that those buckets name
    site = outcomes[ahead].site
    prefetch(readers.rows, likely_slot(readers.index, key_on_site(sites, site, views[ahead].reader_key)), 128)
    likely_slot(event_ids, key_on_site(sites, site, views[ahead].event))

    ahead = row + 1  # the reader's trail and last lists
    reader = readers.rows[find_key(readers.index, key_on_site(sites, outcomes[ahead].site, views[ahead].reader_key))]
    prefetch(state.arena.ints, reader.trail, 4 * reader.size)
    prefetch(readers.lists, reader.lists, 128)
