"""Native events among a tracker's: what a page tells nextread itself, whatever the format is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.events.columns import Mask
from nextread.events.format import Format
from nextread.events.presets import NATIVE_FIELDS
from nextread.events.table import Table

NATIVE_TYPES = ("view", "shown", "goal")  # the values of `type` that make an event native
MARKS = ("type", "list", "article")  # the fields by which one is known


def may_be_native(event: dict[str, Any]) -> bool:
    kind, list_id, article = map(event.get, MARKS)
    return _is_native(kind, list_id, article, on_clicks=True)


def own_fields(format: Format) -> list[str]:
    """The fields that only the format's own events have. Without any, it reads every event itself."""
    return [] if format.preset == "native" else [name for name in format.names if name not in (*NATIVE_FIELDS, *MARKS)]


def native_rows(table: Table, own: list[str], clicks: bool | Mask) -> NDArray[np.intp] | None:
    """The events that have a native mark and none of the `own` fields; None if there are none."""
    if not own:
        return None
    kinds, lists, articles = map(table.field, MARKS)
    if not (lists or (articles and np.any(clicks)) or (kinds and any(map(kinds.__contains__, NATIVE_TYPES)))):
        return None
    absent = [None] * len(table)
    on_clicks = np.broadcast_to(clicks, len(table)).tolist()
    marked = map(_is_native, kinds or absent, lists or absent, articles or absent, on_clicks)
    columns = list(filter(None, map(table.field, own)))
    rows = [row for row, is_marked in enumerate(marked) if is_marked and all(c[row] in (None, "") for c in columns)]
    return np.array(rows, np.intp) if rows else None


def _is_native(kind: object, list_id: object, article: object, on_clicks: bool) -> bool:
    if kind not in (None, ""):
        return kind in NATIVE_TYPES
    return list_id is not None or (on_clicks and article is not None)
