"""What only a whole file can tell: how it spells its keys, and the order of day and month in its dates."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from nextread.config.formats import DateOrder
from nextread.errors import UserError
from nextread.events.dates import from_serial, has_year_last, is_serial, shown_orders, year_first
from nextread.events.paths import parse_path
from nextread.events.records import BadRecord, parse_object
from nextread.offline.files.delimited import match_columns
from nextread.offline.files.parts import Part

_SAMPLED_RECORDS = 20  # of each part


def with_keys_matched(parts: Iterator[Part], wanted: Collection[str]) -> Iterator[Part]:
    """JSON that a warehouse exported has its columns' names, such as `READER` and `context_page_url`, as keys."""
    paths: dict[str, str] = {}
    for part in parts:
        if _loose_keys(part.lines[:_SAMPLED_RECORDS], wanted) or (paths and part.lines):
            paths |= _loose_keys(part.lines, wanted)
            part = Part([_renamed(line, paths) for line in part.lines])
        yield part


def with_dates_ordered(parts: Iterator[Part], names: Collection[str], order: DateOrder | None = None) -> Iterator[Part]:
    """A spreadsheet's dates in the columns `names`, year first. Without `order`, a day past the 12th must show it."""
    shown: set[DateOrder] = set()
    for part in parts:
        fields = {} if part.table is None else part.table.fields
        if dated := {name: texts for name in names if (texts := _dates(fields.get(name)))}:
            import pyarrow as pa

            shown.update(*map(shown_orders, dated.values()))
            known = order or (min(shown) if len(shown) == 1 else None)
            for name, texts in dated.items():
                fields[name] = pa.array([year_first(from_serial(text), known) for text in texts])
        yield part


def put(event: dict[str, Any], path: str, value: Any) -> None:
    """Set the field at a path of keys, such as `context.page.url`, unless it has a value."""
    *parents, key = (step.key or step.pattern for step in parse_path(path))
    for parent in parents:
        event = event.setdefault(parent, {}) if isinstance(event.get(parent, {}), dict) else {}
    event.setdefault(key, value)


def _dates(array: Any) -> list[str]:
    """The cells of a column of text that starts with dates as a spreadsheet writes them; else nothing."""
    if array is None or array.type != "string":
        return []
    first = (text.strip() for text in array.drop_null()[:_SAMPLED_RECORDS].to_pylist())
    if not any(has_year_last(text) or is_serial(text) for text in first):
        return []
    return [text.strip() for text in array.fill_null("").to_pylist()]


def _loose_keys(lines: Sequence[bytes], wanted: Collection[str]) -> dict[str, str]:
    """The wanted name that each key stands for, where the two are spelt differently."""
    keys: dict[str, Any] = {}
    for line in lines:
        with suppress(BadRecord):
            keys |= parse_object(line) if line.startswith(b"{") else {}
    found = list(keys)
    try:
        columns = match_columns("", found, wanted)
    except UserError:  # two keys are alike, so neither is taken for the name
        return {}
    return {found[index]: name for name, index in columns.items() if found[index] not in wanted}


def _renamed(line: bytes, paths: dict[str, str]) -> bytes:
    try:
        event = parse_object(line)
    except BadRecord:
        return line
    for key in paths.keys() & event.keys():
        put(event, paths[key], event.pop(key))
    return msgspec.json.encode(event)
