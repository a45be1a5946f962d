"""A batch of events on its way to being views: what the rules read and change."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.events.columns import WRONG, Column, Mask
from nextread.events.fates import Fates
from nextread.events.format import Format
from nextread.events.records import MAX_ID_LENGTH, MAX_SITE_LENGTH, clean_title, wrong_value
from nextread.events.table import Table
from nextread.events.texts import Texts
from nextread.events.views import TEXT_FIELDS, VIEW, Views, text_key
from nextread.store.visit import CONTEXT

_ID_LIMITS = {"site": MAX_SITE_LENGTH, **dict.fromkeys(("reader", "article", "id", "list"), MAX_ID_LENGTH)}
_FIELDS = (*_ID_LIMITS, "url", "title", "category", "user_agent", *CONTEXT)
# What scripts and spreadsheets write where an id is missing. `0`, `none` and `anonymous` may well be articles.
_NO_ARTICLE = frozenset({"null", "undefined", "NaN", "nan", "n/a", "N/A", "(not set)", "[object Object]"})
_NO_ARTICLE |= {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"}


class Draft:
    """`fields` has None for a field that no event has, so that its rules cost nothing."""

    def __init__(self, format: Format, table: Table, fates: Fates, clicks: Mask, notices: Mask, reports: Mask) -> None:
        self.format = format
        self.table = table
        self.fates = fates
        self.clicks = clicks
        self.notices = notices  # a notice only tells a reader's choice
        self.pageless = notices | reports  # nor is a block or a goal a view of an article
        self.rows: NDArray[Any] = np.zeros(len(table), VIEW)
        self.fields: dict[str, Column | None] = dict.fromkeys(_FIELDS)
        reachable = format.reachable(tuple(table.fields))
        for name, paths in reachable.items():
            if name in self.fields:
                self.fields[name] = table.first(paths)
        if (articles := self.fields["article"]) and not _NO_ARTICLE.isdisjoint(articles.texts):
            self.fields["article"] = articles.without(_NO_ARTICLE)
        if "id_parts" in reachable and not self.fields["id"]:
            parts = [column.values() for path in reachable["id_parts"] if (column := table.column(path))]
            ids = ["\t".join(filter(None, row)) for row in zip(*parts, strict=True)]
            self.fields["id"] = Column.of(ids) if ids else None

    def fits(self, condition: str) -> Mask:
        return self.format.matchers[condition](self.table)

    def column(self, name: str) -> Column:
        return self.fields[name] or Column.constant("", len(self.table))

    def check_ids(self) -> None:
        for name, limit in _ID_LIMITS.items():
            column = self.fields[name]
            if column and (name != "id" or self.format.paths["id"]):
                if WRONG in column.texts:
                    self._reject_wrong(name, column)
                self.check_length(name, column, limit)

    def check_length(self, name: str, column: Column, limit: int) -> None:
        if max(map(len, column.texts)) > limit:
            lengths = column.numbers(len, np.int64)
            detail = "the {} has {:,} characters; the limit is {:,}"
            self.fates.reject(lengths > limit, "too_long", lambda row: detail.format(name, lengths[row], limit))

    def views(self) -> Views:
        fields = self.fields
        texts = [""]
        for name, column in (("event", fields["id"]), ("list", fields["list"])):
            if column:
                self.rows[name] = column.numbers(text_key, np.uint64)
        # A view is worth having even if these two are faulty.
        if column := fields["title"]:
            fields["title"] = column.map(lambda text: "" if text == WRONG else clean_title(text))
        if column := fields["category"]:
            fields["category"] = column.map(lambda text: "" if text == WRONG or len(text) > MAX_ID_LENGTH else text)
        fields["list_id"] = fields["list"]
        for name in TEXT_FIELDS:
            if column := fields.get(name):
                self.rows[name] = _store(texts, column)
        return Views(self.rows, Texts.of(texts))

    def _reject_wrong(self, name: str, column: Column) -> None:
        value = partial(self.table.value, self.format.paths[name])
        self.fates.reject(column.where(WRONG.__eq__), "bad_field", lambda row: wrong_value(name, value(row)))


def _store(texts: list[str], column: Column) -> NDArray[np.integer]:
    """Add a column's texts, but for the empty one, and return its codes among them all."""
    start = len(texts)
    if all(column.texts):
        texts += column.texts
        return column.codes + start
    filled = np.fromiter(map(bool, column.texts), np.bool_, len(column.texts))
    texts += filter(None, column.texts)
    return np.asarray((filled.cumsum() + (start - 1)) * filled).take(column.codes)
