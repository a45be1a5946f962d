"""What one worker tells the others of the views that it processed. It names no reader, window or article number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.engine.outcomes import OUTCOME
from nextread.events.views import Views
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, Records


@dataclass(slots=True)
class ReplicatedBatch:
    views: Views
    outcomes: Records
    ranks: NDArray[np.int8]  # [row, model]
    shown: NDArray[np.uint8]  # [row, model]
    lengths: NDArray[np.uint8]  # [row, model] of the lists made
    items: NDArray[np.int32]  # [model, row, top] indexes into `names`
    names: list[str]
    model_names: list[str]

    def __len__(self) -> int:
        return len(self.views)

    def take(self, which: NDArray[np.bool_] | NDArray[np.integer] | slice) -> "ReplicatedBatch":
        rows = np.arange(len(self))[which]
        columns: tuple[Records, ...] = (self.outcomes, self.ranks, self.shown, self.lengths)
        outcomes, ranks, shown, lengths = (column.take(rows, axis=0) for column in columns)
        items = self.items.take(rows, axis=1)
        return ReplicatedBatch(
            self.views.take(rows), outcomes, ranks, shown, lengths, items, self.names, self.model_names
        )

    @staticmethod
    def join(lessons: Sequence["ReplicatedBatch"]) -> "ReplicatedBatch":
        """Join lessons with the same models and length of list."""
        first = lessons[0]
        if len(lessons) == 1:
            return first
        names, items = first.names, [lesson.items for lesson in lessons]
        if any(lesson.names is not names for lesson in lessons):
            names = []
            for index, lesson in enumerate(lessons):
                codes, own = lesson._renumbered()
                items[index] = codes + np.int32(len(names))
                names += own
        return ReplicatedBatch(
            Views.join([lesson.views for lesson in lessons]),
            np.frombuffer(bytearray().join(lesson.outcomes.tobytes() for lesson in lessons), OUTCOME),
            np.concatenate([lesson.ranks for lesson in lessons]),
            np.concatenate([lesson.shown for lesson in lessons]),
            np.concatenate([lesson.lengths for lesson in lessons]),
            np.concatenate(items, axis=1),
            names,
            first.model_names,
        )

    def _renumbered(self) -> tuple[NDArray[np.int32], list[str]]:
        codes = self.items.copy()
        places = 1 << min(2 * codes.size, 2 * len(self.names)).bit_length()
        distinct = np.empty(codes.size, np.int32)
        count = _renumber(codes.reshape(-1), np.zeros(places, np.int32), distinct)
        return codes, list(map(self.names.__getitem__, distinct[:count].tolist()))

    def pack(self) -> bytes:
        codes, names = self._renumbered()
        columns = (self.outcomes, self.ranks, self.shown, self.lengths, codes.astype(_code_type(len(names))))
        packed = (self.views.pack(), [column.tobytes() for column in columns], codes.shape[2], names, self.model_names)
        return msgspec.msgpack.encode(packed)

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> Self:
        packed_views, (outcomes, ranks, shown, lengths, codes), top, names, model_names = _PACKED.decode(packed)
        views = Views.unpack(packed_views)
        shape = (len(views), len(model_names))
        return cls(
            views,
            np.frombuffer(outcomes, OUTCOME),
            np.frombuffer(ranks, np.int8).reshape(shape),
            np.frombuffer(shown, np.uint8).reshape(shape),
            np.frombuffer(lengths, np.uint8).reshape(shape),
            np.frombuffer(codes, _code_type(len(names))).astype(np.int32).reshape(*shape[::-1], top),
            names,
            model_names,
        )


_PACKED = msgspec.msgpack.Decoder(tuple[memoryview, list[bytearray], int, list[str], list[str]])


def _code_type(names: int) -> str:
    return "u1" if names <= 1 << 8 else "<u2" if names <= 1 << 16 else "<i4"


@kernel
def _renumber(codes: Ints, table: Ints, distinct: Ints) -> int:
    """Replace each code by its place in `distinct`, and return their count. `table` is a zeroed hash table."""
    count, mask = 0, len(table) - 1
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
