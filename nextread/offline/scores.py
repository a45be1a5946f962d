"""The figures of a replay that need more than a count of ranks."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS
from nextread.engine.batch_result import BatchResult
from nextread.engine.metrics.accuracy import Tally

NEWSREEL_TOP = 6
NEWSREEL_MS = 5 * MINUTE_MS
_LONGEST_LOOK_BACK = 300  # lists of one reader; a person does not get one a second for five minutes
_ODD = np.uint64(0x9E3779B97F4A7C15)

Rows = NDArray[np.intp]
Numbers = NDArray[np.integer]


def _readers_on_sites(result: BatchResult, rows: Rows) -> NDArray[np.uint64]:
    """A hash of each row's reader and site; 0 is anonymous."""
    sites = result.outcomes["site"][rows].astype(np.uint64)
    readers: NDArray[np.uint64] = result.views.rows["reader_key"][rows]
    return readers * (2 * sites + 1) * _ODD


class Coverage:
    """Distinct articles recommended over distinct articles viewed. By name, since the engine reuses its numbers."""

    def __init__(self, models: int) -> None:
        self._viewed: set[tuple[int, Hashable]] = set()
        self._listed: list[set[tuple[int, Hashable]]] = [set() for _ in range(models)]

    def add(self, sites: Numbers, viewed: Numbers, lists: Numbers, names: Sequence[Hashable]) -> None:
        """`sites` and `viewed` are [rows], `lists` is [models, rows, top]. Numbers start at 1; 0 pads a short list."""
        for seen, articles in zip((self._viewed, *self._listed), (viewed[:, None], *lists), strict=True):
            site_of = np.zeros(len(names), np.int16)
            site_of[articles] = sites[:, None]
            site_of[0] = 0
            numbers = site_of.nonzero()[0]
            seen.update(zip(site_of[numbers].tolist(), map(names.__getitem__, numbers.tolist()), strict=True))

    def of(self, model: int) -> float:
        return len(self._listed[model]) / max(len(self._viewed), 1)


class Newsreel:
    """NewsREEL's offline figure: of each list's first six places, the share that its reader views in five minutes."""

    def __init__(self, models: int) -> None:
        self._hits = np.zeros(models, np.int64)
        self._lists = 0
        # Columns of readers, times, articles and lists: the last five minutes, then what is not yet matched with them.
        self._parts: list[tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]] = []
        self._matched = 0
        self._unmatched = 0

    def add(self, result: BatchResult, rows: Rows) -> None:
        self._lists += len(rows)
        rows = rows[result.views.rows["reader_key"][rows] != 0]
        lists = result.items[:, :, :NEWSREEL_TOP].transpose(1, 0, 2)[rows]
        times_ms = result.views.rows["ts"][rows]
        articles = result.outcomes["article"][rows]
        self._parts.append((_readers_on_sites(result, rows), times_ms, articles, lists))
        self._unmatched += len(rows)
        if self._unmatched > self._matched:  # no sooner, or a busy site would sort its five minutes again and again
            self._match()

    def of(self, model: int) -> float:
        self._match()
        return int(self._hits[model]) / max(NEWSREEL_TOP * self._lists, 1)

    def _match(self) -> None:
        """Walk back from each new view through its reader's lists, until they are too old or the article was read."""
        if not self._unmatched:
            return
        readers, times_ms, articles, lists = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        before = _previous_of_same(readers)
        views = np.arange(self._matched, len(readers))
        earlier = before[views]
        for _ in range(_LONGEST_LOOK_BACK):
            recent = (earlier >= 0) & (times_ms[views] - times_ms[earlier] <= NEWSREEL_MS)
            kept = (recent & (articles[earlier] != articles[views])).nonzero()[0]
            if not len(kept):
                break
            views = views[kept]
            earlier = earlier[kept]
            hits = lists.take(earlier, axis=0) == articles[views, None, None]
            self._hits += [np.count_nonzero(hits[:, model]) for model in range(len(self._hits))]
            earlier = before[earlier]
        kept = (times_ms >= times_ms[-1] - NEWSREEL_MS).nonzero()[0]
        self._parts = [(readers[kept], times_ms[kept], articles[kept], lists[kept])]
        self._matched = len(kept)
        self._unmatched = 0


def _previous_of_same(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """For each row, the latest earlier one with its hash, or -1. A plain sort is ten times faster than an argsort."""
    bits = len(hashes).bit_length()
    order = (np.sort(hashes >> bits << bits | np.arange(len(hashes), dtype=np.uint64)) % 2**bits).astype(np.int64)
    same = hashes[order[1:]] == hashes[order[:-1]]
    previous = np.full(len(hashes), -1)
    previous[order[1:]] = np.where(same, order[:-1], -1)
    return previous


class Tallies:
    """Each model's cases, and those of them that were clicks on our own lists."""

    def __init__(self, models: int) -> None:
        self.all = [Tally() for _ in range(models)]
        self.caused = [Tally() for _ in range(models)]

    def add(self, ranks: NDArray[np.int8], shown: NDArray[np.uint8], caused: NDArray[np.bool_]) -> None:
        """`ranks` and `shown` are [rows, models]."""
        for model, tally in enumerate(self.all):
            tally.add(ranks[:, model], shown[:, model])
        for model, tally in enumerate(self.caused if caused.any() else ()):
            tally.add(ranks[caused, model], shown[caused, model])

    def organic(self, model: int) -> dict[str, float]:
        """Empty where no case of any model was caused."""
        if not any(tally.cases for tally in self.caused):
            return {}
        return (self.all[model] - self.caused[model]).figures()


class LastCases:
    """Each session's last case, which is known only when the log ends."""

    def __init__(self) -> None:
        self._parts: list[tuple[NDArray[np.uint64], NDArray[np.int8], NDArray[np.uint8], NDArray[np.bool_]]] = []

    def add(self, result: BatchResult, rows: Rows) -> None:
        sessions = _readers_on_sites(result, rows) + result.outcomes["session_ms"][rows].astype(np.uint64)
        self._parts.append((sessions, result.ranks[rows], result.shown[rows], result.outcomes["caused"][rows]))

    def add_to(self, tallies: Tallies) -> None:
        if self._parts:
            sessions, ranks, shown, caused = (np.concatenate(column)[::-1] for column in zip(*self._parts, strict=True))
            last = np.unique(sessions, return_index=True)[1]
            tallies.add(ranks[last], shown[last], caused[last])
        self._parts = []
