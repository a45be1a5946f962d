"""The one engine behind replay, the worker and HTTP. It does no I/O, and one thread uses it at a time."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import contextmanager

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.config.sites import Filter
from nextread.engine import carried, examples, held_back, inspect, step
from nextread.engine.article_index import ArticleIndex
from nextread.engine.backlist import Backlist
from nextread.engine.batch_result import BatchResult
from nextread.engine.catalogue import Catalogue, HeldBack
from nextread.engine.editing import Editing
from nextread.engine.eviction import Eviction
from nextread.engine.feedback.items import number_items
from nextread.engine.first_start import compiling_step_meanwhile
from nextread.engine.metrics.demand import Demand
from nextread.engine.metrics.experiments import Experiments
from nextread.engine.outcomes import Verdict
from nextread.engine.partitions import Partitions
from nextread.engine.readers.consent import has_refused
from nextread.engine.readers.trails import Trails
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Listing, Request, RequestHandler
from nextread.engine.rules.rule import Rule
from nextread.engine.snapshots import training_state
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.engine.snapshots.snapshot import Snapshots
from nextread.engine.state import MAX_BATCH, State, raise_kept_failure
from nextread.engine.why import Why
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.kinds import Kind
from nextread.events.page_records import PageRecord
from nextread.events.urls import article_id
from nextread.events.views import Views, reader_key
from nextread.store.windows import Relation


class Engine:
    """Holds the whole state. It turns batches of views into lists, answers requests, and saves and restores itself."""

    def __init__(
        self,
        settings: Settings,
        *,
        key: int = 0,
        wall_clock: Callable[[], int] | None = None,
        on_model_error: Callable[[str, BaseException], None] | None = None,
        in_steps: bool = False,
    ) -> None:
        """`key` is the deployment's hash key. Without one, any list's id is trusted, as it must be in a file.

        Editorial times go by `wall_clock`, or else by the views' own.

        With `on_model_error`, a model that raises stops nothing: its list is filled as a short one is, and the function
        is told the model's name and the last exception of each batch.

        With `in_steps`, a request that needs long work does a part of it and raises `Unfinished`.
        """
        self.catalogue = Catalogue(settings)
        self.experiments = Experiments(settings)
        self._settings = settings
        self._key = key
        self._wall_clock = wall_clock
        self._on_model_error = on_model_error
        self._limits: dict[str, int] = msgspec.structs.asdict(settings.limits)
        self._stored_limits: dict[str, int] = {}  # those under which the latest snapshot or batch was made
        with compiling_step_meanwhile(settings.models):
            self._state = State(settings, key)
        self._state.outlives_models = on_model_error is not None
        self._index = ArticleIndex(self._state, self.catalogue)
        self._backlist = Backlist(self._state, self._index, self.catalogue, settings)
        self._eviction = Eviction(self._state, self._index, settings.limits, self._backlist.archive.numbers)
        self._requests = RequestHandler(self._state, self._index, self.catalogue, settings, key)
        self._requests.search.in_steps = in_steps
        self._editing = Editing(self._state, self._index, self.catalogue, self._requests, settings)
        self.rules = self._editing.book
        self._snapshots = Snapshots(self._state, self._index, self.catalogue, self.experiments, self.rules)
        self.partitions = Partitions(self._state, self._index, self._eviction, key)
        self._demand: Demand | None = None
        self.model_names = self._state.sites.model_names

    @property
    def settings(self) -> Settings:
        return self._settings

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

    def apply(self, batch: ReplicatedBatch) -> None:
        """Count what another worker processed, and keep its lists as their readers' last."""
        self._stored_limits = batch.limits
        for each in _in_slices(batch):
            if each.trails:
                self._apply_carried(each, each.trails)
            else:
                self._apply(each)
            self.experiments.observe(each)

    def follow(self, batch: ReplicatedBatch, partition: int) -> None:
        """Bring the readers of an absent partition past a batch that has been counted already."""
        for each in _in_slices(batch):
            self.partitions.follow(self._as_its_owner_had_it(each), [partition])

    def _apply(self, batch: ReplicatedBatch) -> None:
        result = self._prepare(batch.views, resolved=True)
        for decided_by_owner in ("resent", "forged", "discounted", "situations"):
            result.outcomes[decided_by_owner] = batch.outcomes[decided_by_owner]
        self._copy_lists(batch, result)
        self._run(result, step.Mode.REPLICATE)

    def _apply_carried(self, batch: ReplicatedBatch, trails: Trails) -> None:
        result = self._as_its_owner_had_it(batch)
        carrier = self._state.carrier
        carrier.put(trails.rows, self.partitions.number_trails(trails, result.outcomes["site"]))
        self._run(result, step.Mode.REPLICATE, carried.count)
        carrier.clear(len(batch))
        self.partitions.follow(result, self.partitions.held())

    def _as_its_owner_had_it(self, batch: ReplicatedBatch) -> BatchResult:
        result = self._prepare(batch.views, resolved=True)
        carried.adopt_outcomes(result.outcomes, batch.outcomes)
        self._copy_lists(batch, result)
        return result

    def update_articles(self, records: Iterable[ArticleRecord]) -> None:
        self.tidy()
        for record in records:
            self._index.update(record)
            self._note_change(record.site, record.article)

    def update_pages(self, site: str, records: Iterable[PageRecord]) -> None:
        """Take in what a site's feeds and pages say."""
        self.tidy()
        for record in records:
            self._index.update_page(site, record)
            self._note_change(site, article_id(record.url, self._settings.of_site(site)))

    def _note_change(self, site: str, article: str) -> None:
        self._backlist.note(site, article)
        self._requests.search.note(site, article)

    def update_rules(self, rules: Iterable[Rule]) -> None:
        """Take in new rules, and known ones that have ended."""
        now_ms = self.now_ms()
        for rule in rules:
            self.rules.update(rule, now_ms)

    def now_ms(self) -> int:
        """The time that rules go by; 0 where that is the events' own, and there has been none."""
        return self._wall_clock() if self._wall_clock else max(self.clocks().values(), default=0)

    @contextmanager
    def watching(self) -> Iterator[Demand]:
        """Meanwhile, note what is viewed and listed, on any worker."""
        self._demand = Demand(self._state, self._index.names)
        try:
            yield self._demand
        finally:
            self._demand = None

    def recommend(self, request: Request) -> Listing:
        self._read_clock()
        self._update_candidates()
        if self.partitions.absent and not self.partitions.holds(self.partitions.of(request.reader)):
            request = msgspec.structs.replace(request, history=False)  # what a fill has so far may be erased since
        listing = self._requests.recommend(request)
        self._report_failure()
        return listing

    def preview(self, request: Request, rule: Rule) -> tuple[Listing, Listing]:
        """One list without a rule and with it. The rule is not kept."""
        before = self.recommend(request)
        with self._editing.tables.trying(rule):
            return before, self.recommend(request)

    def rules_for(self, site: str, article: str) -> list[Rule]:
        """The live rules that name an article, its category or one of its tags."""
        self._sync_clock()
        self._update_candidates()
        return self._editing.tables.naming(site, self.catalogue.labels(site, article))

    def why_not_here(self, request: Request, article: str) -> Why:
        """What became of an article in one list."""
        self._sync_clock()
        self._update_candidates()
        return self._editing.inquiry.why_not_here(request, article)

    def _report_failure(self) -> None:
        if self._state.failure and self._on_model_error:
            try:
                raise_kept_failure(self._state)
            except (Exception, SystemExit) as error:
                self._on_model_error(self.model_names[self._state.failed_model], error)

    def forget_site(self, site: str) -> None:
        """Drop all that views taught of a site, and its clock."""
        if number := self._state.sites.numbers.get(site):
            self._eviction.forget_sites([number])

    def check_limits(self) -> None:
        """Refuse a limit that is lower than the stored state's, and has cost a part of it. Call it after a restore."""
        self.tidy()
        sizes = self.sizes()
        sites = self._state.sites
        sizes["evicted_sites"] = sites.refused + (len(sites.numbers.keys() - sites.configured) > self._limits["sites"])
        for name, limit in self._limits.items():
            if sizes.get(f"evicted_{name}") and limit < self._stored_limits.get(name, 0):
                raise UserError(
                    f"The stored state holds more {name} than limits.{name}, {limit:,}, allows. "
                    f"Raise it: the state was made with {self._stored_limits[name]:,}."
                )

    def tidy(self) -> None:
        """Enforce the limits, and forget silent sites. Every batch does this; call it when there are none."""
        self._sync_clock()
        self._eviction.enforce()

    def _read_clock(self) -> None:
        if self._wall_clock:
            self._state.wall_ms = self._wall_clock()

    def _sync_clock(self) -> None:
        self._read_clock()
        self._index.update_schedule()

    def _update_candidates(self) -> None:
        """Bring up to date which articles may be listed before anyone has read them."""
        self._backlist.refresh()
        self._index.update_schedule()
        if self.rules.changes:
            self._editing.tables.refresh()

    def _prepare(self, views: Views, *, resolved: bool = False) -> BatchResult:
        if len(views) > MAX_BATCH:
            raise ValueError(f"a batch holds {len(views):,} views; split it into batches of at most {MAX_BATCH:,}")
        self.tidy()
        result = BatchResult(self._state, views, self._index.names, self._limits)
        self._index.number_views(views, result.outcomes, resolved=resolved)
        number_items(self._state, self._index.id_cache, self._index.find, views, result.outcomes["site"])
        return result

    def _run(self, result: BatchResult, mode: step.Mode, run: Callable[..., int] = step.run) -> BatchResult:
        views = result.views
        outcomes = result.outcomes
        row = 0
        if self.rules.has_undated and len(views):
            self.rules.start_clock(views.rows["ts"].item(0))
        self._update_candidates()
        mode_value = int(mode)  # numba is slow to find the type of an enum
        texts = views.texts.items
        while (row := run(self._state, views.rows, texts, outcomes, result.results, row, mode_value)) < len(views):
            self._index.describe(views, outcomes, row)
            if self._index.has_news_of_watched:
                self._editing.tables.refresh()
        if self.rules.changes:
            self._editing.effects.observe(views, outcomes)
        self._report_failure()
        if self._demand:
            self._demand.note(views, outcomes, result.items)
        return result

    def _observed(self, result: BatchResult) -> BatchResult:
        if self.partitions.carries_trails:
            result.trails = self._state.carrier.collect(len(result), self._index.names)
        if Verdict.GOAL in result.outcomes["verdict"].tobytes():
            result.name_goals_articles()
        self.experiments.observe(result)
        return result

    def _copy_lists(self, batch: ReplicatedBatch, result: BatchResult) -> None:
        sites = np.zeros(len(batch.names), np.int64)
        sites[batch.items] = result.outcomes["site"][:, None]
        number = self._index.number
        top = min(batch.items.shape[2], self._settings.top)
        pairs = zip(sites.tolist(), batch.names, strict=True)
        numbers = np.array([number(site, name) if site and name else 0 for site, name in pairs], np.int32)
        for theirs, name in enumerate(batch.model_names):
            if name in self.model_names:
                ours = self.model_names.index(name)
                result.items[ours, :, :top] = numbers[batch.items[theirs, :, :top]]
                result.lengths[:, ours] = np.minimum(batch.lengths[:, theirs], top)

    def snapshot(self, left_out: Collection[int] = ()) -> Iterator[bytes]:
        """Yield the counted state in chunks, but for the partitions `left_out`. It must not change meanwhile."""
        return to_chunks(self._snapshots.save(self._limits, {*left_out, *self.partitions.absent}))

    def restore(self, chunks: Iterable[bytes]) -> list[str]:
        """Fill a new engine from a snapshot. Return sentences on what starts empty."""
        notes = self._snapshots.load(from_chunks(chunks))
        self._stored_limits = self._snapshots.stored_limits
        self.partitions.absent = set(self._snapshots.left_out)
        self._backlist.note_all()
        return notes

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

    def new_examples(self) -> list[bytes]:
        """Return what the models have learned from since the last call, for `learn_examples` on other workers."""
        return list(examples.new_examples(self._state, self._index))

    def learn_examples(self, chunk: bytes) -> None:
        if self.learning:
            examples.learn_examples(self._state, self._index, chunk)

    def save_training_state(self) -> Iterator[bytes]:
        """Yield what the models need, beyond a snapshot and their weights, to go on exactly."""
        return training_state.save_training_state(self._state)

    def load_training_state(self, chunks: Iterable[bytes]) -> None:
        """Call it after `restore` and `load_weights`, with chunks of the same moment."""
        training_state.load_training_state(self._state, chunks)

    def most_read(self, site: str, n: int) -> list[tuple[str, int]]:
        self._sync_clock()
        return inspect.strongest(self._state, self._index, Relation.VIEWS, self._state.sites.numbers.get(site, 0), n)

    def readers_of(self, site: str, article: str) -> int:
        """The sessions that read an article in the window of `most_read`, without those that a shown list led there."""
        number = self._state.sites.numbers.get(site, 0)
        return inspect.views_of(self._state, number, self._index.find(number, article))

    def successors(self, site: str, article: str, n: int) -> list[tuple[str, int]]:
        """Where readers went next from an article; empty if no model counts transitions."""
        self._sync_clock()
        row = self._index.find(self._state.sites.numbers.get(site, 0), article)
        return inspect.strongest(self._state, self._index, Relation.INTRA, row, n)

    def windows_ms(self) -> dict[str, int]:
        """The windows of `most_read` and `successors`; 0 where no model counts it."""
        relations = {"most_read": Relation.VIEWS, "successors": Relation.INTRA}
        lanes = {name: inspect.ranked_lane(self._state, relation) for name, relation in relations.items()}
        return {name: found[0].layout[found[1]].window_ms if found else 0 for name, found in lanes.items()}

    def why_not_listed(self, site: str, article: str) -> HeldBack | None:
        """The rule or guess that keeps an article out of every list now, if any."""
        self._sync_clock()
        return held_back.why_not_listed(self._state, self._index, self.catalogue, site, article)

    def held_back(self, site: str) -> list[HeldBack]:
        """How many of a site's articles each rule or guess keeps out of lists now."""
        self._sync_clock()
        return held_back.held_back(self._state, self._index, self.catalogue, site)

    def knows(self, site: str, article: str) -> bool:
        return bool(self._index.find(self._state.sites.numbers.get(site, 0), article))

    def numbered(self, site: str) -> Container[str]:
        """The ids that the site's counts go by now."""
        return self._index.numbered(self._state.sites.numbers.get(site, 0))

    def has_refused(self, reader: str) -> bool:
        """Whether the reader's refusal of consent stands on any site."""
        return has_refused(self._state.consent, np.uint64(reader_key(reader, self._key)))

    def clocks(self) -> dict[str, int]:
        """The latest time of each site that has had a view."""
        clocks_ms = self._state.sites.rows["clock_ms"]
        return {name: int(clocks_ms[site]) for name, site in self._state.sites.numbers.items() if clocks_ms[site]}

    def sizes(self) -> dict[str, int]:
        state = self._state
        tables = self._state.counts.tables.values()
        return {
            "sites": len(state.sites.numbers),
            "articles": self._index.count,
            "readers": len(state.readers.index.slots),
            "sessions": len(state.readers.list_slots),
            "cells": sum(len(table.cells.slots) for table in tables),
            "bytes": inspect.bytes_used(state),
            "evicted_readers": self._eviction.evicted_readers + state.dedup.overflowed,
            "evicted_articles": self._eviction.evicted_articles + self.catalogue.evicted,
            "evicted_cells": sum(table.evicted for table in tables),
        }

    def digest(self) -> dict[str, int]:
        """Totals and checksums that are equal for two engines with the same counts."""
        return inspect.digest(self._state)

    def warm_up(self) -> None:
        """Compile or load the kernels that a worker needs, on a spare engine, so that no view waits for them."""
        pairs = ("xa", "xb", "ya", "zb", "yb")
        views = Views.of([{"reader": pair[0], "article": pair[1], "event": pair, "ts": 1} for pair in pairs])
        titled = {"reader": "x", "article": "c", "title": "Derby", "ts": 1}
        views = Views.join([views, Views.of([titled, {"kind": Kind.SHOWN, "list": "l", "items": ["a"], "ts": 1}])])
        views.key_readers(0)
        settings = Settings(models=tuple(self.model_names))
        spare = Engine(settings, on_model_error=_refuse_misuse)
        spare.update_articles([ArticleRecord("default", "a", title="Storm")])
        result = spare.process(views)
        result.records()
        spare.apply(ReplicatedBatch.unpack(result.replicated().pack()))
        if self._settings.kafka.is_partitioned:
            spare.partitions.divide(1)
            spare.partitions.carry_trails()
            spare.apply(ReplicatedBatch.unpack(spare.process(views).replicated().pack()))
        for chunk in spare.new_examples():
            spare.learn_examples(chunk)
        for model in self.model_names:
            spare.recommend(Request(article="a", model=model, explain=True))
        spare.recommend(Request(article="new", filter=Filter(exclude_tags=("x",))))
        spare.held_back("default")
        spare.most_read("default", 1)
        spare.readers_of("default", "a")
        Engine(settings).restore(spare.snapshot())
        spare._index.forget(spare._index.used())
        spare._eviction.warm_up()
        spare.has_refused("x")
        raise_kept_failure(spare._state)  # there is none


def _in_slices(batch: ReplicatedBatch) -> Iterable[ReplicatedBatch]:
    if len(batch) + len(batch.names) <= MAX_BATCH:
        return (batch,)
    models, _, top = batch.items.shape
    rows = MAX_BATCH // (1 + models * top)  # each listed article may be new here too
    return (batch.take(slice(start, start + rows)) for start in range(0, len(batch), rows))


def _refuse_misuse(_model: str, error: BaseException) -> None:
    """A model that breaks its contract is refused at the start. Its other exceptions are for real views to show."""
    if isinstance(error, UserError):
        raise error
