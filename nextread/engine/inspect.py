"""Read-only summaries of the state, for people and for tests."""

import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.snapshots.snapshot import lanes_of, slices_of
from nextread.engine.state import State
from nextread.events.views import text_key
from nextread.models.model import look_up
from nextread.store.articles import are_public
from nextread.store.counts import BY_ARTICLE, ROWS_A_SITE
from nextread.store.top_k import read_top_k
from nextread.store.windows import Relation, Table


def ranked_lane(state: State, relation: Relation) -> tuple[Table, int] | None:
    """Return the first table and lane in which a model ranks the relation."""
    for table in state.counts.tables.values():
        for lane, counted in enumerate(table.layout[: table.cells.ranked]):
            if counted.relation == relation:
                return table, lane
    return None


def strongest(state: State, index: ArticleIndex, relation: Relation, row: int, n: int) -> list[tuple[str, int]]:
    """Return the row's strongest articles that may be listed, with their counts."""
    if not (found := ranked_lane(state, relation)):
        return []
    table, lane = found
    entries = read_top_k(table.cells, row, lane)
    rows = state.articles.rows[entries["article"]]
    listed = are_public(rows, state.wall_ms or state.sites.rows["clock_ms"][rows["site"]])
    return [(index.names[number], count) for number, count in entries[listed][:n].tolist()]


def views_of(state: State, site: int, article: int) -> int:
    """An article's count among the most read, however far down it is."""
    if not (article and (found := ranked_lane(state, Relation.VIEWS))):
        return 0
    table, lane = found
    return look_up(table.cells, site, article, lane)


def digest(state: State) -> dict[str, int]:
    """Return each lane's total and a checksum of its counts by slice, in terms that all workers share."""
    keys = state.articles.rows["key"].view(np.uint64)
    summary = {}
    for lane, [(table, index), *_] in lanes_of(state).items():
        total = 0
        checksum = 0
        for name, site in state.sites.numbers.items():
            for number, triples in slices_of(table, site, index):
                rows, targets, amounts = triples.astype(np.uint64).T
                if lane.relation in BY_ARTICLE:
                    rows = keys[rows]
                elif lane.relation != Relation.PATH:  # the row holds the site's number
                    rows = rows % ROWS_A_SITE * (lane.relation == Relation.CONTEXT)
                targets = keys[targets]
                checksum += int((((2 * rows + 1) * (targets | 1) >> 8) * amounts).sum()) * text_key(f"{name} {number}")
                total += int(amounts.sum())
        summary[f"{lane}: total"] = total
        summary[f"{lane}: checksum"] = checksum % (1 << 53)
    return summary


def bytes_used(state: State) -> int:
    """The memory of the arrays, without the catalogue and the ids."""
    readers = state.readers
    used = 4 * state.arena.end + readers.list_slots.highest * readers.lists.strides[0]
    used += sum(
        keyed.index.slots.highest * (keyed.rows.itemsize + 16) for keyed in (readers, state.dedup, state.consent)
    )
    return used + sum(
        table.cells.slots.highest * (table.cells.counts.strides[0] + 4) for table in state.counts.tables.values()
    )
