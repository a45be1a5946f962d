"""A change to the catalogue, as the `articles` topic or a file gives it."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from nextread.events.columns import WRONG, as_text
from nextread.events.records import (
    MAX_ID_LENGTH,
    MAX_SITE_LENGTH,
    BadRecord,
    clean_title,
    parse_object,
    shown,
    unframe,
)
from nextread.events.times import ABSENT, ADVICE, UNREADABLE, to_ms
from nextread.events.urls import MAX_URL_LENGTH

MAX_TAGS = 200
_TRUTH = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}


class ArticleRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """A field left out keeps its value; null clears it. Times are epoch ms. A withdrawal is `recommendable=False`."""

    site: str
    article: str
    title: str | UnsetType | None = UNSET
    url: str | UnsetType | None = UNSET
    image: str | UnsetType | None = UNSET
    category: str | UnsetType | None = UNSET
    tags: tuple[str, ...] | UnsetType | None = UNSET
    published: int | UnsetType | None = UNSET
    updated: int | UnsetType | None = UNSET
    expires: int | UnsetType | None = UNSET
    recommendable: bool | UnsetType = UNSET


def decode_article(key: bytes | None, value: bytes | None) -> ArticleRecord:
    """A record of the `articles` topic. A tombstone withdraws the article that its key names."""
    if value:
        return article_record(parse_object(unframe(value)))
    try:
        site, slash, article = unframe(key or b"").decode().strip('"').partition("/")
    except UnicodeDecodeError:
        slash = ""
    if not slash:
        raise BadRecord("bad_key", f"a tombstone needs the key site/article, not {shown(key)}")
    return article_record({"site": site, "article": article, "recommendable": False})


def article_record(fields: dict[str, Any]) -> ArticleRecord:
    """A faulty field rejects the record, unless that would lose a withdrawal."""
    site, article = (read_field(name, fields.get(name)) for name in ("site", "article"))
    try:
        given = {name: read_field(name, fields[name]) for name in ArticleRecord.__struct_fields__[2:] if name in fields}
    except BadRecord:
        if read_field("recommendable", fields.get("recommendable")) is not False:
            raise
        given = {"recommendable": False}
    return ArticleRecord(site, article, **given)


def read_field(name: str, value: object) -> Any:
    """The value of one field of an `ArticleRecord`; raises `BadRecord`."""
    return _READERS[name](name, value)


def _text(name: str, value: object, limit: int = MAX_ID_LENGTH) -> str | None:
    text = as_text(value)
    if text == WRONG:
        raise BadRecord("bad_field", f"{name} must be text or a whole number, not {shown(value)}")
    if name == "title":
        return clean_title(text) or None
    if len(text) > limit:
        raise BadRecord("too_long", f"{name} has {len(text):,} characters; the limit is {limit:,}")
    return text or None


def _article(name: str, value: object) -> str:
    if article := _text(name, value):
        return article
    raise BadRecord("no_article", "the record has no article")


def _tags(name: str, value: object) -> tuple[str, ...] | None:
    if isinstance(value, str):  # a cell of a table: `a, b`, `a|b` or a list as JSON or Python prints it
        value = [tag.strip(" '\"") for tag in re.split(r"[,;|]", value.strip("[] "))]
    tags = value if isinstance(value, list | tuple) else [value]
    if len(tags) > MAX_TAGS:
        raise BadRecord("too_long", f"the record has {len(tags):,} tags; the limit is {MAX_TAGS}")
    return tuple(filter(None, (_text("a tag", tag, MAX_SITE_LENGTH) for tag in tags))) or None


_SMALLEST_MS = 10**9  # a smaller number is a spreadsheet's count of days, or a date without its dashes


def _time(name: str, value: object) -> int | None:
    ms = to_ms(value)
    if ms == UNREADABLE or (0 < ms < _SMALLEST_MS):
        raise BadRecord("bad_time", f"{name} is {shown(value)}; {ADVICE}")
    return None if ms == ABSENT else ms


def _truth(name: str, value: object) -> bool | UnsetType:
    text = (str(value) if isinstance(value, bool) else as_text(value)).lower()
    if text and text not in _TRUTH:
        raise BadRecord("bad_field", f"{name} must be true or false, not {shown(value)}")
    return _TRUTH.get(text, UNSET)


_READERS: dict[str, Callable[[str, object], Any]] = {
    "site": lambda name, value: _text(name, value, MAX_SITE_LENGTH) or "default",
    "article": _article,
    **dict.fromkeys(("title", "category"), _text),
    **dict.fromkeys(("url", "image"), lambda name, value: _text(name, value, MAX_URL_LENGTH)),
    **dict.fromkeys(("published", "updated", "expires"), _time),
    "tags": _tags,
    "recommendable": _truth,
}
