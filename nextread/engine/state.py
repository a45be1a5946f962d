"""Everything that the engine's kernels work on, behind one pointer."""

from typing import Annotated

import numpy as np

from nextread.config.settings import MAX_TOP, Settings
from nextread.engine.list_ids import ListIds
from nextread.engine.readers.consent import Consent
from nextread.engine.readers.dedup import Dedup
from nextread.engine.readers.sessions import Readers
from nextread.engine.readers.trails import Carrier
from nextread.engine.sites import Sites, readers_return
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import Arena
from nextread.kernels.structs import Ints, Layout, Longs, Records, Struct, call_hook, raise_failure, struct_at
from nextread.models.model import Model
from nextread.models.registry import parse_model
from nextread.store.articles import Articles
from nextread.store.counts import Counts
from nextread.store.lists import begin_list, fill_list
from nextread.store.pins import place_pins
from nextread.store.rules import NEVER, Rules, clear_request
from nextread.store.visit import Visit

MAX_BATCH = 1_000_000  # the limits are enforced between batches, so each array has this much room beyond its own
MAX_EXCLUDED = 1000
_HOOKS = np.dtype([("model", "i8"), ("rank", "i8"), ("learn", "i8"), ("reward", "i8"), ("feedback", "i8")])
_MODEL = Model._numba_type_


class State(Struct):
    """The sites, articles, counts, readers and models of one engine, and the visit in hand."""

    arena: Arena
    sites: Sites
    articles: Articles
    counts: Counts
    readers: Readers
    dedup: Dedup
    consent: Consent
    carrier: Carrier
    visit: Visit
    list_ids: ListIds
    shown_items: Ints  # the articles of the `shown` events in the batch in hand
    shown_starts: Longs  # [row] where each one's begin; they end at the next row's
    hooks: Annotated[Records, Layout(_HOOKS)]  # [model] addresses; 0 where it has no such hook
    top: int
    learning: int
    wall_ms: int  # 0 in a replay
    outlives_models: int  # whether a model's exception is kept for later, and the work goes on
    failure: int  # the latest such exception, as `call_hook` gave it; 0 for none
    failed_model: int

    def __init__(self, settings: Settings, key: int) -> None:
        limits = settings.limits
        self.arena = Arena()
        self.sites = Sites(settings)
        self.top = settings.top
        self.learning = True
        chosen = [parse_model(name) for name in self.sites.model_names]
        sites = len(self.sites.rows) - 1
        # Forgotten articles keep their numbers until the next clear-out, so that answers in hand stay readable.
        self.articles = Articles(self.arena, capacity=2 * (limits.articles + MAX_BATCH), sites=sites)
        self.counts = Counts(self.arena, self.articles, sites=sites, cells=limits.cells)
        self.readers = Readers(self.arena, self.sites, capacity=limits.readers + MAX_BATCH, top=settings.top)
        self.dedup = Dedup(self.readers, capacity=limits.readers + MAX_BATCH)
        self.consent = Consent(self.readers, capacity=limits.readers + MAX_BATCH)
        self.carrier = Carrier(rows=MAX_BATCH)
        rules = Rules(self.arena, articles=len(self.articles.rows), sites=sites)
        self.visit = Visit(self.articles, rules, top=MAX_TOP, excluded=MAX_EXCLUDED)
        self.list_ids = ListIds(key)
        self.shown_items = reserve(MAX_BATCH * MAX_TOP, np.int32)
        self.shown_starts = reserve(MAX_BATCH + 1, np.int64)
        self.models = [model(self.counts, options) for model, options in chosen]
        self.hooks = np.array([(model.address, *model.hook_addresses(self.visit)) for model in self.models], _HOOKS)


@inner
def set_rules(state: State, site: int, at_ms: int) -> None:
    """Begin a visit under the site's own rules."""
    visit = state.visit
    rules = state.sites.rows[site]
    visit.site = site
    visit.at_ms = at_ms
    visit.now_ms = rules.clock_ms
    visit.top = state.top
    visit.editorial_ms = state.wall_ms or at_ms
    visit.oldest_ms = visit.editorial_ms - rules.max_age_ms if rules.max_age_ms else -NEVER
    visit.newest_ms = NEVER
    visit.any_language = 0
    visit.per_category = rules.per_category
    visit.patience = 4096
    visit.history_last = not readers_return(state.sites, site)
    clear_request(visit.rules)
    visit.found_size = 0
    visit.excluded_size = 0
    visit.teaches = 0
    visit.session = 0
    visit.before = 0


@inline
def call_model(state: State, model: int, hook: int) -> bool:
    """Run one of a model's hooks on the visit. Return whether it ended without an exception."""
    failure = call_hook(hook, state.hooks[model].model, state.visit)
    if failure:
        if not state.outlives_models:
            raise_failure(failure)
        state.failure = failure
        state.failed_model = model
    return not failure


@kernel
def raise_kept_failure(state: State) -> None:
    failure = state.failure
    state.failure = 0
    raise_failure(failure)


@inner
def make_list(state: State, model: int) -> None:
    hooks = state.hooks[model]
    begin_list(state.visit)
    if not call_model(state, model, hooks.rank):
        begin_list(state.visit)
    popular = struct_at(hooks.model, _MODEL).popular
    fill_list(state.visit, popular)
    if state.visit.rules.apply:
        place_pins(state.visit, popular)
