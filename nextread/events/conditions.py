"""Which events of a batch fit a mapping's conditions."""

from functools import lru_cache

import numpy as np

from nextread.config.formats import Conditions, Value
from nextread.events.columns import Mask
from nextread.events.paths import wildcard
from nextread.events.table import FIELD_SETS, LIST_MARK, Table, can_reach

_BOOLEANS = {True: ("true", "t", "yes", "1"), False: ("false", "f", "no", "0")}


class Test:
    """A field fits if it, or an entry of its list, is a wanted value; or if it is there and none is a `!value`."""

    def __init__(self, path: str, values: Value | tuple[Value, ...]) -> None:
        listed = values if isinstance(values, tuple) else (values,)
        texts = [text for value in listed for text in (_BOOLEANS[value] if isinstance(value, bool) else [str(value)])]
        unwanted = [text[1:] for text in texts if text.startswith("!")]
        self.path = path
        self.fits_absent = "" in texts
        self._wanted = wildcard(*(text for text in texts if not text.startswith("!"))).match
        self._unwanted = wildcard(*unwanted).match if unwanted else None

    def fits(self, text: str) -> bool:
        if not text:
            return self.fits_absent
        entries = text.split(LIST_MARK)[1:] if text[:2] in ("[", "[" + LIST_MARK) else [text]
        return any(map(self._wanted, entries)) or (self._unwanted is not None and not any(map(self._unwanted, entries)))


class Matcher:
    """Tells which events of a table fit any of a format's conditions."""

    def __init__(self, conditions: Conditions | None) -> None:
        self.conditions = [[Test(path, values) for path, values in each.items()] for each in conditions or ()]
        self.paths = [test.path for tests in self.conditions for test in tests]
        self._left_for = lru_cache(maxsize=FIELD_SETS)(self._without_absent)

    def __call__(self, table: Table) -> Mask:
        found = np.zeros(table.size, np.bool_)
        for tests in self._left_for(tuple(table.fields)):
            fits: Mask | bool = True
            for test in tests:
                column = table.words(test.path)
                answers = list(map(test.fits, column.texts)) if column else [test.fits_absent]
                if not any(answers):
                    break
                if column and not all(answers):
                    fits &= np.array(answers).take(column.codes)
            else:
                found |= fits
        return found

    def _without_absent(self, fields: tuple[str, ...]) -> list[list[Test]]:
        """The conditions that a table with these fields can fit, less the tests that it is bound to pass."""
        possible = (
            tests for tests in self.conditions if all(t.fits_absent or can_reach(t.path, fields) for t in tests)
        )
        return [[test for test in tests if can_reach(test.path, fields)] for tests in possible]
