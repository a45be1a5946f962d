"""Requests, to the configured origins only, and within limits on time and size."""

import asyncio
import zlib
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import NamedTuple, Self

import aiohttp
from yarl import URL

from nextread.crawl.failure import Unreadable

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_GZIP = b"\x1f\x8b"


class Response(NamedTuple):
    """The answer at the end of any redirects. Only a 200 has a body."""

    url: str
    status: int
    content_type: str
    robots: list[str]
    validators: dict[str, str]  # the headers that make the next request conditional
    body: bytes
    cut: bool  # the body was longer than the limit


def origin_of(url: str) -> str:
    """The scheme, host and port; empty if `url` has none."""
    try:
        parsed = URL(url)
        return f"{parsed.scheme}://{parsed.host_port_subcomponent}" if parsed.host else ""
    except ValueError:
        return ""


class Fetcher:
    """An HTTP client that keeps no cookies, and asks nothing of any origin but those of `urls`."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._origins = set(map(origin_of, urls)) - {""}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers={"User-Agent": f"nextread/{version('nextread')} (crawler)", "Accept-Encoding": "gzip"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,  # the limit is on the unpacked size
            max_field_size=65_536,  # content security policies are long
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def allows(self, url: str) -> bool:
        return origin_of(url) in self._origins

    async def get(
        self, url: str, *, max_bytes: int, timeout_s: float, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Raises `Unreadable` if no answer comes."""
        try:
            async with asyncio.timeout(timeout_s):
                for _ in range(MAX_REDIRECTS + 1):
                    if not self.allows(url):
                        raise Unreadable(
                            f"leads to {origin_of(url) or 'no web address'}, which is no configured origin"
                        )
                    async with self._session.get(url, headers=headers, allow_redirects=False) as answer:
                        if answer.status not in _REDIRECTS or "Location" not in answer.headers:
                            return await _response(answer, max_bytes)
                        url = str(answer.url.join(URL(answer.headers["Location"])))
        except TimeoutError:
            raise Unreadable(f"gave no full answer in {timeout_s:g} s") from None
        except (aiohttp.ClientError, ValueError, zlib.error) as error:
            raise Unreadable(f"could not be fetched ({error or type(error).__name__})") from None
        raise Unreadable(f"redirects more than {MAX_REDIRECTS} times")


async def _response(answer: aiohttp.ClientResponse, max_bytes: int) -> Response:
    headers = answer.headers
    body = await _read(answer.content, max_bytes + 1) if answer.status == 200 else b""
    for _ in range(2):  # a sitemap.xml.gz may be packed again on its way
        if body.startswith(_GZIP) and len(body) <= max_bytes:
            body = await _gunzip(body, max_bytes + 1)
    conditions = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}
    return Response(
        url=str(answer.url),
        status=answer.status,
        content_type=headers.get("Content-Type", ""),
        robots=headers.getall("X-Robots-Tag", []),
        validators={condition: headers[name] for condition, name in conditions.items() if name in headers},
        body=body[:max_bytes],
        cut=len(body) > max_bytes,
    )


async def _read(content: aiohttp.StreamReader, size: int) -> bytes:
    try:
        return await content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


async def _gunzip(packed: bytes, size: int) -> bytes:
    """In a thread, since zlib lets go of the GIL."""
    return await asyncio.to_thread(zlib.decompressobj(wbits=31).decompress, packed, size)
