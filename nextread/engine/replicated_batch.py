"""What one worker tells the others of the views that it processed. It names no reader, window or article number."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.engine.outcomes import OUTCOME
from nextread.engine.readers.trails import StoredTrails, Trails, code_type
from nextread.events.stored_rows import Columns, columns_of, read_rows
from nextread.events.views import Views
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, Records


@dataclass(slots=True)
class ReplicatedBatch:
    """Processed views with their outcomes and lists: what `Engine.apply` needs to reach the same state."""

    views: Views
    outcomes: Records
    ranks: NDArray[np.int8]  # [row, model]
    shown: NDArray[np.uint8]  # [row, model]
    lengths: NDArray[np.uint8]  # [row, model] of the lists made
    items: NDArray[np.int32]  # [model, row, top] indexes into `names`
    names: list[str]
    model_names: list[str]
    limits: dict[str, int] = field(default_factory=dict)  # those of the worker that made it
    trails: Trails | None = None  # in a partitioned deployment

    def __len__(self) -> int:
        return len(self.views)

    def take(self, which: NDArray[np.bool_] | NDArray[np.integer] | slice) -> "ReplicatedBatch":
        rows = np.arange(len(self))[which]
        columns: tuple[Records, ...] = (self.outcomes, self.ranks, self.shown, self.lengths)
        outcomes, ranks, shown, lengths = (column.take(rows, axis=0) for column in columns)
        items = self.items.take(rows, axis=1)
        views = self.views.take(rows)
        trails = self.trails and self.trails.take(rows)
        return ReplicatedBatch(
            views, outcomes, ranks, shown, lengths, items, self.names, self.model_names, self.limits, trails
        )

    @property
    def form(self) -> tuple[list[str], int, bool]:
        """Batches can be joined if this is the same."""
        return self.model_names, self.items.shape[2], self.trails is None

    @staticmethod
    def join(batches: Sequence["ReplicatedBatch"]) -> "ReplicatedBatch":
        """Join batches of one `form`."""
        first = batches[0]
        if len(batches) == 1:
            return first
        names = first.names
        items = [batch.items for batch in batches]
        if any(batch.names is not names for batch in batches):
            names = []
            for index, batch in enumerate(batches):
                codes, own = batch._renumbered()
                items[index] = codes + np.int32(len(names))
                names += own
        return ReplicatedBatch(
            Views.join([batch.views for batch in batches]),
            np.frombuffer(bytearray().join(batch.outcomes.tobytes() for batch in batches), OUTCOME),
            np.concatenate([batch.ranks for batch in batches]),
            np.concatenate([batch.shown for batch in batches]),
            np.concatenate([batch.lengths for batch in batches]),
            np.concatenate(items, axis=1),
            names,
            first.model_names,
            batches[-1].limits,
            first.trails and Trails.join([batch.trails for batch in batches if batch.trails]),
        )

    @staticmethod
    def join_alike(batches: Iterable["ReplicatedBatch"]) -> list["ReplicatedBatch"]:
        """Join each run of batches that have one `form`."""
        return [ReplicatedBatch.join(list(alike)) for _, alike in groupby(batches, lambda batch: batch.form)]

    def _renumbered(self) -> tuple[NDArray[np.int32], list[str]]:
        codes = self.items.copy()
        places = 1 << min(2 * codes.size, 2 * len(self.names)).bit_length()
        distinct = np.empty(codes.size, np.int32)
        count = _renumber(codes.reshape(-1), np.zeros(places, np.int32), distinct)
        return codes, list(map(self.names.__getitem__, distinct[:count].tolist()))

    def pack(self) -> bytes:
        codes, names = self._renumbered()
        stored = _Stored(
            views=memoryview(self.views.pack()),
            outcomes=bytearray(self.outcomes.tobytes()),
            outcome_columns=_OUTCOME_COLUMNS,
            ranks=bytearray(self.ranks.tobytes()),
            shown=bytearray(self.shown.tobytes()),
            lengths=bytearray(self.lengths.tobytes()),
            items=bytearray(codes.astype(code_type(len(names))).tobytes()),
            top=codes.shape[2],
            names=names,
            model_names=self.model_names,
            limits=self.limits,
            trails=self.trails.pack() if self.trails else None,
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        stored = _DECODER.decode(packed)
        if isinstance(stored, tuple):
            stored = _from_format_1(*stored)
        views = Views.unpack(stored.views)
        rows = len(views)
        models = len(stored.model_names)
        items = np.frombuffer(stored.items, code_type(len(stored.names))).astype(np.int32)
        return cls(
            views,
            read_rows(stored.outcomes, stored.outcome_columns, OUTCOME),
            np.frombuffer(stored.ranks, np.int8).reshape(rows, models),
            np.frombuffer(stored.shown, np.uint8).reshape(rows, models),
            np.frombuffer(stored.lengths, np.uint8).reshape(rows, models),
            items.reshape(models, rows, stored.top),
            stored.names,
            stored.model_names,
            stored.limits,
            Trails.unpack(stored.trails) if stored.trails else None,
        )


class _Stored(msgspec.Struct):
    """Stored by the names of its fields. A new one needs a default, for the batches that lack it."""

    views: memoryview
    outcomes: bytearray
    outcome_columns: Columns
    ranks: bytearray
    shown: bytearray
    lengths: bytearray
    items: bytearray
    top: int
    names: list[str]
    model_names: list[str]
    limits: dict[str, int] = {}
    trails: StoredTrails | None = None


_DECODER = msgspec.msgpack.Decoder(_Stored | tuple[memoryview, list[bytearray], int, list[str], list[str]])
_OUTCOME_COLUMNS = columns_of(OUTCOME)
# What format 1 stored, without saying so. It never changes.
_FORMAT_1_COLUMNS = (
    "session_ms:<i8 listed_ms:<i8 age_ms:<i8 article:<i4 depth:<i4 experiment:<u4 site:<i2 verdict:|i1 variant:|i1 "
    "model:|i1 credited:|b1 returning:|b1 known:|b1 resent:|b1 described:|b1"
)


def _from_format_1(
    views: memoryview, arrays: list[bytearray], top: int, names: list[str], models: list[str]
) -> _Stored:
    outcomes, ranks, shown, lengths, items = arrays
    return _Stored(views, outcomes, _FORMAT_1_COLUMNS, ranks, shown, lengths, items, top, names, models)


@kernel
def _renumber(codes: Ints, table: Ints, distinct: Ints) -> int:
    """Replace each code by its place in `distinct`, and return their count. `table` is a zeroed hash table."""
    count = 0
    mask = len(table) - 1
    for at in range(len(codes)):
        place = (codes[at] * 0x9E3779B1 >> 20) & mask
        while table[place] and distinct[table[place] - 1] != codes[at]:
            place = (place + 1) & mask
        if not table[place]:
            distinct[count] = codes[at]
            count += 1
            table[place] = count
        codes[at] = table[place] - 1
    return count
