"""Many lists in one request, as for a newsletter. They are made in the time that the stream leaves."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
from aiohttp import web

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.rules.search import Unfinished
from nextread.serving import lists
from nextread.serving.admission import PAUSE_TURNS, SLICE_S, Admission
from nextread.serving.parameters import read_fields, read_query, read_records
from nextread.serving.peers.forwarding import Forwarding, Query
from nextread.serving.replies import JSON, Problem, Refusal, reply

MAX_ITEMS = 250_000  # in the lists of one request
AT_A_TIME = 32  # lists that other workers are asked for, so that none is held up for long
HOLDER_TIMEOUT_S = 5.0  # no page waits, and a newsletter would rather have the history


class ListsMade(msgspec.Struct):
    """A list for each request, in their order. A faulty request has its error in place of one."""

    lists: list[lists.Recommendations]


class ManyLists:
    """Answers one request at a time, so that several take no more of the thread or the memory than one."""

    def __init__(
        self,
        settings: Settings,
        engine: Callable[[], Engine],
        admission: Admission,
        forwarding: Callable[[], Forwarding | None],
    ) -> None:
        self._admission = admission
        self._forwarding = forwarding
        self._engine = engine
        self._lists = lists.Lists(settings)
        self._turn = asyncio.Lock()

    async def post(self, request: web.BaseRequest) -> web.Response:
        """The URL's parameters count for each request that does not give its own."""
        shared = read_query(request.query.items(), lists.PARAMETERS)
        requests = await read_records(request)
        encode_into = msgspec.json.Encoder().encode_into
        body = bytearray(b'{"lists":[')
        items = 0
        async with self._turn:
            pause_at = 0.0
            async for answer in self._answers(requests, shared):
                if perf_counter() > pause_at:
                    for _ in range(PAUSE_TURNS):
                        await asyncio.sleep(0)
                    pause_at = perf_counter() + SLICE_S
                items += len(getattr(answer, "items", ()))
                if items > MAX_ITEMS:
                    raise Refusal(413, f"The lists may hold {MAX_ITEMS:,} items. Lower `n`, or send several requests.")
                encode_into(answer, body, -1)
                body += b","
        return reply(bytes(body.removesuffix(b",") + b"]}"), JSON)

    async def _answers(self, requests: list[Any], shared: Query) -> AsyncIterator[lists.Recommendations | Problem]:
        for start in range(0, len(requests), AT_A_TIME):
            queries = [_read(fields, shared) for fields in requests[start : start + AT_A_TIME]]
            made: list[lists.Recommendations | None] = [None] * len(queries)
            if forwarding := self._forwarding():
                sound = [{} if isinstance(query, Problem) else query for query in queries]
                made = await forwarding.ask_holders(sound, history=True, timeout_s=HOLDER_TIMEOUT_S)
            for query, answer in zip(queries, made, strict=True):
                if isinstance(query, Problem):
                    yield query
                    continue
                try:
                    yield answer or self._make(query)
                except Unfinished:
                    yield await self._admission.run(partial(self._make, query))

    def _make(self, query: Query) -> lists.Recommendations | Problem:
        engine = self._engine()
        try:
            if forwarding := self._forwarding():
                return forwarding.make_here(query, history=True)
            return self._lists.make(engine, query, history=True)
        except Refusal as refusal:
            return refusal.problem


def _read(fields: object, shared: Query) -> Query | Problem:
    try:
        return shared | read_fields(fields, lists.PARAMETERS)
    except Refusal as refusal:
        return refusal.problem
