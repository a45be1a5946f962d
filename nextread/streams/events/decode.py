"""Events to views: the rules that files and Kafka share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS
from nextread.streams.config.settings import Settings
from nextread.streams.events.articles import ArticleRecord, article_record, decode_article
from nextread.streams.events.columns import WRONG, Column, Mask, either
from nextread.streams.events.context import Memo, agent_device, agent_os, context_value, is_bot
from nextread.streams.events.fates import Fates
from nextread.streams.events.format import Format
from nextread.streams.events.pages import PageReader, Pages
from nextread.streams.events.parse import Parser
from nextread.streams.events.records import (
    MAX_ID_LENGTH,
    MAX_SITE_LENGTH,
    MAX_TITLE_LENGTH,
    Rejection,
    is_framed,
    shown,
)
from nextread.streams.events.table import Table
from nextread.streams.events.times import ABSENT, ADVICE, EARLIEST_MS, PLAUSIBLE_MS
from nextread.streams.events.urls import is_url, list_in
from nextread.streams.events.views import (
    ALLOW,
    BY_URL,
    CLICK,
    CONSENTED,
    CONTEXT_FIELDS,
    REFUSE,
    VIEW,
    Views,
    context_code,
    text_key,
)

Fields = dict[str, Column | None]


@dataclass(slots=True)
class Decoded:
    """Each record is one row of `views`, or counted once in `ignored`, or one of `rejected`."""

    views: Views  # in the order of the records; `position`, `reader_key` and `partition` are 0
    sources: NDArray[np.intp]  # for each row, the index of its record
    ignored: Counter[str]
    rejected: list[Rejection]
    articles: list[ArticleRecord] = field(default_factory=list)  # changes to the catalogue; counted as `not_view`
    article_sources: list[tuple[int, int]] = field(default_factory=list)  # for each, its record's index and time


class Decoder:
    def __init__(self, settings: Settings, format: str | None = None) -> None:
        self.format = Format(settings, format)
        self._registry = None
        if url := getattr(settings.kafka, "schema_registry", None):
            from nextread.streams.events.registry import Registry

            self._registry = Registry(url)
        self._parser, self._pages = Parser(self.format, self._registry), PageReader(settings)
        self._bots = Memo(is_bot)
        self._from_agent = {"device": Memo(agent_device), "os": Memo(agent_os)}
        self._context = {name: Memo(partial(_context_code, name)) for name in CONTEXT_FIELDS}

    def decode(
        self,
        values: Sequence[bytes | None],
        *,
        clicks: bool | Mask = False,
        record_ms: NDArray[np.int64] | None = None,
    ) -> Decoded:
        """`clicks` marks records of the clicks topic. Raises only `RegistryUnavailable`.

        With `record_ms`, a missing time is the record's, and one far in the future is left for the caller to correct.
        """
        table, rejected, articles = self._parser.parse(values)
        decoded = self.interpret(table, rejected, clicks=clicks, record_ms=record_ms)
        for index, record, ms in articles:
            decoded.articles.append(record)
            decoded.article_sources.append((index, ms))
        return decoded

    def decode_article(self, key: bytes | None, value: bytes | None) -> ArticleRecord:
        """`articles.decode_article`, and Avro too where there is a registry."""
        if self._registry and value and is_framed(value):
            return article_record(self._registry.read(value))
        return decode_article(key, value)

    def interpret(
        self,
        table: Table,
        rejected: list[Rejection],
        *,
        clicks: bool | Mask = False,
        record_ms: NDArray[np.int64] | None = None,
    ) -> Decoded:
        """Like `decode`, for events that are already split into fields."""
        fates, matchers = Fates(len(table), rejected), self.format.matchers
        click, notice = matchers["clicks"](table), matchers["consent_events"](table)
        if self.format.mapping.views is not None:
            fates.ignore(~(matchers["views"](table) | click | notice), "not_view")
        if (kept := fates.narrow()) is not None:
            table, click, notice = table.take(kept), click[kept], notice[kept]
        views = Views(np.zeros(len(table), VIEW), [""])
        if len(table):
            self._fill(views, table, fates, click, notice)
            views.rows["ts"] = self._times(table, fates, record_ms)
            if clicks is not False:
                on_topic = clicks[fates.sources] if isinstance(clicks, np.ndarray) else clicks
                views.rows["kind"][on_topic & ~notice] = CLICK
            if (kept := fates.narrow()) is not None:
                views = views.take(kept)
        return Decoded(views, fates.sources, fates.ignored, sorted(fates.rejected))

    def _fill(self, views: Views, table: Table, fates: Fates, click: Mask, notice: Mask) -> None:
        rows, paths, matchers = views.rows, self.format.paths, self.format.matchers
        fields: Fields = {name: table.first(paths[name]) for name in _READ_FIELDS}
        if agents := fields["user_agent"]:
            fates.ignore(agents.where(self._bots.__getitem__), "bot")
        if self.format.mapping.bots:
            fates.ignore(matchers["bots"](table), "bot")
        if self.format.mapping.site_from_host:
            fields["site"] = self._pages.sites(fields["site"], fields["url"])
        if np.count_nonzero(click):
            rows["kind"][click] = CLICK
            if paths["clicked"]:
                self._follow_clicks(fields, table, fates, click)
        self._check_ids(fields, table, fates)
        anonymous = self._identify_readers(fields, rows, table, fates, notice)
        self._identify_articles(fields, rows, table, fates, click, notice, anonymous)
        self._fill_context(fields, rows)
        if fields["id"] is None and paths["id_parts"]:
            parts = [_texts(column) for path in paths["id_parts"] if (column := table.column(path))]
            fields["id"] = Column.of(list(map("\t".join, zip(*parts, strict=True)))) if parts else None
        for name, column in (("event", fields["id"]), ("list", fields["list"])):
            if column:
                rows[name] = column.numbers(text_key, np.uint64)
        if titles := fields["title"]:
            fields["title"] = Column(titles.codes, [title[:MAX_TITLE_LENGTH] for title in titles.texts])
        for name in ("site", "reader", "article", "url"):
            _store(views, name, fields[name])
        for name in ("title", "category"):  # a view is worth having even if these are faulty
            if column := fields[name]:
                _store(views, name, column.map(lambda text: "" if _is_faulty(text) else text))

    def _follow_clicks(self, fields: Fields, table: Table, fates: Fates, click: Mask) -> None:
        """In a click, all that describes the page is of the one being left."""
        target = table.first(self.format.paths["clicked"]) or Column.constant("", len(table))
        fates.ignore(click & ~target.where(bool), "not_view")
        urls = target.map(lambda text: text if is_url(text) or text.startswith("/") else "")
        ids = target.map(lambda text: "" if is_url(text) or text.startswith("/") else text)
        nothing = Column.constant("", len(table))
        for name, column in {
            "article": ids,
            "referrer": fields["url"],
            "url": urls,
            "title": None,
            "category": None,
        }.items():
            fields[name] = (fields[name] or nothing).unless(click, column)

    def _check_ids(self, fields: Fields, table: Table, fates: Fates) -> None:
        for name, limit in _ID_LIMITS.items():
            column = fields[name]
            if column and (WRONG in column.texts or max(map(len, column.texts)) > limit):
                value = partial(table.value, self.format.paths[name])
                fates.reject(column.where(WRONG.__eq__), "bad_field", partial(_wrong_type, name, value))
                too_long = column.numbers(len, np.int64) > limit
                fates.reject(too_long, "too_long", partial(_too_long, name, limit, column))

    def _identify_readers(
        self, fields: Fields, rows: NDArray[np.void], table: Table, fates: Fates, notice: Mask
    ) -> Mask | None:
        """Blank the readers who are none or refused, and fill in consent. Returns who is anonymous, if anyone may be."""
        readers, matchers = fields["reader"] or Column.constant("", len(table)), self.format.matchers
        placeholders = self.format.placeholders
        if not placeholders.isdisjoint(readers.texts):
            real = None
            for path in self.format.paths["reader"]:
                column = table.column(path)
                real = either(real, column and column.without(placeholders))
            readers = readers.unless(~matchers["identified"](table), real)
        refused = matchers["refused"](table)
        allowed = matchers["allowed"](table) & ~refused
        if np.count_nonzero(notice):
            fates.ignore(notice & ~((refused | allowed) & readers.where(bool)), "not_view")
            rows["kind"][notice & refused], rows["kind"][notice & allowed] = REFUSE, ALLOW
        if np.count_nonzero(refused):
            readers = readers.unless(refused & ~notice, None)
        rows["flags"][allowed] = CONSENTED
        fields["reader"] = readers
        return ~readers.where(bool) if "" in readers.texts else None

    def _identify_articles(
        self,
        fields: Fields,
        rows: NDArray[np.void],
        table: Table,
        fates: Fates,
        click: Mask,
        notice: Mask,
        anonymous: Mask | None,
    ) -> None:
        size, urls, articles, given = len(table), fields["url"], fields["article"], fields["site"]
        sites = fields["site"] = (
            given.map(lambda name: name or "default") if given else Column.constant("default", size)
        )
        pages = self._pages.read(sites, urls) if urls else None
        view = ~notice
        if pages and urls:
            by_url = view & urls.where(bool) & (~articles.where(bool) if articles else True)
            self._judge_urls(pages, urls, fates, by_url)
            fates.ignore(view & ~click & pages.private(), "not_article")
            rows["flags"][by_url] |= BY_URL
            articles = fields["article"] = either(articles, pages.column("article"))
            fields["url"] = pages.column("url").unless(
                ~by_url & pages.column("reason").where("front_page".__eq__), None
            )
            fields["list"] = either(fields["list"], pages.column("list"))
        if self.format.mapping.not_articles:
            fates.ignore(view & ~click & self.format.matchers["not_articles"](table), "not_article")
        if articles is None or "" in articles.texts:
            looked_at = ", ".join(self.format.paths["article"] + self.format.paths["url"])
            missing = view & ~articles.where(bool) if articles else view
            fates.reject(missing, "no_article", lambda row: f"the event has none of: {looked_at}")
        for path in self.format.paths["landing_url"]:
            if landings := table.column(path):
                fields["list"] = either(fields["list"], landings.map(list_in).unless(click, None))
        if pages and anonymous is not None and (referrers := fields["referrer"]):
            own, theirs = pages.column("article"), self._pages.read(sites, referrers.unless(~anonymous, None))
            same = (
                np.array(own.texts, object)[own.codes] == np.array(theirs.column("article").texts, object)[theirs.codes]
            )
            fates.ignore(same & own.where(bool) & anonymous & ~click, "reload")
        if np.count_nonzero(notice):
            for name in ("article", "url", "title", "category", "list"):
                fields[name] = (column := fields[name]) and column.unless(notice, None)
            fields["site"] = sites.unless(notice, given)  # a choice that names no site holds on all

    def _judge_urls(self, pages: Pages, urls: Column, fates: Fates, by_url: Mask) -> None:
        unusable = by_url & ~pages.column("url").where(bool)
        fates.reject(unusable, "bad_url", lambda row: _bad_url(urls.at(row)))
        reasons = pages.column("reason")
        for reason in ("front_page", "not_article"):
            if reason in reasons.texts:
                fates.ignore(by_url & reasons.where(reason.__eq__), reason)
        articles = pages.column("article")
        if max(map(len, articles.texts)) > MAX_ID_LENGTH:
            too_long = by_url & (articles.numbers(len, np.int64) > MAX_ID_LENGTH)
            fates.reject(too_long, "too_long", partial(_too_long, "the article's URL", MAX_ID_LENGTH, articles))

    def _fill_context(self, fields: Fields, rows: NDArray[np.void]) -> None:
        context, agents = rows["context"], fields["user_agent"]
        for index, name in enumerate(CONTEXT_FIELDS):
            column = fields[name]
            if agents and name in self._from_agent:
                column = either(column, agents.map(self._from_agent[name].__getitem__))
            if column:
                context[:, index] = column.numbers(self._context[name].__getitem__, np.uint8)

    def _times(self, table: Table, fates: Fates, record_ms: NDArray[np.int64] | None) -> NDArray[np.int64]:
        paths, unit, zone = self.format.paths, self.format.mapping.time_unit, self.format.zone
        ms = table.first_time(paths["ts"], unit, zone)
        if paths["received"]:
            received = table.first_time(paths["received"], unit, zone)
            ms = np.where((received >= EARLIEST_MS) & (ms > received + MINUTE_MS), received, ms)
        if ms.min() < EARLIEST_MS or (record_ms is None and ms.max() >= PLAUSIBLE_MS):
            if record_ms is not None:
                ms = np.where(ms == ABSENT, record_ms[fates.sources], ms)
            faulty = (ms < EARLIEST_MS) | ((ms >= PLAUSIBLE_MS) & (record_ms is None))
            fates.reject(faulty, "bad_time", lambda row: _bad_time(paths["ts"], table.value(paths["ts"], row), ms[row]))
        return ms


_ID_LIMITS = {"site": MAX_SITE_LENGTH, **dict.fromkeys(("reader", "article", "id", "list"), MAX_ID_LENGTH)}
_READ_FIELDS = (*_ID_LIMITS, "url", "title", "category", "user_agent", *CONTEXT_FIELDS)


def _store(views: Views, name: str, column: Column | None) -> None:
    if column is None:
        return
    start = len(views.texts)
    if "" in column.texts:
        filled = np.fromiter(map(bool, column.texts), np.bool_, len(column.texts))
        views.rows[name] = ((filled.cumsum() + (start - 1)) * filled).take(column.codes)
        views.texts += filter(None, column.texts)
    else:
        views.rows[name] = column.codes + start
        views.texts += column.texts


def _texts(column: Column) -> list[str]:
    return list(map(column.texts.__getitem__, column.codes.tolist()))


def _context_code(name: str, text: str) -> int:
    return context_code(context_value(name, text))


def _is_faulty(text: str) -> bool:
    return text == WRONG or len(text) > MAX_ID_LENGTH


def _wrong_type(name: str, value: "partial[object]", row: int) -> str:
    return f"{name} must be text or a whole number, not {shown(value(row))}"


def _too_long(name: str, limit: int, column: Column, row: int) -> str:
    return f"{name} has {len(column.at(row)):,} characters; the limit is {limit:,}"


def _bad_url(url: str) -> str:
    if url.startswith("/"):
        return f"the URL {shown(url)} has no host; set the site's hosts"
    return "the URL is not text" if url == WRONG else f"{shown(url)} is no http(s) URL of a usable length"


def _bad_time(paths: Sequence[str], value: object, ms: int) -> str:
    if value is None:
        return f"the event has no time in {', '.join(paths) or 'this format'}"
    return f"the time {shown(value)} {'cannot be read' if ms < 0 else 'is not between 1990 and 2099'}; {ADVICE}"
