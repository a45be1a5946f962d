"""The way of one view through the engine: judge it, score the last list, learn, make the next list."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS
from nextread.engine.classify import judge
from nextread.engine.outcomes import DUPLICATE, LATE, NOTICE, TOO_MANY_SITES, VIEW
from nextread.engine.prefetch import FURTHEST, fetch_ahead
from nextread.engine.readers import sessions
from nextread.engine.readers.consent import may_remember, take_notice
from nextread.engine.readers.dedup import is_new, sweep_repeats
from nextread.engine.readers.sessions import GAP_MS, IDLE_MS, ITEMS, LENGTH, TICKET
from nextread.engine.sites import MAX_PARTITIONS, variant_of
from nextread.engine.state import State, make_list, set_rules
from nextread.events.views import CLICK, CONSENTED
from nextread.kernels.jit import inline, inner, kernel, mix
from nextread.kernels.pools import release, resize
from nextread.kernels.structs import Ints3, Record, Records, call_hook
from nextread.store.articles import note_viewed
from nextread.store.counts import advance_counts, count_visit
from nextread.store.visit import CONTEXT_FIELDS, COUNTED_VIEWS

# Modes: make lists; only count; count and keep the lists that another worker made.
ANSWER, COUNT, COPY = range(3)
_SWEEP_STEPS = 8  # for each view


class Results(NamedTuple):
    ranks: NDArray[np.int8]  # [row, model] the article's place in the last list; 0 for a miss, -1 for no case
    shown: NDArray[np.uint8]  # [row, model] the length of that list
    items: Ints3  # [model, row, top]
    scores: NDArray[np.float32]  # [model, row, top]
    lengths: NDArray[np.uint8]  # [row, model]


@inline
def _score(state: State, slot: int, is_return: bool, mode: int, results: Results, row: int) -> None:
    visit, lists = state.visit, state.readers.lists[sessions.open_lists(state.readers, slot)]
    for model in range(len(state.hooks)):
        if not state.sites.rows[visit.site].models >> model & 1:
            continue
        rank = 0
        for place in range(0 if is_return else lists[model, LENGTH]):
            if lists[model, ITEMS + place] == visit.article:
                rank = place + 1
                break
        results.ranks[row, model], results.shown[row, model] = rank, lists[model, LENGTH]
        if lists[model, TICKET] and mode == ANSWER and state.learning:
            visit.ticket = lists[model, TICKET]
            call_hook(state.hooks[model].reward, state.hooks[model].model, visit)


@inline
def _note_reader(state: State, article: int, reader_key: int) -> None:
    """Count the distinct readers of a page that needs some before it may be listed."""
    row, ints, fingerprint = state.articles.rows[article], state.arena.ints, reader_key & 0x7FFFFFFF
    if not row.readers:  # it had enough under a lower setting, and who they were is gone
        row.reader_count = 0
    for at in range(row.readers, row.readers + row.reader_count):
        if ints[at] == fingerprint:
            return
    row.readers = resize(state.arena, row.readers, row.reader_count, row.reader_count + 1)
    ints[row.readers + row.reader_count] = fingerprint
    row.reader_count += 1
    if row.reader_count >= row.readers_needed:
        release(state.arena, row.readers, row.reader_count)
        row.readers = 0


@inline
def _learn(state: State, reader_key: int) -> None:
    visit = state.visit
    row = state.articles.rows[visit.article]
    row.first_ms = row.first_ms or visit.now_ms
    if reader_key and row.reader_count < row.readers_needed:
        _note_reader(state, visit.article, reader_key)
    if visit.now_ms - visit.at_ms <= GAP_MS:
        note_viewed(state.articles, visit.site, visit.article)
    count_visit(state.counts, visit)
    for model in range(len(state.hooks)):
        if state.hooks[model].learn and state.sites.rows[visit.site].models >> model & 1:
            call_hook(state.hooks[model].learn, state.hooks[model].model, visit)


@inline
def _answer(state: State, slot: int, mode: int, results: Results, row: int) -> None:
    """Make each model's list, and keep it as the last of the reader in `slot`, if any."""
    visit, kept = state.visit, sessions.open_lists(state.readers, slot) if slot else 0
    visit.teaches = slot > 0 and state.learning > 0
    for model in range(len(state.hooks)):
        items, visit.ticket = results.items[model, row], 0
        if mode == ANSWER and state.sites.rows[visit.site].models >> model & 1:
            make_list(state, model)
            results.lengths[row, model] = visit.length
            for place in range(visit.length):
                items[place], results.scores[model, row, place] = visit.items[place], visit.scores[place]
        if kept:
            last = state.readers.lists[kept, model]
            last[LENGTH], last[TICKET] = results.lengths[row, model], visit.ticket
            for place in range(last[LENGTH]):
                last[ITEMS + place] = items[place]


@inline
def _move_clocks(state: State, site: int, partition: int, at_ms: int) -> None:
    rules = state.sites.rows[site]
    state.sites.clocks_ms[site, partition] = max(state.sites.clocks_ms[site, partition], at_ms)
    if at_ms > rules.clock_ms and state.learning:
        rules.clock_ms = at_ms
        advance_counts(state.counts, site, at_ms)


