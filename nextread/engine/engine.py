"""The one engine behind replay, the worker and HTTP. It does no I/O, and one thread uses it at a time."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.engine import inspect, step
from nextread.engine.article_index import ArticleIndex
from nextread.engine.batch_result import BatchResult
from nextread.engine.catalogue import Catalogue
from nextread.engine.eviction import Eviction
from nextread.engine.metrics.experiments import Experiments
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Listing, Request, RequestHandler
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.engine.snapshots.snapshot import Snapshots
from nextread.engine.state import MAX_BATCH, State
from nextread.events.articles import ArticleRecord
from nextread.events.views import Views
from nextread.store.windows import Relation


class Engine:
    def __init__(self, settings: Settings, *, key: int = 0, wall_clock: Callable[[], int] | None = None) -> None:
        """`key` is the deployment's hash key. Editorial times go by `wall_clock`, or else by the views' own."""
        self.catalogue, self.experiments = Catalogue(settings), Experiments(settings)
        self._settings, self._key, self._wall_clock = settings, key, wall_clock
        self._state = State(settings)
        self._directory = ArticleIndex(self._state, self.catalogue)
        self._bounds = Eviction(self._state, self._directory, settings.limits)
        self._desk = RequestHandler(self._state, self._directory, self.catalogue, settings, key)
        self._snapshots = Snapshots(self._state, self._directory, self.catalogue, self.experiments)
        self.model_names = self._state.sites.model_names

    @property
    def learning(self) -> bool:
        """False freezes the counts, their windows and the weights. Sessions go on."""
        return bool(self._state.learning)

    @learning.setter
    def learning(self, learning: bool) -> None:
        self._state.learning = learning

    def process(self, views: Views) -> BatchResult:
        """For each row in order: classify it, score the last list, learn, and make the next list."""
        return self._observed(self._run(self._prepare(views), step.Mode.RECOMMEND))

    def learn(self, views: Views) -> BatchResult:
        """Count views and follow their sessions, but make no lists."""
        return self._observed(self._run(self._prepare(views), step.Mode.COUNT))

    def apply(self, lesson: ReplicatedBatch) -> None:
        """Count what another worker processed, and keep its lists as their readers' last."""
        answers = self._prepare(lesson.views, resolved=True)
        self._copy_lists(lesson, answers)
        self._run(answers, step.Mode.REPLICATE)
        self.experiments.observe(lesson)

    def update_articles(self, records: Iterable[ArticleRecord]) -> None:
        self.tidy()
        for record in records:
            self._directory.update(record)

    def recommend(self, request: Request) -> Listing:
        self._tell_time()
        return self._desk.recommend(request)

    def tidy(self) -> None:
        """Enforce the limits, and forget silent sites. Every batch does this; call it when there are none."""
        self._tell_time()
        self._bounds.enforce()

    def _tell_time(self) -> None:
        if self._wall_clock:
            self._state.wall_ms = self._wall_clock()
        self._directory.update_schedule()

    def _prepare(self, views: Views, *, resolved: bool = False) -> BatchResult:
        if len(views) > MAX_BATCH:
            raise ValueError(f"a batch holds {len(views):,} views; split it into batches of at most {MAX_BATCH:,}")
        self.tidy()
        answers = BatchResult(self._state, self._key, views, self._directory.names)
        self._directory.number_views(views, answers.outcomes, resolved=resolved)
        return answers

    def _run(self, answers: BatchResult, mode: step.Mode) -> BatchResult:
        views, outcomes, row = answers.views, answers.outcomes, 0
        articles, sites = outcomes["article"], outcomes["site"]
        self._directory.update_schedule()
        mode_value = mode.value  # numba is slow to find the type of an enum
        while (row := step.run(self._state, views.rows, outcomes, answers.results, row, mode_value)) < len(views):
            self._directory.describe(views.rows[row], views.texts, articles.item(row), sites.item(row))
        return answers

    def _observed(self, answers: BatchResult) -> BatchResult:
        self.experiments.observe(answers)
        return answers

    def _copy_lists(self, lesson: ReplicatedBatch, answers: BatchResult) -> None:
        sites = np.zeros(len(lesson.names), np.int64)
        sites[lesson.items] = answers.outcomes["site"][:, None]
        number, top = self._directory.number, min(lesson.items.shape[2], self._settings.top)
        pairs = zip(sites.tolist(), lesson.names, strict=True)
        numbers = np.array([number(site, name) if site and name else 0 for site, name in pairs], np.int32)
        for theirs, name in enumerate(lesson.model_names):
            if name in self.model_names:
                ours = self.model_names.index(name)
                answers.items[ours, :, :top] = numbers[lesson.items[theirs, :, :top]]
                answers.lengths[:, ours] = np.minimum(lesson.lengths[:, theirs], top)

    def snapshot(self) -> Iterator[bytes]:
        """Yield the whole counted state in chunks. It must not change meanwhile."""
        return to_chunks(self._snapshots.save())

    def restore(self, chunks: Iterable[bytes]) -> list[str]:
        """Fill a new engine from a snapshot. Return sentences on what starts empty."""
        return self._snapshots.load(from_chunks(chunks))

    def save_weights(self, only: str | None = None) -> list[bytes]:
        """Return what the models have learned beyond the counts, a chunk for each model and site, or `only` one."""
        return [
            msgspec.msgpack.encode((model.name, site, weights))
            for model in self._state.models
            for site, number in self._state.sites.numbers.items()
            if only in (None, site) and (weights := model.save_weights(number))
        ]

    def load_weights(self, chunk: bytes) -> None:
        name, site, weights = msgspec.msgpack.decode(chunk, type=tuple[str, str, bytes])
        for model in self._state.models:
            if model.name == name and (number := self._state.sites.number(site)):
                model.load_weights(number, weights)

    def most_read(self, site: str, n: int) -> list[tuple[str, int]]:
        self._tell_time()
        return inspect.strongest(
            self._state, self._directory, Relation.VIEWS, self._state.sites.numbers.get(site, 0), n
        )

    def successors(self, site: str, article: str, n: int) -> list[tuple[str, int]]:
        """Where readers went next from an article; empty if no model counts transitions."""
        self._tell_time()
        row = self._directory.find(self._state.sites.numbers.get(site, 0), article)
        return inspect.strongest(self._state, self._directory, Relation.INTRA, row, n)

    def windows_ms(self) -> dict[str, int]:
        """The windows of `most_read` and `successors`; 0 where no model counts it."""
        relations = {"most_read": Relation.VIEWS, "successors": Relation.INTRA}
        lanes = {name: inspect.ranked_lane(self._state, relation) for name, relation in relations.items()}
        return {name: found[0].layout[found[1]].window_ms if found else 0 for name, found in lanes.items()}

    def knows(self, site: str, article: str) -> bool:
        return bool(self._directory.find(self._state.sites.numbers.get(site, 0), article))

    def clocks(self) -> dict[str, int]:
        """The latest time of each site that has had a view."""
        clocks_ms = self._state.sites.rows["clock_ms"]
        return {name: int(clocks_ms[site]) for name, site in self._state.sites.numbers.items() if clocks_ms[site]}

    def sizes(self) -> dict[str, int]:
        state, tables = self._state, self._state.counts.tables.values()
        return {
            "sites": len(state.sites.numbers),
            "articles": self._directory.count,
            "readers": len(state.readers.index.slots),
            "sessions": len(state.readers.list_slots),
            "cells": sum(len(table.cells.slots) for table in tables),
            "bytes": inspect.bytes_used(state),
            "evicted_readers": self._bounds.evicted_readers + state.repeats.overflowed,
            "evicted_articles": self._bounds.evicted_articles + self.catalogue.evicted,
            "evicted_cells": sum(table.evicted for table in tables),
        }

    def digest(self) -> dict[str, int]:
        """Totals and checksums that are equal for two engines with the same counts."""
        return inspect.digest(self._state)

    def warm_up(self) -> None:
        """Compile or load the kernels that a worker needs, on a spare engine, so that no view waits for them."""
        pairs = ("xa", "xb", "ya", "zb")
        views = Views.of([{"reader": pair[0], "article": pair[1], "event": pair, "ts": 1} for pair in pairs])
        views.key_readers(0)
        settings = Settings(models=tuple(self.model_names))
        spare = Engine(settings)
        answers = spare.process(views)
        answers.written()
        spare.apply(ReplicatedBatch.unpack(answers.replicated().pack()))
        for model in self.model_names:
            spare.recommend(Request(article="a", model=model, explain=True))
        spare.most_read("default", 1)
        Engine(settings).restore(spare.snapshot())
        spare._directory.forget(spare._directory.used())
        spare._bounds.warm_up()
