"""Drops heartbeats and the like before they are parsed in full. Most of a tracker's events are of such kinds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from nextread.events.columns import Mask, as_text
from nextread.events.format import Format
from nextread.events.native import MARKS, may_be_native
from nextread.events.paths import parse_path
from nextread.events.records import JSON_ERRORS, MAX_RECORD_BYTES
from nextread.events.tabs import cut_rows

_KINDS = ("views", "clicks", "shown", "goals", "consent_events")
_RECORDS_AT_ONCE = 128
_WORTHWHILE_SHARE = 0.6  # with fewer to drop, reading the others twice costs more than it saves
_REMEMBERED_RECORDS = 200
_KINDS_KEPT = 64  # few, since a sender decides how long each is


class Prefilter:
    """Reads only the fields that tell an event's kind. A record in any doubt passes, so no result depends on this."""

    def __init__(self, format: Format) -> None:
        conditions = [tests for kind in _KINDS for tests in format.matchers[kind].conditions]
        # An event that fails one test of each condition fits none.
        on_top = ([test for test in tests if len(parse_path(test.path)) == 1] for tests in conditions)
        self._tests = [(parse_path(tests[0].path)[0].key, tests[0]) for tests in on_top if tests]
        self._can_tell = format.mapping.views is not None and len(self._tests) == len(conditions)
        self._can_tell &= format.preset != "plista"  # its item updates are no views, and still count
        self._share = _WORTHWHILE_SHARE
        self._tabbed = lru_cache(_KINDS_KEPT)(self._cells_pass)
        self._json_kind = lru_cache(_KINDS_KEPT)(self._json_passes)
        names = dict.fromkeys(name for name, _ in self._tests)
        self._columns = format.tab_columns
        self._cut = np.array([index for index, name in enumerate(self._columns) if name in names], np.int64)
        self._cut_names = [self._columns[index] for index in self._cut]
        self._json_names = list({**names, **dict.fromkeys(MARKS)})
        rename = {f"field{index}": name for index, name in enumerate(self._json_names)}
        fields: list[Any] = [(field, str | int | None, None) for field in rename]
        self._json = msgspec.json.Decoder(
            msgspec.defstruct("Kind", fields, rename=rename, frozen=True, gc=False)
        ).decode

    def passing(self, values: Sequence[bytes | None]) -> Mask | None:
        """Which records may be of a kind that is read. None says to parse them all."""
        if not self._can_tell or self._share < _WORTHWHILE_SHARE or not values:
            return None
        passes = np.empty(len(values), np.bool_)
        for start in range(0, len(values), _RECORDS_AT_ONCE):
            some = values[start : start + _RECORDS_AT_ONCE]
            is_tabbed = len(self._cut) and not (some[0] or b"").startswith(b"{")
            passes[start : start + len(some)] = self._of_tabbed(some) if is_tabbed else self._of_json(some)
        return passes

    def observe(self, records: int, not_views: int) -> None:
        """Keep up with the share of the events that could be dropped."""
        self._share += (not_views - self._share * records) / max(records, _REMEMBERED_RECORDS)

    def _of_tabbed(self, values: Sequence[bytes | None]) -> Mask:
        kinds, plain = cut_rows(values, self._cut, len(self._columns))
        return np.fromiter(map(self._tabbed, kinds), np.bool_, len(kinds)) | ~plain

    def _cells_pass(self, cells: bytes) -> bool:
        return self._may_fit(dict(zip(self._cut_names, cells.decode().split("\t"), strict=True)))

    def _of_json(self, values: Sequence[Any]) -> Mask:
        kinds: list[Any] = []
        remaining = (value if value and len(value) <= MAX_RECORD_BYTES else b"" for value in values)
        while len(kinds) < len(values):
            try:
                # Bytes are checked for UTF-8 only in the fields that are read, so the odd record comes as text.
                kinds.extend(self._json(value if value.isascii() else value.decode()) for value in remaining)
            except JSON_ERRORS:
                kinds.append(None)
        return np.fromiter(map(self._json_kind, kinds), np.bool_, len(kinds))

    def _json_passes(self, kind: Any) -> bool:
        if kind is None:
            return True
        event = dict(zip(self._json_names, astuple(kind), strict=True))
        return may_be_native(event) or self._may_fit(event)

    def _may_fit(self, event: dict[str, Any]) -> bool:
        return any(test.fits(as_text(event.get(name))) for name, test in self._tests)
