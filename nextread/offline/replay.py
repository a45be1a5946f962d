"""Runs views through the engine in time order, and scores the lists."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import IO

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import MAX_TOP
from nextread.engine.batch_result import BatchResult
from nextread.engine.catalogue import HeldBack
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import named_for
from nextread.engine.metrics.experiments import ExperimentReport
from nextread.engine.metrics.figure_tables import Tables, tables_of
from nextread.engine.metrics.figures import Period, count_figures
from nextread.engine.outcomes import Verdict, are_listed
from nextread.events.views import Views
from nextread.offline.files import Batch
from nextread.offline.scores import Coverage, LastCases, Newsreel, Tallies


class Scoring(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases count."""

    from_ms: int = 0  # those of lists made from then on
    freeze: bool = False  # and nothing is learned from then on
    min_views: int = 1  # views that the session must already hold
    last_only: bool = False  # only each session's last


class Events(msgspec.Struct):
    """`read` is `views` plus all of `ignored` and `rejected`."""

    read: int
    views: int
    ignored: dict[str, int]
    rejected: dict[str, int]


def count_events(verdicts: NDArray[np.int64], ignored: Mapping[str, int], rejected: Mapping[str, int]) -> Events:
    """`verdicts` counts the engine's rows by verdict; the others, the events that never reached it."""
    count = Counter(dict(zip(Verdict, verdicts.tolist(), strict=False)))
    views = count[Verdict.VIEW] + count[Verdict.LATE]
    ignored = Counter(ignored) + Counter(
        reload=count[Verdict.RELOAD],
        duplicate=count[Verdict.DUPLICATE],
        not_view=sum(count[each] for each in (Verdict.NOTICE, Verdict.SHOWN, Verdict.GOAL, Verdict.UNKNOWN_KIND)),
    )
    rejected = Counter(rejected) + Counter(too_many_sites=count[Verdict.TOO_MANY_SITES])
    read = views + ignored.total() + rejected.total()
    return Events(read, views, dict(ignored.most_common()), dict(rejected.most_common()))


class Result(msgspec.Struct, omit_defaults=True):
    """A replay's figures, as `--json` prints them."""

    events: Events
    models: dict[str, dict[str, int | float]]
    experiments: list[ExperimentReport] = []
    held_back: dict[str, list[HeldBack]] = {}  # by site, at the end of the log
    organic: dict[str, dict[str, int | float]] = {}  # by model: without clicks on our own lists, if there are any
    figures: dict[str, Tables] = {}  # by site, over the whole log: what the lists that its readers saw earned


class Replay:
    """Prequential evaluation: each view is scored against its session's last list, and only then learned from.

    `lists` gets the record of each list made from `scoring.from_ms` on. `observe` gets each batch and its cases.
    """

    def __init__(
        self,
        engine: Engine,
        scoring: Scoring,
        *,
        lists: IO[bytes] | None = None,
        observe: Callable[[BatchResult, NDArray[np.bool_]], None] | None = None,
    ) -> None:
        self._engine = engine
        self._scoring = scoring
        self._lists = lists
        self._observe = observe
        models = len(engine.model_names)
        self._tallies = Tallies(models)
        self._figures: defaultdict[str, Period] = defaultdict(Period)
        self._coverage = Coverage(models)
        self._newsreel = Newsreel(models)
        self._last_cases = LastCases()
        self._top = MAX_TOP  # the length of the lists, once a batch has shown it
        self._verdicts = np.zeros(len(Verdict), np.int64)

    def run(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            if isinstance(batch, Views):
                self.add(batch)
            else:
                self._engine.update_articles(batch)

    def add(self, views: Views) -> None:
        if self._scoring.freeze and self._engine.learning:
            frozen = views.rows["ts"] >= self._scoring.from_ms
            if frozen.any():
                first = int(frozen.argmax())
                self._process(views.take(slice(first)))
                self._engine.learning = False
                views = views.take(slice(first, None))
        self._process(views)

    def _process(self, views: Views) -> None:
        if not len(views):
            return
        processed = self._engine.process(views)
        self._top = processed.items.shape[2]
        scoring = self._scoring
        outcomes = processed.outcomes
        verdicts = outcomes["verdict"].copy()
        self._verdicts += np.bincount(verdicts, minlength=len(self._verdicts))
        for site, _, period in count_figures(processed, self._engine.settings):
            self._figures[site].add(period)
        scored = (verdicts == Verdict.VIEW) & (outcomes["depth"] >= scoring.min_views)
        scored &= outcomes["listed_ms"] >= scoring.from_ms
        if self._observe:
            self._observe(processed, scored)
        listed = (are_listed(verdicts) & (views.rows["ts"] >= scoring.from_ms)).nonzero()[0]
        if not len(listed):
            return
        lists = processed.items.take(listed, axis=1)
        self._coverage.add(outcomes["site"][listed], outcomes["article"][listed], lists, processed.names)
        self._newsreel.add(processed, listed)
        cases = scored.nonzero()[0]
        if scoring.last_only:
            self._last_cases.add(processed, cases)
        else:
            self._tallies.add(processed.ranks[cases], processed.shown[cases], outcomes["caused"][cases])
        if self._lists:
            rows, records = processed.records()
            wanted = np.isin(rows, listed).tolist()
            self._lists.writelines(record + b"\n" for record, keep in zip(records, wanted, strict=True) if keep)

    def result(self, ignored: Mapping[str, int], rejected: Mapping[str, int]) -> Result:
        """The figures once the log has ended. `ignored` and `rejected` count the events that never reached `add`."""
        self._last_cases.add_to(self._tallies)
        models = {
            name: tally.figures() | {"coverage": self._coverage.of(model), "newsreel": self._newsreel.of(model)}
            for model, (name, tally) in enumerate(zip(self._engine.model_names, self._tallies.all, strict=True))
        }
        events = count_events(self._verdicts, ignored, rejected)
        held_back = {site: held for site in self._engine.clocks() if (held := self._engine.held_back(site))}
        organic = {name: own for model, name in enumerate(models) if (own := self._tallies.organic(model))}
        return Result(
            events,
            named_for(self._top, models),
            self._engine.experiments.report(),
            held_back,
            named_for(self._top, organic),
            {site: tables_of(period) for site, period in self._figures.items()},
        )
