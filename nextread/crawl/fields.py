"""The values that feeds and pages give, cleaned and held to the catalogue's limits."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta, timezone
from urllib.parse import urljoin

from lxml import html
from w3lib.html import replace_entities

from nextread.durations import wall_clock_ms
from nextread.events.page_records import PageRecord
from nextread.events.records import MAX_SITE_LENGTH, clean_title
from nextread.events.times import EARLIEST_MS, PLAUSIBLE_MS, to_ms
from nextread.events.urls import MAX_URL_LENGTH, is_url

MAX_TAGS = 50
_MAX_MARKUP = 20_000  # of a summary, which may be the whole story
_EARLIEST_ZONE = timezone(timedelta(hours=14))


def text(value: object) -> str | None:
    """One line of text; None if `value` is empty or no text."""
    if not isinstance(value, str):
        return None
    return clean_title(" ".join(value.encode(errors="replace").decode().split())) or None


def unescaped(value: object) -> str | None:
    """Text that a CMS may have escaped once too often."""
    return text(replace_entities(value, remove_illegal=False)) if isinstance(value, str) else None


def markup_text(markup: object) -> str | None:
    """What a browser would show of a piece of HTML."""
    if not isinstance(markup, str):
        return None
    piece = markup[:_MAX_MARKUP].replace("</p>", "</p> ").replace("<br", " <br")
    root = html.document_fromstring(
        f"<body><div>{piece}</div>".encode(errors="replace"), html.HTMLParser(encoding="utf-8")
    )
    return text("".join(root.xpath("//text()[not(ancestor::script or ancestor::style)]")))


def link(value: object, base: str) -> str | None:
    """An absolute http(s) address, or None."""
    if isinstance(value, str) and value.strip():
        with suppress(ValueError):
            url = urljoin(base, value.strip())
            return url if is_url(url) and len(url) <= MAX_URL_LENGTH and url.isprintable() else None
    return None


def tags(values: Iterable[object]) -> tuple[str, ...] | None:
    names = dict.fromkeys(name for name in map(unescaped, values) if name and len(name) <= MAX_SITE_LENGTH)
    return tuple(names)[:MAX_TAGS] or None


def language(value: object) -> str | None:
    """`en_GB` gives `en-gb`."""
    name = text(value)
    return name.lower().replace("_", "-") if name and len(name) <= 35 else None


def time_ms(value: object) -> int | None:
    """A time with no zone is UTC, unless a zone would explain why it lies ahead."""
    if not isinstance(value, str):
        return None
    ms = to_ms(value)
    if ms > wall_clock_ms() >= to_ms(value, zone=_EARLIEST_ZONE):
        return wall_clock_ms()
    return ms if EARLIEST_MS <= ms < PLAUSIBLE_MS else None


def newest(records: list[PageRecord], count: int) -> list[PageRecord]:
    """Among those with no time, the last in the file are taken for the newest."""
    if len(records) <= count:
        return records
    return sorted(records, key=lambda record: record.published or record.updated or 0)[-count:]
