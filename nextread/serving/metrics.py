"""Prometheus. Counters hold this process's own work from zero, so they add up over workers and restarts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, product
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import cutoffs
from nextread.engine.metrics.activity import Activity, Histogram
from nextread.engine.metrics.figures import NO_PLACEMENT, WHOLE_BLOCK, Counts, counts_of
from nextread.engine.metrics.traffic import SCORES
from nextread.engine.outcomes import Verdict
from nextread.events.fates import IGNORED_REASONS, REJECTED_REASONS
from nextread.serving.lists import first_model
from nextread.serving.replies import reply

REQUEST_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0)
SCRAPE_HEADER = "X-Prometheus-Scrape-Timeout-Seconds"  # which tells a scrape from a look by hand
# `rate()` misses a series' first step, so every series that can be foreseen is there from the start.
ALARMS = (
    "broker_away",
    "feed_failing",
    "gap",
    "group_stalled",
    "model_failed",
    "peer_unreachable",
    "read_refused",
    "site_failing",
    "snapshot_failed",
    "takedown_refused",
    "throttled",
    "write_refused",
)
INCIDENTS = ("gap", "rebalance", "restore", "snapshot", "write_refused")
READS = (
    *(("feed", result) for result in ("read", "unchanged", "failed")),
    *(("page", result) for result in ("read", "refused", "failed")),
    ("crawler", "failed"),
)
FORWARDED = ("answered", "unanswered")
CORRECTIONS = ("ahead_of_record", "ahead_of_partition")
POSITIONS = 10  # that have series of their own

Rows = Iterable[tuple[tuple[str, ...], float]]


def _counter(name: str, description: str, labels: tuple[str, ...], rows: Rows) -> Metric:
    family = CounterMetricFamily(f"nextread_{name}", description, labels=labels)
    for values, count in rows:
        family.add_metric(values, count)
    return family


def _gauge(name: str, description: str, labels: tuple[str, ...], rows: Rows) -> Metric:
    family = GaugeMetricFamily(f"nextread_{name}", description, labels=labels)
    for values, level in rows:
        family.add_metric(values, level)
    return family


def _histogram(name: str, description: str, histogram: Histogram) -> Metric:
    buckets = zip((*map(str, histogram.bounds), "+Inf"), accumulate(histogram.counts.tolist()), strict=True)
    return HistogramMetricFamily(f"nextread_{name}", description, list(buckets), histogram.sum)


def _rows(counts: Mapping[str, float], foreseen: Iterable[str] = ()) -> Rows:
    return (((name,), counts.get(name, 0)) for name in sorted({*counts, *foreseen}))


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Metrics(Collector):
    """Collects the worker's counters and the engine's sizes at each scrape."""

    def __init__(self, settings: Settings, engine: Callable[[], Engine], activity: Activity) -> None:
        self._settings = settings
        self._engine = engine
        self._activity = activity
        self.requests: Counter[tuple[str, int]] = Counter()  # by route and status
        self.forwarded: Counter[str] = Counter()
        self.request_seconds = Histogram(REQUEST_BOUNDS_S)
        self._scraped: set[tuple[str, ...]] = set()  # the counters' series that Prometheus got last
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(namespace="nextread", registry=self._registry)

    def get(self, request: web.BaseRequest, _trusted: bool) -> web.Response:
        families = list(self._registry.collect())
        if SCRAPE_HEADER in request.headers:
            self._start_new_series_at_zero(families)
        return reply(generate_latest(_Collected(families)), CONTENT_TYPE_PLAIN_0_0_4)

    def _start_new_series_at_zero(self, families: list[Metric]) -> None:
        """Hold back for one scrape the count of each series that has appeared since the last.

        The very first scrape gets all counts as they are, since they may have been adding up for days.
        """
        series = set()
        for family in (family for family in families if family.type == "counter"):
            for place, sample in enumerate(family.samples):
                series.add(key := (sample.name, *sample.labels.values()))
                if self._scraped and key not in self._scraped:
                    family.samples[place] = sample._replace(value=0)
        self._scraped = series

    def collect(self) -> Iterator[Metric]:
        self._activity.own.settle()
        if self._activity.ready:
            yield from self._state(self._engine())
        own = self._activity.own
        sites = [(number, site) for number, site in enumerate(own.sites) if number or own.is_full]
        yield from self._sites(sites)
        yield from self._earned(sites)
        yield from self._worker()

    def _state(self, engine: Engine) -> Iterator[Metric]:
        own = self._activity.own
        sizes = engine.sizes()
        latest = Counter[str]()
        for model in engine.model_names:
            own.scores_of(model)  # starts its series
        for site, clock_ms in engine.clocks().items():
            label = own.sites[own.number(site)]
            latest[label] = max(latest[label], clock_ms)
        seconds = {site: clock_ms / 1000 for site, clock_ms in latest.items()}
        yield _gauge("last_view_timestamp_seconds", "The time of a site's latest view.", ("site",), _rows(seconds))
        yield _gauge("state_bytes", "Memory that the state takes.", (), [((), sizes["bytes"])])
        evicted = {kind.removeprefix("evicted_"): size for kind, size in sizes.items() if kind.startswith("evicted_")}
        held = {kind: size for kind, size in sizes.items() if kind != "bytes" and not kind.startswith("evicted_")}
        yield _gauge("state_entries", "What this worker's state holds.", ("kind",), _rows(held))
        yield _gauge(
            "state_evicted", "What the state has dropped because a cap was reached.", ("kind",), _rows(evicted)
        )

    def _sites(self, sites: list[tuple[int, str]]) -> Iterator[Metric]:
        own = self._activity.own
        settings = self._settings
        views = (
            ((site,), own.verdicts[number, Verdict.VIEW] + own.verdicts[number, Verdict.LATE]) for number, site in sites
        )
        yield _counter("views", "Views counted, late ones included.", ("site",), views)
        late = (((site,), own.verdicts[number, Verdict.LATE]) for number, site in sites)
        yield _counter("late_views", "Views older than their reader's latest.", ("site",), late)
        skewed = (((site,), own.behind[number]) for number, site in sites)
        yield _counter("skewed_views", "Views over 10 minutes behind their site's clock.", ("site",), skewed)

        scores = [(site, model, counts[:, number]) for number, site in sites for model, counts in own.scores.items()]
        yield from self._scores("", "", [(site, model, counts[:SCORES].tolist()) for site, model, counts in scores])
        organic = [(site, model, (counts[:SCORES] - counts[SCORES:]).tolist()) for site, model, counts in scores]
        yield from self._scores("organic_", ", without clicks on our own lists", organic)
        first = (((site, first_model(settings, site)), 1) for _, site in sites)
        yield _gauge("first_model", "1 for the model that makes a site's lists.", ("site", "model"), first)

        arms = [
            ((site, name), (number, variant))
            for number, site in sites
            for variant, name in enumerate(self._variants(site), -1)
        ]
        lists = ((labels, own.lists[arm]) for labels, arm in arms)
        yield _counter("lists", "Lists made for views, a control's empty ones too.", ("site", "variant"), lists)
        clicks = ((labels, own.clicks[arm]) for labels, arm in arms)
        yield _counter("clicks", "Clicks credited to a list.", ("site", "variant"), clicks)

    def _scores(self, prefix: str, note: str, scores: list[tuple[str, str, list[int]]]) -> Iterator[Metric]:
        cases = (((site, model), counts[0]) for site, model, counts in scores)
        yield _counter(
            f"{prefix}cases", f"Views scored against the session's last list{note}.", ("site", "model"), cases
        )
        hits = (
            ((site, model, str(cutoff)), count)
            for site, model, counts in scores
            for cutoff, count in dict(zip(cutoffs(self._settings.top), counts[1:], strict=True)).items()
        )
        description = f"Cases whose article was in the list's first `top`{note}."
        yield _counter(f"{prefix}hits", description, ("site", "model", "top"), hits)

    def _earned(self, sites: list[tuple[int, str]]) -> Iterator[Metric]:
        """A site has these series from its first block, click or goal."""
        figures = self._activity.own.figures
        periods = {site: figures[number] for number, site in sites if number in figures}
        blocks: dict[tuple[str, ...], Counts] = {}
        positions: dict[tuple[str, ...], Counts] = {}
        for site, period in periods.items():
            for placement, variant in product((NO_PLACEMENT, *self._settings.placements), self._variants(site)):
                blocks[site, placement, variant] = Counts()
            for (placement, variant, position), counts in period.places.items():
                if position == WHOLE_BLOCK:
                    blocks[site, placement, variant] = counts
                elif position <= POSITIONS:
                    counts_of(positions, (site, placement, str(position))).add(counts)
        for name, table, label in ("block", blocks, "variant"), ("position", positions, "position"):
            labels = ("site", "placement", label)
            shown = ((key, counts.shown) for key, counts in table.items())
            yield _counter(f"{name}s_seen", f"How often a {name} came into view.", labels, shown)
            clicks = ((key, counts.clicks_on_shown) for key, counts in table.items())
            yield _counter(f"{name}_clicks", "Clicks on blocks that were reported as seen.", labels, clicks)
        goals = (((site, *goal), count) for site, period in periods.items() for goal, count in period.goals.items())
        yield _counter("goals", "Goals reached.", ("site", "placement", "variant", "goal"), goals)

    def _variants(self, site: str) -> list[str]:
        experiment = self._settings.of_site(site).experiment
        return ["default", *(experiment.variants if experiment else ())]

    def _worker(self) -> Iterator[Metric]:
        activity = self._activity
        ignored = _rows(activity.all_ignored(), IGNORED_REASONS)
        yield _counter("ignored", "Valid events that are no view.", ("reason",), ignored)
        rejected = _rows(activity.all_rejected(), REJECTED_REASONS)
        yield _counter("rejected", "Faulty events.", ("reason",), rejected)
        corrected = _rows(activity.corrected, CORRECTIONS)
        yield _counter("corrected", "Views whose time was replaced.", ("reason",), corrected)
        yield _counter("incidents", "What happened to this worker.", ("kind",), _rows(activity.incidents, INCIDENTS))
        reads = ((labels, activity.reads[labels]) for labels in READS)
        yield _counter("crawl_reads", "Feeds and pages that were asked for.", ("kind", "result"), reads)
        alarms = _rows(dict.fromkeys(activity.alarms, 1), ALARMS)
        yield _gauge("alarm", "1 while something is wrong.", ("name",), alarms)
        yield _gauge("ready", "1 once the state is restored.", (), [((), activity.ready)])
        yield _gauge("ingesting", "1 on the worker that reads the input topics.", (), [((), activity.ingesting)])
        yield _gauge("partitions", "Partitions of `views` that this worker holds.", (), [((), activity.partitions)])
        yield _gauge("lag_records", "Records that wait for this worker.", ("stage",), _rows(activity.lag))
        yield _histogram("list_latency_seconds", "From an event's record to its list.", activity.latency)
        requests = (((path, str(status)), count) for (path, status), count in self.requests.items())
        yield _counter("http_requests", "Requests answered.", ("path", "status"), requests)
        forwarded = _rows(self.forwarded, FORWARDED)
        yield _counter("forwarded_lists", "Lists for readers whom other workers hold.", ("result",), forwarded)
        yield _histogram("http_list_seconds", "Time to make a list on request.", self.request_seconds)
