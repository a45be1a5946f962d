"""Any record as one line for people."""

from typing import Any

import msgspec

from nextread.events.records import JSON_ERRORS
from nextread.events.times import iso
from nextread.streams.log.partition import Record

_TIMES = ("ts", "from", "to", "published", "updated", "expires")
_ITEMS_SHOWN, _CHARACTERS_SHOWN = 5, 200


def parse(value: bytes | None) -> Any:
    if value is None:
        return None
    try:
        return msgspec.json.decode(value)
    except JSON_ERRORS:
        return value.decode(errors="backslashreplace")


def line(record: Record, value: Any) -> str:
    if value is None and record.value is None:
        text = f"tombstone of {_short(parse(record.key))}"
    elif isinstance(value, dict):
        text = " ".join(f"{_short(name)}={_field(name, field)}" for name, field in value.items())
    else:
        text = _short(value)
    return f"{_time(record.timestamp)}  {record.partition}@{record.offset}  {text}"


def _field(name: str, value: Any) -> str:
    if name in _TIMES and isinstance(value, int):
        return _time(value)
    if isinstance(value, list):
        more = [f"+{len(value) - _ITEMS_SHOWN} more"] if len(value) > _ITEMS_SHOWN else []
        return f"[{', '.join([*map(_short, value[:_ITEMS_SHOWN]), *more])}]"
    return _short(value)


def _time(ms: int) -> str:
    """A number that is no time between 2001 and 2286 stays as it is, so that a wrong unit shows."""
    return iso(ms) if 10**12 <= ms < 10**13 else str(ms)


def _short(value: Any) -> str:
    """One line that cannot steer the terminal."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1_000 else f"{value:.0f}"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) > _CHARACTERS_SHOWN:
        text = f"{text[:_CHARACTERS_SHOWN]}..."
    return text if text and text.isprintable() and " " not in text else repr(text)
