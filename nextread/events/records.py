"""One record's bytes: the limits on them, and the ways in which they are faulty."""

import re
from typing import Any, NamedTuple

import msgspec

MAX_RECORD_BYTES = 256 * 1024
MAX_ID_LENGTH = 1024
MAX_SITE_LENGTH = 255
MAX_TITLE_LENGTH = 500
NOT_UTF8 = "\ufdd0"  # stands for a faulty byte in a cell; Unicode keeps this code for a program's own use

# Besides msgspec's own error, bad bytes in a string and deep nesting each raise one of Python's.
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")


class BadRecord(Exception):
    """A faulty record. `reason` is one of a few names; `detail` is a sentence for people."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Rejection(NamedTuple):
    """A faulty record: its index in the batch, the reason's name, and a sentence for people."""

    index: int  # type: ignore[assignment]
    reason: str
    detail: str


def shown(value: object, length: int = 60) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value)
    return text if len(text) <= length else text[: length - 3] + "..."


def wrong_value(name: str, value: object) -> str:
    """Why `value` is no id. Only a cell of a table can be text and still be wrong."""
    if not isinstance(value, str):
        return f"the {name} must be text or a whole number, not {shown(value)}"
    if NOT_UTF8 in value:
        return f"the {name} {shown(value)} is not UTF-8; save the file as UTF-8"
    return f"the {name} {shown(value)} may have lost digits in a spreadsheet; save its column as text"


def clean_title(text: str) -> str:
    """One line with no control characters, cut at the limit."""
    text = text[:MAX_TITLE_LENGTH]
    return text if text.isprintable() else " ".join(_CONTROLS.sub(" ", text).split())


def is_framed(value: bytes) -> bool:
    return value[:1] in (b"\0", b"\1")


def unframe(value: bytes) -> bytes:
    """Drop Confluent's prefix: a zero and a schema's id, or a one and its GUID."""
    return value[5:] if value[:1] == b"\0" else value[17:] if value[:1] == b"\1" else value


def parse_object(value: bytes) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = msgspec.json.decode(value.decode().removeprefix("\ufeff"), type=dict)
    except UnicodeDecodeError:
        raise BadRecord("bad_encoding", "the record is not UTF-8") from None
    except RecursionError:
        raise BadRecord("bad_json", "the record is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise BadRecord("bad_json", f"the record is no JSON object: {error}") from None
    return fields
