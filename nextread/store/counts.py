"""The one store of counts: the tables that the models asked for, and what each view adds to them."""

from typing import Annotated

import numpy as np

from nextread.durations import DAY_MS
from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.pools import Arena
from nextread.kernels.structs import Ints, Layout, Longs, Record, Records, Struct, struct_at
from nextread.store.articles import Articles
from nextread.store.cells import OWNER, TARGET, Cells, prefetch_bucket, prefetch_cell, prefetch_row
from nextread.store.text_index import TextIndex
from nextread.store.visit import CONTEXT_FIELDS, COUNTED_VIEWS, HISTORY, REFERRER, REGION, Visit
from nextread.store.windows import Lane, Relation, Table, add, advance, drop_cells, make_room, set_busy

NEARBY_VIEWS = 8
BUSY_VIEWS = 500_000  # a day
CATEGORY_CODES = 512
ROWS_A_SITE = 256 * CONTEXT_FIELDS + CATEGORY_CODES
PATH_ROWS = 1 << 18
_MOST_PAIRS_A_VIEW = 4 * (COUNTED_VIEWS + HISTORY)
_PAIR = np.dtype([("relation", "i4"), ("row", "i4"), ("target", "i4")])
BY_SITE = {Relation.VIEWS, Relation.FOLLOWS, Relation.SESSIONS}
BY_ARTICLE = {Relation.INTRA, Relation.NEARBY, Relation.COVISIT, Relation.COREAD, Relation.INTER}
_TABLE = Table._numba_type_


class Counts(Struct):
    """All tables of counts. Models that ask for the same lanes share a table."""

    arena: Arena
    articles: Articles
    addresses: Longs  # of the tables
    daily: int  # the address of the one that tells whether a site is busy; 0 if no lane asks
    relations: int  # a bit for each that a table counts
    pairs: Annotated[Records, Layout(_PAIR)]  # what the view in hand adds
    size: int

    def __init__(self, arena: Arena, articles: Articles, *, sites: int, cells: int) -> None:
        self.arena = arena
        self.articles = articles
        self.addresses = np.zeros(0, np.int64)
        self.sites = sites
        self._cells = cells
        self.pairs = np.zeros(_MOST_PAIRS_A_VIEW, _PAIR)
        self.tables: dict[tuple[tuple[Lane, ...], int, int], Table] = {}
        self.texts: TextIndex | None = None  # until a model asks for it

    def table(self, *lanes: Lane, ranked: int = 1, depth: int = 0) -> Table:
        """Return the table with these lanes, whose rows must be of one kind.

        The first `ranked` lanes have a top-k, with `depth` as k: by default 127, or 255 for a site's.
        """
        relation = lanes[0].relation
        by_site = relation in BY_SITE
        depth = depth or (255 if by_site else 127)
        key = lanes, ranked, depth
        if key not in self.tables:
            cells = Cells(
                self.arena,
                self.articles,
                rows=self._rows_of(relation),
                cells=self._cells,
                lanes=len(lanes),
                ranked=ranked,
                depth=depth,
                direct=by_site,
            )
            self.tables[key] = Table(cells, lanes, sites=self.sites)
            self.addresses = np.array([table.address for table in self.tables.values()])
            self.relations |= self.tables[key].relations
            if any(lane.enough for lane in lanes):
                self.daily = self.table(Lane(Relation.VIEWS, DAY_MS), ranked=0).address
        return self.tables[key]

    def text_index(self) -> TextIndex:
        """Return the index of the articles' texts, which the engine then keeps up to date."""
        self.texts = self.texts or TextIndex(self.arena, self.articles, sites=self.sites)
        return self.texts

    def _rows_of(self, relation: Relation) -> int:
        if relation in BY_ARTICLE:
            return len(self.articles.rows)
        if relation == Relation.PATH:
            return PATH_ROWS
        return (self.sites + 1) * (ROWS_A_SITE if relation == Relation.CONTEXT else 1)

    def forget_articles(self, doomed: Ints) -> None:
        """Take back every count that involves an article marked in `doomed`."""
        for table in self.tables.values():
            relation = table.layout[0].relation
            cells = table.cells.counts[: table.cells.slots.highest + 1]
            marks = doomed[cells[:, TARGET]]
            if relation in BY_ARTICLE:
                marks |= doomed[cells[:, OWNER]]
            for site in np.flatnonzero(table.due_ms).tolist():
                drop_cells(table, site, marks)

    def forget_site(self, site: int) -> None:
        for table in self.tables.values():
            drop_cells(table, site, np.ones(table.cells.slots.highest + 1, np.int32))
            table.heads[site] = 0
            table.due_ms[site] = 0


@inline
def category_code(category: int) -> int:
    return int(np.uint32(category) % np.uint32(CATEGORY_CODES - 1) + np.uint32(category > 0))


