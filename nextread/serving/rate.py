"""Limits how many events each client sends, without keeping anyone's address."""

import logging
import re
import secrets
import socket
import time
from collections import Counter

from aiohttp.web import BaseRequest

from nextread.config.http import Http
from nextread.serving.replies import Refusal

WINDOW_S = 10
_SLOTS = 1 << 20  # so few that each stands for thousands of addresses
# Loopback and private networks. `ipaddress` would take a tenth of a request's time to say the same.
_INNER = re.compile(
    r"(::ffff:)?(10|127|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\."
    r"|::1$|f[cd]\w\w:|fe80:"
)

log = logging.getLogger(__name__)


class RateLimit:
    """Counts events under a salted hash of the address. The counts and the salt last for one window."""

    def __init__(self, http: Http) -> None:
        self._most = http.events_a_second * WINDOW_S
        self._header = http.client_header
        self._counts: Counter[int] = Counter()
        self._salt = b""
        self._window_ends = 0.0
        self._has_warned = False

    def take(self, request: BaseRequest, events: int) -> None:
        """Count `events` against the request's client, or refuse them."""
        now = time.monotonic()
        if now >= self._window_ends:
            self._counts.clear()
            self._salt = secrets.token_bytes(16)
            self._window_ends = now + WINDOW_S
        address = self._client(request)
        slot = hash(self._salt + _network(address)) % _SLOTS
        if self._counts[slot] + events <= self._most:
            self._counts[slot] += events
            return
        if _INNER.match(address) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Events from a private address were refused for their rate. If that is a proxy, all its readers share "
                "one limit: have it set X-Forwarded-For, or name its header in `http.client_header`."
            )
        raise Refusal(429, f"One client may send {self._most:,} events in {WINDOW_S} s. A server can send the token.")

    def _client(self, request: BaseRequest) -> str:
        """Each proxy appends the address that it heard from. What stands before the last public one may be forged."""
        if self._header and (named := request.headers.get(self._header)):
            return named.rpartition(",")[2].strip()
        address = request.remote or ""
        hops = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        while hops and _INNER.match(address):
            address = hops.pop().strip() or address
        return address


def _network(address: str) -> bytes:
    """What one client has to itself: an IPv4 address, or a /64 of IPv6. Some proxies add the port."""
    if "." in address:
        return address.removeprefix("::ffff:").partition(":")[0].encode(errors="replace")
    try:
        return socket.inet_pton(socket.AF_INET6, address.lstrip("[").partition("]")[0])[:8]
    except (OSError, ValueError):
        return b""
