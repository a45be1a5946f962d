"""Sums over processed views, by site. Batches are small and many, so they wait and are summed together."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.engine.metrics.accuracy import CUTOFFS, cases_and_hits
from nextread.engine.metrics.experiments import Processed
from nextread.engine.metrics.figures import OTHER, Period, SiteHour
from nextread.engine.outcomes import OUTCOME, Verdict, are_listed
from nextread.events.views import Views

MAX_WAITING_BATCHES, MAX_WAITING_ROWS = 64, 8192  # summing this much takes about a millisecond
STEP_MS, STEPS = 10_000, 1080  # three hours of history
SCORES = 1 + len(CUTOFFS)  # cases, then hits at each of CUTOFFS. Each model has as many again for the caused ones
_IS_TRAFFIC = np.isin(np.arange(128), (Verdict.VIEW, Verdict.LATE, Verdict.RELOAD, Verdict.DUPLICATE))  # by verdict


class Batch(Processed, Protocol):
    """Processed views with their scores."""

    @property
    def ranks(self) -> NDArray[np.int8]: ...
    @property
    def model_names(self) -> Sequence[str]: ...


class _Waiting(NamedTuple):
    """Only what is summed, so that a batch's lists are freed."""

    views: Views
    outcomes: NDArray[np.void]
    ranks: NDArray[np.int8]


class _Rows(NamedTuple):
    """Waiting batches, end to end."""

    sites: NDArray[np.intp]
    times_ms: NDArray[np.int64]
    outcomes: NDArray[np.void]
    is_view: NDArray[np.bool_]
    # By model: which rows add to each of SCORES, and then to each of the caused, if any row is.
    scored: dict[str, list[NDArray[np.bool_]]]


class _Sums(ABC):
    """Numbers the sites. Those named in the config and the first `http.site_labels` others are told apart."""

    def __init__(self, settings: Settings) -> None:
        self.sites = [OTHER, *settings.sites]
        self._numbers = {site: number for number, site in enumerate(self.sites)}
        self._max_sites = len(self.sites) + settings.http.site_labels
        self._waiting: dict[tuple[str, ...], list[_Waiting]] = {}  # by models: workers may differ in theirs
        self._waiting_rows = 0

    def add(self, batch: Batch) -> None:
        if rows := len(batch.outcomes):
            waiting = self._waiting.setdefault(tuple(batch.model_names), [])
            waiting.append(_Waiting(batch.views, batch.outcomes, batch.ranks))
            self._waiting_rows += rows
            if len(waiting) >= MAX_WAITING_BATCHES or self._waiting_rows >= MAX_WAITING_ROWS:
                self.settle()

    def settle(self) -> None:
        """Sum what is waiting. Call it before reading."""
        waiting = self._waiting
        self._waiting = {}
        self._waiting_rows = 0
        for models, batches in waiting.items():
            # Joining bytes is many times faster than concatenating structured arrays.
            outcomes = np.frombuffer(b"".join(batch.outcomes.tobytes() for batch in batches), OUTCOME)
            times_ms = np.concatenate([batch.views.rows["ts"] for batch in batches])
            verdicts = outcomes["verdict"].copy()
            ranks = np.concatenate([batch.ranks for batch in batches]).T.copy()
            scored = {model: cases_and_hits(column) for model, column in zip(models, ranks, strict=True)}
            if (caused := outcomes["caused"]).any():
                scored = {model: [*own, *(chosen & caused for chosen in own)] for model, own in scored.items()}
            is_view = are_listed(verdicts)
            self._sum(_Rows(self._site_numbers(batches, verdicts), times_ms, outcomes, is_view, scored))

    @property
    def is_full(self) -> bool:
        """Whether further sites count as `OTHER`, whose number is 0."""
        return len(self.sites) >= self._max_sites

    def number(self, site: str) -> int:
        if site not in self._numbers and not self.is_full:
            self._numbers[site] = len(self.sites)
            self.sites.append(site)
        return self._numbers.get(site, 0)

    def _site_numbers(self, batches: list[_Waiting], verdicts: NDArray[np.integer]) -> NDArray[np.intp]:
        # Each batch has its own texts. Lay them end to end, and look up only those that name a site.
        starts = np.cumsum([0, *(len(batch.views.texts) for batch in batches)])
        codes = np.repeat(starts[:-1], [len(batch.outcomes) for batch in batches])
        codes += np.concatenate([batch.views.rows["site"] for batch in batches])
        numbers = np.zeros(starts[-1], np.intp)
        numbers[codes[_IS_TRAFFIC.take(verdicts)]] = 1
        used = numbers.nonzero()[0]
        owners = starts.searchsorted(used, "right") - 1
        places = zip(owners.tolist(), (used - starts[owners]).tolist(), strict=True)
        numbers[used] = [self.number(batches[owner].views.texts[code]) for owner, code in places]
        return numbers.take(codes)

    @abstractmethod
    def _sum(self, rows: _Rows) -> None: ...


