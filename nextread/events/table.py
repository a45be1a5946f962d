"""A batch of events as a tracker sent them, from which fields are taken by path."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.events.columns import WRONG, Column, as_text, either
from nextread.events.paths import Step, follow, opened, opened_for, parse_path
from nextread.events.times import ABSENT, TimeStyle, column_to_ms, extremes

LIST_MARK = "\x1f"  # precedes each entry of a list in `Table.words`
FIELD_SETS = 256  # for this many sets of fields, it is remembered which paths they can reach
EMPTY_OBJECT = "{}"  # as `Table.words` has it


class Table:
    """`fields` has a sequence of values for each top-level name, or whole path, that any of the events has."""

    def __init__(self, fields: dict[str, Any], size: int) -> None:
        self.fields = fields
        self.size = size
        self.inner_paths: dict[str, tuple[tuple[Step, ...], ...]] = {}  # if set, a cell's JSON is parsed once for all
        self._opened: dict[object, _Opened] = {}
        self._containers: dict[tuple[Step, ...], Sequence[Any] | None] = {}
        self._nested: dict[str, Sequence[Any] | None] = {}
        self._words: dict[str, Column | None] = {}

    def __len__(self) -> int:
        return self.size

    def take(self, rows: NDArray[np.intp]) -> "Table":
        kept = rows.tolist()
        return Table({name: list(map(values.__getitem__, kept)) for name, values in self.fields.items()}, len(kept))

    def field(self, name: str) -> Sequence[Any] | None:
        return self.fields.get(name)

    def values(self, path: str) -> Sequence[Any] | None:
        """What each event has at `path`; None if no event has anything."""
        if path in self.fields:
            return self.field(path)
        steps = parse_path(path)
        if steps[0].key not in self.fields or not (top := self.field(steps[0].key)):
            return None
        if path not in self._nested:
            if len(steps) > 1 and str in map(type, top):
                distinct, places = self._with_json_opened(steps, top)
                found = distinct._at(steps)
                self._nested[path] = found and list(map(found.__getitem__, places))
            else:
                self._nested[path] = self._at(steps)
        return self._nested[path]

    def column(self, path: str) -> Column | None:
        values = self.values(path)
        return None if values is None else Column.of(values)

    def first(self, paths: Sequence[str]) -> Column | None:
        """For each event, the text at the first of `paths` that has one."""
        found = None
        for path in paths:
            if found and (all(found.texts) or found.where(bool).all()):
                break
            found = either(found, self.column(path))
        return found

    def words(self, path: str) -> Column | None:
        """Like `column`, but with booleans and lists spelled out, for conditions."""
        if path not in self._words:
            values = self.values(path)
            self._words[path] = Column.of([v if type(v) is str else _words(v) for v in values]) if values else None
        return self._words[path]

    def times(self, path: str, style: TimeStyle) -> NDArray[np.int64] | None:
        values = self.values(path)
        return None if values is None else column_to_ms(values, style)

    def first_time(self, paths: Sequence[str], style: TimeStyle) -> NDArray[np.int64]:
        """For each event, the first time that can be read; else `UNREADABLE` if there was one, else `ABSENT`."""
        found = None
        for path in paths:
            if found is not None and extremes(found)[0] >= 0:
                break
            if (ms := self.times(path, style)) is not None:
                found = ms if found is None else np.where((found >= 0) | (ms == ABSENT), found, ms)
        return np.full(self.size, ABSENT, np.int64) if found is None else found

    def value(self, paths: Sequence[str], row: int) -> Any:
        """One event's value, for a message."""
        found = (values[row] for path in paths if (values := self.values(path)) is not None)
        return next((value for value in found if value not in (None, "")), None)

    def _with_json_opened(self, steps: tuple[Step, ...], cells: Sequence[Any]) -> "_Opened":
        name = steps[0].key
        paths = self.inner_paths.get(name, (steps[1:],))
        key = name if name in self.inner_paths else steps
        if key not in self._opened:
            index: dict[Any, int] = defaultdict(count().__next__)
            if set(map(type, cells)) <= {str, type(None)}:  # such cells repeat, so each is opened once
                places: Sequence[int] = list(map(index.__getitem__, cells))
                cells = list(index)
            else:
                places = range(len(cells))
            self._opened[key] = _Opened(Table({name: present(opened_for(paths, cells))}, len(cells)), places)
        return self._opened[key]

    def _at(self, steps: tuple[Step, ...]) -> Sequence[Any] | None:
        if len(steps) == 1:
            return self.field(steps[0].key)
        parent = steps[:-1]
        if parent not in self._containers:
            values = self._at(parent)
            self._containers[parent] = values and opened(values)
        containers = self._containers[parent]
        return present(follow(steps[-1], containers)) if containers else None


class _Opened(NamedTuple):
    """A field whose cells hold JSON."""

    distinct: Table
    places: Sequence[int]  # of each event's cell in `distinct`


def can_reach(path: str, fields: Collection[str]) -> bool:
    """Whether a table with these fields may have anything at `path`."""
    return path in fields or parse_path(path)[0].key in fields


def present(values: Sequence[Any]) -> Sequence[Any] | None:
    return None if values[0] is None and values.count(None) == len(values) else values


def _words(value: Any) -> str:
    if type(value) is list:
        return "[" + "".join(LIST_MARK + (WRONG if type(entry) is list else _words(entry)) for entry in value)
    return str(value) if type(value) is bool else EMPTY_OBJECT if value == {} else as_text(value)
