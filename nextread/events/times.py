"""Times as trackers and people write them, as epoch milliseconds."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.config.formats import DateOrder
from nextread.events.dates import is_ambiguous, read_date
from nextread.events.records import shown

EARLIEST_MS = 631_152_000_000  # 1990
PLAUSIBLE_MS = 4_102_444_800_000  # 2100
LATEST_MS = 253_402_300_800_000  # the end of 9999
ABSENT = -1
UNREADABLE = -2
ADVICE = "write epoch milliseconds or ISO 8601, such as 2024-05-01T10:00:00Z"

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_HIJRI_YEARS = range(1300, 1500)  # taken for Gregorian years, they would end an embargo at once
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# No exponent: a spreadsheet's 1.71456E+12 has lost the hour.
_NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]{1,9})?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")  # as numbers, these fit no unit
_ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?+"
# Lines that are each empty or a time in UTC: with a `Z`, or where that is the zone anyway.
_MARKED_UTC_LINES = re.compile(rf"(?:(?:{_ISO_TIME}Z)?+\n)++")
_UTC_LINES = re.compile(rf"(?:(?:{_ISO_TIME}Z?+)?+\n)++")
_ZONE = re.compile(r" ?(?:UTC|GMT|Z)$| (?=[+-]\d\d)")


class TimeStyle(NamedTuple):
    """What a format says of the times that do not say it themselves."""

    unit: str | None
    zone: tzinfo
    order: DateOrder | None


def to_ms(value: object, unit: str | None = None, zone: tzinfo = UTC, order: DateOrder | None = None) -> int:
    """One time, or `ABSENT` or `UNREADABLE`. With no `unit`, a number has the one that puts it in 1990 to 2099."""
    if isinstance(value, str):
        value = _parse(value.strip(), order)
    if value is None:
        return ABSENT
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        if moment.year in _HIJRI_YEARS:
            return UNREADABLE
        return max(0, ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH) // _MILLISECOND)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | Decimal)
        or value != value
        or not 0 <= value < 2**63
    ):
        return UNREADABLE
    if unit is None:
        fits = (name for name, size in _PER_SECOND.items() if EARLIEST_MS <= value * 1000 // size < PLAUSIBLE_MS)
        unit = next(fits, "ms")
    ms = int(value * 1000 // _PER_SECOND[unit])
    return ms if ms < LATEST_MS else UNREADABLE


def column_to_ms(values: Any, style: TimeStyle) -> NDArray[np.int64]:
    """`to_ms` of a list or an integer array; plausible whole numbers and ISO times in UTC take no Python."""
    unit, zone, order = style
    if not isinstance(values, np.ndarray):
        try:
            kinds = set(map(type, values))
            if kinds == {int} or (kinds == {str} and "".join(values).isdigit()):
                values = np.array(values, np.int64)
            elif kinds == {str} and (ms := _utc_times(values, zone)) is not None:
                return ms
        except (OverflowError, ValueError):
            pass
    if not isinstance(values, np.ndarray):
        return np.array([to_ms(value, unit, zone, order) for value in values], np.int64)
    if not len(values):
        return values
    low, high = extremes(values)
    if unit in (None, "ms") and low >= EARLIEST_MS and high < PLAUSIBLE_MS:
        return values
    ms = np.full(len(values), UNREADABLE, np.int64)
    for size in [_PER_SECOND[unit]] if unit else _PER_SECOND.values():
        fits = (values >= EARLIEST_MS * size // 1000) & (values < PLAUSIBLE_MS * size // 1000)
        ms[fits] = values[fits] * 1000 if size == 1 else values[fits] // (size // 1000)
    odd = np.flatnonzero(ms < 0)
    ms[odd] = [to_ms(str(value), unit, zone) for value in values[odd].tolist()]
    return ms


def extremes(times: NDArray[np.int64]) -> tuple[int, int]:
    """The least and the greatest. On a few values, this is several times quicker than `min` and `max`."""
    return times.item(times.argmin()), times.item(times.argmax())


def why_unreadable(value: object) -> str:
    """The rest of a sentence about a time that is `UNREADABLE`, from the value on, with the way out."""
    if is_ambiguous(value):
        return f"{shown(value)} could start with the day or the month; write it year first, such as 2024-05-01"
    return f"{shown(value)} cannot be read; {ADVICE}"


def _utc_times(texts: Sequence[str], zone: tzinfo) -> NDArray[np.int64] | None:
    lines = "\n".join(texts) + "\n"
    if lines.count("\n") > len(texts) or not (_UTC_LINES if zone is UTC else _MARKED_UTC_LINES).fullmatch(lines):
        return None
    times = np.array(lines.replace("Z", "").splitlines(), "datetime64[ms]")
    return np.where(np.isnat(times), ABSENT, np.maximum(times.view(np.int64), 0))


def _parse(text: str, order: DateOrder | None) -> object:
    if not text:
        return None
    if (number := _NUMBER.fullmatch(text)) and not _COMPACT.fullmatch(text):
        return Decimal(text) if number[1] else int(text)
    if number:
        return read_date(text) or text
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        try:  # many times quicker than `read_date`, for `2024/05/01 10:00:00 UTC` and `2024-05-01 10:00:00 +0200`
            return datetime.fromisoformat(
                _ZONE.sub(lambda zone: "Z" if zone[0].strip() else "", text.upper().replace("/", "-", 2))
            )
        except ValueError:
            return read_date(text, order) or text


def iso(ms: int) -> str:
    return (_EPOCH + ms * _MILLISECOND).isoformat(timespec="seconds").replace("+00:00", "Z")
