"""What a request carries. One declaration both checks a query parameter and describes it in the OpenAPI file."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from nextread.durations import Duration
from nextread.events.columns import as_text
from nextread.events.records import JSON_ERRORS
from nextread.serving.replies import JSON, Refusal

MAX_TEXT = 4096
MAX_BODY_BYTES = 8_000_000
MAX_RECORDS = 10_000
BODY_TIMEOUT_S = 30.0
_JSON_TYPES = (JSON, "application/x-ndjson", "application/jsonl")  # no form can send these
_ANY_JSON = msgspec.json.Decoder()
_SEPARATOR = re.compile(r"(?<!\\),")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class BodyLimits(NamedTuple):
    """The most that one request may bring."""

    size: int
    records: int


FROM_SERVERS = BodyLimits(MAX_BODY_BYTES, MAX_RECORDS)


class Parameter(NamedTuple):
    """A query parameter: how it is documented, and how it is read."""

    description: str
    schema: dict[str, Any]
    read: Callable[[str], Any]  # raises ValueError with what was expected


def _text(value: str) -> str:
    if len(value) > MAX_TEXT:
        raise ValueError(f"may have at most {MAX_TEXT} characters, not {len(value)}")
    return value


def text(description: str) -> Parameter:
    return Parameter(description, {"type": "string", "maxLength": MAX_TEXT}, _text)


def texts(description: str, most: int) -> Parameter:
    def read(value: str) -> list[str]:
        parts = [part.replace("\\,", ",") for part in _SEPARATOR.split(value)] if "\\" in value else value.split(",")
        if len(parts) > most:
            raise ValueError(f"may hold at most {most} names, not {len(parts)}")
        names = list(filter(None, map(str.strip, parts)))
        return names if len(value) <= MAX_TEXT else list(map(_text, names))

    schema = {"type": "array", "maxItems": most, "items": {"type": "string", "maxLength": MAX_TEXT}}
    return Parameter(f"{description} Commas divide them; a comma within one is written `\\,`.", schema, read)


def number(description: str, most: int) -> Parameter:
    def read(value: str) -> int:
        if not (value.isascii() and value.isdigit() and len(value) < 10 and 1 <= int(value) <= most):
            raise ValueError(f"must be a whole number from 1 to {most}, not {value[:40]!r}")
        return int(value)

    return Parameter(description, {"type": "integer", "minimum": 1, "maximum": most}, read)


def flag(description: str) -> Parameter:
    def read(value: str) -> bool:
        if value.lower() not in _FLAGS:
            raise ValueError(f"must be true or false, not {value[:40]!r}")
        return _FLAGS[value.lower()]

    return Parameter(description, {"type": "boolean"}, read)


def duration(description: str) -> Parameter:
    def read(value: str) -> Duration:
        try:
            return Duration.parse(value)
        except ValueError:
            raise ValueError(f"must be a duration such as 30m, 12h or 7d, not {value[:40]!r}") from None

    return Parameter(description, {"type": "string", "examples": ["12h"]}, read)


def read_fields(fields: object, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Like `read_query`, for a JSON object or Python's keywords."""
    if not isinstance(fields, Mapping):
        raise Refusal(400, 'A request is a JSON object of parameters, such as {"reader": "r1"}.')
    return read_query(((name, _as_query(name, value)) for name, value in fields.items()), parameters)


def _as_query(name: str, value: object, *, is_item: bool = False) -> str:
    """A parameter as a URL would carry it, so that it meets the same checks."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        if is_item or isinstance(value, Mapping):
            raise bad_parameter(name[:40], "must be a plain value, or an array of them")
        # The space keeps a backslash that ends an id from escaping the comma.
        return " ,".join(_as_query(name, item, is_item=True).replace(",", "\\,") for item in value)
    if value is None or (isinstance(value, float) and (value.is_integer() or value != value)):
        return as_text(value)  # a data frame gives the id 7 as 7.0, and none as NaN
    return str(value)


def read_query(pairs: Iterable[tuple[str, str]], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """The values that were given. An empty one counts as left out, and `_` (against caches) is passed over."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name not in parameters:
            if name == "_":
                continue
            shown = name[:40].encode(errors="replace").decode()
            raise bad_parameter(shown, f"is no parameter here; those are {', '.join(parameters)}")
        if not value:
            continue
        if name in values:
            is_list = parameters[name].schema["type"] == "array"
            raise bad_parameter(name, f"is given twice; give it once{', with commas' if is_list else ''}")
        try:
            value.encode()
            values[name] = parameters[name].read(value)
        except UnicodeError:
            raise bad_parameter(name, "is not UTF-8") from None
        except ValueError as error:
            raise bad_parameter(name, str(error)) from None
    return values


def bad_parameter(name: str, fault: str) -> Refusal:
    return Refusal(400, f"`{name}` {fault}.", name)


async def read_records(request: web.BaseRequest) -> list[Any]:
    """The records of a write."""
    if request.content_type not in _JSON_TYPES:
        raise Refusal(415, f"Send JSON, with the header `Content-Type: {JSON}`.")
    return parse_records(await read_body(request, FROM_SERVERS), FROM_SERVERS)


def parse_records(body: bytes, limits: BodyLimits) -> list[Any]:
    """The values of a body that is one JSON object, an array, or lines."""
    try:
        values = _ANY_JSON.decode_lines(body.removeprefix(b"\xef\xbb\xbf"))
    except JSON_ERRORS as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}. Nothing was stored.") from None
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    elif not values:
        raise Refusal(400, "The body is empty. Send a record, or an array of records.")
    if len(values) > limits.records:
        raise Refusal(413, f"A request may hold {limits.records:,} records. Send them in several.")
    return values


async def read_body(request: web.BaseRequest, limits: BodyLimits) -> bytes:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Refusal(415, "Send the body uncompressed.")
    content = request.content
    if content.is_eof() and content.total_bytes <= limits.size:  # as a small body mostly is, and it needs no timer
        return content.read_nowait()
    if (request.content_length or 0) <= limits.size:
        if request.headers.get("Expect", "").lower() == "100-continue":  # or curl waits a second
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                await content.readexactly(limits.size + 1)
        except asyncio.IncompleteReadError as whole:
            return whole.partial
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise Refusal(408, f"The body did not arrive whole in {BODY_TIMEOUT_S:.0f} s.") from None
    raise Refusal(413, f"A body may have {limits.size:,} bytes. Send the records in several requests.")
