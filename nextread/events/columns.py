"""A field of a batch of events, held so that a rule runs once for each distinct value."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_GLANCE = 40
WRONG = "\0wrong"  # stands for a value that is neither text nor a whole number


def as_text(value: object) -> str:
    """Ids are text: `7`, `7.0` and `"7"` are one. Null is the empty text."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if type(value) is int or isinstance(value, UUID):
        return str(value)
    if isinstance(value, float | Decimal):
        if value != value:  # data frames write null as NaN
            return ""
        limit = 2**53 if isinstance(value, float) else 10**76  # a warehouse's decimal has lost no digits
        if -limit < value < limit and value == int(value):
            return str(int(value))
    return WRONG


class Column(NamedTuple):
    """One field of every event, as codes into a list of texts."""

    codes: NDArray[np.int32]  # for each event, an index into `texts`
    texts: list[str]  # may repeat; the empty text means that the field is absent

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        try:
            if len(set(values[:_GLANCE])) == min(len(values), _GLANCE) and type(values[0]) is str:
                try:  # ids that seldom repeat are not worth a dict
                    return cls(np.arange(len(values), dtype=np.int32), list(map(str.strip, values)))
                except TypeError:
                    pass
            index: dict[Any, int] = defaultdict(count().__next__)
            found = itemgetter(*values)(index) if len(values) > 1 else [index[value] for value in values]
            codes = np.array(bytearray(found) if len(index) < 256 else found, np.int32)  # bytes convert far faster
        except TypeError:  # a list or an object among them
            return cls.of(list(map(as_text, values)))
        try:
            return cls(codes, list(map(str.strip, index)))
        except TypeError:
            if (0 in index or 1 in index) and bool in set(map(type, values)):  # to a dict, true is 1
                return cls.of(list(map(as_text, values)))
            return cls(codes, list(map(str if set(map(type, index)) == {int} else as_text, index)))

    @classmethod
    def constant(cls, text: str, size: int) -> Self:
        return cls(np.zeros(size, np.int32), [text])

    def at(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def values(self) -> list[str]:
        return list(map(self.texts.__getitem__, self.codes.tolist()))

    def take(self, rows: NDArray[np.intp]) -> "Column":
        return Column.of(Column(self.codes.take(rows), self.texts).values())

    def map(self, rule: Callable[[str], str]) -> "Column":
        return Column(self.codes, list(map(rule, self.texts)))

    def numbers(self, rule: Callable[[str], int], dtype: type[np.generic]) -> NDArray[Any]:
        return np.fromiter(map(rule, self.texts), dtype, len(self.texts)).take(self.codes)

    def where(self, rule: Callable[[str], bool]) -> Mask:
        return self.numbers(rule, np.bool_)

    def without(self, absent: Collection[str]) -> "Column":
        return Column(self.codes, ["" if text in absent else text for text in self.texts])

    def unless(self, mask: Mask, other: "Column | None") -> "Column":
        """This column, but `other` (or nothing) in the rows of `mask`."""
        if other is None:
            return Column(np.where(mask, np.int32(len(self.texts)), self.codes), [*self.texts, ""])
        return Column(np.where(mask, other.codes + len(self.texts), self.codes), self.texts + other.texts)


def either(first: Column | None, second: Column | None) -> Column | None:
    """`first`, and `second` where that is empty."""
    if first is None or second is None:
        return first or second
    return first if all(first.texts) else first.unless(~first.where(bool), second)
