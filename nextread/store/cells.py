"""A sparse matrix of counts. Each row is a hash table from a target to a cell, and a cell holds one count a lane.

Keeping a row's entries together lets a model scan a short row, or probe a long one, without leaving the cache.
"""

from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, inline_view, inner, reserve
from nextread.kernels.pools import Arena, Slots, allocate, give_slot, next_slot, release, take_slot
from nextread.kernels.simd import lowest_bit, mask_equal, prefetch
from nextread.kernels.structs import Ints, Ints2, Layout, Longs2, Records, Struct
from nextread.store.articles import Articles

_ROW = np.dtype([("entries", "i8"), ("places", "i4"), ("size", "i4")])  # a block of (target, cell) pairs; 0 is empty
BUCKET = 8  # the places that are probed at once
TARGETS = 0x5555  # a bit for each of their integers that is a target
OWNER, TARGET = -2, -1  # the last two columns of a cell
# A top-k block starts with its size, its capacity, and whether the row has others. Its entries follow, in order.
SIZE, CAPACITY, PARTIAL, PAIRS = 0, 1, 2, 4
_ENTRY = np.dtype([("article", "i4"), ("count", "i4")])
_PLACE = np.dtype([("article", "i4"), ("cell", "i4")])


class Cells(Struct):
    """The counts of one table, by row, target article and lane. A lane is one relation over one window."""

    arena: Arena
    articles: Articles
    entries: Annotated[Records, Layout(_ENTRY)]  # the arena, read as the entries of top-k blocks
    places: Annotated[Records, Layout(_PLACE)]  # the arena, read as the places of rows
    slots: Slots
    rows: Annotated[Records, Layout(_ROW)]
    direct: Ints  # [target] its cell, where a target has only one row; else empty
    counts: Ints2  # [cell, lane]; cell 0 stays zero and stands for every absent pair
    totals: Longs2  # [row, lane]
    top_k_blocks: Longs2  # [row, lane] a block laid out as above; 0 if not made
    lanes: int
    ranked: int  # lanes below this one can have a top-k
    depth: int  # the k of its top-k; a row keeps twice as many, so that some can fall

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
        self.arena = arena
        self.articles = articles
        self.slots = Slots(cells)
        self.rows = reserve(rows, _ROW)
        self.direct = reserve(len(articles.rows) * direct, np.int32)
        self.counts = reserve((cells + 1, width), np.int32)
        self.totals = reserve((rows, 1 << (lanes - 1).bit_length()), np.int64)
        self.top_k_blocks = reserve((rows, ranked), np.int64)
        self.entries = arena.ints.view(_ENTRY)
        self.places = arena.ints.view(_PLACE)
        self.lanes = lanes
        self.ranked = ranked
        self.depth = depth


@inline
def _home(target: int, mask: int) -> int:
    """A search starts at the first place of a bucket, so the entries of each lie at its front."""
    return (target * 0x9E3779B1 >> 17) & mask & -BUCKET


@inline
def _probe(cells: Cells, entries: int, mask: int, target: int) -> int:
    """Return the offset of `target`'s entry, or of the empty one where it would go."""
    ints = cells.arena.ints
    place = _home(target, mask)
    while True:  # nearly always once, so no branch depends on what is found
        at = entries + 2 * place
        found = (mask_equal(ints, at, target) | mask_equal(ints, at, 0)) & TARGETS
        if found:
            return int(at + lowest_bit(found))
        place = (place + BUCKET) & mask


@inline
def direct_cell(cells: Cells, target: int) -> int:
    """`find_cell` for a table whose rows are sites. It keeps the code for probing out of a tight loop."""
    return int(cells.direct[np.uint32(target)])


@inline
def find_cell(cells: Cells, row: int, target: int) -> int:
    """An empty row points at the arena's first integers, which are zero."""
    if len(cells.direct):
        return direct_cell(cells, target)
    header = cells.rows[row]
    return int(cells.arena.ints[np.uint64(_probe(cells, header.entries, max(header.places - 1, 0), target) + 1)])


@inner
def find_cells(cells: Cells, row: int, targets: Ints, found: Ints) -> None:
    """Set `found[i]` to the cell of `targets[i]`, and begin to fetch its counts."""
    if not cells.rows[row].size:
        for at in range(len(targets)):
            found[at] = 0
        return
    entries = cells.rows[row].entries
    mask = cells.rows[row].places - 1
    for at in range(len(targets)):
        cell = cells.arena.ints[np.uint64(_probe(cells, entries, mask, targets[at]) + 1)]
        found[at] = cell
        prefetch(cells.counts, cell, 1)


