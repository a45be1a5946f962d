"""Which events of a batch fit a mapping's conditions."""

import numpy as np

from nextread.config.formats import Conditions, Value
from nextread.events.columns import Mask
from nextread.events.paths import wildcard
from nextread.events.table import LIST_MARK, Table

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

    def __call__(self, table: Table) -> Mask:
        found = np.zeros(len(table), np.bool_)
        for tests in self.conditions:
            fits: Mask | bool = True
            for test in tests:
                column = table.words(test.path)
                fits &= test.fits_absent if column is None else column.where(test.fits)
                if fits is False or not np.any(fits):
                    break
            else:
                found |= fits
        return found
