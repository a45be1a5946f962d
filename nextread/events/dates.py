"""Dates as people, spreadsheets and feeds spell them, where that is not ISO 8601."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from dateutil import parser

from nextread.config.formats import DateOrder

_MAX_LENGTH = 100
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_SERIAL = re.compile(r"[3-6][0-9]{4}(?:[.,][0-9]{1,15})?")  # 1982 to 2091
_SERIAL_ZERO = datetime(1899, 12, 30)
# dateutil reads JavaScript's `GMT+0200 (Central European Summer Time)` with the opposite sign.
_AROUND_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|(?<=\d{4}) \(.*\)$|(?<=[+-]\d{4}) [A-Z]{3,4}$")
# An offset that has lost its plus, as in a URL. dateutil would take it for the time.
_TWO_TIMES = re.compile(r"\d:\d\d.* \d\d?:\d\d")
# Only names with one meaning: CST and IST each stand for three zones.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "WET": 0, "WEST": 1}
_ZONE_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "UT": 0}


def read_date(text: str, order: DateOrder | None = None) -> datetime | None:
    """None unless `text` is a whole date with one meaning."""
    return _read(year_first(text, order)) if len(text) <= _MAX_LENGTH else None


@lru_cache(maxsize=4096)
def _read(text: str) -> datetime | None:
    if has_year_last(text):  # `year_first` could not tell its order
        return None
    if _TWO_TIMES.search(text):
        return None
    text = _AROUND_OFFSET.sub("", text)
    try:
        # dateutil guesses what a text leaves open, so only a text that reads alike under other guesses is sound.
        first = parser.parse(text, default=datetime(2000, 1, 1), tzinfos=_offset_s)
        second = parser.parse(text, default=datetime(2004, 3, 2), tzinfos=_offset_s, dayfirst=not text[:4].isdigit())
        return first if first.isoformat() == second.isoformat() else None
    except (ValueError, ArithmeticError):
        return None


def year_first(text: str, order: DateOrder | None) -> str:
    """`28/5/2026 20:26` as `2026-05-28 20:26`. Any other text stays, and so does a date whose order is in doubt."""
    if not (match := _YEAR_LAST.match(text)):
        return text
    first, mark, second, year = match.groups()
    order = order or _order_of(match) or ("day_first" if mark == "." or int(first) == int(second) else None)
    if order is None:
        return text
    day, month = (first, second) if order == "day_first" else (second, first)
    if int(month) > 12:
        return text
    return f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}{text[match.end() :]}"


def from_serial(text: str) -> str:
    """A spreadsheet's count of days, such as `45413.5`, in ISO 8601. Any other text stays."""
    if not is_serial(text):
        return text
    seconds = round(float(text.replace(",", ".")) * 86_400)
    return (_SERIAL_ZERO + timedelta(seconds=seconds)).isoformat()


def is_serial(text: str) -> bool:
    return bool(_SERIAL.fullmatch(text))


def has_year_last(text: str) -> bool:
    return bool(_YEAR_LAST.match(text))


def is_ambiguous(value: object) -> bool:
    """Whether `value` is a date whose day and month could be swapped, as in `01/02/2024`."""
    return isinstance(value, str) and not read_date(value.strip()) and bool(read_date(value.strip(), "day_first"))


def shown_orders(texts: Iterable[str]) -> set[DateOrder]:
    """The orders that some of these dates prove, by a day past the 12th."""
    return {order for text in texts if (match := _YEAR_LAST.match(text)) and (order := _order_of(match))}


def _order_of(match: re.Match[str]) -> DateOrder | None:
    return "day_first" if int(match[1]) > 12 else "month_first" if int(match[3]) > 12 else None


def _offset_s(name: str | None, offset_s: int | None) -> int | None:
    if offset_s is not None or name is None:
        return offset_s
    if name not in _ZONE_HOURS:
        raise ValueError(f"the zone {name} is unknown")
    return _ZONE_HOURS[name] * 3600