@inner
def _step(state: State, view: Record, outcome: Record, mode: int, results: Results, row: int) -> None:
    readers, visit, site, article, at_ms = state.readers, state.visit, outcome.site, outcome.article, view.ts
    key, partition = state.repeats.reader, state.repeats.partition
    _move_clocks(state, site, partition, at_ms)
    slot = sessions.find_reader(readers, key) if key else 0
    verdict, place = judge(state, view, outcome, slot)
    outcome.verdict, outcome.known = verdict, slot > 0
    reader = readers.rows[slot]
    if verdict > LATE:
        if slot and at_ms - reader.last_ms <= GAP_MS:  # a repeat keeps the session open, and does no more
            reader.last_ms = max(reader.last_ms, at_ms)
        return

    set_rules(state, site, at_ms)
    visit.article, counts = article, True
    for field in range(CONTEXT_FIELDS):
        visit.context[field] = view.context[field]
    if key and verdict == VIEW:
        slot = slot or sessions.add_reader(readers, key, site)
        reader = readers.rows[slot]
        if not outcome.known or at_ms - reader.last_ms > GAP_MS:
            sessions.begin_session(readers, slot, at_ms)
        else:
            visit.before, outcome.listed_ms = state.arena.ints[reader.trail + reader.size - 1], reader.listed_ms
            _score(state, slot, place >= 0, mode, results, row)
        outcome.session_ms, outcome.depth = reader.session_ms, reader.depth
        outcome.returning, counts = reader.last_visit_ms > 0, place < 0 and reader.depth < COUNTED_VIEWS
        for field in range(CONTEXT_FIELDS):
            visit.context_before[field], reader.context[field] = reader.context[field], visit.context[field]
        sessions.extend_session(readers, slot, article, place)
        reader.last_ms, reader.listed_ms, reader.partition, visit.session = at_ms, at_ms, partition, reader.session
        sessions.show_trail(readers, slot, visit)
    else:
        sessions.show_trail(readers, slot, visit)
        sessions.add_to_visit(visit, article)
        if slot:  # late views must not let one reader push an article up either
            counts = place < 0 and reader.late < COUNTED_VIEWS
            reader.late += counts
        slot = 0
    if key and counts and (verdict == LATE or state.sites.clocks_ms[site, partition] - at_ms > IDLE_MS):
        counts = is_new(state.repeats, mix(article, key), at_ms)  # no session remembers such a view

    about = state.articles.rows[article]
    outcome.described |= visit.now_ms - about.last_ms > MINUTE_MS  # another worker may have let go of it meanwhile
    about.last_ms = max(about.last_ms, state.sites.clocks_ms[site, partition])
    if counts and state.learning:
        _learn(state, key)
    outcome.age_ms = max(at_ms - (about.published_ms or about.first_ms or at_ms), 0)
    _answer(state, slot, mode, results, row)


@kernel
def run(state: State, views: Records, outcomes: Records, results: Results, start: int, mode: int) -> int:
    """Work through the rows from `start`. Stop at one with news for the catalogue, and return its index."""
    repeats = state.repeats
    for row in range(start, len(views)):
        if row + FURTHEST < len(views):
            fetch_ahead(state, views, outcomes, row)
        view, outcome = views[row], outcomes[row]
        site, rules, reader_key = outcome.site, state.sites.rows[outcome.site], int(np.int64(view.reader_key))
        outcome.variant = -1
        if view.site and not site:
            outcome.verdict = TOO_MANY_SITES
            continue
        if view.kind > CLICK:
            outcome.verdict = NOTICE
            if reader_key:
                take_notice(state.consent, view.kind, site, reader_key, view.ts)
            continue
        fields = 1 | (view.category > 0) << 1 | (view.url > 0) << 2 | (view.title > 0) << 3
        if fields & ~state.articles.rows[outcome.article].described and not outcome.described:
            state.articles.rows[outcome.article].described |= fields
            outcome.described = True
            return row
        if reader_key and not may_remember(state.consent, site, reader_key, view.ts, view.flags & CONSENTED > 0):
            view.reader = view.reader_key = reader_key = 0
        rules.heard_ms = state.wall_ms
        outcome.variant, outcome.model = variant_of(state.sites, site, reader_key)
        outcome.experiment = rules.experiment
        repeats.site, repeats.partition = site, view.partition % MAX_PARTITIONS
        repeats.reader = mix(reader_key, rules.key) if reader_key else 0
        # Ids are shared between partitions, so only the view's owner can say which came first.
        if view.event and not is_new(repeats, mix(view.event, rules.key), view.ts) and mode != COPY:
            outcome.verdict, outcome.resent = DUPLICATE, True
        else:
            _step(state, view, outcome, mode, results, row)
    sessions.sweep_readers(state.readers, _SWEEP_STEPS * len(views))
    sweep_repeats(repeats, _SWEEP_STEPS // 2 * len(views))
    return len(views)
