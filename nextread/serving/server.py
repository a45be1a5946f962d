"""The HTTP server of a worker. It shares the engine's thread, so no route waits for anything."""

import logging
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.errors import UserError
from nextread.serving import lists, status
from nextread.serving.access import Access
from nextread.serving.admission import Admission
from nextread.serving.connections import CappedServer
from nextread.serving.metrics import Metrics
from nextread.serving.openapi import openapi
from nextread.serving.parameters import Parameter, read_query
from nextread.serving.replies import Refusal, json_reply, reply

LISTS = "/v1/recommendations"
PROBES = ("/healthz", "/readyz")  # answered at once, however busy the worker is
MAX_LINE_BYTES = 65_536  # of the request's line and of each header
TEXT = "text/plain; charset=utf-8"
STATIC_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}
PAGE_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

log = logging.getLogger(__name__)
# aiohttp logs a malformed request with the line at fault, which may hold a token or a reader's id.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

Route = Callable[[web.BaseRequest, bool], web.Response]  # the flag: whether the request is trusted


class Server:
    """Made by `serve`. `url` is where a browser on this machine finds it."""

    def __init__(self, settings: Settings, engine: Callable[[], Engine], activity: Activity) -> None:
        self._settings = settings
        self._engine = engine
        self._activity = activity
        self._access = Access(settings.http, ["0.0.0.0"])  # until the real addresses are known
        self._metrics = Metrics(settings, engine, activity)
        self._metrics.requests.update({(LISTS, code): 0 for code in (200, 400, 500, 503)})
        self._lists = lists.Lists(settings)
        self._status = status.Status(settings, activity)
        static = {path.name: path.read_bytes() for path in files(__package__).joinpath("static").iterdir()}
        self._page = static.pop("index.html")
        self.routes: dict[str, Route] = {
            LISTS: self._list,
            "/v1/status": partial(self._report, status.STATUS_PARAMETERS, self._status.report),
            "/v1/successors": partial(self._report, status.SUCCESSOR_PARAMETERS, self._status.successors),
            "/metrics": lambda *_: reply(self._metrics.text(), CONTENT_TYPE_PLAIN_0_0_4),
            "/healthz": lambda *_: reply(b"alive\n", TEXT),
            "/readyz": lambda *_: self._readiness(),
            "/openapi.json": lambda *_: json_reply(openapi()),
            "/": self._status_page,
            **{f"/static/{name}": _file(name, body) for name, body in static.items()},
        }
        sizes = {"max_line_size": MAX_LINE_BYTES, "max_field_size": MAX_LINE_BYTES}
        self._admission = Admission()
        self._http = CappedServer(
            self._answer, settings.http, access_log=None, logger=log, auto_decompress=False, **sizes
        )
        self._runner = web.ServerRunner(self._http, shutdown_timeout=1)
        self.port = 0
        self.url = ""

    async def listen(self) -> None:
        http = self._settings.http
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, http.host, http.port, backlog=1024).start()
        except OSError as error:
            await self.close()
            raise UserError(
                f"Cannot listen on {http.host}:{http.port}: {error.strerror}. Choose another --port, or `http.host`."
            ) from None
        self._access = Access(http, (address[0] for address in self._runner.addresses))
        host, self.port, *_ = self._runner.addresses[0]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        self._http.note_request(request)
        path = request.path
        route = self.routes.get(path)
        try:
            trusted = self._access.trusts(request)
            if route is None:
                raise Refusal(404, f"There is nothing here. Lists are at {LISTS}, and /openapi.json has the rest.")
            if request.method not in ("GET", "HEAD"):
                raise Refusal(405, "This server is read-only: use GET. Views and clicks go to Kafka.")
            work = partial(route, request, trusted)
            response = work() if path in PROBES else await self._admission.run(work, urgent=path == "/metrics")
        except Refusal as refusal:
            response = refusal.reply()
        except Exception:
            log.exception("Failed to answer %s", path)
            response = Refusal(500, "The worker failed to answer. Its log says why.").reply()
        if path == LISTS:
            response.headers.update(self._access.cors(request))
        self._metrics.requests[path if route else "(other)", response.status] += 1
        return response

    def _restored(self) -> Engine:
        if not self._activity.ready:
            raise Refusal(503, "This worker is restoring its state.")
        return self._engine()

    def _readiness(self) -> web.Response:
        return reply(b"ready\n", TEXT) if self._activity.ready else reply(b"restoring\n", TEXT, 503)

    def _list(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        started = time.perf_counter()
        query = read_query(request.query.items(), lists.PARAMETERS)
        response = json_reply(self._lists.make(self._restored(), query, history=trusted))
        self._metrics.request_seconds.add(time.perf_counter() - started)
        return response

    def _report(
        self,
        parameters: dict[str, Parameter],
        report: Callable[[Engine, dict[str, Any]], object],
        request: web.BaseRequest,
        trusted: bool,
    ) -> web.Response:
        if not trusted:
            raise self._access.distrust()
        query = read_query(request.query.items(), parameters)
        return json_reply(report(self._restored(), query))

    def _status_page(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        """A browser cannot be told to send a token, so the page, which holds no data, comes with the 401 and asks."""
        response = reply(self._page, "text/html; charset=utf-8", 200 if trusted else 401)
        response.headers.update({"Content-Security-Policy": PAGE_POLICY, "Referrer-Policy": "no-referrer"})
        return response


def _file(name: str, body: bytes) -> Route:
    return lambda *_: reply(body, STATIC_TYPES[name.rpartition(".")[2]])


async def serve(settings: Settings, engine: Callable[[], Engine], activity: Activity) -> Server:
    """Listen on the running event loop. `engine` is called only while `activity.ready`."""
    server = Server(settings, engine, activity)
    await server.listen()
    return server
