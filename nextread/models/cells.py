"""A sparse matrix of counts. Each row is a hash table from a target to a cell, and a cell holds one count a lane.

Keeping a row's entries together lets a model scan a short row, or probe a long one, without leaving the cache.
"""

from typing import Annotated

import numpy as np

from nextread.models.articles import Articles, id_precedes
from nextread.models.jit import inline, inner, kernel, reserve
from nextread.models.pools import Arena, Slots, allocate, give_slot, next_slot, release, take_slot
from nextread.models.simd import lanes_equal, lowest_bit, move_items, prefetch
from nextread.models.structs import Ints, Ints2, Layout, Longs2, Records, Struct

_ROW = np.dtype([("entries", "i8"), ("places", "i4"), ("size", "i4")])  # a block of (target, cell) pairs; 0 is empty
_BUCKET, _TARGETS = 8, 0x5555  # the places that are probed at once, and which of their integers are targets
OWNER, TARGET = -2, -1  # the last two columns of a cell
# A block of leaders: how many, room for how many, whether the row has others, then (target, count) pairs in order.
_SIZE, _CAPACITY, _PARTIAL, _PAIRS = 0, 1, 2, 4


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
    return (target * 0x9E3779B1 >> 17) & mask & -_BUCKET


@inline
def _probe(cells: Cells, entries: int, mask: int, target: int) -> int:
    """Return the offset of `target`'s entry, or of the empty one where it would go."""
    ints, place = cells.arena.ints, _home(target, mask)
    while True:  # nearly always once, so no branch depends on what is found
        at = entries + 2 * place
        found = (lanes_equal(ints, at, target) | lanes_equal(ints, at, 0)) & _TARGETS
        if found:
            return int(at + lowest_bit(found))
        place = (place + _BUCKET) & mask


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
    if cells.rows[row].places <= _BUCKET * len(targets) // 2:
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
def _capacity(cells: Cells, row: int) -> int:
    """How many leaders the row keeps."""
    return int(min(2 * cells.depth, cells.rows[row].places - 2))


@inner
def _drop_leaders(cells: Cells, row: int, lane: int) -> None:
    leaders = cells.leaders[row, lane]
    if leaders:
        release(cells.arena, leaders, _PAIRS + 2 * cells.arena.ints[leaders + _CAPACITY])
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
        if leaders and (not places or ints[leaders + _CAPACITY] != _capacity(cells, row)):
            _drop_leaders(cells, row, lane)


@inner
def make_cell(cells: Cells, row: int, target: int) -> int:
    """Return the pair's cell, new if need be. The caller makes sure that one is left."""
    cell = find_cell(cells, row, target)
    if not cell:
        header = cells.rows[row]
        header.size += 1
        if 2 * header.size > header.places:
            _rehash(cells, row, max(2 * header.places, _BUCKET))
        cell, at = take_slot(cells.slots), _probe(cells, header.entries, header.places - 1, target)
        cells.arena.ints[at], cells.arena.ints[at + 1] = target, cell
        cells.counts[cell, OWNER], cells.counts[cell, TARGET] = row, target
        if len(cells.direct):
            cells.direct[target] = cell
        prefetch(cells.counts, next_slot(cells.slots), 1)
    return cell


@inner
def _remove_cell(cells: Cells, cell: int) -> None:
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


@inline
def _outranks(cells: Cells, target: int, count: int, at: int) -> bool:
    other, other_count = cells.arena.ints[np.uint64(at)], cells.arena.ints[np.uint64(at + 1)]
    return bool(count > other_count or (count == other_count and id_precedes(cells.articles, target, other)))


@inner
def _place_of(cells: Cells, leaders: int, low: int, end: int, target: int, count: int) -> int:
    """Return the first place in [low, end) whose leader `target` would outrank with `count`, or else `end`."""
    while low < end:
        middle = (low + end) >> 1
        if _outranks(cells, target, count, leaders + _PAIRS + 2 * middle):
            end = middle
        else:
            low = middle + 1
    return low


@inline
def _move_leader(cells: Cells, leaders: int, old: int, new: int, target: int, count: int) -> None:
    """Write a leader at the place `new`, and shift those from there to its `old` place towards that."""
    first = leaders + _PAIRS
    low, up = first + 2 * min(old, new), new < old
    move_items(cells.arena.ints, low + 2 * up, low + 2 * (not up), 2 * abs(new - old))
    cells.arena.ints[np.uint64(first + 2 * new)], cells.arena.ints[np.uint64(first + 2 * new + 1)] = target, count


