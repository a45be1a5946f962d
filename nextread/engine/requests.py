"""Lists on request: the stream's own models and rules, with nothing learned or stored."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from nextread.config.settings import MAX_TOP, Settings
from nextread.config.sites import Filter, Placement
from nextread.engine import list_ids
from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import FOREVER, Catalogue
from nextread.engine.catalogue.labels import label
from nextread.engine.readers.consent import identify
from nextread.engine.readers.passed import add_pass, load_passed
from nextread.engine.readers.sessions import IDLE_MS, add_to_visit, continues_session, idle_ms, load_trail
from nextread.engine.rules.filters import apply_filters
from nextread.engine.rules.search import Search
from nextread.engine.sites import CONTROL, key_on_site, site_key
from nextread.engine.state import MAX_EXCLUDED, State, make_list, set_rules
from nextread.errors import UserError
from nextread.events.views import CONSENTED, context_code, reader_key
from nextread.kernels.jit import kernel
from nextread.kernels.pools import find_key
from nextread.kernels.structs import Bytes, Ints
from nextread.store.articles import are_public
from nextread.store.lists import PINNED, source_of_fill
from nextread.store.rules import stand_in
from nextread.store.visit import CONTEXT, HISTORY, SESSION_ARTICLES, interest_in

_PATIENCE = 200_000  # a placement with a rare tag is worth a longer search than a view is
_NOBODY = np.uint64(0)


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """What a list is asked for."""

    site: str = "default"
    article: str = ""  # the page being read
    reader: str = ""
    history: bool = True  # False: the reader only picks the variant
    seen: Sequence[str] = ()  # the session so far, oldest first
    # These two stand in for a stored history, where the request has none.
    read: Sequence[str] = ()  # on earlier visits, oldest first
    passed: Sequence[str] = ()  # shown and not clicked, oldest first, once for each time
    exclude: Sequence[str] = ()
    n: int | None = None
    model: str | None = None  # one of the engine's, in place of the reader's own
    placement: str | None = None
    filter: Filter | None = None  # beside the placement's
    with_rules: bool = True
    context: Mapping[str, str] = {}
    explain: bool = False
    serial: int = 0  # 63 bits that tell this list's id from all others


class Item(NamedTuple):
    """A listed article. A score of 0 marks one that only fills the list."""

    article: str
    score: float
    reason: str | None


_as_item = partial(tuple.__new__, Item)  # a third of the time of `Item(...)`


class Listing(NamedTuple):
    """The answer to a `Request`, best first."""

    model: str | None  # None for a control
    variant: str
    items: list[Item]
    id: str


class RequestHandler:
    """Answers requests from the engine's state."""

    def __init__(self, state: State, index: ArticleIndex, catalogue: Catalogue, settings: Settings, key: int) -> None:
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self._settings = settings
        self._key = key
        self.search = Search(state, index, catalogue, settings)
        self._id_text = np.zeros(list_ids.LONGEST_WITHOUT_ENTRIES + MAX_TOP * list_ids.ENTRY, np.uint8)

    def recommend(self, request: Request) -> Listing:
        state = self._state
        visit = self._state.visit
        sites = self._state.sites
        site = sites.numbers.get(request.site, 0)
        key = np.uint64(reader_key(request.reader, self._key))
        if not site:
            models = self._settings.of_site(request.site).models or sites.model_names
            visit.length = 0
            return Listing(request.model or models[0], "default", [], self._id(request, site, key, -1, False))
        read = request.read[-HISTORY:]
        session = [*request.seen[-SESSION_ARTICLES:], request.article]
        articles = self._index.find_all(site, [*read, *request.passed, *session])
        is_known, variant, model = _begin(state, site, key, request.history, articles, len(read), len(request.passed))
        if not is_known:
            key = _NOBODY
        visit.context[:] = [context_code(request.context.get(field, "")) for field in CONTEXT]
        visit.excluded_size = min(len(request.exclude), MAX_EXCLUDED)
        if request.exclude:
            visit.excluded[: visit.excluded_size] = self._index.find_all(site, request.exclude[:MAX_EXCLUDED])
        placement = self._place(request.placement) if request.placement else None
        placed_model = placement.model if placement else None
        filters = tuple(each for each in (placement, request.filter) if each)
        if filters:
            apply_filters(visit, filters)
        visit.top = max(1, min(request.n or visit.top, MAX_TOP))
        experiment = self._settings.of_site(request.site).experiment
        if experiment and experiment.placement and variant >= 0:
            if request.placement == experiment.placement:
                model = sites.rows["variant_models"].item(site, variant)
                placed_model = list(experiment.variants.values())[variant].model or placed_model
            else:
                variant = -1
        if name := request.model or (placed_model if model != CONTROL else None):
            if name not in sites.model_names:
                raise UserError(f"The model {name!r} is not running. These are: {', '.join(sites.model_names)}.")
            model = sites.model_names.index(name)
        if model == CONTROL:
            visit.length = 0
            return Listing(None, self._label(site, variant), [], self._id(request, site, key, variant, True))
        self._make_list(request, filters, model)
        list_id = self._id(request, site, key, variant, False)
        numbers = visit.items[: visit.length].tolist()
        scores = visit.scores[: visit.length].tolist()
        reasons = self._reasons(request.site, model, numbers, scores) if request.explain else [None] * len(numbers)
        names = map(self._index.names.__getitem__, numbers)
        items = list(map(_as_item, zip(names, scores, reasons, strict=True)))
        return Listing(sites.model_names[model], self._label(site, variant), items, list_id)

    def _make_list(self, request: Request, filters: tuple[Filter, ...], model: int) -> None:
        """If filters or rules leave the list short, look further, and make it again."""
        visit = self._state.visit
        if not request.with_rules:
            visit.rules.are_off = True
        self._make_under_page(request, model)
        if visit.length < visit.top and (filters or visit.rules.apply):
            visit.found = self.search.more_candidates(request.site, filters)
            visit.found_size = len(visit.found)
            if visit.found_size:
                self._make_under_page(request, model)

    def _make_under_page(self, request: Request, model: int) -> None:
        visit = self._state.visit
        if request.article and self._index.names[visit.article] != request.article:  # it may have no number
            stand_in(visit.rules, np.array(self._catalogue.labels(request.site, request.article), np.int64))
        _list(self._state, model)

    def _label(self, site: int, variant: int) -> str:
        sites = self._state.sites
        return sites.labels[sites.rows["variant_label"].item(site) + variant if variant >= 0 else 0]

    def _id(self, request: Request, site: int, key: np.uint64, variant: int, is_control: bool) -> str:
        """The id of the visit's list. `key` is the reader's, or 0 if the list is for anyone."""
        flags = list_ids.FOR_ANYONE * (not key) | list_ids.FOR_CONTROL * is_control
        header = (request.serial, flags, variant, list_ids.placement_code(request.placement))
        prefix = self._label(site, variant).encode()
        text = self._id_text.data
        text[: len(prefix)] = prefix
        end = _put_id(self._state, header, site, site_key(request.site), key, self._id_text, len(prefix))
        return str(text[:end], "ascii")

    def _place(self, name: str) -> Placement:
        """Give the visit a placement's length, and let its rules hold."""
        visit = self._state.visit
        placements = self._settings.placements
        if name not in placements:
            raise UserError(f"There is no placement {name!r}. The config has: {', '.join(placements) or 'none'}.")
        placement = placements[name]
        visit.top = placement.top or visit.top
        visit.rules.placement = label("placement", name)
        return placement

    def _reasons(self, site: str, model: int, numbers: list[int], scores: list[float]) -> Sequence[str | None]:
        visit = self._state.visit
        names = self._index.names
        rows = self._state.articles.rows

        @cache
        def title(number: int) -> str:
            if not are_public(rows[number], visit.editorial_ms):
                return "a page that cannot be listed"  # its title must not leak through a reason
            return self._catalogue.entry(site, names[number]).title or names[number]

        views = visit.views[: len(numbers)].tolist()
        chosen = [each for each, score, count in zip(numbers, scores, views, strict=True) if score and count != PINNED]
        reasons = dict(zip(chosen, self._state.models[model].reasons(visit, chosen, title), strict=True))
        return [reasons.get(each) or source_of_fill(count) for each, count in zip(numbers, views, strict=True)]


