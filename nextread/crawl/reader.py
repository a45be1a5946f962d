"""Whether there is an article at an address, by what the site's server gives for it."""

import re
import secrets
import time
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from nextread.crawl.addresses import Addresses
from nextread.crawl.failure import Unreadable
from nextread.crawl.fetch import Fetcher, Response
from nextread.crawl.pages import Page, parse_page, says_noindex
from nextread.crawl.parser import Parser
from nextread.engine.catalogue.addresses import address_of
from nextread.engine.catalogue.titles import says_error
from nextread.events.page_records import PageRecord
from nextread.events.urls import plain_host

MAX_PAGE_BYTES = 2_000_000  # the rest is not read, since what we want is near the start
PAGE_TIMEOUT_S = 10.0
PROBE_EVERY_S = 600.0
MAX_PROBES = 1_000


class Verdict(NamedTuple):
    """`reason` completes a sentence that starts with the page."""

    is_article: bool
    reason: str
    record: PageRecord | None = None  # under the article's canonical address, if it is one
    lasting: bool = False  # it is some other kind of page, which is unlikely to become an article


class PageReader:
    """Reads the pages of one site."""

    def __init__(self, addresses: Addresses, fetcher: Fetcher, parser: Parser) -> None:
        self._addresses = addresses
        self._fetcher = fetcher
        self._parser = parser
        self._probes: dict[str, tuple[float, str | None]] = {}  # folder -> when, and the title of its error page

    async def read(self, url: str, known: PageRecord | None = None) -> Verdict:
        """A page that is `known` as an article need not prove it again. Raises `Unreadable` if the site fails."""
        addresses = self._addresses
        url = addresses.clean(url)
        if not addresses.key(url):
            return Verdict(False, "has no article's address: it is a front, account, search or preview page, "
                "or does not fit `hosts` or `article_pattern`")  # fmt: skip
        response = await self._get(addresses.at_origin(url))
        if response.status in (404, 410):
            return Verdict(False, f"answers {response.status}")
        if response.status != 200:
            raise Unreadable(f"answers {response.status}")
        if "html" not in (response.content_type.lower() or "html"):
            return Verdict(False, "is not HTML")
        page = await self._parse(response)
        reached = addresses.clean(addresses.public(response.url, url))
        address = self._own_address(page.record.canonical, reached, url)
        record = msgspec.structs.replace(page.record, url=address or url, canonical="")
        moved = addresses.key(address) != addresses.key(url)
        evidence = page.evidence
        if not (evidence or page.listing or moved):
            evidence = "a feed or an earlier reading vouches for it" if known else ""
            evidence = evidence or ("its path fits `article_pattern`" if addresses.site.article_pattern else "")
        surprising = known.title != record.title if known and known.read_ms else not page.evidence
        if page.noindex or any(map(says_noindex, response.robots)):
            refusal = "says noindex"
        elif not addresses.key(reached):
            refusal = "redirects to a page that is no article"
        elif not address:
            refusal = "is on a host that is not known as the site's; if it is, add it to `hosts`"
        elif page.listing:
            refusal = "calls itself a list of other pages"
        elif not evidence:
            refusal = "does not call itself an article; give it og:type or JSON-LD, or set `article_pattern`"
        elif not record.title:
            refusal = "has no title"
        elif not record.published and says_error(record.title, address_of(record.url)):
            refusal = "has the title of an error page"
        elif await self._is_error_page(response.url, record.title, afresh=surprising):
            refusal = "looks the same as a page that does not exist"
        else:
            return Verdict(True, evidence, record)
        return Verdict(False, refusal, record, lasting=page.listing or not evidence)

    async def front_page_answers(self) -> bool:
        response = await self._get(f"{self._addresses.origin}/")
        return response.status == 200

    def _own_address(self, canonical: str, reached: str, asked: str) -> str:
        """The canonical link, unless it names another site, as a syndicated story's does, or no article."""
        addresses = self._addresses
        canonical = addresses.clean(addresses.public(canonical, asked))
        if addresses.key(canonical) and plain_host(canonical) == plain_host(asked):
            return canonical  # the page itself confirms the host on which it was viewed
        if not addresses.owns(asked):
            return ""
        return canonical if addresses.key(canonical) and addresses.owns(canonical) else reached

    async def _is_error_page(self, url: str, title: str, *, afresh: bool) -> bool:
        """Some sites answer 200 to any address. So ask for one that cannot exist, in the same section, and compare."""
        segments = urlsplit(url).path.strip("/").split("/")
        # A folder with digits may be an id, under which any name gives the article.
        folder = f"/{segments[0]}" if len(segments) > 1 and not re.search(r"\d", segments[0]) else ""
        probed_s, error_title = self._probes.get(folder, (0.0, None))
        if afresh or not probed_s or time.monotonic() - probed_s >= PROBE_EVERY_S:
            made_up = f"{folder}/no-such-page-{secrets.token_hex(8)}"
            error_title = await self._error_title(made_up)
            if len(self._probes) >= MAX_PROBES:
                self._probes.clear()
            self._probes[folder] = (time.monotonic(), error_title)
        return _without_path(title, urlsplit(url).path) == error_title

    async def _error_title(self, path: str) -> str | None:
        try:
            response = await self._get(self._addresses.origin + path)
        except Unreadable:  # it may redirect elsewhere, or hang; the page that is being judged did neither
            return None
        if response.status != 200:
            return None
        return _without_path((await self._parse(response)).record.title or "", path)

    async def _get(self, url: str) -> Response:
        return await self._fetcher.get(url, max_bytes=MAX_PAGE_BYTES, timeout_s=PAGE_TIMEOUT_S)

    async def _parse(self, response: Response) -> Page:
        return await self._parser.run(parse_page, response.body, response.url, response.content_type)


def _without_path(title: str, path: str) -> str:
    """An error page may quote the address that was asked for."""
    path = unquote(path).strip("/")
    return title.replace(path, "").replace(path.rpartition("/")[2], "").strip("/ ")
