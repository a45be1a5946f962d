"""The columns of a CSV or Parquet file as a table of events, with no Python for a row."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextread.durations import DAY_MS
from nextread.errors import UserError
from nextread.events.columns import WRONG, Column
from nextread.events.records import NOT_UTF8
from nextread.events.table import Table
from nextread.events.times import ABSENT, LATEST_MS, UNREADABLE, TimeStyle, column_to_ms
from nextread.offline.files.delimited import match_columns

_PARQUET_ROWS = 32_768
_FEW_ROWS = 32  # up to here, Python is quicker than the calls into Arrow
_WITH_POINT = re.compile(r"-?\d+\.0")
_WITH_EXPONENT = re.compile(r"-?\d(?:[.,]\d+)?[eE]\+\d+")


class ArrowTable(Table):
    """A table of events whose fields are Arrow arrays."""

    def __init__(self, fields: dict[str, Any], size: int) -> None:
        super().__init__({name: _flat(array) for name, array in fields.items() if array.null_count < size}, size)
        self._lists: dict[str, list[Any]] = {}

    def take(self, rows: NDArray[np.intp]) -> "ArrowTable":
        return ArrowTable({name: array.take(rows) for name, array in self.fields.items()}, len(rows))

    def without_blank_rows(self) -> "ArrowTable":
        if not all(array.null_count for array in self.fields.values()):
            return self
        filled = (array.is_valid().to_numpy(zero_copy_only=False) for array in self.fields.values())
        return self.take(np.flatnonzero(reduce(np.logical_or, filled, np.zeros(self.size, np.bool_))))

    def field(self, name: str) -> Sequence[Any] | None:
        if name not in self._lists and name in self.fields:
            array = self.fields[name]
            if pa.types.is_timestamp(array.type):  # Python's times have no nanoseconds, and end in 9999
                kind = pa.timestamp("ms", array.type.tz)
                ms = array.cast(kind, safe=False).cast(pa.int64())
                ms = pc.max_element_wise(ms, 0, skip_nulls=False)
                array = pc.min_element_wise(ms, LATEST_MS - DAY_MS, skip_nulls=False).cast(kind)
            self._lists[name] = array.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(array.type) else None)
        return self._lists.get(name)

    def column(self, path: str) -> Column | None:
        array = self.fields.get(path)
        if array is None or not (pa.types.is_string(array.type) or pa.types.is_integer(array.type)):
            return super().column(path)
        if self.size <= _FEW_ROWS:
            codes, texts = Column.of(array.to_pylist())
        else:
            encoded = array.dictionary_encode(null_encoding="encode")
            codes = encoded.indices.to_numpy()
            distinct = encoded.dictionary.cast(pa.string()).fill_null("")
            texts = pc.utf8_trim_whitespace(distinct).to_numpy(zero_copy_only=False).tolist()
        joined = "\n".join(texts) + "\n"
        if any(mark in joined for mark in (NOT_UTF8, ".0\n", "E+", "e+")):
            texts = list(map(_mended, texts))
        return Column(codes, texts)

    def words(self, path: str) -> Column | None:
        is_text = path in self.fields and pa.types.is_string(self.fields[path].type)
        return self.column(path) if is_text else super().words(path)

    def times(self, path: str, style: TimeStyle) -> NDArray[np.int64] | None:
        array = self.fields.get(path)
        if array is None:
            return super().times(path, style)
        given = array.drop_null() if array.null_count else array
        ms = _quick_times(given, style)
        if ms is None:
            return super().times(path, style)
        if not array.null_count:
            return ms
        spread = np.full(self.size, ABSENT, np.int64)
        spread[array.is_valid().to_numpy(zero_copy_only=False)] = ms
        return spread


def _mended(text: str) -> str:
    """A data frame writes the id 7 as `7.0` if its column has gaps; a spreadsheet rounds a long one to `1.2E+15`."""
    if NOT_UTF8 in text or _WITH_EXPONENT.fullmatch(text):
        return WRONG
    return text[:-2] if _WITH_POINT.fullmatch(text) else text


def _quick_times(array: Any, style: TimeStyle) -> NDArray[np.int64] | None:
    """The times of a column that is all whole numbers or all ISO 8601; None for any other."""
    kinds = [pa.int64()] if pa.types.is_integer(array.type) else []
    if pa.types.is_string(array.type):
        kinds = [pa.int64(), pa.timestamp("ns", "UTC"), *[pa.timestamp("ns")] * (style.zone is UTC)]
    elif pa.types.is_timestamp(array.type) and (array.type.tz or style.zone is UTC):
        kinds = [array.type]
    for kind in kinds:
        try:
            if array.type != kind:
                array[:1].cast(kind)  # a cast that fails goes through the whole column first
            typed = array if array.type == kind else array.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == pa.int64():
            return column_to_ms(typed.to_numpy(), style)
        ms = typed.cast(pa.timestamp("ms", kind.tz), safe=False).cast(pa.int64()).to_numpy()
        return np.where(ms < LATEST_MS, ms.clip(0), UNREADABLE)
    return None


def _flat(array: Any) -> Any:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type in (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        array = array.cast(pa.string())
    return array


def read_parquet(path: Path, raw: BinaryIO, wanted: Collection[str]) -> tuple[list[str], Iterator[ArrowTable]]:
    """The file's column names, and the wanted columns a batch at a time."""
    from pyarrow.parquet import ParquetFile

    def tables() -> Iterator[ArrowTable]:
        try:
            used = [names[index] for index in sorted(set(columns.values()))]
            for batch in file.iter_batches(_PARQUET_ROWS, columns=used, use_threads=False):
                yield ArrowTable({name: batch[names[index]] for name, index in columns.items()}, len(batch))
        except pa.ArrowException as error:
            raise UserError(f"{path} cannot be read as Parquet: {error}") from None

    try:
        file = ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20)
    except pa.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None
    names = file.schema_arrow.names
    columns = match_columns(path, names, wanted)
    return names, tables()
