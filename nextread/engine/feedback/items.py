"""The numbers of the articles in a batch's `shown` events."""

from collections.abc import Callable

import numpy as np

from nextread.engine.id_cache import IdCache, cached_number, hash_site
from nextread.engine.state import State
from nextread.events.kinds import Kind
from nextread.events.texts import span
from nextread.events.views import ITEM_MARK, Views
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Bytes, Longs, Records

_MARK = ord(ITEM_MARK)


def number_items(state: State, cache: IdCache, find: Callable[[int, str], int], views: Views, sites: Records) -> None:
    """Fill in `state.shown_items`. An article that `find` does not know gets no number, so a forgery takes no room."""
    kinds = views.rows["kind"]
    if Kind.SHOWN in kinds.tobytes():  # on a small batch, far quicker than a comparison
        rows = (kinds == Kind.SHOWN.value).nonzero()[0]
        missed = np.zeros(len(rows), np.bool_)
        _look_up(state, cache, views.rows, *views.texts.items, rows, missed)
        for row in rows[missed].tolist():
            numbers = [find(sites.item(row), article) for article in views.shown_items(row)]
            start = state.shown_starts[row]
            state.shown_items[start : start + len(numbers)] = numbers


@kernel
def _look_up(
    state: State, cache: IdCache, views: Records, data: Bytes, ends: Longs, rows: Longs, missed: Records
) -> None:
    """Take the numbers that the cache has, and mark the rows with an item that it lacks."""
    count = 0
    for index, row in enumerate(rows):
        state.shown_starts[row] = count
        site = hash_site(cache, data, ends, views[row].site)
        start, end = span(data, ends, views[row].items)
        for at in range(start, end + (end > start)):
            if at == end or data[np.uint64(at)] == _MARK:
                state.shown_items[count] = cached_number(cache, site, data, start, at)
                missed[index] |= not state.shown_items[count]
                count += 1
                start = at + 1
        state.shown_starts[row + 1] = count
