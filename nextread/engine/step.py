"""The way of one view through the engine: classify it, score the last list, learn, make the next list.

That order makes the scores prequential: a view tests the models before it teaches them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.durations import MINUTE_MS
from nextread.engine.classify import classify
from nextread.engine.feedback.credit import check_list, note_click, take_click, take_goal, take_shown
from nextread.engine.hearing import must_hear
from nextread.engine.outcomes import IS_LISTED, Verdict
from nextread.engine.prefetch import FURTHEST, prefetch_rows
from nextread.engine.readers import sessions
from nextread.engine.readers.consent import identify, take_notice
from nextread.engine.readers.dedup import is_new, is_new_event, sweep_dedup
from nextread.engine.readers.passed import load_passed
from nextread.engine.readers.sessions import GAP_MS, ITEMS, LENGTH, TICKET
from nextread.engine.readers.trails import carry
from nextread.engine.sites import MAX_PARTITIONS, key_on_site
from nextread.engine.state import State, call_model, make_list, set_rules
from nextread.events.clocks import FAR_MS
from nextread.events.kinds import IS_NOTICE, IS_REPORT, IS_VIEW, Kind
from nextread.events.texts import Joined
from nextread.kernels.jit import inline, inner, kernel, mix
from nextread.kernels.pools import release, resize
from nextread.kernels.structs import Ints3, Record, Records
from nextread.store.articles import note_viewed
from nextread.store.counts import advance_counts, count_visit
from nextread.store.visit import CONTEXT_FIELDS, COUNTED_VIEWS, interest_in

_SWEEP_STEPS = 8  # for each view


class Mode(IntEnum):
    """What a run does besides counting. Kernels take its value."""

    RECOMMEND = 0  # make lists
    COUNT = 1  # nothing
    REPLICATE = 2  # keep the lists that another worker made
    FOLLOW = 3  # the same, for the readers alone: see carried.py


class Results(NamedTuple):
    """The arrays into which a run writes each row's scores and lists."""

    ranks: NDArray[np.int8]  # [row, model] the article's place in the last list; 0 for a miss, -1 for no case
    shown: NDArray[np.uint8]  # [row, model] the length of that list
    items: Ints3  # [model, row, top]
    scores: NDArray[np.float32]  # [model, row, top]
    lengths: NDArray[np.uint8]  # [row, model]
    interests: NDArray[np.uint8]  # [model, row, top] what a list's id carries of each item


@inline
def _score(state: State, slot: int, is_return: bool, rewards: bool, results: Results, row: int) -> None:
    visit = state.visit
    lists = state.readers.lists[sessions.open_lists(state.readers, slot)]
    for model in range(len(state.hooks)):
        if not state.sites.rows[visit.site].models >> model & 1:
            continue
        rank = 0
        for place in range(0 if is_return else lists[model, LENGTH]):
            if lists[model, ITEMS + place] == visit.article:
                rank = place + 1
                break
        results.ranks[row, model] = rank
        results.shown[row, model] = lists[model, LENGTH]
        if lists[model, TICKET] and rewards and state.learning:
            visit.ticket = lists[model, TICKET]
            call_model(state, model, state.hooks[model].reward)


@inline
def _note_reader(state: State, article: int, reader_key: int) -> None:
    """Count the distinct readers of a page that needs some before it may be listed."""
    row = state.articles.rows[article]
    ints = state.arena.ints
    fingerprint = reader_key & 0x7FFFFFFF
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
def learn_view(state: State, reader_key: int, is_free_choice: bool) -> None:
    visit = state.visit
    row = state.articles.rows[visit.article]
    row.first_ms = row.first_ms or visit.now_ms
    if reader_key and row.reader_count < row.readers_needed:
        _note_reader(state, visit.article, reader_key)
    if visit.now_ms - visit.at_ms <= GAP_MS:
        note_viewed(state.articles, visit.site, visit.article)
    if not is_free_choice:  # a list must not feed on its own clicks
        return
    count_visit(state.counts, visit)
    for model in range(len(state.hooks)):
        if state.hooks[model].learn and state.sites.rows[visit.site].models >> model & 1:
            call_model(state, model, state.hooks[model].learn)


