"""Many lists in one request, as for a newsletter. They are made in the time that the stream leaves."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec
from aiohttp import web

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.serving import lists
from nextread.serving.admission import PAUSE_TURNS, SLICE_S
from nextread.serving.parameters import read_fields, read_query, read_records
from nextread.serving.replies import JSON, Problem, Refusal, reply

MAX_ITEMS = 250_000  # in the lists of one request


class ListsMade(msgspec.Struct):
    """A list for each request, in their order. A faulty request has its error in place of one."""

    lists: list[lists.Recommendations]


class ManyLists:
    """Answers one request at a time, so that several take no more of the thread or the memory than one."""

    def __init__(self, settings: Settings, engine: Callable[[], Engine]) -> None:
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
            for number, fields in enumerate(requests):
                if perf_counter() > pause_at:
                    for _ in range(PAUSE_TURNS):
                        await asyncio.sleep(0)
                    pause_at = perf_counter() + SLICE_S
                answer = self._answer(self._engine(), fields, shared)
                items += len(getattr(answer, "items", ()))
                if items > MAX_ITEMS:
                    raise Refusal(413, f"The lists may hold {MAX_ITEMS:,} items. Lower `n`, or send several requests.")
                body += b"," if number else b""
                encode_into(answer, body, -1)
        return reply(bytes(body + b"]}"), JSON)

    def _answer(self, engine: Engine, fields: object, shared: dict[str, Any]) -> lists.Recommendations | Problem:
        try:
            return self._lists.make(engine, shared | read_fields(fields, lists.PARAMETERS), history=True)
        except Refusal as refusal:
            return refusal.problem
