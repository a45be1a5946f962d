"""Who may ask: the bearer tokens, the Host of a server on loopback, and CORS."""

import hmac
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_address
from typing import Literal

from aiohttp import HttpVersion11
from aiohttp.web import BaseRequest

from nextread.config.http import Http
from nextread.serving.replies import Refusal

# Signs that a request from this machine only passed through it.
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")


def _name_in(host: str) -> str:
    """`Daily.example:8080` gives `daily.example`, and `[::1]:6066` gives `::1`."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


@lru_cache(maxsize=64)
def _kind_of(name: str) -> Literal["loopback", "address", "name"]:
    try:
        return "loopback" if ip_address(name).is_loopback else "address"
    except ValueError:
        return "loopback" if name == "localhost" or name.endswith(".localhost") else "name"


def _bearer(request: BaseRequest) -> bytes | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # Any other scheme is meant for a proxy in front.
    return token.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else None


def _matches(bearer: bytes | None, token: bytes | None) -> bool:
    return bool(bearer and token and hmac.compare_digest(bearer, token))


def _is_cross_origin(request: BaseRequest) -> bool:
    """A browser's own word comes first, since a proxy may have changed the Host."""
    headers = request.headers
    if "Sec-Fetch-Site" in headers:
        return headers["Sec-Fetch-Site"] != "same-origin"
    return "Origin" in headers and headers["Origin"].partition("://")[2].lower() != headers.get("Host", "?").lower()


class Access:
    """`addresses` are those that the server listens on. One that `collects` events faces the public."""

    def __init__(self, http: Http, addresses: Iterable[str], *, collects: bool = False) -> None:
        self._collects = collects
        self._on_loopback = all(_kind_of(address) == "loopback" for address in addresses)
        self._token = http.token.encode() if http.token else None
        self._editor_token = http.editor_token.encode() if http.editor_token else None
        self._names = frozenset(map(_name_in, (http.host, *http.hosts))) if self._on_loopback or http.hosts else None
        self._origins = frozenset(origin.lower().removesuffix("/") for origin in http.origins)

    def trusts(self, request: BaseRequest) -> bool:
        """Whether `request` may see stored history, which an editor may not. Refuses a foreign Host, a wrong token."""
        headers = request.headers
        name = _name_in(headers.get("Host", "localhost"))
        if _kind_of(name) == "name" and self._names and name not in self._names:
            # Any web page can point a name of its own at 127.0.0.1, and the browser then lets it read the answers.
            raise Refusal(
                403, "This worker does not answer to that Host. If the name is yours, add it to `http.hosts`."
            )
        bearer = _bearer(request)
        if _matches(bearer, self._editor_token):
            return False
        if not self._token:
            return self._is_local(request) and "Origin" not in headers  # else a browser asks for another site's page
        if bearer is not None and not _matches(bearer, self._token):
            raise Refusal(401, "The bearer token is not the one in `http.token`.")
        return bearer is not None

    def may_look(self, request: BaseRequest) -> bool:
        """Whether `request` may see the status, the stories and the rules."""
        return self.trusts(request) or self.has_token(request)

    def has_token(self, request: BaseRequest) -> bool:
        bearer = _bearer(request)
        return _matches(bearer, self._token) or _matches(bearer, self._editor_token)

    def may_write(self, request: BaseRequest) -> bool:
        try:
            self.check_write(request)
        except Refusal:
            return False
        return True

    def check_write(self, request: BaseRequest) -> None:
        """Refuse a request that may not change articles or rules. Call `trusts` first, which checks the Host."""
        if _is_cross_origin(request):
            raise Refusal(403, "A page of another origin may not write, with or without a token.")
        bearer = _bearer(request)
        if _matches(bearer, self._editor_token):
            return
        if _matches(bearer, self._token):
            raise Refusal(403, "`http.token` may only read. Writing takes the token in `http.editor_token`.")
        if self._editor_token:
            raise Refusal(401, "This needs the token in `http.editor_token`, sent as `Authorization: Bearer TOKEN`.")
        if self._token or self._collects or not self._is_local(request):
            raise Refusal(401, "Writing needs a token, and the worker has none. Set NEXTREAD_HTTP_EDITOR_TOKEN.")

    def _is_local(self, request: BaseRequest) -> bool:
        return (
            self._on_loopback
            and _kind_of(_name_in(request.headers.get("Host", "localhost"))) == "loopback"
            and request.version >= HttpVersion11  # HTTP/1.0 is the only sign that nginx gives by default
            and not any(map(request.headers.__contains__, PROXY_HEADERS))
        )

    def distrust(self) -> Refusal:
        if self._token:
            return Refusal(401, "This needs the token in `http.token`, sent as `Authorization: Bearer TOKEN`.")
        return Refusal(401, "From here this needs a bearer token, and the worker has none. Set NEXTREAD_HTTP_TOKEN.")

    def cors(self, request: BaseRequest) -> dict[str, str]:
        """The headers that let a listed origin read a list. None lets it send a token: that has no place in a page."""
        if "*" in self._origins:
            return {"Access-Control-Allow-Origin": "*"}
        if (origin := request.headers.get("Origin")) in self._origins:
            return {"Access-Control-Allow-Origin": origin, "Vary": "Origin"}
        return {}
