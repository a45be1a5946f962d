"""A file's events as the records that a worker would find on its topics."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.config.formats import PLACEHOLDERS
from nextread.events.columns import WRONG
from nextread.events.decode import Decoded
from nextread.events.format import Format
from nextread.events.kinds import Kind
from nextread.events.table import Table
from nextread.events.texts import Texts
from nextread.events.views import VIEW, Views
from nextread.offline.files.parts import Part
from nextread.offline.files.spellings import put
from nextread.store.visit import CONTEXT


class Records(NamedTuple):
    """A batch of events to send, with what decides each one's topic, partition and moment."""

    values: list[bytes]
    ts: NDArray[np.int64]  # for an event that is no view, that of the view before it
    clicks: NDArray[np.bool_]
    readers: NDArray[np.uint64]  # `reader_key`; 0 is anonymous


def wrap(part: Part, decoded: Decoded, format: Format, previous_ms: int) -> Views:
    """Each record as a row whose title holds its bytes, so that records are sorted as views are."""
    values = part.lines if part.table is None else _encode(part.table, decoded, format)
    found = decoded.views
    rows = np.zeros(len(values), VIEW)
    ms = np.zeros(len(values), np.int64)
    ms[decoded.sources] = found.rows["ts"]
    for index, time in decoded.article_sources:
        ms[index] = max(time, 0)
    latest_timed = np.maximum.accumulate(np.where(ms > 0, np.arange(len(values)), -1))
    rows["ts"] = np.where(latest_timed < 0, previous_ms or ms[(ms > 0).argmax()], ms[latest_timed])
    for name in ("kind", "reader_key"):
        rows[name][decoded.sources] = found.rows[name]
    rows["title"] = np.arange(len(values)) + 1
    return Views(rows, Texts.of(["", *(value.decode("latin-1") for value in values)]))


def unwrap(views: Views) -> Records:
    values = [text.encode("latin-1") for text in views.column("title")]
    return Records(values, views.rows["ts"], views.rows["kind"] == Kind.CLICK, views.rows["reader_key"])


def _encode(table: Table, decoded: Decoded, format: Format) -> list[bytes]:
    """Rows as JSON. G1's get the native names, which a worker understands with or without `--format g1`."""
    renamed = {}
    if format.preset == "g1":
        renamed = {format.paths[name][0]: name for name in ("reader", "article", "ts", *CONTEXT)}
    columns = {renamed.get(name, name): _cells(table, name) for name in table.fields}
    if format.preset in ("g1", "native") and "ts" in columns:
        for index, ms in zip(decoded.sources.tolist(), decoded.views.rows["ts"].tolist(), strict=True):
            columns["ts"][index] = ms
    events = _objects(columns, len(table))
    if format.preset == "g1":
        for event in events:
            if str(event.get("reader")) in PLACEHOLDERS:
                event["identified"] = True
    return list(map(msgspec.json.Encoder(enc_hook=str).encode, events))


def _cells(table: Table, name: str) -> list[Any]:
    """A column as it was understood. Text that was refused goes in a list, so that a worker refuses it too."""
    column = table.column(name)
    texts = column.values() if column else []
    if WRONG not in texts:
        return texts
    pairs = zip(texts, table.field(name) or (), strict=True)
    return [text if text != WRONG else [cell] if isinstance(cell, str) else cell for text, cell in pairs]


def _objects(columns: dict[str, list[Any]], size: int) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = [{} for _ in range(size)]
    for name, values in columns.items():
        for event, value in zip(events, values, strict=True):
            if value != "":
                put(event, name, value)
    return events
