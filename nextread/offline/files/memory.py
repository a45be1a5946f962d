"""Records that are Python objects or a table, as the same parts that a file gives."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Any, Protocol

import msgspec
import numpy as np

from nextread.errors import UserError
from nextread.offline.files.delimited import match_columns
from nextread.offline.files.parts import Contents, Part
from nextread.offline.files.sort import BATCH_ROWS


class TableLike(Protocol):
    """A pandas, polars or Arrow table, or anything else with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Records = Mapping[str, Any] | Iterable[Mapping[str, Any] | str | bytes | msgspec.Struct] | TableLike
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def as_paths(given: object) -> list[str] | None:
    """The paths, if `given` is one or a list of them."""
    items: Any = given if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return list(map(os.fspath, items))
    return None


def is_table(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__")


def read_memory(name: str, records: Any, wanted: Collection[str]) -> Contents:
    """`wanted` are the columns to read of a table. Whatever is raised comes before the first part."""
    if is_table(records):
        return _read_table(name, records, wanted)
    if isinstance(records, Mapping):
        records = [records]
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise UserError(f"`{name}` must be dicts, or a pandas, polars or Arrow table, not {type(records).__name__}.")
    lines = _as_lines(name, list(records))
    return Contents(None, (Part(lines[start : start + BATCH_ROWS]) for start in range(0, len(lines), BATCH_ROWS)))


def _read_table(name: str, given: Any, wanted: Collection[str]) -> Contents:
    import pyarrow as pa

    from nextread.offline.files.arrow import ArrowTable

    try:
        table = given.to_arrow() if hasattr(given, "to_arrow") else given
        if not isinstance(table, pa.Table):
            table = pa.table(table)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        if not hasattr(given, "reset_index") or not given.columns.is_unique:
            raise UserError(f"`{name}` cannot be read as a table: {error}") from None
        # Only pandas lets a column mix types, such as the ids 7 and "a7".
        return read_memory(name, given.reset_index().to_dict("records"), wanted)
    names = table.column_names
    columns = match_columns(f"`{name}`", names, wanted)
    slices = (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))
    tables = (ArrowTable({key: rows.column(at) for key, at in columns.items()}, len(rows)) for rows in slices)
    return Contents(names if len(table) else None, (Part(table=each) for each in tables))


def _as_lines(name: str, records: list[Any]) -> list[bytes]:
    """Through JSON, so that a dict meets exactly the rules that a line of a file does."""
    if set(map(type, records)) == {dict}:
        try:
            return list(map(_encode, records))
        except _ENCODING_ERRORS:
            pass  # the slow way finds the record at fault
    return [_as_line(name, number, record) for number, record in enumerate(records, 1)]


def _as_line(name: str, number: int, record: object) -> bytes:
    if isinstance(record, str | bytes):
        return record.encode(errors="surrogatepass") if isinstance(record, str) else record
    try:
        return _encode(record)
    except _ENCODING_ERRORS:
        try:  # this escapes broken Unicode, so that the parser rejects only this record
            return json.dumps(record, default=_plain, skipkeys=True).encode()
        except _ENCODING_ERRORS as error:
            raise UserError(f"`{name}`, record {number:,}, cannot be written as JSON: {error}.") from None


def _plain(value: Any) -> object:
    """What JSON can hold of the values that come out of numpy and pandas."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[ms]").item()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str(value)
    return {}  # harmless in a field that is not read, and rejected in one that is


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_ENCODING_ERRORS = (TypeError, ValueError, OverflowError, RecursionError)
