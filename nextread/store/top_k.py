"""Raising and lowering counts, while each row's strongest stay in order, so that no list has to search a long row."""

import numpy as np

from nextread.kernels.jit import inline, inner, kernel
from nextread.kernels.pools import allocate
from nextread.kernels.simd import lanes_equal, lowest_bit, move_items, prefetch
from nextread.kernels.structs import Ints2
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
    drop_leaders,
    leaders_kept,
    remove_cell,
)


@inline
def _outranks(cells: Cells, target: int, count: int, at: int) -> bool:
    other, other_count = cells.arena.ints[np.uint64(at)], cells.arena.ints[np.uint64(at + 1)]
    return bool(count > other_count or (count == other_count and id_precedes(cells.articles, target, other)))


@inner
def _place_of(cells: Cells, leaders: int, low: int, end: int, target: int, count: int) -> int:
    """Return the first place in [low, end) whose leader `target` would outrank with `count`, or else `end`."""
    while low < end:
        middle = (low + end) >> 1
        if _outranks(cells, target, count, leaders + PAIRS + 2 * middle):
            end = middle
        else:
            low = middle + 1
    return low


@inline
def _move_leader(cells: Cells, leaders: int, old: int, new: int, target: int, count: int) -> None:
    """Write a leader at the place `new`, and shift those from there to its `old` place towards that."""
    first = leaders + PAIRS
    low, up = first + 2 * min(old, new), new < old
    move_items(cells.arena.ints, low + 2 * up, low + 2 * (not up), 2 * abs(new - old))
    cells.arena.ints[np.uint64(first + 2 * new)], cells.arena.ints[np.uint64(first + 2 * new + 1)] = target, count


@inline
def _find_leader(cells: Cells, leaders: int, target: int) -> int:
    """Return the target's place, or the number of leaders if it is none of them."""
    size = int(cells.arena.ints[leaders + SIZE])
    for place in range(0, size, BUCKET):
        found = lanes_equal(cells.arena.ints, leaders + PAIRS + 2 * place, target) & TARGETS
        if found:
            return min(place + int(lowest_bit(found)) // 2, size)
    return size


@inner
def _promote(cells: Cells, leaders: int, target: int, before: int, count: int) -> None:
    """Move `target` up among the leaders, or into them, now that its count has risen from `before`."""
    ints, first, size = cells.arena.ints, leaders + PAIRS, cells.arena.ints[leaders + SIZE]
    full = size == ints[leaders + CAPACITY]
    if (full or ints[leaders + PARTIAL]) and not _outranks(cells, target, count, first + 2 * size - 2):
        ints[leaders + PARTIAL] = True
        return
    place = _find_leader(cells, leaders, target) if before else size
    if place == size:
        place -= full
        ints[leaders + SIZE] += not full
        ints[leaders + PARTIAL] |= full
    if place and _outranks(cells, target, count, first + 2 * place - 2):
        _move_leader(cells, leaders, place, _place_of(cells, leaders, 0, place - 1, target, count), target, count)
    else:
        ints[first + 2 * place], ints[first + 2 * place + 1] = target, count


@inner
def _demote(cells: Cells, row: int, lane: int, target: int, count: int) -> None:
    """Move `target` down among the leaders, or out of them: below the last, others of the row may outrank it."""
    leaders, ints = cells.leaders[row, lane], cells.arena.ints
    place, size, partial = _find_leader(cells, leaders, target), ints[leaders + SIZE], ints[leaders + PARTIAL]
    if place < size:
        new = _place_of(cells, leaders, place + 1, size, target, count) - 1 if count else size - 1
        _move_leader(cells, leaders, place, new, target, count)
        if not count or (partial and new == size - 1):
            ints[leaders + SIZE] -= 1
            if partial and size <= cells.depth:
                drop_leaders(cells, row, lane)


@inner
def leaders_of(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    """Return the arena offsets between which the row's strongest (target, count) pairs lie, ties in order of id.

    They are exact. Once asked for, they follow every count; the row is searched again only when too many have fallen.
    """
    leaders, header, ints = cells.leaders[row, lane], cells.rows[row], cells.arena.ints
    if not leaders and cells.totals[row, lane]:
        capacity = leaders_kept(cells, row)
        leaders = allocate(cells.arena, PAIRS + 2 * capacity)
        cells.leaders[row, lane], ints[leaders + CAPACITY] = leaders, capacity
        ints[leaders + SIZE] = ints[leaders + PARTIAL] = 0
        for at in range(header.entries, header.entries + 2 * header.places, 2):
            prefetch(cells.counts, ints[min(at + 64, header.entries + 2 * header.places - 2) + 1], 1)
            count = cells.counts[ints[at + 1], lane]
            if count:
                _promote(cells, leaders, ints[at], 0, count)
    return leaders + PAIRS, leaders + PAIRS + 2 * min(ints[leaders + SIZE], cells.depth)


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
    if leaders and before >= ints[leaders + PAIRS + 2 * ints[leaders + SIZE] - 1]:
        _demote(cells, row, lane, cells.counts[cell, TARGET], before - amount)
    if before == amount:
        for other in range(cells.lanes - 1, -1, -1):
            if cells.counts[cell, other]:
                return
        remove_cell(cells, cell)


@kernel
def _leaders(cells: Cells, row: int, lane: int) -> tuple[int, int]:
    return leaders_of(cells, row, lane)


def leading_pairs(cells: Cells, row: int, lane: int) -> Ints2:
    """`leaders_of` for Python: a row for each (target, count)."""
    first, end = _leaders(cells, row, lane)
    return cells.arena.ints[first:end].reshape(-1, 2)