@inline_view
def places_of(cells: Cells, row: int) -> Records:
    """The row's hash table, as records of `article` and `cell`. Both are 0 in an empty place."""
    first = cells.rows[row]["entries"] // 2
    return cells.places[first : first + cells.rows[row]["places"]]


@inline
def prefetch_direct(cells: Cells, target: int) -> None:
    """Begin to fetch what `find_cell` reads of a table whose rows are sites."""
    prefetch(cells.direct, target, 1)


@inline
def prefetch_row(cells: Cells, row: int) -> None:
    """Look-ups wait on memory three times over: for the row, the bucket and the cell. Each can be fetched ahead."""
    prefetch(cells.rows, row, 1)
    prefetch(cells.totals, row, 1)
    prefetch(cells.top_k_blocks, row, 1)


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
def prefetch_top_k(cells: Cells, row: int, lane: int) -> None:
    if cells.top_k_blocks[row, lane]:
        prefetch(cells.arena.ints, cells.top_k_blocks[row, lane], 8 * min(cells.rows[row].size + 2, 64))


@inline
def prefetch_cell(cells: Cells, row: int, target: int) -> None:
    prefetch(cells.counts, find_cell(cells, row, target), 1)
    for lane in range(cells.ranked):
        prefetch(cells.arena.ints, cells.top_k_blocks[row, lane], 1)


@inline
def count_of(cells: Cells, row: int, target: int, lane: int) -> int:
    return int(cells.counts[find_cell(cells, row, target), lane])


@inline
def top_k_capacity(cells: Cells, row: int) -> int:
    """How many entries the row's top-k block has room for."""
    return int(min(2 * cells.depth, cells.rows[row].places - 2))


@inner
def drop_top_k(cells: Cells, row: int, lane: int) -> None:
    block = cells.top_k_blocks[row, lane]
    if block:
        release(cells.arena, block, PAIRS + 2 * cells.arena.ints[block + CAPACITY])
        cells.top_k_blocks[row, lane] = 0


@inner
def _rehash(cells: Cells, row: int, places: int) -> None:
    header = cells.rows[row]
    ints = cells.arena.ints
    entries = allocate(cells.arena, 2 * places) if places else 0
    for at in range(entries, entries + 2 * places):
        ints[at] = 0
    for old in range(header.entries, header.entries + 2 * header.places, 2):
        if ints[old]:
            at = _probe(cells, entries, places - 1, ints[old])
            ints[at], ints[at + 1] = ints[old], ints[old + 1]
    release(cells.arena, header.entries, 2 * header.places)
    header.entries = entries
    header.places = places
    for lane in range(cells.ranked):
        block = cells.top_k_blocks[row, lane]
        if block and (not places or ints[block + CAPACITY] != top_k_capacity(cells, row)):
            drop_top_k(cells, row, lane)


@inner
def make_cell(cells: Cells, row: int, target: int) -> int:
    """Return the pair's cell, new if need be. The caller makes sure that one is left."""
    cell = find_cell(cells, row, target)
    if not cell:
        header = cells.rows[row]
        header.size += 1
        if 2 * header.size > header.places:
            _rehash(cells, row, max(2 * header.places, BUCKET))
        cell = take_slot(cells.slots)
        at = _probe(cells, header.entries, header.places - 1, target)
        cells.arena.ints[at], cells.arena.ints[at + 1] = target, cell
        cells.counts[cell, OWNER] = row
        cells.counts[cell, TARGET] = target
        if len(cells.direct):
            cells.direct[target] = cell
        prefetch(cells.counts, next_slot(cells.slots), 1)
    return cell


@inner
def remove_cell(cells: Cells, cell: int) -> None:
    row = cells.counts[cell, OWNER]
    ints = cells.arena.ints
    header = cells.rows[row]
    entries = header.entries
    mask = header.places - 1
    hole = (_probe(cells, entries, mask, cells.counts[cell, TARGET]) - entries) // 2
    place = (hole + 1) & mask
    while ints[entries + 2 * place]:  # close the gap, so that no probe stops short
        target = ints[entries + 2 * place]
        if (place - _home(target, mask)) & mask >= (place - hole) & mask:
            ints[entries + 2 * hole], ints[entries + 2 * hole + 1] = target, ints[entries + 2 * place + 1]
            hole = place
        place = (place + 1) & mask
    ints[entries + 2 * hole], ints[entries + 2 * hole + 1] = 0, 0
    header.size -= 1
    if len(cells.direct):
        cells.direct[cells.counts[cell, TARGET]] = 0
    if 8 * header.size < header.places:  # a single bucket goes only when it is empty
        _rehash(cells, row, header.places // 2 if header.size else 0)
    give_slot(cells.slots, cell)
