"""Keeps connections from using up the open files that the broker, the snapshots and the probes need."""

import asyncio
import resource
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from nextread.config.http import Http

RESERVED_FILES = 256


def connection_cap(http: Http) -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return http.max_connections
    return min(http.max_connections, max(files - RESERVED_FILES, files // 4))


class CappedServer(web.Server):
    """At the cap, a new connection replaces the one that has gone longest without a request, so a probe gets in."""

    def __init__(
        self, answer: Callable[[web.BaseRequest], Awaitable[web.Response]], http: Http, **options: Any
    ) -> None:
        super().__init__(answer, keepalive_timeout=http.idle_timeout / 1000, **options)
        self._cap = connection_cap(http)
        self._open: OrderedDict[web.RequestHandler, asyncio.Transport] = OrderedDict()  # the longest idle first

    def note_request(self, request: web.BaseRequest) -> None:
        if request.protocol in self._open:
            self._open.move_to_end(request.protocol)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._open[handler] = transport
        if len(self._open) > self._cap:
            _, idlest = self._open.popitem(last=False)
            idlest.abort()  # `close` would wait for a client that does not read

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._open.pop(handler, None)
