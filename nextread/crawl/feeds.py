"""The bytes of a feed or a sitemap, as records."""

import io
from calendar import timegm
from typing import Any, NamedTuple

import feedparser
import msgspec
from lxml import etree

from nextread.crawl import fields
from nextread.crawl.failure import Unreadable
from nextread.events.page_records import PageRecord
from nextread.events.records import JSON_ERRORS

MAX_ENTRIES = 1_000  # the newest of each feed
_XML = {"resolve_entities": False, "no_network": True, "recover": True}


class Feed(NamedTuple):
    """What one file lists."""

    kind: str
    stories: list[PageRecord]  # the feed vouches for these
    addresses: list[PageRecord] = []  # a plain sitemap's, which may be any kind of page
    sitemaps: list[PageRecord] = []  # an index's


def parse_feed(body: bytes, url: str, content_type: str) -> Feed:
    """Raises `Unreadable` if it is no feed."""
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    feed = (
        _json(body, url) if body[:1] in (b"{", b"[") else _sitemap(body, url) or _rss_or_atom(body, url, content_type)
    )
    return Feed(feed.kind, *(fields.newest(records, MAX_ENTRIES) for records in feed[1:]))


def _rss_or_atom(body: bytes, url: str, content_type: str) -> Feed:
    # A stream, since feedparser would take bytes for the name of a file.
    headers = {"content-type": content_type, "content-location": url}
    parsed = feedparser.parse(io.BytesIO(body), response_headers=headers, sanitize_html=False)
    if not parsed.get("version"):
        raise Unreadable("is not RSS, Atom, JSON Feed, a sitemap or a list of WordPress posts")
    stories = []
    for entry in parsed.entries:
        if address := fields.link(entry.get("feedburner_origlink") or entry.get("link"), url):
            entry = dict(entry)  # or feedparser would give one time in place of the other
            tags = fields.tags(tag.get("label") or tag.get("term") for tag in entry.get("tags", ()))
            updated = _entry_ms(entry, "updated")
            story = PageRecord(
                address,
                title=_entry_text(entry, "title"),
                description=_entry_text(entry, "summary"),
                image=fields.link(_entry_image(entry), address),
                category=tags[0] if tags else None,
                tags=tags,
                language=fields.language(entry.get("title_detail", {}).get("language") or parsed.feed.get("language")),
                published=_entry_ms(entry, "published") or updated,
                updated=updated,
            )
            stories.append(story)
    return Feed("Atom" if parsed.version.startswith("atom") else "RSS", stories)


def _entry_text(entry: dict[str, Any], name: str) -> str | None:
    plain = entry.get(f"{name}_detail", {}).get("type") == "text/plain"
    return (fields.unescaped if plain else fields.markup_text)(entry.get(name))


def _entry_ms(entry: dict[str, Any], name: str) -> int | None:
    """feedparser knows more spellings, but cannot say that a time had no zone."""
    parsed = entry.get(f"{name}_parsed")
    return fields.time_ms(entry.get(name)) or (fields.time_ms(str(timegm(parsed))) if parsed else None)


def _entry_image(entry: dict[str, Any]) -> object:
    media = [
        each for each in entry.get("media_content", ()) if "image" in each.get("medium", each.get("type", "image"))
    ]
    enclosed = [each for each in entry.get("links", ()) if each.get("type", "").startswith("image/")]
    images = [*media, *entry.get("media_thumbnail", ()), *enclosed]
    return next(filter(None, (each.get("url") or each.get("href") for each in images)), None)


def _sitemap(body: bytes, url: str) -> Feed | None:
    try:
        root = etree.fromstring(body, etree.XMLParser(**_XML))
    except etree.XMLSyntaxError:
        return None
    kind = "" if root is None else root.tag.rpartition("}")[2]
    if kind not in ("urlset", "sitemapindex"):
        return None
    records = [record for element in root.iterfind("*") if (record := _sitemap_entry(element, url))]
    if kind == "sitemapindex":
        return Feed("sitemap index", [], sitemaps=records)
    stories = [record for record in records if record.title]
    return Feed("sitemap", stories, [record for record in records if not record.title])


def _sitemap_entry(element: etree._Element, url: str) -> PageRecord | None:
    address = fields.link(element.findtext("{*}loc"), url)
    if not address:
        return None
    updated = fields.time_ms(element.findtext("{*}lastmod"))
    news = element.find("{*}news")
    if news is None:
        return PageRecord(address, updated=updated)
    return PageRecord(
        address,
        title=fields.unescaped(news.findtext("{*}title")),
        image=fields.link(element.findtext("{*}image/{*}loc"), address),
        tags=fields.tags(news.findtext("{*}keywords", "").split(",")),
        language=fields.language(news.findtext("{*}publication/{*}language")),
        published=fields.time_ms(news.findtext("{*}publication_date")),
        updated=updated,
    )


def _json(body: bytes, url: str) -> Feed:
    try:
        document = msgspec.json.decode(body)
    except JSON_ERRORS as error:
        raise Unreadable(f"is faulty JSON ({error})") from None
    if isinstance(document, list) and all(_at(post, "link") for post in document):
        return Feed("WordPress", [story for post in document if (story := _wordpress_post(post, url))])
    if "jsonfeed.org" in str(_at(document, "version")):
        stories = (_json_feed_item(item, url, _at(document, "language")) for item in _list(_at(document, "items")))
        return Feed("JSON Feed", [story for story in stories if story])
    raise Unreadable("is JSON, but neither a JSON Feed nor a list of WordPress posts")


def _json_feed_item(item: object, url: str, language: object) -> PageRecord | None:
    address = fields.link(_at(item, "url"), url)
    if not address:
        return None
    tags = fields.tags(_list(_at(item, "tags")))
    return PageRecord(
        address,
        title=fields.text(_at(item, "title")),
        description=fields.text(_at(item, "summary") or _at(item, "content_text"))
        or fields.markup_text(_at(item, "content_html")),
        image=fields.link(_at(item, "image") or _at(item, "banner_image"), address),
        category=tags[0] if tags else None,
        tags=tags,
        language=fields.language(_at(item, "language") or language),
        published=fields.time_ms(_at(item, "date_published")),
        updated=fields.time_ms(_at(item, "date_modified")),
    )


def _wordpress_post(post: object, url: str) -> PageRecord | None:
    address = fields.link(_at(post, "link"), url)
    if not address or _at(post, "status") not in (None, "publish") or _at(post, "content", "protected"):
        return None
    terms = [term for taxonomy in _list(_at(post, "_embedded", "wp:term")) for term in _list(taxonomy)]
    sections = fields.tags(_at(term, "name") for term in terms if _at(term, "taxonomy") == "category")
    images = [_at(media, "source_url") for media in _list(_at(post, "_embedded", "wp:featuredmedia"))]
    return PageRecord(
        address,
        title=fields.markup_text(_at(post, "title", "rendered")),
        description=fields.markup_text(_at(post, "excerpt", "rendered")),
        image=fields.link(images[0] if images else _at(post, "jetpack_featured_media_url"), address),
        category=sections[0] if sections else None,
        tags=fields.tags(_at(term, "name") for term in terms if _at(term, "taxonomy") == "post_tag"),
        published=fields.time_ms(_at(post, "date_gmt")),
        updated=fields.time_ms(_at(post, "modified_gmt")),
    )


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []
