"""Each row's top-k: its highest counts, kept in order as counts rise and fall, so that no list searches a long row."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nextread.kernels.jit import inline, inline_view, inner, kernel
from nextread.kernels.pools import allocate
from nextread.kernels.simd import lowest_bit, mask_equal, move_items, prefetch
from nextread.kernels.structs import Records
from nextread.store.articles import id_precedes
from nextread.store.cells import (
    BUCKET,
    CAPACITY,
    OWNER,
    PAIRS,
    PARTIAL,
    SIZE,
    TARGET,
    TARGETS,
    Cells,
    drop_top_k,
    remove_cell,
    top_k_capacity,
)


class Entry(Protocol):
    """One article of a top-k, as a kernel sees it."""

    article: int
    count: int


@inline_view
def top_k(cells: Cells, row: int, lane: int) -> Sequence[Entry]:
    """Return the row's `cells.depth` highest counts, highest first and ties by id. Valid until a count changes."""
    first, end = _top_k_bounds(cells, row, lane)
    return cells.entries[first:end]  # type: ignore[return-value]


def read_top_k(cells: Cells, row: int, lane: int) -> Records:
    """`top_k` for Python: an array with the fields `article` and `count`."""
    first, end = _bounds_for_python(cells, row, lane)
    return cells.entries[first:end]


@inline
def _outranks(cells: Cells, target: int, count: int, at: int) -> bool:
    other = cells.arena.ints[np.uint64(at)]
    other_count = cells.arena.ints[np.uint64(at + 1)]
    return bool(count > other_count or (count == other_count and id_precedes(cells.articles, target, other)))


@inner
def _place_of(cells: Cells, block: int, low: int, end: int, target: int, count: int) -> int:
    """Return the first place in [low, end) whose entry `target` would outrank with `count`, or else `end`."""
    while low < end:
        middle = (low + end) >> 1
        if _outranks(cells, target, count, block + PAIRS + 2 * middle):
            end = middle
        else:
            low = middle + 1
    return low


@inline
def _move_entry(cells: Cells, block: int, old: int, new: int, target: int, count: int) -> None:
    """Write an entry at the place `new`, and shift those from there to its `old` place towards that."""
    first = block + PAIRS
    low = first + 2 * min(old, new)
    up = new < old
    move_items(cells.arena.ints, low + 2 * up, low + 2 * (not up), 2 * abs(new - old))
    cells.arena.ints[np.uint64(first + 2 * new)], cells.arena.ints[np.uint64(first + 2 * new + 1)] = target, count


@inline
def _find_entry(cells: Cells, block: int, target: int) -> int:
    """Return the target's place, or the number of entries if it is none of them."""
    size = int(cells.arena.ints[block + SIZE])
    for place in range(0, size, BUCKET):
        found = mask_equal(cells.arena.ints, block + PAIRS + 2 * place, target) & TARGETS
        if found:
            return min(place + int(lowest_bit(found)) // 2, size)
    return size


@inner
def _promote(cells: Cells, block: int, target: int, before: int, count: int) -> None:
    """Move `target` up in the top-k, or into it, now that its count has risen from `before`."""
    ints = cells.arena.ints
    first = block + PAIRS
    size = cells.arena.ints[block + SIZE]
    full = size == ints[block + CAPACITY]
    if (full or ints[block + PARTIAL]) and not _outranks(cells, target, count, first + 2 * size - 2):
        ints[block + PARTIAL] = True
        return
    place = _find_entry(cells, block, target) if before else size
    if place == size:
        place -= full
        ints[block + SIZE] += not full
        ints[block + PARTIAL] |= full
    if place and _outranks(cells, target, count, first + 2 * place - 2):
        _move_entry(cells, block, place, _place_of(cells, block, 0, place - 1, target, count), target, count)
    else:
        ints[first + 2 * place], ints[first + 2 * place + 1] = target, count


@inner
def _demote(cells: Cells, row: int, lane: int, target: int, count: int) -> None:
    """Move `target` down in the top-k, or out of it: below the last, others of the row may outrank it."""
    block = cells.top_k_blocks[row, lane]
    ints = cells.arena.ints
    place = _find_entry(cells, block, target)
    size = ints[block + SIZE]
    partial = ints[block + PARTIAL]
    if place < size:
        new = _place_of(cells, block, place + 1, size, target, count) - 1 if count else size - 1
        _move_entry(cells, block, place, new, target, count)
        if not count or (partial and new == size - 1):
            ints[block + SIZE] -= 1
            if partial and size <= cells.depth:
                drop_top_k(cells, row, lane)


@inner
def _top_k_bounds(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    """Return where the row's top-k starts and ends in `cells.entries`.

    It is exact. Once asked for, it follows every count; the row is searched again only when too many have fallen.
    """
    block = cells.top_k_blocks[row, lane]
    header = cells.rows[row]
    ints = cells.arena.ints
    if not block and cells.totals[row, lane]:
        capacity = top_k_capacity(cells, row)
        block = allocate(cells.arena, PAIRS + 2 * capacity)
        cells.top_k_blocks[row, lane] = block
        ints[block + CAPACITY] = capacity
        ints[block + SIZE] = 0
        ints[block + PARTIAL] = False
        for at in range(header.entries, header.entries + 2 * header.places, 2):
            prefetch(cells.counts, ints[min(at + 64, header.entries + 2 * header.places - 2) + 1], 1)
            count = cells.counts[ints[at + 1], lane]
            if count:
                _promote(cells, block, ints[at], 0, count)
    first = (block + PAIRS) >> 1
    return first, first + min(ints[block + SIZE], cells.depth)


@inline
def raise_count(cells: Cells, cell: int, row: int, lane: int, amount: int) -> None:
    before = cells.counts[cell, lane]
    cells.counts[cell, lane] = before + amount
    cells.totals[row, lane] += amount
    if lane < cells.ranked and cells.top_k_blocks[row, lane]:
        _promote(cells, cells.top_k_blocks[row, lane], cells.counts[cell, TARGET], before, before + amount)


@inline
def lower_count(cells: Cells, cell: int, lane: int, amount: int) -> None:
    row = cells.counts[cell, OWNER]
    before = cells.counts[cell, lane]
    ints = cells.arena.ints
    cells.counts[cell, lane] = before - amount
    cells.totals[row, lane] -= amount
    block = cells.top_k_blocks[row, lane] if lane < cells.ranked else 0
    if block and before >= ints[block + PAIRS + 2 * ints[block + SIZE] - 1]:
        _demote(cells, row, lane, cells.counts[cell, TARGET], before - amount)
    if before == amount:
        for other in range(cells.lanes - 1, -1, -1):
            if cells.counts[cell, other]:
                return
        remove_cell(cells, cell)


@kernel
def _bounds_for_python(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    return _top_k_bounds(cells, row, lane)
