"""A few cells of many tab-separated records, with no Python object for the other cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nextread.events.columns import Mask
from nextread.events.records import MAX_RECORD_BYTES
from nextread.events.texts import copy_span
from nextread.kernels.jit import inline, kernel
from nextread.kernels.simd import MASK_BYTES, count_bits, lowest_bit, mask_bytes
from nextread.kernels.structs import Bytes, Longs

_TAB = 9
_ROW_END = 0xFF  # which UTF-8 never holds
_NOT_PLAIN = (0, 1, ord('"'), ord("{"))  # the first bytes of framed records, quoted cells and JSON
_LAST_ASCII = 0x7F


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
    records: Sequence[Any] = values if all(values) else [value or b"" for value in values]
    data = np.frombuffer(b"\n".join([*records, bytes(MASK_BYTES)]), np.uint8)
    out = np.empty(len(data) + len(records) * len(columns), np.uint8)
    if not _is_utf8(out.data[: _copy_beyond_ascii(data, out)]):
        return _cut_all([record if _is_utf8(record) else None for record in records], columns, width, row_end)
    plain = np.zeros(len(records), np.bool_)
    lengths = np.fromiter(map(len, records), np.int64, len(records))
    return out.data[: _cut(data, lengths, columns, width, row_end, out, plain)], plain


def _is_utf8(value: bytes | memoryview) -> bool:
    try:
        str(value, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


@kernel
def _copy_beyond_ascii(data: Bytes, out: Bytes) -> int:
    """Copy the stretches that are not ASCII, each with the byte after it. They are UTF-8 just if all of `data` is."""
    size = 0
    at = 0
    while at < len(data) - MASK_BYTES:
        beyond = mask_bytes(data, at, _LAST_ASCII + 1, 0xFF)
        at += lowest_bit(beyond) if beyond else MASK_BYTES
        while beyond:
            out[np.uint64(size)] = data[np.uint64(at)]
            beyond = data[np.uint64(at)] > _LAST_ASCII
            size += 1
            at += 1
    return size


@inline
def _after_tabs(data: Bytes, at: int, end: int, count: int) -> int:
    """The place after `count` more tabs. The record's end counts as one; with fewer, the place is past that."""
    while count and at < end:
        tabs = mask_bytes(data, at, _TAB, _TAB)
        if end - at < MASK_BYTES:
            tabs &= (1 << end - at) - 1
        if count_bits(tabs) >= count:
            for _ in range(count - 1):
                tabs &= tabs - 1
            return int(at + lowest_bit(tabs) + 1)
        count -= count_bits(tabs)
        at = min(at + MASK_BYTES, end)
    return at + count


@kernel
def _cut(data: Bytes, lengths: Longs, columns: Longs, width: int, row_end: int, out: Bytes, plain: Mask) -> int:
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
            at = _after_tabs(data, at, end, column - passed)
            after = _after_tabs(data, at, end, 1)
            size = copy_span(out, size, data, at, max(at, min(after - 1, end)))
            out[size] = _TAB
            size += 1
            at = after
            passed = column + 1
        is_whole = _after_tabs(data, at, end, width - passed) == end + 1
        plain[row] = is_whole and 0 < lengths[row] <= MAX_RECORD_BYTES and data[start] not in _NOT_PLAIN
        if not plain[row]:
            size = row_start + len(columns)
            for place in range(row_start, size):
                out[place] = _TAB
        out[size - 1] = row_end
        start = end + 1
    return size
