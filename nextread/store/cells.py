"""A sparse matrix of counts. Each row is a hash table from a target to a cell, and a cell holds one count a lane.

Keeping a row's entries together lets a model scan a short row, or probe a long one, without leaving the cache.
"""

from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.pools import Arena, Slots, allocate, give_slot, next_slot, release, take_slot
from nextread.kernels.simd import lanes_equal, lowest_bit, prefetch
from nextread.kernels.structs import Ints, Ints2, Layout, Longs2, Records, Struct
from nextread.store.articles import Articles

_ROW = np.dtype([("entries", "i8"), ("places", "i4"), ("size", "i4")])  # a block of (target, cell) pairs; 0 is empty
BUCKET, TARGETS = 8, 0x5555  # the places that are probed at once, and which of their integers are targets
OWNER, TARGET = -2, -1  # the last two columns of a cell
# A block of leaders: how many, room for how many, whether the row has others, then (target, count) pairs in order.
SIZE, CAPACITY, PARTIAL, PAIRS = 0, 1, 2, 4


class Cells(Struct):
    arena: Arena
    articles: Articles
    slots: Slots
    rows: Annotated[Records, Layout(_ROW)]
    direct: Ints  # [target] its cell, where a target has only one row; else empty
    counts: Ints2  # [cell, lane]; cell 0 stays zero and stands for every absent pair
    totals: Longs2  # [row, lane]
    leaders: Longs2  # [row, lane] a block laid out as below; 0 if not made
    lanes: int
    ranked: int  # lanes below this one can have leaders
    depth: int  # the most leaders that a row gives out; it keeps twice as many, so that some can fall

    def __init__(
        self,
        arena: Arena,
        articles: Articles,
        *,
        rows: int,
        cells: int,
        lanes: int,
        ranked: int,
        depth: int,
        direct: bool,
    ) -> None:
        width = 1 << (lanes + 1).bit_length()
        self.arena, self.articles, self.slots = arena, articles, Slots(cells)
        self.rows, self.direct = reserve(rows, _ROW), reserve(len(articles.rows) * direct, np.int32)
        self.counts = reserve((cells + 1, width), np.int32)
        self.totals = reserve((rows, 1 << (lanes - 1).bit_length()), np.int64)
        self.leaders = reserve((rows, ranked), np.int64)
        self.lanes, self.ranked, self.depth = lanes, ranked, depth


@inline
def _home(target: int, mask: int) -> int:
    """A search starts at the first place of a bucket, so the entries of each lie at its front."""
    return (target * 0x9E3779B1 >> 17) & mask & -BUCKET


@inline
def _probe(cells: Cells, entries: int, mask: int, target: int) -> int:
    """Return the offset of `target`'s entry, or of the empty one where it would go."""
    ints, place = cells.arena.ints, _home(target, mask)
    while True:  # nearly always once, so no branch depends on what is found
        at = entries + 2 * place
        found = (lanes_equal(ints, at, target) | lanes_equal(ints, at, 0)) & TARGETS
        if found:
            return int(at + lowest_bit(found))
        place = (place + BUCKET) & mask


@inline
def find_cell(cells: Cells, row: int, target: int) -> int:
    """An empty row points at the arena's first integers, which are zero."""
    if len(cells.direct):
        return int(cells.direct[np.uint64(target)])
    header = cells.rows[row]
    return int(cells.arena.ints[np.uint64(_probe(cells, header.entries, max(header.places - 1, 0), target) + 1)])


@inner
def find_cells(cells: Cells, row: int, targets: Ints, found: Ints) -> None:
    """Set `found[i]` to the cell of `targets[i]`, and begin to fetch its counts."""
    entries, mask = cells.rows[row].entries, max(cells.rows[row].places - 1, 0)
    for at in range(len(targets)):
        found[at] = cell = cells.arena.ints[np.uint64(_probe(cells, entries, mask, targets[at]) + 1)]
        prefetch(cells.counts, cell, 1)


@inline
def prefetch_row(cells: Cells, row: int) -> None:
    """Look-ups wait on memory three times over: for the row, the bucket and the cell. Each can be fetched ahead."""
    prefetch(cells.rows, row, 1)
    prefetch(cells.totals, row, 1)
    prefetch(cells.leaders, row, 1)


