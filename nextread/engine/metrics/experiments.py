"""What each variant of an experiment has earned, and whether the differences are more than chance."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.config.sites import Experiment
from nextread.durations import DAY_MS
from nextread.engine.metrics.arm import (
    BUCKETS,
    CLICKS,
    CLICKS_ON_SHOWN,
    GOALS,
    READERS_ERROR,
    SESSIONS,
    SHOWN,
    SUMS,
    VIEWS,
    Arm,
    Ratio,
)
from nextread.engine.outcomes import Verdict, are_listed
from nextread.engine.sites import experiment_key
from nextread.events.views import Views

FALSE_ALARMS = 0.05  # over all of an experiment's comparisons of one figure
FALSE_SPLIT_ALARMS = 0.001
# The normal approximation needs this many readers in each of two variants, and this many who click in both together.
FEWEST_READERS = 50
FEWEST_CLICKERS = 20
_KEPT_AFTER_END_MS = 30 * DAY_MS
_FORMAT_1_SUMS = ("views", "clicks", "sessions")
_WAITING_BATCHES = 256
_WAITING_ROWS = 20_000


class Processed(Protocol):
    """Views with what the engine made of them: its `BatchResult`, or another worker's `ReplicatedBatch`."""

    @property
    def views(self) -> Views: ...
    @property
    def outcomes(self) -> NDArray[np.void]: ...


class Difference(msgspec.Struct, frozen=True):
    """A variant's figure minus the first variant's, with its 95% confidence interval."""

    estimate: float
    low: float
    high: float
    lift: float | None  # the estimate as a share of the first variant's figure
    significant: bool


class VariantReport(msgspec.Struct, frozen=True):
    """One variant's figures, and how they differ from the first variant's."""

    name: str
    share: float  # of the readers, as configured
    readers: int
    sessions: int
    views: int
    clicks: int
    clicks_per_view: float
    views_per_session: float
    clicks_per_view_difference: Difference | None  # None for the first variant, and while readers or clicks are too few
    views_per_session_difference: Difference | None
    shown: int  # blocks that the experiment covers, and that came into view
    clicks_on_shown: int
    click_through: float | None  # None while no block has been seen
    click_through_difference: Difference | None
    goals: int
    goals_per_reader: float
    goals_per_reader_difference: Difference | None


class ExperimentReport(msgspec.Struct, frozen=True):
    """An experiment's results on one site."""

    site: str
    name: str
    from_ms: int
    to_ms: int
    variants: list[VariantReport]
    split_is_off: bool  # the readers are not split as configured, so the figures cannot be trusted
    placement: str | None  # the one that it covers; None for all lists


class _SavedArm(msgspec.Struct, array_like=True):
    key: tuple[int, int]
    site: str
    sums: dict[str, bytearray] | bytearray  # by name; format 1 has them end to end
    registers: bytearray
    from_ms: int
    to_ms: int


