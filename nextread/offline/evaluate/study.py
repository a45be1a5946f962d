"""A log made ready for many runs: held in memory, without sessions of one article, and cut into parts and periods."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.outcomes import Verdict
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.views import Views
from nextread.offline.comparators.sequences import Indexes, predecessors
from nextread.offline.files import Batch
from nextread.offline.report.periods import Periods
from nextread.offline.report.traits import TRAIT, Traits

USUAL_PERIODS = 200
_FEWEST_CASES = 10


@dataclass(frozen=True)
class Part:
    """A stretch of rows, and the cases that lie wholly within it."""

    cuts: list[int]  # its first row, the first of each later period, and its end
    listed: Indexes  # for each case, the row that got the list
    read: Indexes  # and the row that the list is scored against

    @property
    def start(self) -> int:
        return self.cuts[0]

    @property
    def end(self) -> int:
        return self.cuts[-1]

    def periods(self) -> Iterator[tuple[int, int, slice]]:
        """Yield each period's first row, its end, and its cases."""
        for start, end in pairwise(self.cuts):
            yield start, end, slice(*np.searchsorted(self.listed, [start, end]).tolist())


class Study:
    """A log prepared for evaluation: its sessions, its periods, and its warm-up, validation and test parts."""

    def __init__(
        self, log: Iterable[Batch], articles: Iterable[ArticleRecord], settings: Settings, periods: int | None = None
    ) -> None:
        self._settings = settings
        self._batches = list(log)
        self.traits = Traits()
        self._catalogue = _relevant(articles, self._batches)
        whole, traits = self._survey(self.traits)
        self.verdicts = np.bincount(whole["verdict"], minlength=Verdict.NOTICE + 1)
        kept = _in_longer_sessions(whole)
        self._batches = list(_keep(self._batches, kept))
        # Classified again as every run will see them; readers and ages stay as they were in the whole log.
        rows, _ = self._survey()
        self.described = traits[kept]
        self.is_view = rows["verdict"] == Verdict.VIEW
        self.readers = rows["reader"]
        self.sessions = _sessions(rows)
        self.times_ms = np.maximum.accumulate(rows["ts"])
        views = np.flatnonzero(self.is_view)
        if not len(views):
            raise UserError(
                "No session in these files holds two articles, so there is nothing to predict. "
                "Run `nextread check` on them to see whether readers and articles are found."
            )
        self.periods = Periods.over(self.times_ms[views], periods or USUAL_PERIODS, exactly=periods is not None)
        links = predecessors(self.sessions[views])
        self._following = np.full(len(self.is_view), -1)
        self._following[views[links[links >= 0]]] = views[links >= 0]
        edges = [0, int(views[len(views) * 8 // 10]), int(views[len(views) * 9 // 10]), len(self.is_view)]
        self.warm_up, self.validation, self.test = (self._part(start, end) for start, end in pairwise(edges))
        if (cases := min(len(self.validation.read), len(self.test.read))) < _FEWEST_CASES:
            raise UserError(
                f"The log is too short: a tenth of it holds {cases} cases, and at least {_FEWEST_CASES} are needed. "
                "Give more days, or score all of it with `nextread replay`."
            )

    def engine(self, models: Sequence[str], top: int | None = None) -> Engine:
        """A new engine with the config's rules, in which these models alone run, on every site."""
        settings = self._settings
        alone = {"models": (), "experiment": None}
        sites = {name: replace(site, **alone) for name, site in settings.sites.items()}
        settings = replace(settings, site=replace(settings.site, **alone), sites=sites, placements={})
        engine = Engine(replace(settings, models=tuple(models), top=min(top or self.top, self.top)))
        engine.update_articles(self._catalogue)
        return engine

    @property
    def top(self) -> int:
        return self._settings.top

    def stretch(self, engine: Engine, start: int, end: int) -> Iterator[tuple[slice, Views]]:
        """Yield the batches of these rows, and pass the changes to the catalogue among them to `engine`."""
        at = 0
        for batch in self._batches:
            if isinstance(batch, Views):
                first = max(start, at)
                last = min(end, at + len(batch))
                if first < last:
                    yield slice(first, last), batch.take(slice(first - at, last - at))
                at += len(batch)
            elif start <= at < end:
                engine.update_articles(batch)

    def is_last(self, rows: Indexes) -> NDArray[np.bool_]:
        """Whether each of these views ends its session."""
        return self._following[rows] < 0

    def _survey(self, traits: Traits | None = None) -> tuple[dict[str, NDArray[Any]], NDArray[np.void]]:
        size = sum(len(batch) for batch in self._batches if isinstance(batch, Views))
        columns = {name: np.zeros(size, np.int64) for name in ("ts", "reader")}
        columns |= {name: np.zeros(size, np.int8) for name in ("verdict", "opens")}
        engine = self.engine(["most-read"], 1)
        described = np.zeros(size if traits else 0, TRAIT)
        for rows, views in self.stretch(engine, 0, size):
            result = engine.learn(views)
            outcomes = result.outcomes
            keys = views.rows["reader_key"].astype(np.int64)
            columns["ts"][rows] = views.rows["ts"]
            columns["reader"][rows] = (keys + outcomes["site"]) * (keys != 0)
            # An anonymous view belongs to no session, like a late one.
            columns["verdict"][rows] = np.where(
                (keys == 0) & (outcomes["verdict"] == Verdict.VIEW), Verdict.LATE, outcomes["verdict"]
            )
            columns["opens"][rows] = (columns["verdict"][rows] == Verdict.VIEW) & (outcomes["depth"] == 0)
            if traits:
                described[rows] = traits.observe(result, engine.catalogue)
        return columns, described

    def _part(self, start: int, end: int) -> Part:
        following = self._following[start:end]
        listed = np.flatnonzero((following >= 0) & (following < end)) + start
        later_periods = np.flatnonzero(np.diff(self.periods.of(self.times_ms[start:end]))) + start + 1
        return Part([start, *later_periods.tolist(), end], listed, self._following[listed])


def _sessions(rows: dict[str, NDArray[Any]]) -> Indexes:
    """Number the sessions. A row that is no view, such as a reload, joins its reader's latest."""
    order = np.argsort(rows["reader"], kind="stable")
    sessions = np.zeros(len(rows["reader"]), np.int64)
    readers = rows["reader"][order]
    sessions[order] = np.cumsum(rows["opens"][order] | (readers != np.roll(readers, 1)), dtype=np.int64)
    return sessions


def _in_longer_sessions(rows: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """The rows to keep: those of sessions with two views or more, and readers' wishes."""
    sessions = _sessions(rows)
    verdicts = rows["verdict"]
    longer = np.bincount(sessions, verdicts == Verdict.VIEW)[sessions] > 1
    return np.asarray(longer & (verdicts != Verdict.LATE) | (verdicts == Verdict.NOTICE))


def _keep(batches: list[Batch], kept: NDArray[np.bool_]) -> Iterator[Batch]:
    """Empties `batches` on the way, so that the log is not held twice."""
    batches.reverse()
    while batches:
        batch = batches.pop()
        if isinstance(batch, Views):
            batch, kept = batch.take(kept[: len(batch)]), kept[len(batch) :]
        yield batch


def _relevant(articles: Iterable[ArticleRecord], batches: list[Batch]) -> list[ArticleRecord]:
    """Leave out an archive that nobody viewed and no model can list, since every run loads the catalogue."""
    viewed: set[str] = set()
    for batch in batches:
        if isinstance(batch, Views):
            viewed.update(batch.texts.tolist(np.unique(batch.rows["article"])))
    records = list(articles)
    viewed.update(record.article for record in records if record.published or record.url or "/" in record.article)
    return [record for record in records if record.article in viewed]
