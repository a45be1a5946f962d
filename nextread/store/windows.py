"""Sliding windows over a table of counts. Each lane logs what it counted in slices, and takes it back as they age.

Slices are aligned to the epoch. A window of length w holds 32 of them, each w / 31.5 long, of which the newest is
still filling. So it is w long on average, and its old edge is never more than w / 63 from where it should be.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from nextread.durations import Duration
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import release, resize, slots_left
from nextread.kernels.simd import prefetch
from nextread.kernels.structs import Ints, Layout, Longs, Record, Records, Struct
from nextread.store.cells import OWNER, Cells, make_cell, prefetch_row
from nextread.store.top_k import lower_count, raise_count

SLICES = 32
_COMPACT_FROM = 4096  # entries; a smaller slice is not worth merging
_ENTRIES_A_CELL = 8  # the log's cap, against the table's


class Relation(IntEnum):
    """What a lane counts, as row -> target."""

    VIEWS = 0  # site -> article
    FOLLOWS = 1  # site -> article, as a later view of a session
    SESSIONS = 2  # site -> article, once for each session that holds it
    INTRA = 3  # article -> the next of its session
    NEARBY = 4  # article <-> one within eight views in its session
    COVISIT = 5  # article <-> any other of its session
    COREAD = 6  # article <-> any other of its reader's last 24
    INTER = 7  # article -> one in its reader's next session
    CONTEXT = 8  # site and region, or the last article's category -> the session's next article
    PATH = 9  # article with its view's referrer, or with the article before -> the session's next


class Lane(NamedTuple):
    """One relation counted over one window. It is a column of a table's counts."""

    relation: Relation
    window_ms: int
    enough: int = 0
    """If set, the lane is for thin traffic. It keeps the slices that make this many counts, and none if busy.

    What is older than the window stays in the oldest slice, for as long as the others hold too few.
    """

    def __str__(self) -> str:
        return f"{self.relation.name.lower()} over {Duration(self.window_ms)}"


_LANE = np.dtype([("relation", "i8"), ("slice_ms", "i8"), ("enough", "i8")])
_HEAD = np.dtype([("number", "i8"), ("start_ms", "i8"), ("place", "i8")])  # the newest slice
_SLICE = np.dtype([("entries", "i8"), ("size", "i4"), ("capacity", "i4")])  # a block of (cell, amount) pairs


