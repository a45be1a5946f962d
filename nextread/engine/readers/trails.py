"""What a counted view carries of its reader, so that a worker which lacks the reader can count it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.events.stored_rows import Columns, columns_of, read_rows
from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.structs import Ints, Layout, Records, Struct
from nextread.store.visit import CONTEXT_FIELDS, COUNTED_VIEWS, HISTORY, Visit

CARRIED = np.dtype(
    [
        ("behind_ms", "<i8"),  # by how much its time lies before its partition's clock
        ("last_visit_ms", "<i8"),
        ("context_before", "u1", CONTEXT_FIELDS),
        ("counts", "?"),  # the view adds to counts
        # As in `Visit`, without the article being read. All 0 for a view that belongs to no session.
        ("previous", "u1"),
        ("start", "u1"),
        ("size", "u1"),
    ]
)
_COLUMNS = columns_of(CARRIED)


class StoredTrails(msgspec.Struct):
    """`Trails` inside a commit."""

    rows: bytearray
    columns: Columns
    articles: bytearray
    names: list[str]


@dataclass(slots=True)
class Trails:
    """A row for each view of a batch, and the rows' articles one after another."""

    rows: Records
    articles: Ints  # indexes into `names`
    names: list[str]

    def take(self, rows: NDArray[np.integer]) -> "Trails":
        sizes = self.rows["size"].astype(np.int64)
        starts = (sizes.cumsum() - sizes)[rows]
        sizes = sizes[rows]
        places = np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        return Trails(self.rows.take(rows), self.articles[places], self.names)

    @staticmethod
    def join(parts: list["Trails"]) -> "Trails":
        names = parts[0].names
        articles = [part.articles for part in parts]
        if any(part.names is not names for part in parts):
            parts = [part._compact() for part in parts]
            names = [name for part in parts for name in part.names]
            shifts = accumulate((len(part.names) for part in parts), initial=0)
            articles = [part.articles + np.int32(shift) for part, shift in zip(parts, shifts, strict=False)]
        rows = np.frombuffer(bytearray().join(part.rows.tobytes() for part in parts), CARRIED)
        return Trails(rows, np.concatenate(articles), names)

    def _compact(self) -> "Trails":
        distinct, codes = np.unique(self.articles, return_inverse=True)
        return Trails(self.rows, codes.astype(np.int32), list(map(self.names.__getitem__, distinct.tolist())))

    def pack(self) -> StoredTrails:
        compact = self._compact()
        articles = compact.articles.astype(code_type(len(compact.names)))
        return StoredTrails(bytearray(self.rows.tobytes()), _COLUMNS, bytearray(articles.tobytes()), compact.names)

    @classmethod
    def unpack(cls, stored: StoredTrails) -> Self:
        articles = np.frombuffer(stored.articles, code_type(len(stored.names))).astype(np.int32)
        return cls(read_rows(stored.rows, stored.columns, CARRIED), articles, stored.names)


def code_type(names: int) -> str:
    """The smallest type for an index into so many names."""
    return "u1" if names <= 1 << 8 else "<u2" if names <= 1 << 16 else "<i4"


class Carrier(Struct):
    """The trails of the batch in hand, where kernels write and read them."""

    is_on: int  # whether this engine's own batches carry them
    rows: Annotated[Records, Layout(CARRIED)]
    articles: Ints
    end: int  # of the articles written, or read

    def __init__(self, *, rows: int) -> None:
        self.rows = reserve(rows, CARRIED, inherited=False)
        self.articles = reserve(rows * (HISTORY + COUNTED_VIEWS), np.int32, inherited=False)

    def collect(self, rows: int, names: list[str]) -> Trails:
        """Take out what a run wrote."""
        trails = Trails(self.rows[:rows].copy(), self.articles[: self.end].copy(), names)
        self.clear(rows)
        return trails

    def put(self, rows: Records, articles: Ints) -> None:
        """Put in what a run is to read."""
        self.rows[: len(rows)] = rows
        self.articles[: len(articles)] = articles

    def clear(self, rows: int) -> None:
        self.rows[:rows].view(np.uint8).fill(0)
        self.end = 0


@inner
def carry(carrier: Carrier, visit: Visit, row: int, counts: bool, clock_ms: int) -> None:
    """Note the visit of a view that gets a list. Only one that `counts` needs its trail."""
    carried = carrier.rows[row]
    carried.behind_ms = clock_ms - visit.at_ms
    carried.counts = counts
    if not (counts and visit.session):
        return
    carried.last_visit_ms = visit.last_visit_ms
    for field in range(CONTEXT_FIELDS):
        carried.context_before[field] = visit.context_before[field]
    carried.previous = visit.previous
    carried.start = visit.start
    carried.size = visit.size - 1
    for at in range(carried.size):
        carrier.articles[carrier.end + at] = visit.trail[at]
    carrier.end += carried.size


@inline
def load_carried(carrier: Carrier, visit: Visit, row: int) -> None:
    """Give the visit the trail that its view had for its owner. The rows that count must come in order."""
    carried = carrier.rows[row]
    for at in range(carried.size):
        visit.trail[at] = carrier.articles[carrier.end + at]
    carrier.end += carried.size
    visit.trail[carried.size] = visit.article
    visit.previous = carried.previous
    visit.start = carried.start
    visit.size = carried.size + 1
    visit.before = visit.trail[carried.size - 1] if carried.size > carried.start else 0
    visit.last_visit_ms = carried.last_visit_ms
    visit.passed_size = 0
    for field in range(CONTEXT_FIELDS):
        visit.context_before[field] = carried.context_before[field]