class Totals(_Sums):
    """Counts since the process started. A site is an index into `sites`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.verdicts = np.zeros((self._max_sites, len(Verdict)), np.int64)
        self.behind = np.zeros(self._max_sites, np.int64)  # views far behind their site's clock
        self.scores: dict[str, NDArray[np.int64]] = {}  # by model: [2 * SCORES, site]
        self.lists: Counter[tuple[int, int]] = Counter()  # by site and variant, which is -1 for none
        self.clicks: Counter[tuple[int, int]] = Counter()
        self.figures: defaultdict[int, Period] = defaultdict(Period)  # by site, and without articles
        self._goal_names: defaultdict[int, list[str]] = defaultdict(list)

    def add_figures(self, counted: list[SiteHour]) -> None:
        for site, _, period in counted:
            number = self.number(site)
            self.figures[number].add(Period(period.places, {}, period.goals).with_goals_among(self._goal_names[number]))

    def scores_of(self, model: str) -> NDArray[np.int64]:
        if model not in self.scores:
            self.scores[model] = np.zeros((2 * SCORES, self._max_sites), np.int64)
        return self.scores[model]

    def _sum(self, rows: _Rows) -> None:
        sites, _, outcomes, is_view, scored = rows
        np.add.at(self.verdicts.reshape(-1), sites * len(Verdict) + outcomes["verdict"], 1)
        self.behind += np.bincount(sites.compress(outcomes["behind"]), minlength=self._max_sites)
        for model, choices in scored.items():
            for counts, chosen in zip(self.scores_of(model), choices, strict=False):
                counts += np.bincount(sites.compress(chosen), minlength=self._max_sites)
        arms = (outcomes["variant"].astype(np.intp) + 1) * self._max_sites + sites
        for counter, chosen in (self.lists, is_view), (self.clicks, outcomes["credited"]):
            sums = np.bincount(arms.compress(chosen))
            for arm in sums.nonzero()[0].tolist():
                counter[arm % self._max_sites, arm // self._max_sites - 1] += int(sums[arm])


class Recent(NamedTuple):
    """One site's last `STEPS` steps, oldest first."""

    from_ms: int
    views: NDArray[np.int32]  # [STEPS]
    clicks: NDArray[np.int32]  # [STEPS]
    scores: dict[str, NDArray[np.int32]]  # by model: [2 * SCORES, STEPS]


class History(_Sums):
    """Counts for each `STEP_MS` of event time, in a ring of `STEPS` for each site."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._steps = np.zeros(self._max_sites * STEPS, np.int64)  # the step that each slot holds
        self._views, self._clicks = np.zeros((2, len(self._steps)), np.int32)
        self._scores: dict[str, NDArray[np.int32]] = {}

    def recent(self, site: str, until_ms: int) -> Recent | None:
        """None for a site that is not told apart from others."""
        self.settle()
        if not (number := self.number(site)):
            return None
        steps = np.arange(-STEPS, 0) + until_ms // STEP_MS + 1
        slots = number * STEPS + steps % STEPS
        held = self._steps[slots] == steps
        scores = {model: counts[:, slots] * held for model, counts in self._scores.items()}
        return Recent(int(steps[0]) * STEP_MS, self._views[slots] * held, self._clicks[slots] * held, scores)

    def _sum(self, rows: _Rows) -> None:
        sites, times_ms, outcomes, is_view, scored = rows
        steps = times_ms // STEP_MS
        slots = sites * STEPS + steps % STEPS
        if (newer := (is_view | outcomes["credited"]) & (steps > self._steps[slots])).any():
            np.maximum.at(self._steps, slots[newer], steps[newer])
            reused = np.unique(slots[newer])
            for counts in self._views, self._clicks, *self._scores.values():
                counts[..., reused] = 0
        held = steps == self._steps[slots]
        sums = [(self._views, is_view), (self._clicks, outcomes["credited"])]
        for model, choices in scored.items():
            if model not in self._scores:
                self._scores[model] = np.zeros((2 * SCORES, len(self._steps)), np.int32)
            sums += zip(self._scores[model], choices, strict=False)
        for counts, chosen in sums:
            np.add.at(counts, slots.compress(held & chosen), np.int32(1))  # a plain 1 would be cast row by row