class Table(Struct):
    """Lanes that share their cells, so that one look-up finds a pair's count in all of them."""

    cells: Cells
    lanes: Annotated[Records, Layout(_LANE)]
    heads: Annotated[Records, Layout(_HEAD, 2)]  # [site, lane]
    slices: Annotated[Records, Layout(_SLICE, 3)]  # [site, lane, number % SLICES]
    due_ms: Longs  # [site] when a lane next moves on
    busy: Longs  # [site] whether its lanes for thin traffic are off
    merged_at: Ints  # [cell] scratch, zero between uses
    relations: int  # a bit for each that a lane counts
    logged: int
    evicted: int

    def __init__(self, cells: Cells, lanes: tuple[Lane, ...], *, sites: int) -> None:
        self.cells = cells
        self.layout = lanes
        self.lanes = np.array(
            [(lane.relation, 2 * lane.window_ms // (2 * SLICES - 1), lane.enough) for lane in lanes], _LANE
        )
        self.heads = reserve((sites + 1, len(lanes)), _HEAD)
        self.slices = reserve((sites + 1, len(lanes), SLICES), _SLICE)
        self.due_ms, self.busy = np.zeros((2, sites + 1), np.int64)
        self.merged_at = reserve(len(cells.counts), np.int32)
        self.relations = sum({1 << lane.relation for lane in lanes})

    def oldest_ms(self, sites: Longs) -> Longs:
        """Return, for each site, when the oldest slice that holds anything began, or 0 if it has no start."""
        heads = self.heads[sites]
        sizes = self.slices["size"][sites]
        ages = (heads["place"][..., None] - np.arange(SLICES)) % SLICES * (sizes > 0)
        oldest_ms: Longs = (heads["start_ms"] - ages.max(axis=2) * self.lanes["slice_ms"]).min(axis=1)
        oldest_ms[((ages.max(axis=2) == SLICES - 1) & (self.lanes["enough"] > 0)).any(axis=1)] = 0
        return oldest_ms


@inner
def _compact(table: Table, log: Record) -> None:
    """Merge the entries of each cell, so that a slice grows with its distinct pairs and not with the traffic."""
    ints = table.cells.arena.ints
    merged_at = table.merged_at
    size = 0
    entries = log.entries
    for at in range(entries, entries + 2 * log.size, 2):
        cell = ints[at]
        amount = ints[at + 1]
        if merged_at[cell]:
            ints[entries + 2 * merged_at[cell] - 1] += amount
        else:
            ints[entries + 2 * size], ints[entries + 2 * size + 1] = cell, amount
            size += 1
            merged_at[cell] = size
    for at in range(entries, entries + 2 * size, 2):
        merged_at[ints[at]] = 0
    table.logged -= log.size - size
    log.size = size


@inner
def _refit(table: Table, log: Record, spare: int) -> None:
    """Compact a slice, and give it a block with room for `spare` times its entries."""
    if log.size >= _COMPACT_FROM:
        _compact(table, log)
    capacity = 2
    while capacity < spare * log.size:
        capacity *= 2
    log.entries = resize(table.cells.arena, log.entries, 2 * log.capacity, 2 * capacity)
    log.capacity = capacity


@inline
def _empty(table: Table, log: Record) -> None:
    release(table.cells.arena, log.entries, 2 * log.capacity)
    table.logged -= log.size
    log.entries = 0
    log.size = 0
    log.capacity = 0


@inner
def _expire(table: Table, lane: int, log: Record) -> None:
    ints = table.cells.arena.ints
    cells = table.cells
    end = log.entries + 2 * log.size
    for at in range(log.entries, end, 2):
        prefetch(cells.counts, ints[min(at + 32, end - 2)], 1)
        prefetch_row(cells, cells.counts[ints[min(at + 16, end - 2)], OWNER])
        if lane < cells.ranked:
            prefetch(ints, cells.top_k_blocks[cells.counts[ints[min(at + 8, end - 2)], OWNER], lane], 1)
        lower_count(cells, ints[at], lane, ints[at + 1])
    _empty(table, log)


@inner
def _carry_over(table: Table, log: Record, later: Record) -> None:
    """Move a slice's entries to a later one."""
    ints = table.cells.arena.ints
    for at in range(log.entries, log.entries + 2 * log.size, 2):
        _log(table, later, ints[at], ints[at + 1])
    _empty(table, log)


@inner
def _keep_enough(table: Table, site: int, lane: int) -> None:
    ints = table.cells.arena.ints
    held = 0
    for age in range(SLICES):
        log = table.slices[site, lane, (table.heads[site, lane].place - age) % SLICES]
        if held >= table.lanes[lane].enough or table.busy[site]:
            _expire(table, lane, log)
        for at in range(log.entries + 1, log.entries + 2 * log.size, 2):
            held += ints[at]


@inline
def set_busy(table: Table, site: int, busy: bool) -> None:
    if table.busy[site] != busy:
        table.busy[site] = busy
        for lane in range(len(table.lanes)):
            if table.lanes[lane].enough:
                _keep_enough(table, site, lane)


@inner
def advance(table: Table, site: int, now_ms: int) -> None:
    """Move the site's windows on to `now_ms`, which never falls."""
    due_ms = 1 << 62
    for lane in range(len(table.lanes)):
        head = table.heads[site, lane]
        slice_ms = table.lanes[lane].slice_ms
        if now_ms >= head.start_ms + slice_ms:
            number = now_ms // slice_ms
            if table.slices[site, lane, head.place].size >= _COMPACT_FROM:
                _refit(table, table.slices[site, lane, head.place], 1)
            for opened in range(head.number + 1, min(number, head.number + SLICES) + 1):
                log = table.slices[site, lane, opened % SLICES]
                if not table.lanes[lane].enough:
                    _expire(table, lane, log)
                elif opened % SLICES != (number + 1) % SLICES:
                    _carry_over(table, log, table.slices[site, lane, (number + 1) % SLICES])
            head.number = number
            head.start_ms = number * slice_ms
            head.place = number % SLICES
            if table.lanes[lane].enough:
                _keep_enough(table, site, lane)
        due_ms = min(due_ms, head.start_ms + slice_ms)
    table.due_ms[site] = due_ms


@inner
def _shed(table: Table) -> None:
    """Expire the slice that lies furthest behind its site's clock."""
    oldest_ms = -1
    choice = (0, 0, 0)
    for site in range(len(table.due_ms)):
        for lane in range(len(table.lanes) if table.due_ms[site] else 0):
            for age in range(SLICES):
                place = (table.heads[site, lane].place - age) % SLICES
                if table.slices[site, lane, place].size and age * table.lanes[lane].slice_ms > oldest_ms:
                    oldest_ms = age * table.lanes[lane].slice_ms
                    choice = (site, lane, place)
    table.evicted += table.slices[choice].size
    _expire(table, choice[1], table.slices[choice])


@inline
def make_room(table: Table, cells: int) -> None:
    while slots_left(table.cells.slots) < cells or table.logged > _ENTRIES_A_CELL * len(table.merged_at):
        _shed(table)


@inline
def _log(table: Table, log: Record, cell: int, amount: int) -> None:
    if log.size == log.capacity:
        _refit(table, log, 2)
    at = log.entries + 2 * log.size
    table.cells.arena.ints[at], table.cells.arena.ints[at + 1] = cell, amount
    log.size += 1
    table.logged += 1


@inner
def add(table: Table, relation: int, site: int, row: int, target: int, at_ms: int) -> None:
    """Count one pair in each of the relation's lanes whose window still holds `at_ms`."""
    cell = 0
    for lane in range(len(table.lanes)):
        if table.lanes[lane].relation != relation or (table.lanes[lane].enough and table.busy[site]):
            continue
        head = table.heads[site, lane]
        place = head.place
        if at_ms < head.start_ms:
            number = at_ms // table.lanes[lane].slice_ms
            if number <= head.number - SLICES:
                continue
            place = number % SLICES
        if not cell:
            cell = make_cell(table.cells, row, target)
        raise_count(table.cells, cell, row, lane, 1)
        _log(table, table.slices[site, lane, place], cell, 1)


@kernel
def restore_slice(table: Table, site: int, now_ms: int, lane: int, number: int, entries: Ints) -> None:
    """Take in saved (row, target, amount) triples."""
    advance(table, site, now_ms)
    if number > table.heads[site, lane].number - SLICES:
        for at in range(0, len(entries), 3):
            make_room(table, 1)
            cell = make_cell(table.cells, entries[at], entries[at + 1])
            raise_count(table.cells, cell, entries[at], lane, entries[at + 2])
            _log(table, table.slices[site, lane, number % SLICES], cell, entries[at + 2])


@kernel
def drop_cells(table: Table, site: int, doomed: Ints) -> None:
    """Take back all that the site counted in the cells marked in `doomed`."""
    ints = table.cells.arena.ints
    for lane in range(len(table.lanes)):
        for place in range(SLICES):
            log = table.slices[site, lane, place]
            kept = log.entries
            for at in range(log.entries, log.entries + 2 * log.size, 2):
                if doomed[ints[at]]:
                    lower_count(table.cells, ints[at], lane, ints[at + 1])
                else:
                    ints[kept], ints[kept + 1] = ints[at], ints[at + 1]
                    kept += 2
            table.logged -= log.size - (kept - log.entries) // 2
            log.size = (kept - log.entries) // 2
