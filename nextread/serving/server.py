"""The HTTP server of a worker. It shares the engine's thread, so only a write waits for anything."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.errors import UserError
from nextread.serving import desk, figures, lists, pages, rules, status
from nextread.serving.access import Access
from nextread.serving.admission import Admission
from nextread.serving.articles import ArticleWrites
from nextread.serving.collector import PREFLIGHT, Collector
from nextread.serving.connections import CappedServer
from nextread.serving.many_lists import ManyLists
from nextread.serving.metrics import Metrics
from nextread.serving.openapi import openapi
from nextread.serving.parameters import Parameter, read_query
from nextread.serving.peers.forwarding import Forwarding
from nextread.serving.peers.group import Group, own_address
from nextread.serving.peers.messages import PATH as PEERS
from nextread.serving.replies import Append, Refusal, Route, json_reply, reply
from nextread.serving.widget import Widget

LISTS = "/v1/recommendations"
EVENTS = "/v1/events"
PROBES = ("/healthz", "/readyz")  # answered at once, however busy the worker is
MAX_LINE_BYTES = 65_536  # of the request's line and of each header
TEXT = "text/plain; charset=utf-8"

log = logging.getLogger(__name__)
# aiohttp logs a malformed request with the line at fault, which may hold a token or a reader's id.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

Query = Callable[[web.BaseRequest, bool], Awaitable[web.Response]]
Write = Callable[[web.BaseRequest], Awaitable[web.Response]]


class Server:
    """Made by `serve`. `url` is where a browser on this machine finds it."""

    def __init__(
        self, settings: Settings, engine: Callable[[], Engine], activity: Activity, append: Append, group: Group | None
    ) -> None:
        self._group = group
        self._settings = settings
        self._engine = engine
        self._activity = activity
        self._access = Access(settings.http, ["0.0.0.0"])  # until the real addresses are known
        self._metrics = Metrics(settings, engine, activity)
        self._metrics.requests.update({(LISTS, code): 0 for code in (200, 400, 500, 503)})
        self._lists = lists.Lists(settings)
        self._status = status.Status(settings, activity)
        self._figures = figures.Figures(settings, activity)
        self._admission = Admission()
        self._rules = rules.Rules(settings, self.restored, append, self._admission)
        forwarded = self._metrics.forwarded
        self.forwarding = Forwarding(settings, group, self.restored, self._admission, forwarded) if group else None
        self._many_lists = ManyLists(settings, self.restored, self._admission, self._asking)
        self._desk = desk.Desk(settings, self.restored, activity, self._admission)
        self.routes: dict[str, Route] = {
            LISTS: self._list,
            "/v1/status": partial(self._report, status.STATUS_PARAMETERS, self._status.report),
            "/v1/successors": partial(self._report, status.SUCCESSOR_PARAMETERS, self._status.successors),
            "/v1/figures": partial(self._report, figures.PARAMETERS, self._figures.report),
            "/v1/figures.csv": partial(self._report, figures.PARAMETERS, self._figures.as_csv),
            rules.PATH: partial(self._report, rules.PARAMETERS, rules.list_rules),
            "/v1/why": partial(self._report, rules.WHY_PARAMETERS, self._rules.why),
            "/v1/desk": self._outline,
            "/metrics": self._metrics.get,
            "/healthz": lambda *_: reply(b"alive\n", TEXT),
            "/readyz": lambda *_: self._readiness(),
            "/openapi.json": lambda *_: json_reply(openapi()),
            "/widget.js": Widget(settings).get,
            **pages.routes(lambda request: self._access.may_look(request)),
        }
        self.long_routes: dict[str, Query] = {  # GETs that take several turns
            "/v1/stories": partial(self._long_report, desk.SEARCH_PARAMETERS, self._desk.search),
            "/v1/story": partial(self._long_report, desk.STORY_PARAMETERS, self._desk.story),
        }
        self.writes: dict[str, dict[str, Write]] = {  # by path and method; all take an editor's rights
            "/v1/articles": {"POST": ArticleWrites(settings, append).post},
            rules.PATH: {"POST": self._rules.add},
            rules.ONE: {"DELETE": self._rules.end},
        }
        self.queries: dict[str, Query] = {LISTS: self._list_many, rules.PREVIEW: self._preview}  # POSTs that only read
        sizes = {"max_line_size": MAX_LINE_BYTES, "max_field_size": MAX_LINE_BYTES}
        self._collector = Collector(settings, append, self._admission) if settings.collects else None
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
        addresses = (address[0] for address in self._runner.addresses)
        self._access = Access(http, addresses, collects=self._settings.collects)
        host, self.port, *_ = self._runner.addresses[0]
        if self._group:
            self._group.address = await own_address(http, host, self.port)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    async def close(self) -> None:
        await self._runner.cleanup()
        if self.forwarding:
            await self.forwarding.close()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        self._http.note_request(request)
        path = request.path
        if path.startswith(f"{rules.PATH}/") and path != rules.PREVIEW:
            path = rules.ONE
        query = self.queries.get(path)
        route = self.routes.get(path)
        long_route = self.long_routes.get(path)
        writes = self.writes.get(path, {})
        is_known = bool(route or long_route or writes or query)
        try:
            trusted = path != PEERS and self._access.trusts(request)  # a worker's question proves itself
            if path == PEERS and self.forwarding:
                is_known = True
                response = await self.forwarding.answer(request)
            elif path == LISTS and request.method in ("GET", "HEAD") and (asking := self._asking()):
                response = await self._list_anywhere(asking, request, trusted)
            elif path == EVENTS:
                response = await self._collect(request)
            elif write := writes.get(request.method):
                self._access.check_write(request)
                response = await write(request)
            elif query and request.method == "POST":
                response = await query(request, trusted)
            elif route and request.method in ("GET", "HEAD"):
                work = partial(route, request, trusted)
                response = work() if path in PROBES else await self._admission.run(work, urgent=path == "/metrics")
            elif long_route and request.method in ("GET", "HEAD"):
                response = await long_route(request, trusted)
            elif is_known:
                gets = ("GET", "HEAD") if route or long_route else ()
                allowed = ", ".join([*gets, *(("POST",) if query else ()), *writes])
                response = Refusal(405, f"This path takes only {allowed}.").reply()
                response.headers["Allow"] = allowed
            else:
                raise Refusal(404, f"There is nothing here. Lists are at {LISTS}, and /openapi.json has the rest.")
        except Refusal as refusal:
            response = refusal.reply()
        except Exception:
            log.exception("Failed to answer %s", path)
            response = Refusal(500, "The worker failed to answer. Its log says why.").reply()
        if path in (LISTS, EVENTS):
            response.headers.update(self._cors(request, path))
        self._metrics.requests[path if is_known or path == EVENTS else "(other)", response.status] += 1
        return response

    def _cors(self, request: web.BaseRequest, path: str) -> dict[str, str]:
        origin = request.headers.get("Origin")
        if origin and self._collector and (path == EVENTS or self._collector.sites_at[origin]):
            return {"Access-Control-Allow-Origin": origin, "Vary": "Origin"}  # any page may read why it was refused
        return self._access.cors(request) if path == LISTS else {}

    async def _collect(self, request: web.BaseRequest) -> web.Response:
        if not self._collector:
            raise Refusal(404, "This worker takes no events over HTTP. Set `http.collect = true` to have it do so.")
        if request.method == "POST":
            return await self._collector.post(request, has_token=self._access.has_token(request))
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=PREFLIGHT)
        response = Refusal(405, "This path takes only POST.").reply()
        response.headers["Allow"] = "POST"
        return response

    def restored(self) -> Engine:
        if not self._activity.ready:
            raise Refusal(503, "This worker is restoring its state.")
        return self._engine()

    def _asking(self) -> Forwarding | None:
        """None if this worker holds every reader. The leader's setting decides that, and may differ from ours."""
        lacks_readers = self.forwarding and self._activity.ready and self._engine().partitions.absent
        return self.forwarding if lacks_readers or self._settings.kafka.is_partitioned else None

    def _readiness(self) -> web.Response:
        is_ready = self._activity.ready and not self._activity.awaits_readers
        return reply(b"ready\n", TEXT) if is_ready else reply(b"restoring\n", TEXT, 503)

    def _list_query(self, request: web.BaseRequest) -> dict[str, Any]:
        query = read_query(request.query.items(), lists.PARAMETERS)
        if self._collector and "Origin" in request.headers:  # a browser, whose views get the same context
            agent = self._collector.agents[request.headers.get("User-Agent", "")]
            query = {"device": agent.device, "os": agent.os, **query}
        return query

    def _list(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        started = time.perf_counter()
        query = self._list_query(request)
        response = json_reply(self._lists.make(self.restored(), query, history=trusted))
        self._metrics.request_seconds.add(time.perf_counter() - started)
        return response

    async def _list_anywhere(self, forwarding: Forwarding, request: web.BaseRequest, trusted: bool) -> web.Response:
        started = time.perf_counter()
        response = json_reply(await forwarding.make(self._list_query(request), history=trusted))
        self._metrics.request_seconds.add(time.perf_counter() - started)
        return response

    async def _list_many(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        if not trusted:
            raise self._access.distrust()
        return await self._many_lists.post(request)

    async def _preview(self, request: web.BaseRequest, _trusted: bool) -> web.Response:
        # With no token set, the desk's own POST is not trusted, since a browser gives it an Origin.
        if not (self._access.may_look(request) or self._access.may_write(request)):
            raise self._access.distrust()
        return await self._rules.preview(request)

    def _report(
        self,
        parameters: dict[str, Parameter],
        report: Callable[[Engine, dict[str, Any]], object],
        request: web.BaseRequest,
        trusted: bool,
    ) -> web.Response:
        query = self._report_query(parameters, request)
        answer = report(self.restored(), query)
        if isinstance(answer, status.Report) and not trusted:
            answer.worker.withhold_details()
        return reply(answer, figures.CSV) if isinstance(answer, bytes) else json_reply(answer)

    async def _long_report(
        self,
        parameters: dict[str, Parameter],
        report: Callable[[dict[str, Any]], Awaitable[object]],
        request: web.BaseRequest,
        _trusted: bool,
    ) -> web.Response:
        return json_reply(await report(self._report_query(parameters, request)))

    def _report_query(self, parameters: dict[str, Parameter], request: web.BaseRequest) -> dict[str, Any]:
        if not self._access.may_look(request):
            raise self._access.distrust()
        query = read_query(request.query.items(), parameters)
        if "site" in query:
            query["site"] = self._lists.site_of(self.restored(), query)
        return query

    def _outline(self, request: web.BaseRequest, trusted: bool) -> web.Response:
        outline = partial(self._desk.outline, may_write=self._access.may_write(request))
        return self._report(desk.OUTLINE_PARAMETERS, outline, request, trusted)


async def serve(
    settings: Settings, engine: Callable[[], Engine], activity: Activity, append: Append, group: Group | None = None
) -> Server:
    """Listen on the running event loop. `engine` is called only while `activity.ready`."""
    server = Server(settings, engine, activity, append, group)
    await server.listen()
    return server