@kernel
def _begin(
    state: State, site: int, key: Any, history: bool, articles: Ints, read: int, passed: int
) -> tuple[bool, int, int]:
    """Set up the visit. Return whether the reader may be remembered, their variant and their model.

    `articles` are so many that were `read`, so many that were `passed`, and then the session's.
    """
    visit = state.visit
    readers = state.readers
    set_rules(state, site, state.sites.rows[site].clock_ms)
    slot = find_key(readers.index, key_on_site(state.sites, site, key)) if key else 0
    if idle_ms(readers, slot) > IDLE_MS:
        slot = 0
    # A request comes after every notice. It carries no consent, but a reader is stored only if their views did.
    known_as, variant, model = identify(state.consent, site, key, FOREVER, CONSENTED if slot else 0)
    if not (known_as and history):
        slot = 0
    now_ms = readers.rows[slot].last_ms + idle_ms(readers, slot)
    load_trail(readers, slot, visit, not continues_session(readers, slot, now_ms))
    load_passed(readers, slot, visit)
    if not visit.size:
        for article in articles[:read]:
            if article:
                add_to_visit(visit, article)
        visit.start = visit.size
    if not visit.passed_size:
        for article in articles[read : read + passed]:
            if article:
                add_pass(visit, article)
    for article in articles[read + passed :]:
        if article:
            add_to_visit(visit, article)
    visit.article = visit.trail[visit.size - 1] if visit.size > visit.start else 0
    visit.patience = _PATIENCE
    return known_as != 0, variant, model


@kernel
def _put_id(
    state: State, header: tuple[int, int, int, int], site: int, site_key: int, key: Any, out: Bytes, at: int
) -> int:
    ids = state.list_ids
    visit = state.visit
    serial, flags, variant, placement = header
    list_ids.begin_id(ids, serial, flags, variant, placement, max(state.wall_ms, state.sites.rows[site].clock_ms))
    for place in range(visit.length):
        list_ids.add_entry(ids, state.articles.rows[visit.items[place]].key, interest_in(visit, place))
    return list_ids.put_id(ids, out, 0, at, site_key, key)


@kernel
def _list(state: State, model: int) -> None:
    make_list(state, model)
