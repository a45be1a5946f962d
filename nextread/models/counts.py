"""The one store of counts: the tables that the models asked for, and what each view adds to them."""

import numpy as np

from nextread.durations import DAY_MS
from nextread.models.articles import Articles
from nextread.models.cells import OWNER, TARGET, Cells
from nextread.models.jit import inline, inner, mix
from nextread.models.pools import Arena
from nextread.models.structs import Ints, Longs, Struct, struct_at
from nextread.models.visit import CONTEXT_FIELDS, COUNTED_VIEWS, DEVICE, HISTORY, REFERRER, REGION, Visit
from nextread.models.windows import Lane, Relation, Table, add, advance, drop_cells, make_room, set_busy

NEARBY_VIEWS = 8
BUSY_VIEWS = 500_000  # a day
COUNTED_FIELDS = (DEVICE, REGION, REFERRER)  # the system says little that the device does not
CATEGORY_CODES = 512
ROWS_A_SITE = 256 * CONTEXT_FIELDS + CATEGORY_CODES
PATH_ROWS = 1 << 18
_MOST_CELLS_A_VIEW = 4 * (COUNTED_VIEWS + HISTORY)
BY_SITE = {Relation.VIEWS, Relation.FOLLOWS, Relation.SESSIONS}
BY_ARTICLE = {Relation.INTRA, Relation.NEARBY, Relation.COVISIT, Relation.COREAD, Relation.INTER}
_TABLE = Table._numba_type_


class Counts(Struct):
    arena: Arena
    articles: Articles
    addresses: Longs  # of the tables
    daily: int  # the address of the one that tells whether a site is busy; 0 if no lane asks

    def __init__(self, arena: Arena, articles: Articles, *, sites: int, cells: int) -> None:
        self.arena, self.articles, self.addresses = arena, articles, np.zeros(0, np.int64)
        self.sites, self._cells = sites, cells
        self.tables: dict[tuple[tuple[Lane, ...], int, int], Table] = {}

    def table(self, *lanes: Lane, ranked: int = 1, depth: int = 0) -> Table:
        """Return the table with these lanes, whose rows must be of one kind.

        The first `ranked` lanes can give a row's `depth` leaders: by default 127, or 255 for a site's.
        """
        relation, sites = lanes[0].relation, self.sites + 1
        key = lanes, ranked, depth or (255 if relation in BY_SITE else 127)
        if key not in self.tables:
            rows = {Relation.CONTEXT: sites * ROWS_A_SITE, Relation.PATH: PATH_ROWS}.get(relation, sites)
            rows = len(self.articles.rows) if relation in BY_ARTICLE else rows
            shape = {"rows": rows, "cells": self._cells, "lanes": len(lanes), "ranked": ranked, "depth": key[2]}
            self.tables[key] = Table(Cells(self.arena, self.articles, **shape), lanes, sites=self.sites)
            self.addresses = np.array([table.address for table in self.tables.values()])
            if any(lane.enough for lane in lanes):
                self.daily = self.table(Lane(Relation.VIEWS, DAY_MS), ranked=0).address
        return self.tables[key]

    def forget_articles(self, doomed: Ints) -> None:
        """Take back every count that involves an article marked in `doomed`."""
        for table in self.tables.values():
            relation, cells = table.layout[0].relation, table.cells.counts[: table.cells.slots.highest + 1]
            marks = doomed[cells[:, TARGET]]
            if relation in BY_ARTICLE:
                marks |= doomed[cells[:, OWNER]]
            for site in np.flatnonzero(table.due_ms).tolist():
                drop_cells(table, site, marks)

    def forget_site(self, site: int) -> None:
        for table in self.tables.values():
            drop_cells(table, site, np.ones(table.cells.slots.highest + 1, np.int32))
            table.heads[site], table.due_ms[site] = 0, 0


@inline
def context_row(site: int, field: int, code: int) -> int:
    return site * ROWS_A_SITE + 256 * field + code


@inline
def _path_row(key: int, other: int) -> int:
    return mix(key, other) % (PATH_ROWS - 1) + 1 if other else 0


@inline
def path_rows(visit: Visit, place: int, context: Ints) -> tuple[int, int, int]:
    """Return the rows of the trail's article at `place` with its device, its referrer, and the article before it.

    They are hashed over all sites. Row 0 stands for a part that is unknown, and stays empty.
    """
    rows = visit.articles.rows
    key, before = rows[visit.trail[place]].key, rows[visit.trail[place - 1]].key if place > visit.start else 0
    return _path_row(key, context[DEVICE]), _path_row(key + 1, context[REFERRER]), _path_row(key, before)


@inline
def category_code(category: int) -> int:
    """A category counts as one more field of the context, after the view's own."""
    return category % (CATEGORY_CODES - 1) + 1 if category else 0


@inner
def advance_counts(counts: Counts, site: int, now_ms: int) -> None:
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        if now_ms >= table.due_ms[site]:
            advance(table, site, now_ms)
        if counts.daily:
            set_busy(table, site, struct_at(counts.daily, _TABLE).cells.totals[site, 0] >= BUSY_VIEWS)


@inline
def _count(table: Table, relation: int, visit: Visit, row: int, target: int) -> None:
    if table.relations >> relation & 1:
        add(table, relation, visit.site, row, target, visit.at_ms)


@inner
def _count_pairs(table: Table, relation: int, visit: Visit, first: int, end: int, both_ways: bool) -> None:
    """Count each article of a stretch of the trail towards the one being read."""
    for at in range(first, end if table.relations >> relation & 1 else first):
        other = visit.trail[at]
        if other and other != visit.article:  # 0 stands where an article was forgotten
            add(table, relation, visit.site, other, visit.article, visit.at_ms)
            if both_ways:
                add(table, relation, visit.site, visit.article, other, visit.at_ms)


@inner
def count_visit(counts: Counts, visit: Visit) -> None:
    """Add a view to every table. One that belongs to no session counts towards popularity alone."""
    site, article, last = visit.site, visit.article, visit.size - 1
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        make_room(table, _MOST_CELLS_A_VIEW)
        _count(table, Relation.VIEWS.value, visit, site, article)
        if not visit.session:
            continue
        _count(table, Relation.SESSIONS.value, visit, site, article)
        _count_pairs(table, Relation.INTER.value, visit, visit.previous, visit.start, False)
        _count_pairs(table, Relation.COREAD.value, visit, max(last - HISTORY, 0), last, True)
        if not visit.before:
            continue
        _count(table, Relation.FOLLOWS.value, visit, site, article)
        _count(table, Relation.INTRA.value, visit, visit.before, article)
        _count_pairs(table, Relation.NEARBY.value, visit, max(last - NEARBY_VIEWS, visit.start), last, True)
        _count_pairs(table, Relation.COVISIT.value, visit, visit.start, last, True)
        for field in COUNTED_FIELDS:
            if visit.context[field]:
                _count(table, Relation.CONTEXT.value, visit, context_row(site, field, visit.context[field]), article)
        category = category_code(visit.articles.rows[visit.before].category)
        if category:
            _count(table, Relation.CONTEXT.value, visit, context_row(site, CONTEXT_FIELDS, category), article)
        if table.relations >> Relation.PATH.value & 1:
            for row in path_rows(visit, last - 1, visit.context_before):
                if row:
                    add(table, Relation.PATH.value, site, row, article, visit.at_ms)
