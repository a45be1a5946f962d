"""What every answer of the server shares."""

import msgspec
from aiohttp.web import Response

JSON = "application/json"
HEADERS = {
    "Cache-Control": "no-store",  # a list is one reader's, and a withdrawal must show at once
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused. With status 400, `parameter` names the one at fault."""

    error: str
    parameter: str | None = None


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