class Experiments:
    """Counts every experiment that it sees, so that a worker with another config loses nothing. Reports its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._arms: defaultdict[tuple[int, int], Arm] = defaultdict(Arm)  # by experiment key and variant
        self._sites: dict[int, str] = {}
        self._waiting: list[tuple[NDArray[np.int64], NDArray[np.uint64], NDArray[np.int64], NDArray[np.bool_]]] = []
        self._waiting_rows = 0

    def observe(self, batch: Processed) -> None:
        """Anonymous views are left out: they have no reader to be the unit."""
        outcomes = batch.outcomes
        rows = batch.views.rows
        if not np.count_nonzero(outcomes["experiment"]):
            return
        verdict = outcomes["verdict"]
        is_covered = outcomes["list_variant"] >= 0
        adds = {
            "views": are_listed(verdict),
            "clicks": outcomes["credited"],
            "sessions": (verdict == Verdict.VIEW) & (outcomes["depth"] == 0),
            "shown": (verdict == Verdict.SHOWN) & is_covered,
            "clicks_on_shown": outcomes["was_shown"] & is_covered,
            "goals": verdict == Verdict.GOAL,
        }
        counts = np.stack([adds[name] for name in SUMS])
        kept = ((outcomes["variant"] >= 0) & (rows["reader_key"] != 0) & counts.any(axis=0)).nonzero()[0]
        keys = outcomes["experiment"][kept].astype(np.int64)
        for key, site in dict(zip(keys.tolist(), rows["site"][kept].tolist(), strict=True)).items():
            self._sites[key] = batch.views.texts[site]
        arms = keys << 8 | outcomes["variant"][kept]
        self._waiting.append((arms, rows["reader_key"][kept], rows["ts"][kept], counts[:, kept]))
        self._waiting_rows += len(kept)
        if len(self._waiting) >= _WAITING_BATCHES or self._waiting_rows >= _WAITING_ROWS:
            self._count_waiting()

    def report(self, site: str | None = None) -> list[ExperimentReport]:
        """The experiment of `site`, or those of all sites."""
        self._count_waiting()
        sites = sorted({*self._settings.sites, *self._sites.values()}) if site is None else [site]
        return [
            self._report(name, experiment) for name in sites if (experiment := self._settings.of_site(name).experiment)
        ]

    def save(self) -> Iterator[bytes]:
        """One chunk a variant. An experiment that left the config goes once others have run 30 days past its end."""
        self._count_waiting()
        latest_ms = max((arm.to_ms for arm in self._arms.values()), default=0)
        for key, arm in self._arms.items():
            site = self._sites[key[0]]
            running = key[0] == experiment_key(site, self._settings.of_site(site).experiment)
            if running or arm.to_ms > latest_ms - _KEPT_AFTER_END_MS:
                sums = {name: bytearray(row.astype("<i8").data) for name, row in zip(SUMS, arm.sums, strict=True)}
                registers = bytearray(arm.registers.data)
                yield msgspec.msgpack.encode(_SavedArm(key, site, sums, registers, arm.from_ms, arm.to_ms))

    def load(self, chunk: bytes) -> None:
        saved = msgspec.msgpack.decode(chunk, type=_SavedArm)
        if isinstance(saved.sums, dict):
            named = {name: np.frombuffer(row, "<i8") for name, row in saved.sums.items()}
        else:
            named = dict(zip(_FORMAT_1_SUMS, np.frombuffer(saved.sums, "<i8").reshape(-1, BUCKETS), strict=True))
        sums = np.stack([named.get(name, np.zeros(BUCKETS, np.int64)) for name in SUMS])
        self._arms[saved.key] = Arm(sums, np.frombuffer(saved.registers, np.uint8), saved.from_ms, saved.to_ms)
        self._sites[saved.key[0]] = saved.site

    def _count_waiting(self) -> None:
        """Live batches are small, so many are counted together."""
        if self._waiting_rows:
            arms, readers, times_ms, counts = (np.concatenate(c, axis=-1) for c in zip(*self._waiting, strict=True))
            for arm in np.unique(arms).tolist():
                mine = arms == arm
                self._arms[divmod(arm, 256)].add(readers[mine], times_ms[mine], counts[:, mine])
        self._waiting = []
        self._waiting_rows = 0

    def _report(self, site: str, experiment: Experiment) -> ExperimentReport:
        key = experiment_key(site, experiment)
        arms = [self._arms.get((key, index)) or Arm() for index in range(len(experiment.variants))]
        all_shares = sum(variant.share for variant in experiment.variants.values())
        clicks = [arm.ratio(CLICKS, VIEWS) for arm in arms]
        depths = [arm.ratio(VIEWS, SESSIONS) for arm in arms]
        rates = [arm.ratio(CLICKS_ON_SHOWN, SHOWN) for arm in arms]
        goals = [
            arm.per_reader(GOALS) if arm.total(GOALS) else Ratio(0.0, 0.0, depth.units, 0)
            for arm, depth in zip(arms, depths, strict=True)
        ]
        z = _critical(FALSE_ALARMS, len(arms) - 1)
        variants = [
            VariantReport(
                name=name,
                share=variant.share / all_shares,
                readers=arm.readers(),
                sessions=arm.total(SESSIONS),
                views=arm.total(VIEWS),
                clicks=arm.total(CLICKS),
                clicks_per_view=clicks[index].value,
                views_per_session=depths[index].value,
                clicks_per_view_difference=_difference(clicks[index], clicks[0], z) if index else None,
                views_per_session_difference=_difference(depths[index], depths[0], z) if index else None,
                shown=arm.total(SHOWN),
                clicks_on_shown=arm.total(CLICKS_ON_SHOWN),
                click_through=rates[index].value if rates[index].units else None,
                click_through_difference=_difference(rates[index], rates[0], z) if index else None,
                goals=arm.total(GOALS),
                goals_per_reader=goals[index].value,
                goals_per_reader_difference=_difference(goals[index], goals[0], z) if index else None,
            )
            for index, ((name, variant), arm) in enumerate(zip(experiment.variants.items(), arms, strict=True))
        ]
        to_ms = max(arm.to_ms for arm in arms)
        from_ms = min(to_ms, *(arm.from_ms for arm in arms))
        return ExperimentReport(
            site, experiment.name, from_ms, to_ms, variants, _split_is_off(variants), experiment.placement
        )


def variant_name(settings: Settings, site: str, variant: int) -> str:
    """`variant` is a place in the site's experiment, or -1. A list's id may name a place that is gone."""
    experiment = settings.of_site(site).experiment
    return list(experiment.variants)[variant] if experiment and 0 <= variant < len(experiment.variants) else "default"


def _critical(false_alarms: float, comparisons: int) -> float:
    """The two-sided normal quantile, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - false_alarms / comparisons / 2)


def _difference(ratio: Ratio, base: Ratio, z: float) -> Difference | None:
    if min(ratio.units, base.units) < FEWEST_READERS or ratio.adding + base.adding < FEWEST_CLICKERS:
        return None
    estimate = ratio.value - base.value
    margin = z * math.sqrt(ratio.variance + base.variance)
    lift = estimate / base.value if base.value else None
    return Difference(estimate, estimate - margin, estimate + margin, lift, significant=abs(estimate) > margin)


def _split_is_off(variants: list[VariantReport]) -> bool:
    """A binomial test of each variant's readers, which allows for the error of counting them."""
    total = sum(each.readers for each in variants)
    squares = sum(each.readers**2 for each in variants)
    z = _critical(FALSE_SPLIT_ALARMS, 1 if len(variants) == 2 else len(variants))
    for each in variants:
        share = each.share
        readers = each.readers
        chance = total * share * (1 - share)
        counting = READERS_ERROR**2 * (((1 - share) * readers) ** 2 + share**2 * (squares - readers**2))
        if chance >= 5 and abs(readers - total * share) > z * math.sqrt(chance + counting):
            return True
    return False
