"""The HTML of a page: what it says of itself, in JSON-LD, Open Graph and its head."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lxml import html
from w3lib.encoding import html_to_unicode

from nextread.crawl import fields
from nextread.events.page_records import PageRecord

_ARTICLE_TYPE = re.compile(r"(Article|BlogPosting|\bReport|\bReview|\bRecipe)\b")
_LISTING_TYPE = re.compile(r"\b(CollectionPage|SearchResultsPage|ProfilePage)\b")
_NOINDEX = re.compile(r"(?:^|,)\s*(?:nextread\s*:\s*)?(?:noindex|none)\s*(?:,|$)|^[^:]*\bnoindex\b", re.I)
_SEPARATOR = r"\s*[|:·•»/\u2013\u2014-]+\s*"

Node = dict[str, Any]


class Page(NamedTuple):
    """What a page says of itself."""

    record: PageRecord  # with the canonical link as the page gives it
    evidence: str  # what marks it as an article; empty if nothing does
    listing: bool  # it calls itself a list of other pages
    noindex: bool


def says_noindex(directives: str) -> bool:
    """Whether a robots tag or header shuts us out. One that starts with another crawler's name is not for us."""
    first = directives.partition(",")[0].partition(":")
    other = first[1] and re.fullmatch(r"\s*(?!nextread|max-|unavailable_after)[\w-]+\s*", first[0], re.I)
    return not other and bool(_NOINDEX.search(directives))


def parse_page(body: bytes, url: str, content_type: str) -> Page:
    source = html_to_unicode(content_type, body)[1].encode()
    root = html.document_fromstring(source + b"<p>", html.HTMLParser(encoding="utf-8"))  # lxml refuses an empty one
    meta = _Meta(root)
    nodes = list(_json_ld(root))
    listing = any(_LISTING_TYPE.search(str(node.get("@type"))) for node in nodes)
    articles = [node for node in nodes if _ARTICLE_TYPE.search(str(node.get("@type")))]
    article = articles[0] if articles else {}
    by_id = {str(node["@id"]): node for node in nodes if "@id" in node}
    base = fields.link(root.xpath("string(//base/@href)"), url) or url
    canonical = root.xpath("string(//link[translate(@rel, 'CANOIL', 'canoil')='canonical']/@href)")
    sections = fields.tags([meta.first("article:section"), *_values(article.get("articleSection"))])
    record = PageRecord(
        url,
        title=_headline(root, meta, article),
        description=fields.unescaped(meta.first("og:description", "description") or article.get("description")),
        image=fields.link(meta.first("og:image", "twitter:image") or _image(article.get("image"), by_id), base),
        category=sections[0] if sections else None,
        tags=fields.tags(meta.all("article:tag") or _keywords(article.get("keywords") or meta.first("news_keywords"))),
        language=fields.language(root.get("lang") or article.get("inLanguage") or meta.first("og:locale")),
        published=fields.time_ms(meta.first("article:published_time", "datepublished"))
        or fields.time_ms(article.get("datePublished")),
        updated=fields.time_ms(meta.first("article:modified_time", "datemodified"))
        or fields.time_ms(article.get("dateModified")),
        canonical=fields.link(canonical or meta.first("og:url"), base) or "",
    )
    noindex = any(map(says_noindex, meta.all("robots") + meta.all("nextread")))
    return Page(record, "" if listing else _evidence(root, meta, articles), listing, noindex)


class _Meta:
    """The contents of the `meta` elements, by name."""

    def __init__(self, root: Any) -> None:
        self._contents: defaultdict[str, list[str]] = defaultdict(list)
        for element in root.iter("meta"):
            if content := element.get("content", "").strip():
                for name in {element.get(key, "").lower() for key in ("property", "name", "itemprop")}:
                    self._contents[name].append(content)

    def all(self, name: str) -> list[str]:
        return self._contents[name]

    def first(self, *names: str) -> str:
        return next((content for name in names for content in self._contents[name]), "")


def _json_ld(root: Any) -> Iterator[Node]:
    """The nodes that describe the page itself, and not those nested in them, such as a section's teasers."""
    for script in root.xpath("//script[@type='application/ld+json']"):
        with suppress(ValueError, RecursionError):
            for top in _values(json.loads(script.text or "", strict=False)):  # many hold raw line breaks
                if isinstance(top, dict):
                    nodes = [top, *_values(top.get("@graph")), top.get("mainEntity")]
                    yield from (node for node in nodes if isinstance(node, dict))


def _evidence(root: Any, meta: _Meta, articles: list[Node]) -> str:
    kind = meta.first("og:type").lower()
    if kind == "article":
        return "its og:type is article"
    if len({str(article.get("headline")) for article in articles}) == 1:  # a section may describe each of its teasers
        return "its JSON-LD describes an article"
    if meta.first("article:published_time"):
        return "it has an article:published_time"
    if sum(bool(_ARTICLE_TYPE.search(itemtype)) for itemtype in root.xpath("//@itemtype")) == 1:
        return "its microdata describes an article"
    dated = root.xpath("//article[.//h1][.//time]")
    return "its heading is in a dated <article>" if len(dated) == 1 else ""


def _headline(root: Any, meta: _Meta, article: Node) -> str | None:
    """Without the site's name, which titles often carry at one end."""
    given = (meta.first("og:title"), article.get("headline"), meta.first("twitter:title"), root.findtext(".//title"))
    headings = [heading for element in root.xpath("//h1")[:5] if (heading := fields.text(element.text_content()))]
    title = next(filter(None, (*map(fields.unescaped, given), *headings)), None)
    if not title:
        return None
    if site := re.escape(fields.unescaped(meta.first("og:site_name")) or ""):
        title = re.sub(rf"{_SEPARATOR}{site}$|^{site}\s*[|»]\s*", "", title) or title
    for headline in (fields.unescaped(article.get("headline")), *headings):
        if (
            headline
            and len(headline) > len(title) / 3
            and re.match(rf"{re.escape(headline)}\s+[|·»\u2013\u2014-]\s", title)
        ):
            return headline
    return title


def _image(value: object, by_id: dict[str, Node]) -> object:
    image = next(iter(_values(value)), None)
    if isinstance(image, dict):
        return image.get("url") or by_id.get(str(image.get("@id")), {}).get("url")
    return image


def _keywords(value: object) -> list[Any]:
    return value.split(",") if isinstance(value, str) else _values(value)


def _values(value: object) -> list[Any]:
    """JSON-LD gives one value as itself, and several as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]
