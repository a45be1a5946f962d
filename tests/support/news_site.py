"""A small news site on loopback, with pages and an RSS feed, that a test edits while it is read."""

import asyncio
import time
from email.utils import formatdate
from html import escape

from aiohttp import web
from aiohttp.test_utils import RawTestServer


def article_page(title, head=""):
    return (
        f'<!doctype html><html lang="en"><head><title>{escape(title)} | The Daily</title>{head}'
        f'<meta property="og:type" content="article"><meta property="og:site_name" content="The Daily">'
        f'<meta property="og:description" content="About {escape(title)}">'
        f'<meta property="og:image" content="/picture.jpg"></head><body><p>Text</p></body></html>'
    )


class NewsSite:
    """`pages` maps a path to its HTML, a status, or a handler. `outage`, if set, answers for every path but `/`."""

    def __init__(self):
        self.pages = {"/": "<title>The Daily</title>", "/feed": self._feed}
        self.stories = []  # in the feed
        self.missing = 404
        self.outage = None
        self.requests = []
        self.unchanged = 0  # answers of 304
        self._server = RawTestServer(self._answer, host="127.0.0.1", handler_cancellation=True)

    async def __aenter__(self):
        await self._server.start_server()
        self.origin = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def publish(self, path, title, *, in_feed=True, head="", age_s=60):
        self.pages[path] = article_page(title, head)
        if in_feed:
            self.stories.append((path, title, time.time() - age_s))
        return self.origin + path

    async def _answer(self, request):
        self.requests.append(request.raw_path)
        page = self.pages.get(request.path, self.missing)
        if self.outage and request.path != "/":
            page = self.outage
        if callable(page):
            return await page(request)
        return web.Response(status=page) if isinstance(page, int) else web.Response(text=page, content_type="text/html")

    async def _feed(self, request):
        items = "".join(
            f"<item><title>{escape(title)}</title><link>{self.origin}{path}</link>"
            f"<pubDate>{formatdate(at_s)}</pubDate></item>"
            for path, title, at_s in self.stories
        )
        etag = f'"{hash(items)}"'
        if request.headers.get("If-None-Match") == etag:
            self.unchanged += 1
            return web.Response(status=304)
        body = f'<rss version="2.0"><channel><title>The Daily</title>{items}</channel></rss>'
        return web.Response(text=body, content_type="application/rss+xml", headers={"ETag": etag})


def answer(body=b"", status=200, **headers):
    """A handler with a fixed answer."""

    async def handle(_):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.Response(body=body.encode() if isinstance(body, str) else body, status=status, headers=named)

    return handle


async def hang(_):
    await asyncio.Event().wait()
