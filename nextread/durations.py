"""Lengths of time as users write them: `90s`, `30m`, `12h`, `7d`; and the wall clock."""

import re
import time
from typing import Self

SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1_000, 60_000, 3_600_000, 86_400_000
_UNITS_MS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS, "ms": 1}


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class Duration(int):
    """Milliseconds that print in their largest whole unit."""

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhd])", str(text).strip().lower())
        if not match:
            raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 90s, 30m, 12h or 7d")
        return cls(round(float(match[1]) * _UNITS_MS[match[2]]))

    def __str__(self) -> str:
        return next(f"{self // size}{unit}" for unit, size in _UNITS_MS.items() if self % size == 0)


def decode_duration(kind: type, value: object) -> Duration:
    """msgspec's `dec_hook` for fields of type `Duration`."""
    if kind is not Duration:
        raise NotImplementedError
    return Duration.parse(value)
