"""What every answer of the server shares."""

from collections.abc import Sequence
from typing import Protocol

import msgspec
from aiohttp.web import Response

from nextread.config.kafka import Role

JSON = "application/json"
HEADERS = {
    "Cache-Control": "no-store",  # a list is one reader's, and a withdrawal must show at once
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}, 503: {"Retry-After": "1"}}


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


def partly_stored(given: int, faults: Sequence[str]) -> Refusal:
    sound = given - len(faults)
    return Refusal(400, f"{' '.join(faults[:5])} Of {given:,} records, the {sound:,} sound ones are stored.")


def reply(body: bytes, content_type: str, status: int = 200) -> Response:
    headers = {"Content-Type": content_type, **HEADERS, **_REFUSAL_HEADERS.get(status, {})}
    return Response(body=body, status=status, headers=headers)


def json_reply(value: object) -> Response:
    return reply(msgspec.json.encode(value), JSON)
