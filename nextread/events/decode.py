"""Events to views: the rules that files and Kafka share."""

import gc
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.events.articles import ArticleRecord, article_record, decode_article
from nextread.events.clocks import ahead_of_record
from nextread.events.columns import Mask, either
from nextread.events.context import Memo, agent_device, agent_os, context_value, is_bot
from nextread.events.dates import is_ambiguous
from nextread.events.draft import Draft
from nextread.events.fates import Fates
from nextread.events.format import Format
from nextread.events.kinds import Kind
from nextread.events.pages import PageRules, follow_clicks
from nextread.events.parse import Parser
from nextread.events.readers import identify_readers
from nextread.events.records import Rejection, is_framed, shown
from nextread.events.table import Table
from nextread.events.times import ABSENT, ADVICE, EARLIEST_MS, PLAUSIBLE_MS, why_unreadable
from nextread.events.views import Views, context_code
from nextread.store.visit import CONTEXT

# What this many bytes become as Python objects stays in the processor's cache, which halves the cost of a large batch.
_BYTES_AT_ONCE = 256 * 1024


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
    def join(cls, parts: Sequence[tuple[int, "Decoded"]]) -> "Decoded":
        """Each part comes with the index of its first record."""
        if len(parts) == 1:
            return parts[0][1]
        return cls(
            Views.join([part.views for _, part in parts]),
            np.concatenate([part.sources + start for start, part in parts]),
            sum((part.ignored for _, part in parts), Counter()),
            [fault._replace(index=fault.index + start) for start, part in parts for fault in part.rejected],
            [record for _, part in parts for record in part.articles],
            [(index + start, ms) for start, part in parts for index, ms in part.article_sources],
        )


class Decoder:
    """Turns records in one format into `Views`, and says why each of the others is no view."""

    def __init__(self, settings: Settings, format: str | None = None) -> None:
        self.format = Format(settings, format)
        self._registry = None
        if url := settings.kafka.schema_registry:
            from nextread.events.registry import Registry

            self._registry = Registry(url)
        self._parser = Parser(self.format, self._registry)
        self._pages = PageRules(settings)
        self._bots = Memo(is_bot)
        self._from_agent = {"device": Memo(agent_device), "os": Memo(agent_os)}
        self._context = {name: Memo(partial(_context_code, name)) for name in CONTEXT}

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
        step = max(200, _BYTES_AT_ONCE // max(100, len(values[0] or b"") if len(values) else 0))
        parts = []
        collecting = gc.isenabled()
        gc.disable()  # parsed JSON has no cycles, and the collector would walk it again and again
        try:
            for start in range(0, len(values) or 1, step):
                some = slice(start, start + step)
                table, rejected, articles = self._parser.parse(values[some])
                marked = clicks[some] if isinstance(clicks, np.ndarray) else clicks
                part = self.interpret(table, rejected, marked, None if record_ms is None else record_ms[some])
                part.articles = [each[1] for each in articles]
                part.article_sources = [each[::2] for each in articles]
                parts.append((start, part))
                del table
        finally:
            if collecting:
                gc.enable()
        return Decoded.join(parts)

    def with_header(self, value: bytes, headers: Iterable[tuple[str, bytes]]) -> bytes:
        """A record's value, framed with the schema id that newer producers send in a header instead."""
        frame = dict(headers).get("__value_schema_id") if self._registry else None
        return frame + value if frame and value else value

    def decode_article(self, key: bytes | None, value: bytes | None) -> ArticleRecord:
        """`articles.decode_article`, and Avro too where there is a registry."""
        if self._registry and value and is_framed(value):
            return article_record(self._registry.read(value))
        return decode_article(key, value)

    def interpret(
        self,
        table: Table,
        rejected: list[Rejection],
        marked_clicks: bool | Mask = False,
        record_ms: NDArray[np.int64] | None = None,
    ) -> Decoded:
        """Like `decode`, for events that are already split into fields."""
        fates = Fates(len(table), rejected)
        matchers = self.format.matchers
        clicks = matchers["clicks"](table)
        notices = matchers["consent_events"](table)
        if self.format.mapping.views is not None:
            fates.ignore(~(matchers["views"](table) | clicks | notices), "not_view")
        if (kept := fates.narrow()) is not None:
            table = table.take(kept)
            clicks = clicks[kept]
            notices = notices[kept]
        if not len(table):
            return Decoded(Views.of([]), fates.sources, fates.ignored, fates.rejected)
        draft = Draft(self.format, table, fates, clicks, notices)
        self._ignore_bots(draft)
        if self.format.mapping.site_from_host:
            self._pages.name_sites(draft)
        if self.format.paths["clicked"] and np.count_nonzero(clicks):
            follow_clicks(draft)
        if marked_clicks is not False:
            clicks |= marked_clicks[fates.sources] if isinstance(marked_clicks, np.ndarray) else marked_clicks
        draft.rows["kind"][clicks] = Kind.CLICK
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
        if agents := draft.fields["user_agent"]:
            draft.fates.ignore(agents.where(self._bots.__getitem__), "bot")
        if self.format.mapping.bots:
            draft.fates.ignore(draft.fits("bots"), "bot")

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
        if ms.min() < EARLIEST_MS or (record_ms is None and ms.max() >= PLAUSIBLE_MS):
            if record_ms is not None:
                ms = np.where(ms == ABSENT, record_ms[fates.sources], ms)
            faulty = (ms < EARLIEST_MS) | ((ms >= PLAUSIBLE_MS) & (record_ms is None))
            fates.reject(faulty, "bad_time", lambda row: _bad_time(paths["ts"], table.value(paths["ts"], row), ms[row]))
        return ms


def _context_code(name: str, text: str) -> int:
    return context_code(context_value(name, text))


def _bad_time(paths: Sequence[str], value: object, ms: int) -> str:
    if value is None:
        return f"the event has no time in {', '.join(paths) or 'this format'}"
    if ms >= 0:
        return f"the time {shown(value)} is not between 1990 and 2099; {ADVICE}"
    return f"the time {why_unreadable(value)}" + (", or set the format's `date_order`" if is_ambiguous(value) else "")
