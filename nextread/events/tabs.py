"""A few cells of many tab-separated records, with no Python object for the other cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.events.columns import Mask
from nextread.events.records import MAX_RECORD_BYTES
from nextread.kernels.jit import inline, kernel
from nextread.kernels.structs import Bytes, Longs

_TAB = 9
_ROW_END = 0xFF  # which UTF-8 never holds
_NOT_PLAIN = (0, 1, ord('"'), ord("{"))  # the first bytes of framed records, quoted cells and JSON
_ONES = np.uint64(0x0101010101010101)
_LOW_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)
_TABS = np.uint64(0x0909090909090909)


class Cells(NamedTuple):
    """Some columns of a batch. A record is plain if it is UTF-8, unquoted and of the right width."""

    columns: list[list[str]]  # with empty cells for a record that is not plain
    plain: Mask


def cut_cells(values: Sequence[bytes | None], columns: Longs, width: int) -> Cells:
    """`columns` are indexes in rising order."""
    out, plain = _cut_all(values, columns, width, _TAB)
    cells = str(out, "utf-8").split("\t")
    return Cells([cells[index : -1 : len(columns)] for index in range(len(columns))], plain)


def cut_rows(values: Sequence[bytes | None], columns: Longs, width: int) -> tuple[list[bytes], Mask]:
    """The same cells, but each record's in one piece, with tabs between them."""
    out, plain = _cut_all(values, columns, width, _ROW_END)
    return bytes(out).split(bytes([_ROW_END]))[:-1], plain


def _cut_all(values: Sequence[bytes | None], columns: Longs, width: int, row_end: int) -> tuple[memoryview, Mask]:
    records = [value or b"" for value in values]
    joined = b"\n".join([*records, bytes(8)])
    if not joined.isascii() and not _is_utf8(joined):
        return _cut_all([record if _is_utf8(record) else None for record in records], columns, width, row_end)
    plain = np.zeros(len(records), np.bool_)
    lengths = np.fromiter(map(len, records), np.int64, len(records))
    out = np.empty(len(joined) + len(records) * len(columns), np.uint8)
    words = np.frombuffer(joined, np.uint64, len(joined) // 8)
    size = _cut(np.frombuffer(joined, np.uint8), words, lengths, columns, width, row_end, out, plain)
    return out.data[:size], plain


def _is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True


@inline
def _tabs_in(word: np.integer) -> int:
    zeroed = np.uint64(word) ^ _TABS
    marks = ~(((zeroed & _LOW_BITS) + _LOW_BITS) | zeroed | _LOW_BITS)  # the top bit of each byte that was a tab
    return np.int64(((marks >> np.uint64(7)) * _ONES) >> np.uint64(56))  # type: ignore[return-value]


@inline
def _after_tabs(data: Bytes, words: NDArray[np.uint64], at: int, end: int, count: int) -> int:
    """The place after `count` more tabs. The record's end counts as one; with fewer, the place is past that."""
    while count and at < end:
        if at & 7 == 0:
            while at + 8 < end:
                found = _tabs_in(words[np.uint64(at >> 3)])
                if found >= count:
                    break
                count -= found
                at += 8
        count -= data[np.uint64(at)] == _TAB
        at += 1
    return at + count


@kernel
def _cut(
    data: Bytes,
    words: NDArray[np.uint64],
    lengths: Longs,
    columns: Longs,
    width: int,
    row_end: int,
    out: Bytes,
    plain: Mask,
) -> int:
    """Write each wanted cell to `out` with a tab after it, or `row_end` after a record's last. Return the size.

    One byte separates the records in `data`.
    """
    size = 0
    start = 0
    for row in range(len(lengths)):
        end = start + lengths[row]
        row_start = size
        at = start
        passed = 0
        for column in columns:
            at = _after_tabs(data, words, at, end, column - passed)
            after = _after_tabs(data, words, at, end, 1)
            length = min(after - 1, end) - at if at <= end else 0
            for offset in range(np.uint64(length)):
                out[np.uint64(size) + offset] = data[np.uint64(at) + offset]
            out[size + length] = _TAB
            size += length + 1
            at = after
            passed = column + 1
        is_whole = _after_tabs(data, words, at, end, width - passed) == end + 1
        plain[row] = is_whole and 0 < lengths[row] <= MAX_RECORD_BYTES and data[start] not in _NOT_PLAIN
        if not plain[row]:
            size = row_start + len(columns)
            for place in range(row_start, size):
                out[place] = _TAB
        out[size - 1] = row_end
        start = end + 1
    return size