@inline
def prefetch_bucket(cells: Cells, row: int, target: int) -> None:
    header = cells.rows[row]
    prefetch(cells.arena.ints, header.entries + 2 * _home(target, max(header.places - 1, 0)), 1)


@inner
def prefetch_buckets(cells: Cells, row: int, targets: Ints) -> None:
    if cells.rows[row].places <= BUCKET * len(targets) // 2:
        prefetch(cells.arena.ints, cells.rows[row].entries, 8 * cells.rows[row].places)
    else:
        for target in targets:
            prefetch_bucket(cells, row, target)


@inline
def prefetch_leaders(cells: Cells, row: int, lane: int) -> None:
    if cells.leaders[row, lane]:
        prefetch(cells.arena.ints, cells.leaders[row, lane], 8 * min(cells.rows[row].size + 2, 64))


@inline
def prefetch_cell(cells: Cells, row: int, target: int) -> None:
    prefetch(cells.counts, find_cell(cells, row, target), 1)
    for lane in range(cells.ranked):
        prefetch(cells.arena.ints, cells.leaders[row, lane], 1)


@inline
def count_of(cells: Cells, row: int, target: int, lane: int) -> int:
    return int(cells.counts[find_cell(cells, row, target), lane])


@inline
def leaders_kept(cells: Cells, row: int) -> int:
    """How many leaders the row keeps."""
    return int(min(2 * cells.depth, cells.rows[row].places - 2))


@inner
def drop_leaders(cells: Cells, row: int, lane: int) -> None:
    leaders = cells.leaders[row, lane]
    if leaders:
        release(cells.arena, leaders, PAIRS + 2 * cells.arena.ints[leaders + CAPACITY])
        cells.leaders[row, lane] = 0


@inner
def _rehash(cells: Cells, row: int, places: int) -> None:
    header, ints = cells.rows[row], cells.arena.ints
    entries = allocate(cells.arena, 2 * places) if places else 0
    for at in range(entries, entries + 2 * places):
        ints[at] = 0
    for old in range(header.entries, header.entries + 2 * header.places, 2):
        if ints[old]:
            at = _probe(cells, entries, places - 1, ints[old])
            ints[at], ints[at + 1] = ints[old], ints[old + 1]
    release(cells.arena, header.entries, 2 * header.places)
    header.entries, header.places = entries, places
    for lane in range(cells.ranked):
        leaders = cells.leaders[row, lane]
        if leaders and (not places or ints[leaders + CAPACITY] != leaders_kept(cells, row)):
            drop_leaders(cells, row, lane)


@inner
def make_cell(cells: Cells, row: int, target: int) -> int:
    """Return the pair's cell, new if need be. The caller makes sure that one is left."""
    cell = find_cell(cells, row, target)
    if not cell:
        header = cells.rows[row]
        header.size += 1
        if 2 * header.size > header.places:
            _rehash(cells, row, max(2 * header.places, BUCKET))
        cell, at = take_slot(cells.slots), _probe(cells, header.entries, header.places - 1, target)
        cells.arena.ints[at], cells.arena.ints[at + 1] = target, cell
        cells.counts[cell, OWNER], cells.counts[cell, TARGET] = row, target
        if len(cells.direct):
            cells.direct[target] = cell
        prefetch(cells.counts, next_slot(cells.slots), 1)
    return cell


@inner
def remove_cell(cells: Cells, cell: int) -> None:
    row, ints = cells.counts[cell, OWNER], cells.arena.ints
    header = cells.rows[row]
    entries, mask = header.entries, header.places - 1
    hole = (_probe(cells, entries, mask, cells.counts[cell, TARGET]) - entries) // 2
    place = (hole + 1) & mask
    while ints[entries + 2 * place]:  # close the gap, so that no probe stops short
        target = ints[entries + 2 * place]
        if (place - _home(target, mask)) & mask >= (place - hole) & mask:
            ints[entries + 2 * hole], ints[entries + 2 * hole + 1] = target, ints[entries + 2 * place + 1]
            hole = place
        place = (place + 1) & mask
    ints[entries + 2 * hole] = ints[entries + 2 * hole + 1] = 0
    header.size -= 1
    if len(cells.direct):
        cells.direct[cells.counts[cell, TARGET]] = 0
    if 8 * header.size < header.places:  # a single bucket goes only when it is empty
        _rehash(cells, row, header.places // 2 if header.size else 0)
    give_slot(cells.slots, cell)
