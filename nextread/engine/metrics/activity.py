"""What a worker is doing: counters and gauges that it fills and that HTTP reads. One thread only."""

from bisect import bisect_left
from collections import Counter, deque

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.durations import wall_clock_ms
from nextread.engine.metrics.figure_history import FigureHistory
from nextread.engine.metrics.traffic import Batch, History, Totals
from nextread.engine.outcomes import Verdict

RECENT_REJECTS = 20
MAX_DETAIL = 300
LATENCY_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0)


class RecentReject(msgspec.Struct, frozen=True):
    """One of the latest faulty records."""

    at_ms: int
    reason: str
    detail: str
    source: str


class Histogram:
    """`counts[i]` values lay in (bounds[i - 1], bounds[i]]; the last count is of those above every bound."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = np.zeros(len(bounds) + 1, np.int64)
        self.sum = 0.0
        self._bounds = np.array(bounds)

    def add(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += max(value, 0.0)  # clocks of two machines may disagree

    def add_all(self, values: NDArray[np.float64]) -> None:
        self.counts += np.bincount(self._bounds.searchsorted(values), minlength=len(self.counts))
        self.sum += float(np.maximum(values, 0.0).sum())


class Activity:
    """Every key of these tables becomes a Prometheus label, so it comes from the code and never from an event."""

    def __init__(self, settings: Settings) -> None:
        self.started_ms = wall_clock_ms()
        self.ready = False  # restored; it stays so while the broker is away
        self.awaits_readers = False  # since its start, not every partition has been held as planned
        self.ingesting = False
        self.partitions = 0  # of `views`, held by this worker
        self.lag: dict[str, int] = {}  # records not yet read, by stage
        self.alarms: dict[str, str] = {}  # what is wrong now: name -> a sentence for the status page
        self.incidents: Counter[str] = Counter()  # what happened, by kind
        self.corrected: Counter[str] = Counter()  # views whose time was replaced, by reason
        self.ignored: Counter[str] = Counter()  # by ingest; the engine's verdicts are in `own`
        self.rejected: Counter[str] = Counter()
        self.reads: Counter[tuple[str, str]] = Counter()  # of feeds and pages, by kind and result
        self.recent_rejects: deque[RecentReject] = deque(maxlen=RECENT_REJECTS)
        self.latency = Histogram(LATENCY_BOUNDS_S)  # seconds from an event's record to its list
        self.own = Totals(settings)
        self.counted = History(settings)
        self.figures = FigureHistory()  # the commit state's, once that is restored

    def observe(self, batch: Batch) -> None:
        """Count this worker's own work, for Prometheus. `batch` is read later, so it must not change."""
        self.own.add(batch)

    def observe_counted(self, batch: Batch) -> None:
        """Count any worker's work, this one's too, for the status page."""
        self.counted.add(batch)

    def reject(self, reason: str, detail: str, source: str = "") -> None:
        """Count a faulty record. `source` says where it is, such as `impressions/2@1041`."""
        self.rejected[reason] += 1
        self.recent_rejects.append(RecentReject(wall_clock_ms(), reason, detail[:MAX_DETAIL], source))

    def all_ignored(self) -> dict[str, int]:
        return self._with_verdicts(
            self.ignored,
            reload=Verdict.RELOAD,
            duplicate=Verdict.DUPLICATE,
            not_view=Verdict.UNKNOWN_KIND,
            uncredited=Verdict.UNCREDITED,
        )

    def all_rejected(self) -> dict[str, int]:
        return self._with_verdicts(self.rejected, too_many_sites=Verdict.TOO_MANY_SITES)

    def _with_verdicts(self, counts: Counter[str], **verdicts: int) -> dict[str, int]:
        self.own.settle()
        judged = self.own.verdicts.sum(axis=0).tolist()
        return counts | Counter({reason: counts[reason] + judged[verdict] for reason, verdict in verdicts.items()})