@inline
def _recommend(state: State, slot: int, mode: int, results: Results, row: int) -> None:
    """Make each model's list, and keep it as the last of the reader in `slot`, if any."""
    visit = state.visit
    kept = sessions.open_lists(state.readers, slot) if slot else 0
    visit.teaches = slot > 0 and state.learning > 0
    for model in range(len(state.hooks)):
        items = results.items[model, row]
        visit.ticket = 0
        if mode == Mode.RECOMMEND and state.sites.rows[visit.site].models >> model & 1:
            make_list(state, model)
            results.lengths[row, model] = visit.length
            for place in range(visit.length):
                items[place] = visit.items[place]
                results.scores[model, row, place] = visit.scores[place]
            for place in range(visit.length if visit.has_interests else 0):
                results.interests[model, row, place] = interest_in(visit, place)
        if kept:
            last = state.readers.lists[kept, model]
            last[LENGTH] = results.lengths[row, model]
            last[TICKET] = visit.ticket
            for place in range(last[LENGTH]):
                last[ITEMS + place] = items[place]


@inline
def move_clocks(state: State, site: int, partition: int, at_ms: int) -> None:
    state.sites.clocks_ms[site, partition] = max(state.sites.clocks_ms[site, partition], at_ms)
    move_site_clock(state, site, at_ms)


@inline
def move_site_clock(state: State, site: int, at_ms: int) -> None:
    rules = state.sites.rows[site]
    if at_ms > rules.clock_ms and state.learning:
        rules.clock_ms = at_ms
        advance_counts(state.counts, site, at_ms)


@inline
def _extend_session(state: State, slot: int, outcome: Record, new_session: bool) -> None:
    """Store the visit as the latest view of the reader's session."""
    visit = state.visit
    reader = state.readers.rows[slot]
    if new_session:
        sessions.begin_session(state.readers, slot, visit.at_ms)
    sessions.store_trail(state.readers, slot, visit)
    outcome.session_ms = reader.session_ms
    outcome.depth = reader.depth
    outcome.returning = reader.last_visit_ms > 0
    for field in range(CONTEXT_FIELDS):
        visit.context_before[field] = reader.context[field]
        reader.context[field] = visit.context[field]
    visit.session = reader.session
    reader.depth = min(reader.depth + 1, 0x7FFFFFFF)
    reader.listed_ms = visit.at_ms
    reader.partition = state.dedup.partition
    sessions.note_active(state.readers, slot, visit.at_ms)


@inline
def note_return(state: State) -> None:
    """Count whether a reader with an earlier visit went on to one of its articles."""
    visit = state.visit
    rules = state.sites.rows[visit.site]
    rules.later_views += 1
    for at in range(visit.start):
        if visit.trail[at] == visit.article:
            rules.returns += 1
            return


@inner
def step_view(state: State, view: Record, outcome: Record, mode: int, results: Results, row: int) -> None:
    readers = state.readers
    visit = state.visit
    site = outcome.site
    article = outcome.article
    at_ms = view.ts
    key = state.dedup.reader
    partition = state.dedup.partition

    slot = sessions.find_reader(readers, key) if key else 0
    was_credited = outcome.credited
    verdict, place = classify(state, view, outcome, slot)
    outcome.verdict = verdict
    reader = readers.rows[slot]
    outcome.known = reader.last_ms > 0
    if mode == Mode.FOLLOW:
        outcome.credited = was_credited
    elif outcome.credited:
        take_click(state, view, outcome, mode != Mode.REPLICATE)
    continues = sessions.continues_session(readers, slot, at_ms)
    if not IS_LISTED[outcome.verdict]:
        if continues and at_ms > reader.last_ms:  # a repeat keeps the session open, and does no more
            sessions.note_active(readers, slot, at_ms)
        if continues and outcome.credited:
            note_click(state, slot, outcome)
        return

    outcome.behind = state.sites.clocks_ms[site, partition] - at_ms > FAR_MS
    set_rules(state, site, at_ms)
    visit.article = article
    for field in range(CONTEXT_FIELDS):
        visit.context[field] = view.context[field]
    joins_session = key != 0 and verdict == Verdict.VIEW
    if joins_session and continues:
        visit.before = state.arena.ints[reader.trail + reader.size - 1]
        outcome.listed_ms = reader.listed_ms
        _score(state, slot, place >= 0, mode == Mode.RECOMMEND and not outcome.discounted, results, row)
    sessions.load_trail(readers, slot, visit, not continues)
    sessions.add_to_visit(visit, article)
    load_passed(readers, slot, visit)

    counts = True
    if joins_session:
        slot = slot or sessions.add_reader(readers, key, site, partition)
        readers.rows[slot].reader_key = view.reader_key
        _extend_session(state, slot, outcome, not continues)
        if outcome.credited:
            note_click(state, slot, outcome)
        counts = place < 0 and outcome.depth < COUNTED_VIEWS
        if counts and continues and visit.start and state.learning and not outcome.discounted:
            note_return(state)
    elif slot:  # late views must not let one reader push an article up either
        counts = place < 0 and reader.late < COUNTED_VIEWS
        reader.late += counts
        slot = 0
    if key and counts and verdict == Verdict.LATE:
        counts = is_new(state.dedup, mix(article, key), at_ms)  # no session remembers such a view

    about = state.articles.rows[article]
    outcome.described |= visit.now_ms - about.last_ms > MINUTE_MS  # another worker may have let go of it meanwhile
    about.last_ms = max(about.last_ms, state.sites.clocks_ms[site, partition])
    if state.carrier.is_on and mode < Mode.REPLICATE:
        carry(state.carrier, visit, row, counts, state.sites.clocks_ms[site, partition])
    if counts and state.learning:
        learn_view(state, key, not outcome.discounted)
    outcome.age_ms = max(at_ms - (about.published_ms or about.first_ms or at_ms), 0)
    _recommend(state, slot, mode, results, row)


