"""A catalogue from a file."""

import logging
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

from msgspec import UNSET

from nextread.errors import UserError
from nextread.streams.events.articles import ArticleRecord, article_record, decode_article, read_field
from nextread.streams.events.columns import WRONG
from nextread.streams.events.records import MAX_ID_LENGTH, BadRecord, shown
from nextread.streams.events.table import Table
from nextread.streams.replay.files_open import find_files, opened
from nextread.streams.replay.files_read import Part, read_contents

_FIELDS = ArticleRecord.__struct_fields__
_COLUMNS = {name: (name,) for name in _FIELDS} | {name: (name, f"{name}_id") for name in ("article", "category")}

log = logging.getLogger(__name__)


def read_catalogue(path: Path | str) -> Iterator[ArticleRecord]:
    """Faulty records are skipped with a warning; a file that has no others is an error."""
    for file in find_files([path]):
        good, bad, first = 0, 0, ""
        with opened(file) as raw:
            columns, parts = read_contents(file, raw, [name for names in _COLUMNS.values() for name in names])
            for part in parts:
                faults = [f"the row {shown(line)} does not fit the header" for line in part.misfits]
                records = _records(part, faults)
                good, bad, first = good + len(records), bad + len(faults), first or "".join(faults[:1])
                yield from records
        if not good and columns and not {"article", "article_id"} & {name.strip().lower() for name in columns}:
            raise UserError(f"{file} has no column article; its first line has: {', '.join(columns)[:200]}")
        if bad and not good:
            raise UserError(f"{file} holds no usable article: {first}")
        if bad:
            log.warning("%s: skipped %d of %d articles; in the first, %s", file, bad, good + bad, first)


def _records(part: Part, faults: list[str]) -> list[ArticleRecord]:
    if part.table is not None:
        try:
            return _by_column(part.table)
        except BadRecord:
            pass
    records = []
    for row in _rows(part.table) if part.table is not None else part.lines:
        try:
            records.append(article_record(row) if isinstance(row, dict) else decode_article(None, row))
        except BadRecord as fault:
            faults.append(fault.detail)
    return records


def _by_column(table: Table) -> list[ArticleRecord]:
    """The records of a sound table, with each distinct value read once. An empty cell leaves its field as it was."""
    columns: list[Any] = []
    for name, paths in _COLUMNS.items():
        column = table.first(paths)
        if column is None:
            columns.append(repeat(read_field(name, None) if name in ("site", "article") else UNSET, len(table)))
        elif WRONG in column.texts:  # not text: times, lists and booleans of a Parquet file, or a fault
            columns.append([_cell(name, value) for value in _cells(table, paths)])
        elif name == "article" and all(column.texts) and max(map(len, column.texts)) <= MAX_ID_LENGTH:
            columns.append(map(column.texts.__getitem__, column.codes.tolist()))
        else:
            values = [_cell(name, text) for text in column.texts]
            columns.append(map(values.__getitem__, column.codes.tolist()))
    return list(map(ArticleRecord, *columns))


def _cell(name: str, value: Any) -> Any:
    return read_field(name, _utf8(name, value)) if name in ("site", "article") or value not in (None, "") else UNSET


def _utf8(name: str, value: Any) -> Any:
    if isinstance(value, str) and "\ufffd" in value:
        raise UserError(f"The {name} {shown(value)} in the articles file is not UTF-8; save the file as UTF-8.")
    return value


def _cells(table: Table, paths: tuple[str, ...]) -> Any:
    return next(filter(None, map(table.values, paths)), [None] * len(table))


def _rows(table: Table) -> Iterator[dict[str, Any]]:
    for cells in zip(*(_cells(table, paths) for paths in _COLUMNS.values()), strict=True):
        yield {name: _utf8(name, cell) for name, cell in zip(_COLUMNS, cells, strict=True) if cell not in (None, "")}