@inline
def _find_leader(cells: Cells, leaders: int, target: int) -> int:
    """Return the target's place, or the number of leaders if it is none of them."""
    size = int(cells.arena.ints[leaders + _SIZE])
    for place in range(0, size, _BUCKET):
        found = lanes_equal(cells.arena.ints, leaders + _PAIRS + 2 * place, target) & _TARGETS
        if found:
            return min(place + int(lowest_bit(found)) // 2, size)
    return size


@inner
def _promote(cells: Cells, leaders: int, target: int, before: int, count: int) -> None:
    """Move `target` up among the leaders, or into them, now that its count has risen from `before`."""
    ints, first, size = cells.arena.ints, leaders + _PAIRS, cells.arena.ints[leaders + _SIZE]
    full = size == ints[leaders + _CAPACITY]
    if (full or ints[leaders + _PARTIAL]) and not _outranks(cells, target, count, first + 2 * size - 2):
        ints[leaders + _PARTIAL] = True
        return
    place = _find_leader(cells, leaders, target) if before else size
    if place == size:
        place -= full
        ints[leaders + _SIZE] += not full
        ints[leaders + _PARTIAL] |= full
    if place and _outranks(cells, target, count, first + 2 * place - 2):
        _move_leader(cells, leaders, place, _place_of(cells, leaders, 0, place - 1, target, count), target, count)
    else:
        ints[first + 2 * place], ints[first + 2 * place + 1] = target, count


@inner
def _demote(cells: Cells, row: int, lane: int, target: int, count: int) -> None:
    """Move `target` down among the leaders, or out of them: below the last, others of the row may outrank it."""
    leaders, ints = cells.leaders[row, lane], cells.arena.ints
    place, size, partial = _find_leader(cells, leaders, target), ints[leaders + _SIZE], ints[leaders + _PARTIAL]
    if place < size:
        new = _place_of(cells, leaders, place + 1, size, target, count) - 1 if count else size - 1
        _move_leader(cells, leaders, place, new, target, count)
        if not count or (partial and new == size - 1):
            ints[leaders + _SIZE] -= 1
            if partial and size <= cells.depth:
                _drop_leaders(cells, row, lane)


@inner
def leaders_of(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    """Return the arena offsets between which the row's strongest (target, count) pairs lie, ties in order of id.

    They are exact. Once asked for, they follow every count; the row is searched again only when too many have fallen.
    """
    leaders, header, ints = cells.leaders[row, lane], cells.rows[row], cells.arena.ints
    if not leaders and cells.totals[row, lane]:
        capacity = _capacity(cells, row)
        leaders = allocate(cells.arena, _PAIRS + 2 * capacity)
        cells.leaders[row, lane], ints[leaders + _CAPACITY] = leaders, capacity
        ints[leaders + _SIZE] = ints[leaders + _PARTIAL] = 0
        for at in range(header.entries, header.entries + 2 * header.places, 2):
            prefetch(cells.counts, ints[min(at + 64, header.entries + 2 * header.places - 2) + 1], 1)
            count = cells.counts[ints[at + 1], lane]
            if count:
                _promote(cells, leaders, ints[at], 0, count)
    return leaders + _PAIRS, leaders + _PAIRS + 2 * min(ints[leaders + _SIZE], cells.depth)


@inline
def raise_count(cells: Cells, cell: int, row: int, lane: int, amount: int) -> None:
    before = cells.counts[cell, lane]
    cells.counts[cell, lane] = before + amount
    cells.totals[row, lane] += amount
    if lane < cells.ranked and cells.leaders[row, lane]:
        _promote(cells, cells.leaders[row, lane], cells.counts[cell, TARGET], before, before + amount)


@inline
def lower_count(cells: Cells, cell: int, lane: int, amount: int) -> None:
    row, before, ints = cells.counts[cell, OWNER], cells.counts[cell, lane], cells.arena.ints
    cells.counts[cell, lane] = before - amount
    cells.totals[row, lane] -= amount
    leaders = cells.leaders[row, lane] if lane < cells.ranked else 0
    if leaders and before >= ints[leaders + _PAIRS + 2 * ints[leaders + _SIZE] - 1]:
        _demote(cells, row, lane, cells.counts[cell, TARGET], before - amount)
    if before == amount:
        for other in range(cells.lanes - 1, -1, -1):
            if cells.counts[cell, other]:
                return
        _remove_cell(cells, cell)


@kernel
def _leaders(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    return leaders_of(cells, row, lane)


def leading_pairs(cells: Cells, row: int, lane: int) -> Ints2:
    """`leaders_of` for Python: a row for each (target, count)."""
    first, end = _leaders(cells, row, lane)
    return cells.arena.ints[first:end].reshape(-1, 2)
