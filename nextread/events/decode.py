"""Events to views: the rules that files and Kafka share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.events.articles import ArticleReader, ArticleRecord
from nextread.events.clocks import ahead_of_record
from nextread.events.columns import Mask, either
from nextread.events.context import TextCache, agent_device, agent_os, context_value, is_bot
from nextread.events.dates import is_ambiguous
from nextread.events.draft import Draft
from nextread.events.fates import Fates
from nextread.events.format import Format
from nextread.events.kinds import Kind
from nextread.events.native import native_rows, own_fields
from nextread.events.pages import PageRules, follow_clicks
from nextread.events.parse import Parser
from nextread.events.prefilter import Prefilter
from nextread.events.readers import Sender, find_senders, identify_readers
from nextread.events.records import Rejection, is_framed, shown
from nextread.events.reports import read_goals, read_shown
from nextread.events.table import Table
from nextread.events.times import ABSENT, ADVICE, EARLIEST_MS, PLAUSIBLE_MS, extremes, why_unreadable
from nextread.events.views import Views, context_code
from nextread.garbage import collection_paused
from nextread.store.visit import CONTEXT

# What this many bytes become as Python objects stays in the processor's cache, which halves the cost of a large batch.
_BYTES_AT_ONCE = 256 * 1024
_FEWEST_AT_ONCE = 600  # records, since each step has a fixed cost
_KINDS = ("clicks", "consent_events", "shown", "goals")  # the conditions for what is no plain view


@dataclass(slots=True)
class Decoded:
    """Each record is one row of `views`, or counted once in `ignored`, or one of `rejected`."""

    views: Views  # in the order of the records; `position`, `reader_key` and `partition` are 0
    sources: NDArray[np.intp]  # for each row, the index of its record
    ignored: Counter[str]
    rejected: list[Rejection]
    articles: list[ArticleRecord] = field(default_factory=list)  # changes to the catalogue; counted as `not_view`
    article_sources: list[tuple[int, int]] = field(default_factory=list)  # for each, its record's index and time

    @classmethod
    def join(cls, parts: Sequence["Decoded"]) -> "Decoded":
        """One result from those of different records of one batch."""
        if len(parts) == 1:
            return parts[0]
        views = Views.join([part.views for part in parts])
        sources = np.concatenate([part.sources for part in parts])
        if (sources[1:] < sources[:-1]).any():
            order = sources.argsort()
            views = views.take(order)
            sources = sources[order]
        return cls(
            views,
            sources,
            sum((part.ignored for part in parts), Counter()),
            sorted(fault for part in parts for fault in part.rejected),
            [record for part in parts for record in part.articles],
            [source for part in parts for source in part.article_sources],
        )

    def renumbered(self, indexes: NDArray[np.intp]) -> "Decoded":
        """Where only the records at `indexes` were decoded, the result in terms of the whole batch."""
        self.sources = indexes.take(self.sources)
        self.rejected = [fault._replace(index=int(indexes[fault.index])) for fault in self.rejected]
        self.article_sources = [(int(indexes[index]), ms) for index, ms in self.article_sources]
        return self


class _Batch(NamedTuple):
    """The arguments of `Decoder.decode`."""

    values: Sequence[bytes | None]
    clicks: bool | Mask
    record_ms: NDArray[np.int64] | None

    def take(self, rows: NDArray[np.intp]) -> "_Batch":
        """`rows` are in rising order."""
        if len(rows) and rows[-1] - rows[0] < len(rows):
            values = self.values[rows[0] : rows[-1] + 1]
        else:
            values = list(map(self.values.__getitem__, rows.tolist()))
        return _Batch(
            values,
            self.clicks[rows] if isinstance(self.clicks, np.ndarray) else self.clicks,
            None if self.record_ms is None else self.record_ms[rows],
        )


class Decoder:
    """Turns records in one format into `Views`, and says why each of the others is no view."""

    def __init__(self, settings: Settings, format: str | None = None) -> None:
        self.format = Format(settings, format)
        self._settings = settings
        self._registry = None
        if url := settings.kafka.schema_registry:
            from nextread.events.registry import Registry

            self._registry = Registry(url)
        self._parser = Parser(self.format, self._registry)
        self._prefilter = Prefilter(self.format)
        self._own_fields = own_fields(self.format)
        self._site_of_app = {app: name for name, site in settings.sites.items() for app in site.app_ids}
        self._pages = PageRules(settings)
        self._articles = ArticleReader(settings, self.format)
        self._bots = TextCache(is_bot)
        self._from_agent = {"device": TextCache(agent_device), "os": TextCache(agent_os)}
        self._context = {name: TextCache(partial(_context_code, name)) for name in CONTEXT}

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
        batch = _Batch(values, clicks, record_ms)
        step = max(_FEWEST_AT_ONCE, _BYTES_AT_ONCE // max(100, len(values[0] or b"") if len(values) else 0))
        with collection_paused():
            passing = self._prefilter.passing(values)
            if passing is None and len(values) <= step:
                decoded = self._decode(batch)
            else:
                rows = np.arange(len(values)) if passing is None else passing.nonzero()[0]
                pieces = (rows[start : start + step] for start in range(0, len(rows) or 1, step))
                decoded = Decoded.join([self._decode(batch.take(piece)).renumbered(piece) for piece in pieces])
                if dropped := len(values) - len(rows):
                    decoded.ignored["not_view"] += dropped
        self._prefilter.observe(len(values), decoded.ignored.get("not_view", 0))
        return decoded

    def _decode(self, batch: _Batch) -> Decoded:
        if not batch.values:
            return Decoded(Views.of([]), np.arange(0), Counter(), [])
        table, rejected, articles = self._parser.parse(batch.values)
        fates = Fates(len(table), rejected)
        native = native_rows(table, self._own_fields, batch.clicks)
        if native is not None:
            fates.open[native] = False
        decoded = self._interpret(table, fates, batch.clicks, batch.record_ms)
        if articles:
            decoded.articles = [each[1] for each in articles]
            decoded.article_sources = [each[::2] for each in articles]
        if native is None:
            return decoded
        return Decoded.join([decoded, self._native._decode(batch.take(native)).renumbered(native)])

    @cached_property
    def _native(self) -> "Decoder":
        """For native events among the format's own."""
        return Decoder(self._settings, "native")

    def senders(self, values: Sequence[bytes | None]) -> list[Sender | None]:
        """Who sent each record; None if it cannot be split into fields."""
        table, rejected, _ = self._parser.parse(values)
        senders = find_senders(self.format, table)
        for row, native in enumerate(self._native.senders(values) if self._own_fields else ()):
            if native:
                senders[row] = Sender(senders[row].ids | native.ids, senders[row].refuses or native.refuses)
        unreadable = {fault.index for fault in rejected}
        return [None if row in unreadable else sender for row, sender in enumerate(senders)]

    def with_header(self, value: bytes, headers: Iterable[tuple[str, bytes]]) -> bytes:
        """A record's value, framed with the schema id that newer producers send in a header instead."""
        frame = dict(headers).get("__value_schema_id") if self._registry else None
        return frame + value if frame and value else value

    def decode_article(self, key: bytes | None, value: bytes | None) -> ArticleRecord:
        """`ArticleReader.decode`, and Avro too where there is a registry."""
        if self._registry and value and is_framed(value):
            return self._articles.record(self._registry.read(value))
        return self._articles.decode(key, value)

    def interpret(self, table: Table, rejected: list[Rejection]) -> Decoded:
        """Like `decode`, for events that are already split into fields."""
        return self._interpret(table, Fates(len(table), rejected), False, None)

    def _interpret(
        self, table: Table, fates: Fates, marked_clicks: bool | Mask, record_ms: NDArray[np.int64] | None
    ) -> Decoded:
        table.inner_paths = self.format.inner_paths
        matchers = self.format.matchers
        clicks, notices, blocks, goals = (matchers[kind](table) for kind in _KINDS)
        if self.format.mapping.views is not None:
            fates.ignore(~(matchers["views"](table) | clicks | notices | blocks | goals), "not_view")
        if (kept := fates.narrow()) is not None:
            table = table.take(kept)
            table.inner_paths = self.format.inner_paths
            clicks, notices, blocks, goals = (mask[kept] for mask in (clicks, notices, blocks, goals))
        if not len(table):
            return Decoded(Views.of([]), fates.sources, fates.ignored, fates.rejected)
        reports = blocks | goals
        clicks &= ~reports
        draft = Draft(self.format, table, fates, clicks, notices & ~reports, reports)
        self._ignore_bots(draft)
        self._ignore_other_screens(draft)
        if self._site_of_app and (sites := draft.fields["site"]):
            draft.fields["site"] = sites.map(lambda name: self._site_of_app.get(name, name))
        if self.format.mapping.site_from_host:
            self._pages.name_sites(draft)
        if self.format.paths["clicked"] and np.count_nonzero(clicks):
            follow_clicks(draft)
        if marked_clicks is not False:
            marked = marked_clicks[fates.sources] if isinstance(marked_clicks, np.ndarray) else marked_clicks
            if self.format.preset == "native" and (types := table.column("type")):
                marked = marked & ~types.where("view".__eq__)
            clicks |= marked & ~reports
        if np.count_nonzero(clicks):
            draft.rows["kind"][clicks] = Kind.CLICK
        if np.count_nonzero(goals):
            read_goals(draft, goals)
        if np.count_nonzero(blocks):
            read_shown(draft, blocks & ~goals)
        draft.check_ids()
        identify_readers(draft)
        self._pages.identify_articles(draft)
        self._fill_context(draft)
        draft.rows["ts"] = self._times(table, fates, record_ms)
        views = draft.views()
        if (kept := fates.narrow()) is not None:
            views = views.take(kept)
        return Decoded(views, fates.sources, fates.ignored, sorted(fates.rejected))

    def _ignore_bots(self, draft: Draft) -> None:
        agents = draft.fields["user_agent"]
        if agents or self.format.mapping.bots:
            bots = draft.fits("bots")
            if agents:
                bots |= agents.where(self._bots.__getitem__)
            if np.count_nonzero(bots):
                draft.fates.ignore(bots & ~draft.fits("not_bots"), "bot")

    def _ignore_other_screens(self, draft: Draft) -> None:
        """An app has many screens that show no article."""
        if self.format.mapping.screens and np.count_nonzero(screens := draft.fits("screens")):
            named = draft.column("article").where(bool) | draft.column("url").where(bool)
            draft.fates.ignore(screens & ~named & ~draft.clicks & ~draft.pageless, "not_article")

    def _fill_context(self, draft: Draft) -> None:
        agents = draft.fields["user_agent"]
        for index, name in enumerate(CONTEXT):
            column = draft.fields[name]
            if agents and name in self._from_agent:
                column = either(column, agents.map(self._from_agent[name].__getitem__))
            if column:
                draft.rows["context"][:, index] = column.numbers(self._context[name].__getitem__, np.uint8)

    def _times(self, table: Table, fates: Fates, record_ms: NDArray[np.int64] | None) -> NDArray[np.int64]:
        paths = self.format.paths
        style = self.format.time_style
        ms = table.first_time(paths["ts"], style)
        if paths["received"]:
            received = table.first_time(paths["received"], style)
            ms = np.where((received >= EARLIEST_MS) & ahead_of_record(ms, received), received, ms)
        if paths["sequence"] and (places := table.first(paths["sequence"])):
            ms = np.where(ms >= EARLIEST_MS, ms + places.numbers(_place_ms, np.int64), ms)
        earliest_ms, latest_ms = extremes(ms)
        if earliest_ms < EARLIEST_MS or (record_ms is None and latest_ms >= PLAUSIBLE_MS):
            if record_ms is not None:
                ms = np.where(ms == ABSENT, record_ms[fates.sources], ms)
            faulty = (ms < EARLIEST_MS) | ((ms >= PLAUSIBLE_MS) & (record_ms is None))
            fates.reject(faulty, "bad_time", lambda row: _bad_time(paths["ts"], table.value(paths["ts"], row), ms[row]))
        return ms


def _place_ms(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) <= 3 else 0


def _context_code(name: str, text: str) -> int:
    return context_code(context_value(name, text))


def _bad_time(paths: Sequence[str], value: object, ms: int) -> str:
    if value is None:
        return f"the event has no time in {', '.join(paths) or 'this format'}"
    if ms >= 0:
        return f"the time {shown(value)} is not between 1990 and 2099; {ADVICE}"
    return f"the time {why_unreadable(value)}" + (", or set the format's `date_order`" if is_ambiguous(value) else "")
