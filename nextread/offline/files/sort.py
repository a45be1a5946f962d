"""Views sorted by time through a temporary file.

Runs of views are sorted and written in pieces. A piece is read back only when its first view is due, so ordered input
needs constant memory, and the worst order needs one piece of each run.
"""

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.errors import UserError
from nextread.events.views import Views

BATCH_ROWS = 20_000
_RUN_ROWS = 150_000
_RUN_TEXT_BYTES = 30_000_000
_PIECES_IN_A_RUN = 24
_FEWEST_IN_A_PIECE = 256


class Piece(NamedTuple):
    """Where some sorted views lie in the temporary file."""

    ts: int  # with `position`, of its first view
    position: int
    offset: int
    length: int


class Sorter:
    """Add views in the order of their positions, then iterate as often as you like: by time, and then by position."""

    def __init__(self) -> None:
        self._run: list[Views] = []
        self._rows = 0
        self._text_bytes = 0
        self._written = 0
        self._pieces: list[Piece] = []
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, views: Views) -> None:
        self._run.append(views)
        self._rows += len(views)
        self._text_bytes += len(views.texts.items.data)
        if self._rows >= _RUN_ROWS or self._text_bytes >= _RUN_TEXT_BYTES:
            self._write_run()

    def __iter__(self) -> Iterator[Views]:
        self._write_run()
        pieces = sorted(self._pieces, reverse=True)
        held: list[Views] = []
        while pieces:
            # Reading at least as much as is held back keeps the sorting linear in all.
            rows = 0
            wanted = max(BATCH_ROWS * 3 // 4, sum(map(len, held)))
            while pieces and rows < wanted:
                piece = pieces.pop()
                held.append(Views.unpack(os.pread(self._file.fileno(), piece.length, piece.offset)))
                rows += len(held[-1])
            views = Views.join(held)
            held = []
            order = _order(views)
            due: int | np.integer = len(views)
            if pieces:
                ts = views.rows["ts"]
                position = views.rows["position"]
                due = np.count_nonzero(
                    (ts < pieces[-1].ts) | ((ts == pieces[-1].ts) & (position < pieces[-1].position))
                )
                held = [views.take(order[due:]).compact()]
            for rows_due in np.array_split(order[:due], -(-int(due) // BATCH_ROWS)):
                yield views.take(rows_due).compact()

    def _write_run(self) -> None:
        if self._rows:
            views = Views.join(self._run)
            order = np.argsort(views.rows["ts"], kind="stable")
            for rows in np.array_split(order, min(_PIECES_IN_A_RUN, -(-len(order) // _FEWEST_IN_A_PIECE))):
                self._write(views.take(rows))
        self._run = []
        self._rows = 0
        self._text_bytes = 0

    def _write(self, views: Views) -> None:
        packed = memoryview(views.pack())
        first = views.rows[0]
        self._pieces.append(Piece(int(first["ts"]), int(first["position"]), self._written, len(packed)))
        self._written += len(packed)
        try:
            while packed:
                packed = packed[self._file.write(packed) :]
        except OSError as error:
            advice = "set TMPDIR to a folder with more room"
            raise UserError(
                f"The views cannot be sorted in {tempfile.gettempdir()}: {error.strerror}; {advice}"
            ) from None


def _order(views: Views) -> NDArray[np.intp]:
    ts = views.rows["ts"]
    position = views.rows["position"]
    order = np.argsort(ts, kind="stable")  # quick on pieces that are each in order
    ts_in_order = ts[order]
    ties = np.flatnonzero(ts_in_order[1:] == ts_in_order[:-1])
    return np.lexsort((position, ts)) if (position[order[ties]] > position[order[ties + 1]]).any() else order
