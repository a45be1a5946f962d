"""A change to the catalogue, as the `articles` topic or a file gives it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from nextread.config.settings import Settings
from nextread.events.columns import WRONG, as_text
from nextread.events.format import Format
from nextread.events.records import (
    MAX_ID_LENGTH,
    MAX_SITE_LENGTH,
    BadRecord,
    clean_title,
    parse_object,
    shown,
    unframe,
)
from nextread.events.site_names import DEFAULT, SiteNames
from nextread.events.times import ABSENT, UNREADABLE, TimeStyle, to_ms, why_unreadable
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
    description: str | UnsetType | None = UNSET
    language: str | UnsetType | None = UNSET
    story: str | UnsetType | None = UNSET
    unreadable: tuple[str, ...] = ()  # fields that were given, but could not be read


FIELDS = ArticleRecord.__struct_fields__[:-1]
_TIMES = ("published", "updated", "expires")


def article_key(record: ArticleRecord) -> bytes:
    return f"{record.site}/{record.article}".encode()


class PartlyRead(BadRecord):
    """A record with a faulty field. Its other fields still count: they may be what keeps the article out of lists."""

    def __init__(self, fault: BadRecord, record: ArticleRecord) -> None:
        super().__init__(fault.reason, fault.detail)
        self.record = record


class ArticleReader:
    """Reads records with the zone and the order of dates of the events' format, and the config's sites."""

    def __init__(self, settings: Settings, format: Format | None = None) -> None:
        self._style = (format or Format(settings)).time_style
        self._site_names = SiteNames(settings) if settings.sites else None

    def decode(self, key: bytes | None, value: bytes | None) -> ArticleRecord:
        """A record of the `articles` topic. A tombstone withdraws the article that its key names."""
        if value:
            return self.record(parse_object(unframe(value)))
        try:
            site, slash, article = unframe(key or b"").decode().strip('"').partition("/")
        except UnicodeDecodeError:
            slash = ""
        if not slash:
            raise BadRecord("bad_key", f"a tombstone needs the key site/article, not {shown(key)}")
        return self.record({"site": site, "article": article, "recommendable": False})

    def record(self, fields: dict[str, Any]) -> ArticleRecord:
        """Raises `BadRecord`, which is a `PartlyRead` if the record names its article."""
        fields = {str(name).strip().lower(): value for name, value in fields.items()} | fields
        site, article = (self.field(name, fields.get(name)) for name in ("site", "article"))
        given = {}
        faults = {}
        for name in FIELDS[2:]:
            if name in fields:
                try:
                    given[name] = self.field(name, fields[name])
                except BadRecord as fault:
                    faults[name] = fault
        marked = fields.get("unreadable")  # by `nextread feed`, which passes on what it has read
        unreadable = tuple(name for name in FIELDS if name in faults or (isinstance(marked, list) and name in marked))
        record = self.placed(ArticleRecord(site, article, **given, unreadable=unreadable))
        if faults and record.recommendable is not False:
            raise PartlyRead(next(iter(faults.values())), record)
        return record

    def field(self, name: str, value: object) -> Any:
        """The value of one field of an `ArticleRecord`; raises `BadRecord`."""
        return _time(name, value, self._style) if name in _TIMES else _READERS[name](name, value)

    def placed(self, record: ArticleRecord) -> ArticleRecord:
        """Give a record the site that its views get."""
        if self._site_names:
            record.site = self._site_names.resolve(record.site, record.url or record.article)
        return record


def article_record(fields: dict[str, Any]) -> ArticleRecord:
    """`ArticleReader.record` with no config."""
    return _plain_reader().record(fields)


@cache
def _plain_reader() -> ArticleReader:
    return ArticleReader(Settings())


def _text(name: str, value: object, limit: int = MAX_ID_LENGTH) -> str | None:
    text = as_text(value)
    if text == WRONG:
        raise BadRecord("bad_field", f"{name} must be text or a whole number, not {shown(value)}")
    if name in ("title", "description"):
        return clean_title(text) or None
    if len(text) > limit:
        raise BadRecord("too_long", f"{name} has {len(text):,} characters; the limit is {limit:,}")
    return text or None


def _story(_name: str, value: object) -> str | None:
    """A publisher's records may use this name for something else, such as the whole text."""
    text = as_text(value)
    return text if text and text != WRONG and len(text) <= MAX_ID_LENGTH else None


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


def _time(name: str, value: object, style: TimeStyle) -> int | None:
    if name != "published" and str(value).startswith("0000-00-00"):
        return None  # MySQL's "no date". As a time of publication it marks a draft
    # As text, a number such as 202405011000 is known for a date.
    ms = to_ms(str(value) if type(value) is int else value, None, style.zone, style.order)
    if ms == UNREADABLE or (0 < ms < _SMALLEST_MS):
        raise BadRecord("bad_time", f"{name}: {why_unreadable(value)}")
    return None if ms == ABSENT else ms


def _truth(name: str, value: object) -> bool | UnsetType:
    text = (str(value) if isinstance(value, bool) else as_text(value)).lower()
    if text and text not in _TRUTH:
        raise BadRecord("bad_field", f"{name} must be true or false, not {shown(value)}")
    return _TRUTH.get(text, UNSET)


_READERS: dict[str, Callable[[str, object], Any]] = {
    "site": lambda name, value: _text(name, value, MAX_SITE_LENGTH) or DEFAULT,
    "article": _article,
    **dict.fromkeys(("title", "description", "category", "language"), _text),
    **dict.fromkeys(("url", "image"), lambda name, value: _text(name, value, MAX_URL_LENGTH)),
    "story": _story,
    "tags": _tags,
    "recommendable": _truth,
}
