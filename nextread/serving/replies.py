"""What every answer of the server shares."""

from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
from aiohttp.web import BaseRequest, Response

from nextread.config.kafka import Role

JSON = "application/json"
HTML = "text/html; charset=utf-8"
HEADERS = {
    "Cache-Control": "no-store",  # a list is one reader's, and a withdrawal must show at once
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}, 503: {"Retry-After": "1"}}

Route = Callable[[BaseRequest, bool], Response]  # the flag: whether the request is trusted


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused. With status 400, `parameter` names the one at fault."""

    error: str
    parameter: str | None = None


class Append(Protocol):
    """Returns once the records are durable on an input topic, or raises `Unavailable`."""

    async def __call__(self, role: Role, values: Sequence[bytes], *, keys: Sequence[bytes] | None = None) -> None: ...


class Stored(msgspec.Struct):
    """How many records are now durable."""

    stored: int


class Refusal(Exception):
    """A request that is answered with an error status."""

    def __init__(self, status: int, error: str, parameter: str | None = None) -> None:
        super().__init__(error)
        self.status = status
        self.problem = Problem(error, parameter)

    def reply(self) -> Response:
        return reply(msgspec.json.encode(self.problem), JSON, self.status)


def reply(body: bytes, content_type: str, status: int = 200) -> Response:
    headers = {"Content-Type": content_type, **HEADERS, **_REFUSAL_HEADERS.get(status, {})}
    return Response(body=body, status=status, headers=headers)


def json_reply(value: object) -> Response:
    return reply(msgspec.json.encode(value), JSON)


def stored_reply(given: int, stored: int, faults: Sequence[str]) -> Response:
    """The answer to a write of `given` records. `faults` has a sentence for each faulty one."""
    if faults:
        sound = given - len(faults)
        raise Refusal(400, f"{' '.join(faults[:5])} Of {given:,} records, the {sound:,} sound ones are stored.")
    return json_reply(Stored(stored))