@inline
def note_event(state: State, view: Record, site: int, key: int) -> bool:
    """Make it the event in hand, and remember its id. Return whether that was known."""
    dedup = state.dedup
    dedup.site = site
    dedup.partition = view.partition % MAX_PARTITIONS
    dedup.reader = key
    return view.event != 0 and not is_new_event(dedup, key_on_site(state.sites, site, view.event), view.ts)


@inline
def sweep(state: State, rows: int) -> None:
    sessions.sweep_readers(state.readers, _SWEEP_STEPS * rows)
    sweep_dedup(state.dedup, _SWEEP_STEPS // 2 * rows)


@inline
def _take(state: State, view: Record, outcome: Record, texts: Joined, mode: int, results: Results, row: int) -> bool:
    """Take a view or a report. Return False, with a view not yet counted, if the catalogue must hear it first."""
    site = outcome.site
    rules = state.sites.rows[site]
    rules.heard_ms = state.wall_ms
    names_list = view.list != 0 or view.kind == Kind.CLICK or view.kind == Kind.SHOWN
    if names_list and not outcome.described:  # a view that was heard has been here before
        check_list(state, view, outcome, texts, row, mode != Mode.REPLICATE)
    key, variant, model = identify(state.consent, site, view.reader_key, view.ts, view.flags)
    if not key:
        view.reader = 0
        view.reader_key = 0
    if IS_VIEW[view.kind] and must_hear(state, view, outcome, row, mode != Mode.REPLICATE):
        return False
    outcome.variant = variant
    outcome.model = model
    outcome.experiment = rules.experiment

    # Ids are shared between partitions, so only the view's owner can say which came first.
    if note_event(state, view, site, key):
        outcome.resent |= mode != Mode.REPLICATE
    if outcome.resent:
        outcome.verdict = Verdict.DUPLICATE
        return True
    move_clocks(state, site, state.dedup.partition, view.ts)
    if IS_VIEW[view.kind]:
        step_view(state, view, outcome, mode, results, row)
    elif view.kind == Kind.SHOWN:
        outcome.verdict = take_shown(state, view, outcome, mode != Mode.REPLICATE)
    else:
        outcome.verdict = take_goal(state, view, outcome, texts)
    return True


@kernel
def run(state: State, views: Records, texts: Joined, outcomes: Records, results: Results, start: int, mode: int) -> int:
    """Work through the rows from `start`. Stop at one with news for the catalogue, and return its index."""
    for row in range(start, len(views)):
        if row + FURTHEST < len(views):
            prefetch_rows(state, views, outcomes, row)
        view = views[row]
        outcome = outcomes[row]
        outcome.variant = -1
        if view.site and not outcome.site:
            outcome.verdict = Verdict.TOO_MANY_SITES
        elif IS_VIEW[view.kind] or IS_REPORT[view.kind]:
            if not _take(state, view, outcome, texts, mode, results, row):
                return row
        elif IS_NOTICE[view.kind]:
            outcome.verdict = Verdict.NOTICE
            if view.reader_key:
                take_notice(state.consent, view.kind, outcome.site, view.reader_key, view.ts)
        else:
            outcome.verdict = Verdict.UNKNOWN_KIND
    sweep(state, len(views))
    return len(views)
