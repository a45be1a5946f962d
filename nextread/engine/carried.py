"""A batch that carries its trails is taken in two passes, each with its owner's word on every row.

`count` changes the state that all workers share, and needs no reader. `follow` changes only what is kept of readers.
So a worker can count all views and follow some, and can follow a partition's old commits without counting them again.
"""

from nextread.engine.feedback.credit import check_list, count_credit, take_block, take_goal
from nextread.engine.hearing import must_hear
from nextread.engine.outcomes import IS_LISTED, Verdict
from nextread.engine.readers.consent import erase_on_notice, note_notice
from nextread.engine.readers.trails import load_carried
from nextread.engine.sites import MAX_PARTITIONS, key_on_site
from nextread.engine.state import State, set_rules
from nextread.engine.step import (
    Mode,
    Results,
    learn_view,
    move_clocks,
    move_site_clock,
    note_event,
    note_return,
    step_view,
    sweep,
)
from nextread.events.kinds import IS_NOTICE, IS_REPORT, IS_VIEW, Kind
from nextread.events.texts import Joined
from nextread.kernels.jit import inline, kernel, mix
from nextread.kernels.structs import Bytes, Record, Records
from nextread.store.visit import CONTEXT_FIELDS


@kernel
def adopt_outcomes(outcomes: Records, owners: Records) -> None:
    """Take the owner's outcomes, but keep this engine's numbers. Its catalogue has heard nothing yet."""
    for row in range(len(outcomes)):
        site = outcomes[row].site
        article = outcomes[row].article
        outcomes[row] = owners[row]
        outcomes[row].site = site
        outcomes[row].article = article
        outcomes[row].described = False


@inline
def _key_of(state: State, view: Record, outcome: Record) -> int:
    """The owner has blanked a reader who may not be remembered."""
    return key_on_site(state.sites, outcome.site, view.reader_key) if view.reader_key else 0


@inline
def _count_view(state: State, view: Record, outcome: Record, row: int) -> None:
    visit = state.visit
    set_rules(state, outcome.site, view.ts)
    about = state.articles.rows[outcome.article]
    carried = state.carrier.rows[row]
    about.last_ms = max(about.last_ms, view.ts + carried.behind_ms)
    if not carried.counts:
        return
    visit.article = outcome.article
    for field in range(CONTEXT_FIELDS):
        visit.context[field] = view.context[field]
    load_carried(state.carrier, visit, row)
    if outcome.session_ms:
        visit.session = mix(state.dedup.reader, outcome.session_ms) % 0x7FFFFFFF + 1
    if 0 < visit.start < visit.size - 1 and not outcome.discounted:
        note_return(state)
    learn_view(state, state.dedup.reader, not outcome.discounted)


@kernel
def count(state: State, views: Records, texts: Joined, outcomes: Records, _: Results, start: int, _mode: int) -> int:
    """Work through the rows from `start`. Stop at one with news for the catalogue, and return its index."""
    dedup = state.dedup
    for row in range(start, len(views)):
        view = views[row]
        outcome = outcomes[row]
        if view.site and not outcome.site:  # this worker has no room for the site
            state.carrier.end += state.carrier.rows[row].size
        elif IS_NOTICE[view.kind] and view.reader_key:
            note_notice(state.consent, view.kind, outcome.site, view.reader_key, view.ts)
        elif IS_VIEW[view.kind] or IS_REPORT[view.kind]:
            state.sites.rows[outcome.site].heard_ms = state.wall_ms
            if IS_VIEW[view.kind] and must_hear(state, view, outcome, row, False):
                return row
            if outcome.resent:
                continue
            dedup.site = outcome.site
            dedup.partition = view.partition % MAX_PARTITIONS
            dedup.reader = _key_of(state, view, outcome)
            move_site_clock(state, outcome.site, view.ts)
            if outcome.credited or outcome.verdict == Verdict.SHOWN:
                check_list(state, view, outcome, texts, row, False)
                count_credit(state, view, outcome)
            if IS_LISTED[outcome.verdict]:
                _count_view(state, view, outcome, row)
    return len(views)


@kernel
def follow(state: State, views: Records, texts: Joined, outcomes: Records, results: Results, wanted: Bytes) -> None:
    """Take the rows of the `wanted` partitions. Learning must be off."""
    for row in range(len(views)):
        view = views[row]
        outcome = outcomes[row]
        if not wanted[view.partition % MAX_PARTITIONS] or (view.site and not outcome.site):
            continue
        if IS_NOTICE[view.kind] and view.reader_key:
            erase_on_notice(state.readers, view.kind, outcome.site, view.reader_key)
        elif IS_VIEW[view.kind] or IS_REPORT[view.kind]:
            note_event(state, view, outcome.site, _key_of(state, view, outcome))
            if outcome.resent:
                continue
            move_clocks(state, outcome.site, state.dedup.partition, view.ts)
            if IS_VIEW[view.kind]:
                step_view(state, view, outcome, Mode.FOLLOW.value, results, row)
            elif view.kind == Kind.GOAL:
                take_goal(state, view, outcome, texts)
            elif outcome.verdict == Verdict.SHOWN and not outcome.control:
                check_list(state, view, outcome, texts, row, False)
                take_block(state, view, outcome, False)
    sweep(state, len(views))
