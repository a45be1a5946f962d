"""Records' bytes to a table: JSON, delimited text, Confluent's framing, Plista's lines."""

import csv
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from nextread.events import plista
from nextread.events.articles import ArticleRecord
from nextread.events.format import Format
from nextread.events.native import MARKS, own_fields
from nextread.events.paths import json_type, parse_path
from nextread.events.records import (
    JSON_ERRORS,
    MAX_RECORD_BYTES,
    BadRecord,
    Rejection,
    is_framed,
    parse_object,
    unframe,
)
from nextread.events.table import Table
from nextread.events.tabs import cut_cells

if TYPE_CHECKING:
    from nextread.events.registry import Registry

_FEW_RECORDS = 4  # below this, splitting each is quicker than one call for all


class Parsed(NamedTuple):
    """A batch of records, split into fields."""

    table: Table  # a row for each record; a rejected one's is empty
    rejected: list[Rejection]
    articles: list[tuple[int, ArticleRecord, int]]  # a record's index, its change to the catalogue, and its time


class Parser:
    """Keeps only the top-level fields that the format reads, and those that mark a native event."""

    def __init__(self, format: Format, registry: "Registry | None" = None) -> None:
        self._format = format
        self._registry = registry
        self._names = tuple(dict.fromkeys((*format.names, *(MARKS if own_fields(format) else ()))))
        paths = list(map(parse_path, format.all_paths))
        types = (json_type([steps[1:] for steps in paths if steps[0].key == name] or [()]) for name in self._names)
        fields = [(f"field{index}", kind, None) for index, kind in enumerate(types)]
        rename = {field[0]: name for field, name in zip(fields, self._names, strict=True)}
        self._event: Callable[..., Any] = msgspec.defstruct("Event", fields, rename=rename, gc=False)
        self._json = msgspec.json.Decoder(self._event).decode
        self._is_plista = format.preset == "plista"
        self._columns = format.mapping.columns or ()
        self._delimiter = format.mapping.delimiter or "\t"
        # A name that is no column takes the empty cell that `_delimited` appends.
        self._pick = itemgetter(*(self._columns.index(n) if n in self._columns else -1 for n in self._names), -1)
        cut = {name: index for index, name in enumerate(format.tab_columns) if name in self._names}
        self._cut = np.array(sorted(cut.values()), np.int64)
        self._cut_names = sorted(cut, key=cut.__getitem__)

    def parse(self, values: Sequence[bytes | None]) -> Parsed:
        if not len(self._cut) or len(values) < _FEW_RECORDS or self._is_plista or (values[0] or b"{")[:1] == b"{":
            return self._one_by_one(values)
        columns, plain = cut_cells(values, self._cut, len(self._columns))
        return self._of_cells(values, columns, np.flatnonzero(~plain).tolist())

    def _of_cells(self, values: Sequence[bytes | None], columns: list[list[str]], others: list[int]) -> Parsed:
        """`others` are the records that `columns` lack."""
        fields: dict[str, list[Any]] = {
            name: column for name, column in zip(self._cut_names, columns, strict=True) if any(column)
        }
        if not others:
            return Parsed(Table(fields, len(values)), [], [])
        rest = self._one_by_one([values[row] for row in others])
        for name, column in rest.table.fields.items():
            cells = fields.setdefault(name, [None] * len(values))
            for row, value in zip(others, column, strict=True):
                cells[row] = value
        rejected = [fault._replace(index=others[fault.index]) for fault in rest.rejected]
        return Parsed(Table(fields, len(values)), rejected, [])

    def _one_by_one(self, values: Sequence[bytes | None]) -> Parsed:
        events: list[Any] = []
        parsed = Parsed(Table({}, len(values)), [], [])
        quick: Callable[[Any], Any] = self._json
        if self._is_plista:
            quick = self._plista_event
        elif self._columns:
            quick = self._json_or_delimited
        fitting = values
        if max(map(len, filter(None, values)), default=0) > MAX_RECORD_BYTES:
            fitting = [value if value and len(value) <= MAX_RECORD_BYTES else None for value in values]
        remaining = iter(fitting)
        while len(events) < len(values):
            try:
                events.extend(map(quick, remaining))  # plain JSON takes no Python until a record is odd
            except (*JSON_ERRORS, TypeError, BadRecord):
                try:
                    events.append(self._careful(values[len(events)], len(events), parsed))
                except BadRecord as fault:
                    parsed.rejected.append(Rejection(len(events), fault.reason, fault.detail))
                    events.append(self._event())
        for name, column in zip(self._names, zip(*map(astuple, events), strict=False), strict=False):
            if column[0] is not None or column.count(None) < len(column):
                parsed.table.fields[name] = column
        return parsed

    def _careful(self, value: bytes | None, index: int, parsed: Parsed) -> Any:
        if not value or value.isspace():
            raise BadRecord("empty", "the record has no value")
        if len(value) > MAX_RECORD_BYTES:
            raise BadRecord("too_large", f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes")
        if is_framed(value):
            if self._registry:
                return self._of(self._registry.read(value))
            value = unframe(value)
            if not value.lstrip().startswith(b"{"):
                raise BadRecord(
                    "bad_frame", "the record has a schema id but no JSON; for Avro, set kafka.schema_registry"
                )
        if self._is_plista:
            body, envelope = plista.split_line(value)
            event = plista.with_envelope(parse_object(body), envelope)
            if update := plista.item_update(event):
                parsed.articles.append((index, *update))
            return self._of(event)
        if self._columns and not value.startswith(b"{"):
            return self._delimited(value)
        return self._of(parse_object(value))

    def _json_or_delimited(self, value: bytes) -> Any:
        return self._json(value) if value[:1] in b"{\0\1" else self._delimited(value)

    def _plista_event(self, value: bytes) -> Any:
        body, envelope = plista.split_line(value or b"")
        if b'"domainid"' in body or is_framed(value):
            raise TypeError("left to `_careful`")
        return self._of(plista.with_envelope(dict(zip(self._names, astuple(self._json(body)), strict=True)), envelope))

    def _of(self, event: dict[str, Any]) -> Any:
        return self._event(*map(event.get, self._names))

    def _delimited(self, value: bytes) -> Any:
        try:
            line = value.decode("utf-8").rstrip("\r\n")
            cells = (
                line.split("\t")
                if self._delimiter == "\t" and line[:1] != '"'
                else next(csv.reader([line], delimiter=self._delimiter))
            )
        except UnicodeDecodeError:
            raise BadRecord("bad_encoding", "the record is not UTF-8") from None
        except csv.Error as error:
            raise BadRecord("bad_row", f"the record is not one row: {error}") from None
        if len(cells) < len(self._columns) or any(cells[len(self._columns) :]):
            expected = (
                f"the format {self._format.name} has {len(self._columns)}, with {self._delimiter!r} as its `delimiter`"
            )
            raise BadRecord("bad_row", f"the record has {len(cells)} columns; {expected}")
        cells.append("")
        return self._event(*[cell or None for cell in self._pick(cells)[:-1]])
