"""Counts of what the views say: sites, readers, sessions, articles and the fields that they have."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nextread.config.settings import Settings
from nextread.engine.batch_result import BatchResult
from nextread.engine.engine import Engine
from nextread.engine.outcomes import Verdict, are_listed
from nextread.events.times import iso
from nextread.events.views import BY_URL, CONSENTED
from nextread.offline.check.report import Article, Report
from nextread.offline.files import Batch
from nextread.offline.replay import Replay, Scoring
from nextread.store.visit import CONTEXT

_LONGEST_SESSION = 1000
_SESSION_LENGTHS = {"1": (1, 1), "2": (2, 2), "3-5": (3, 5), "6-20": (6, 20), "21+": (21, _LONGEST_SESSION)}
_TITLES_KEPT = 20


class Census:
    """Puts views through the engine, which alone knows repeats and sessions, and counts what it says of them."""

    def __init__(self, batches: Iterable[Batch], settings: Settings) -> None:
        self._format = settings.format
        self._readers: Counter[int] = Counter()
        self._articles: Counter[tuple[str, str]] = Counter()
        self._titles: dict[tuple[str, str], set[str]] = {}
        self._having: Counter[str] = Counter()
        self._depths = np.zeros(_LONGEST_SESSION + 1, np.int64)  # sessions that came to hold more views than this
        self._span: list[int] = []
        engine = Engine(replace(settings, models=("most-read",), top=1))
        self._replay = Replay(engine, Scoring(from_ms=2**62), observe=self._observe)
        self._replay.run(batches)

    def report(self, ignored: Mapping[str, int], rejected: Mapping[str, int]) -> Report:
        result = self._replay.result(ignored, rejected)
        events = result.events
        depths = self._depths.tolist()
        sites: Counter[str] = Counter()
        for (site, _), views in self._articles.items():
            sites[site] += views
        return Report(
            format=self._format,
            events=events,
            first=iso(min(self._span)) if self._span else None,
            last=iso(max(self._span)) if self._span else None,
            sites=dict(sites.most_common()),
            readers=len(self._readers),
            articles=len(self._articles),
            sessions=depths[0],
            session_lengths={name: depths[low - 1] - depths[high] for name, (low, high) in _SESSION_LENGTHS.items()},
            busiest_reader_views=max(self._readers.values(), default=0),
            shares={name: count / events.views for name, count in self._having.items() if events.views},
            held_back=result.held_back,
            most_read=[
                Article(*key, views, sorted(self._titles.get(key, ()))) for key, views in self._articles.most_common(5)
            ],
        )

    def _observe(self, processed: BatchResult, _: NDArray[np.bool_]) -> None:
        verdicts = processed.outcomes["verdict"]
        views = processed.views.take(are_listed(verdicts))
        if not len(views):
            return
        rows = views.rows
        self._span += [int(rows["ts"].min()), int(rows["ts"].max())]
        self._readers.update(rows["reader_key"][rows["reader_key"] > 0].tolist())
        articles = list(zip(views.column("site"), views.column("article"), strict=True))
        self._articles.update(articles)
        if rows["title"].any():
            for article, title in set(zip(articles, views.column("title"), strict=True)):
                if title and len(titles := self._titles.setdefault(article, set())) < _TITLES_KEPT:
                    titles.add(title)
        having = {name: rows[name] for name in ("reader", "url", "title", "category", "list")}
        having |= {"id": rows["event"], "consent": rows["flags"] & CONSENTED, "known_by_url": rows["flags"] & BY_URL}
        having |= dict(zip(CONTEXT, rows["context"].T, strict=True))
        self._having.update({name: int(np.count_nonzero(column)) for name, column in having.items()})
        depths = processed.outcomes["depth"][(verdicts == Verdict.VIEW) & (processed.views.rows["reader_key"] > 0)]
        self._depths += np.bincount(depths[depths < _LONGEST_SESSION], minlength=len(self._depths))