@inline
def region_row(visit: Visit) -> int:
    """Here and below, row 0 stands for something unknown, and stays empty."""
    region: int = visit.context[REGION]
    return visit.site * ROWS_A_SITE + 256 * REGION + region if region else 0


@inline
def category_row(visit: Visit, article: int) -> int:
    code = category_code(visit.articles.rows[article].category)
    return visit.site * ROWS_A_SITE + 256 * CONTEXT_FIELDS + code if code else 0


@inline
def _path_row(key: int, other: int) -> int:
    return mix(key, other) % (PATH_ROWS - 1) + 1 if other else 0


@inline
def path_rows(visit: Visit, place: int, context: Ints) -> tuple[int, int]:
    """Return the rows of the trail's article at `place` with its referrer, and with the article before it.

    They are hashed over all sites.
    """
    rows = visit.articles.rows
    key = rows[visit.trail[place]].key
    before = rows[visit.trail[place - 1]].key if place > visit.start else 0
    return _path_row(key + 1, context[REFERRER]), _path_row(key, before)


@inner
def advance_counts(counts: Counts, site: int, now_ms: int) -> None:
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        if now_ms >= table.due_ms[site]:
            advance(table, site, now_ms)
    if counts.daily:
        busy = struct_at(counts.daily, _TABLE).cells.totals[site, 0] >= BUSY_VIEWS
        for address in counts.addresses:
            set_busy(struct_at(address, _TABLE), site, busy)


@inline
def _note(counts: Counts, relation: int, row: int, target: int) -> None:
    pair = counts.pairs[counts.size]
    pair.relation = relation
    pair.row = row
    pair.target = target
    counts.size += counts.relations >> relation & (row > 0)


@inner
def _note_trail(counts: Counts, relation: int, visit: Visit, first: int, end: int, both_ways: bool) -> None:
    """Pair each article of a stretch of the trail with the one being read."""
    for at in range(first, end if counts.relations >> relation & 1 else first):
        other = visit.trail[at]
        if other and other != visit.article:  # 0 stands where an article was forgotten
            _note(counts, relation, other, visit.article)
            if both_ways:
                _note(counts, relation, visit.article, other)


@inline
def _note_pairs(counts: Counts, visit: Visit) -> None:
    """A view that belongs to no session counts towards popularity alone."""
    site = visit.site
    article = visit.article
    last = visit.size - 1
    _note(counts, Relation.VIEWS.value, site, article)
    if not visit.session:
        return
    _note(counts, Relation.SESSIONS.value, site, article)
    _note_trail(counts, Relation.INTER.value, visit, visit.previous, visit.start, False)
    _note_trail(counts, Relation.COREAD.value, visit, max(last - HISTORY, 0), last, True)
    if not visit.before:
        return
    _note(counts, Relation.FOLLOWS.value, site, article)
    _note(counts, Relation.INTRA.value, visit.before, article)
    _note_trail(counts, Relation.NEARBY.value, visit, max(last - NEARBY_VIEWS, visit.start), last, True)
    _note_trail(counts, Relation.COVISIT.value, visit, visit.start, last, True)
    if counts.relations >> Relation.CONTEXT.value & 1:
        _note(counts, Relation.CONTEXT.value, region_row(visit), article)
        _note(counts, Relation.CONTEXT.value, category_row(visit, visit.before), article)
    if counts.relations >> Relation.PATH.value & 1:
        for row in path_rows(visit, last - 1, visit.context_before):
            _note(counts, Relation.PATH.value, row, article)


@inline
def _is_counted(table: Table, pair: Record) -> bool:
    return bool(table.relations >> pair.relation & 1)


@inline
def _prefetch_pairs(counts: Counts) -> None:
    """Fetch every pair's bucket, and then every pair's cell, so that the waits for memory overlap."""
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        if not len(table.cells.direct):
            for pair in counts.pairs[: counts.size]:
                if _is_counted(table, pair):
                    prefetch_row(table.cells, pair.row)
                    prefetch_bucket(table.cells, pair.row, pair.target)
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        if not len(table.cells.direct):
            for pair in counts.pairs[: counts.size]:
                if _is_counted(table, pair):
                    prefetch_cell(table.cells, pair.row, pair.target)


@inner
def count_visit(counts: Counts, visit: Visit) -> None:
    """Add a view to every table."""
    counts.size = 0
    _note_pairs(counts, visit)
    _prefetch_pairs(counts)
    for address in counts.addresses:
        table = struct_at(address, _TABLE)
        make_room(table, _MOST_PAIRS_A_VIEW)
        for pair in counts.pairs[: counts.size]:
            if _is_counted(table, pair):
                add(table, pair.relation, visit.site, pair.row, pair.target, visit.at_ms)
