"""`POST /v1/articles`: changes to the catalogue."""

import asyncio

import msgspec
from aiohttp import web

from nextread.config.settings import Settings
from nextread.errors import Unavailable
from nextread.events.articles import ArticleReader, PartlyRead, article_key
from nextread.events.records import MAX_RECORD_BYTES, BadRecord
from nextread.serving.parameters import read_records
from nextread.serving.replies import Append, Refusal, stored_reply


class ArticleWrites:
    """Puts records on `articles` as they were sent. A faulty one holds back no other, which may be a takedown."""

    def __init__(self, settings: Settings, append: Append) -> None:
        self._reader = ArticleReader(settings)
        self._append = append

    async def post(self, request: web.BaseRequest) -> web.Response:
        values = []
        keys = []
        faults = []
        given = await read_records(request)
        for number, fields in enumerate(given, 1):
            if number % 100 == 0:
                await asyncio.sleep(0)  # the stream shares this thread
            value = msgspec.json.encode(fields)
            try:
                if len(value) > MAX_RECORD_BYTES:
                    raise BadRecord("too_long", f"it has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}")
                record = self._reader.decode(None, value)
            except BadRecord as fault:
                faults.append(f"Record {number} is faulty: {fault}.")
                if not isinstance(fault, PartlyRead):
                    continue
                record = fault.record
            values.append(value)
            keys.append(article_key(record))
        try:
            if values:
                await self._append("articles", values, keys=keys)
        except Unavailable as unavailable:
            raise Refusal(503, f"{unavailable} Send the records again.") from None
        return stored_reply(len(given), len(values), faults)
