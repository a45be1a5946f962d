"""A catalogue from a file like the `articles` topic, or from a table with those columns."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET

from nextread.config.settings import Settings
from nextread.errors import UserError
from nextread.events.articles import FIELDS, ArticleReader, ArticleRecord, PartlyRead
from nextread.events.columns import WRONG
from nextread.events.records import MAX_ID_LENGTH, BadRecord, shown, wrong_value
from nextread.events.table import Table
from nextread.offline.files.blocks import find_files, opened
from nextread.offline.files.memory import Records, read_memory
from nextread.offline.files.parts import Contents, Part, read_contents
from nextread.offline.files.spellings import with_dates_ordered, with_keys_matched

_COLUMNS = {name: (name,) for name in FIELDS} | {name: (name, f"{name}_id") for name in ("article", "category")}

log = logging.getLogger(__name__)


def read_articles(given: str | os.PathLike[str] | Records, settings: Settings) -> Iterator[ArticleRecord]:
    """Faulty records and fields are skipped with a warning; a file or table that has nothing else is an error."""
    reader = ArticleReader(settings)
    wanted = [name for names in _COLUMNS.values() for name in names]
    if isinstance(given, str | os.PathLike):
        for file in find_files([Path(given)]):
            with opened(file) as raw:
                yield from _usable(str(file), read_contents(file, raw, wanted), reader)
    else:
        yield from _usable("`articles`", read_memory("articles", given, wanted), reader)


def _usable(origin: str, contents: Contents, reader: ArticleReader) -> Iterator[ArticleRecord]:
    columns, parts = contents
    good = 0
    bad = 0
    first_fault = ""
    for part in with_dates_ordered(with_keys_matched(parts, FIELDS), ("published", "updated", "expires")):
        faults = [f"the row {shown(line)} does not fit the header" for line in part.misfits]
        records = _records(part, reader, faults)
        good += len(records)
        bad += len(faults)
        first_fault = first_fault or "".join(faults[:1])
        yield from records
    if not good and columns and not {"article", "article_id"} & {name.strip().lower() for name in columns}:
        raise UserError(f"{origin} has no column article; its first line has: {', '.join(columns)[:200]}")
    if bad and not good:
        raise UserError(f"{origin} holds no usable article: {first_fault}")
    if bad:
        log.warning("%s: a fault in %d of its articles; in the first, %s", origin, bad, first_fault)


def _records(part: Part, reader: ArticleReader, faults: list[str]) -> list[ArticleRecord]:
    rows: Iterable[Any] = part.lines
    if part.table is not None:
        cells = {name: _cells(part.table, name) for name in _COLUMNS}
        try:
            fields = [_read_column(reader, name, *each) for name, each in cells.items()]
            return list(map(reader.placed, map(ArticleRecord, *fields)))
        except BadRecord:
            columns = (map(values.__getitem__, codes) for values, codes in cells.values())
            rows = zip(*columns, strict=True)
    records = []
    for row in rows:
        try:
            records.append(reader.record(_given(row)) if isinstance(row, tuple) else reader.decode(None, row))
        except BadRecord as fault:
            faults.append(fault.detail)
            if isinstance(fault, PartlyRead):
                records.append(fault.record)
    return records


def _cells(table: Table, name: str) -> tuple[Sequence[Any], Sequence[int]]:
    """A column's distinct values, and each row's index among them."""
    column = table.first(_COLUMNS[name])
    if column is None:
        return [None], bytes(len(table))
    if WRONG not in column.texts:
        return column.texts, column.codes.tolist()
    # Parquet's times, lists and booleans are no text; text that is wrong was damaged in saving.
    pairs = zip(column.values(), next(filter(None, map(table.values, _COLUMNS[name]))), strict=True)
    values = []
    for text, value in pairs:
        if text == WRONG and isinstance(value, str):
            raise UserError(f"In the articles file, {wrong_value(name, value)}.")
        values.append(value if text == WRONG else text)
    return values, range(len(table))


def _read_column(reader: ArticleReader, name: str, values: Sequence[Any], codes: Sequence[int]) -> Iterator[Any]:
    """Each distinct value is read once. An empty cell leaves its field as it was."""
    if name == "article" and set(map(type, values)) == {str} and all(values) and max(map(len, values)) <= MAX_ID_LENGTH:
        return map(values.__getitem__, codes)  # all are distinct, and need no more than this check
    is_key = name in ("site", "article")
    read = [reader.field(name, value) if is_key or value not in (None, "") else UNSET for value in values]
    return map(read.__getitem__, codes)


def _given(row: tuple[Any, ...]) -> dict[str, Any]:
    return {name: cell for name, cell in zip(_COLUMNS, row, strict=True) if cell not in (None, "")}
