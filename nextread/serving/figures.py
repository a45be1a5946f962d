"""Blocks seen, clicks and goals over HTTP: for the status page, for one article, and as CSV."""

import csv
import io
import re
from typing import Any

import msgspec

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.engine.metrics.figure_history import HOURS_A_DAY, KEPT, UNIT_MS, Unit
from nextread.engine.metrics.figure_tables import Row, Tables, flat_records, tables_of
from nextread.engine.metrics.figures import Counts, Period
from nextread.events.times import iso
from nextread.serving.lists import PARAMETERS as LIST_PARAMETERS
from nextread.serving.lists import implied_site
from nextread.serving.parameters import bad_parameter, number

CSV = "text/csv; charset=utf-8"
PARAMETERS = {
    "site": LIST_PARAMETERS["site"],
    "hours": number("So many hours, by hour. They end with the site's latest event. 24 by default.", KEPT["hour"]),
    "days": number("So many days of UTC, by day, in place of `hours`.", KEPT["day"]),
}
_COLUMNS = ("site", "from", "kind", "placement", "variant", "position", "article", "title", "goal")
# Where a spreadsheet could take a formula to begin. Some locales also divide cells at semicolons.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


class FiguresReport(msgspec.Struct):
    """One site's figures, over all workers. Point i covers `step_ms` from `from_ms + i * step_ms`."""

    site: str
    from_ms: int
    step_ms: int
    points: list[Counts]
    tables: Tables
    titles: dict[str, str]  # of the articles in `tables` that have one


class ArticleFigures(msgspec.Struct):
    """One article's readers in the last `readers_window_ms`, and what it earned in lists in the last 24 hours."""

    readers: int
    readers_window_ms: int  # 0 if no model counts views
    listed: Row


class Figures:
    """Reads the committed figures."""

    def __init__(self, settings: Settings, activity: Activity) -> None:
        self._settings = settings
        self._activity = activity

    def report(self, engine: Engine, query: dict[str, Any]) -> FiguresReport:
        site, unit, periods = self._chosen(engine, query)
        whole = Period()
        for period in periods.values():
            whole.add(period)
        tables = tables_of(whole)
        titles = {row.name: title for row in tables.articles if (title := engine.catalogue.entry(site, row.name).title)}
        points = [period.total() for period in periods.values()]
        return FiguresReport(site, min(periods), UNIT_MS[unit], points, tables, titles)

    def as_csv(self, engine: Engine, query: dict[str, Any]) -> bytes:
        """With a byte order mark, without which Excel misreads UTF-8."""
        site, _, periods = self._chosen(engine, query)
        writer = csv.DictWriter(text := io.StringIO(), (*_COLUMNS, *Counts.__struct_fields__))
        writer.writeheader()
        for from_ms, period in periods.items():
            for of_what, counts in flat_records(period):
                cells = {"site": site, "from": iso(from_ms), **of_what}
                if article := of_what.get("article"):
                    cells["title"] = engine.catalogue.entry(site, str(article)).title or ""
                writer.writerow({name: _FORMULA.sub(r"\1'", str(cell)) for name, cell in cells.items()} | counts)
        return text.getvalue().encode("utf-8-sig")

    def of_article(self, engine: Engine, site: str, article: str) -> ArticleFigures:
        """`article` is an id, already resolved."""
        counts = self._activity.figures.of_article(site, article, engine.clocks().get(site, 0))
        return ArticleFigures(
            engine.readers_of(site, article), int(engine.windows_ms()["most_read"]), Row.of(article, counts)
        )

    def _chosen(self, engine: Engine, query: dict[str, Any]) -> tuple[str, Unit, dict[int, Period]]:
        if "hours" in query and "days" in query:
            raise bad_parameter("days", "cannot go with `hours`; give one of them")
        site = query.get("site") or implied_site(self._settings, engine)
        unit: Unit = "day" if "days" in query else "hour"
        count = query.get(f"{unit}s", HOURS_A_DAY)
        until_ms = engine.clocks().get(site) or self._activity.figures.latest_ms(site)
        return site, unit, self._activity.figures.latest(site, unit, until_ms, count)
