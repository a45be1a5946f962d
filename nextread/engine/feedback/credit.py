"""Which blocks, clicks and goals count, and what the models are told of them.

An event's owner checks its list's id, since only the owner has the key of a reader who may not be remembered. The
other workers take the owner's word. Each list is remembered for as long as its id is good, so that it counts once.
"""

from nextread.durations import HOUR_MS
from nextread.engine.list_ids import FOR_CONTROL, find_entry, interest_at, read_id
from nextread.engine.outcomes import Verdict
from nextread.engine.readers import sessions
from nextread.engine.readers.dedup import is_known, is_new, is_new_for_hours
from nextread.engine.readers.passed import add_pass, load_passed, store_passed
from nextread.engine.sites import CONTROL, MAX_PARTITIONS, variant_of_stream
from nextread.engine.state import State, call_model, set_rules
from nextread.events.kinds import Kind
from nextread.events.texts import Joined, hash_bytes, span
from nextread.kernels.jit import inline, inner, mix
from nextread.kernels.structs import Record
from nextread.store.block import MOST_PASSES, PLACES
from nextread.store.situations import mark_reader, situation_of, wear_in

# For how many hours after that of its list an event counts.
_SHOWN_HOURS = 2
_CLICK_HOURS = 7 * 24
_TAUGHT_AN_HOUR = 60  # blocks of one reader that the models learn from

# Salts for the keys in the dedup table. They are stored, as part of those keys.
_SHOWN = 4
_GOAL = 5


@inner
def _take_items(state: State, row: int) -> bool:
    """Copy a `shown` event's articles into the block. Return whether the list in hand has each, and each only once."""
    ids = state.list_ids
    block = state.visit.block
    first = state.shown_starts[row]
    block.size = min(state.shown_starts[row + 1] - first, len(block.articles))
    are_listed = True
    for at in range(block.size):
        article = state.shown_items[first + at]
        for earlier in block.articles[:at]:
            article *= earlier != article
        place = find_entry(ids, state.articles.rows[article].key, at) if article else -1
        are_listed &= place >= 0
        if not ids.is_signed and at < ids.size:  # in a file, the tags are under another key
            place = at
        block.articles[at] = article
        block.interests[at] = interest_at(ids, place) if place >= 0 else 0
    return are_listed


@inner
def check_list(state: State, view: Record, outcome: Record, texts: Joined, row: int, is_owner: bool) -> None:
    """Read the id that a click or a `shown` event names, and note what it says. The reader must not be blanked yet."""
    ids = state.list_ids
    site = state.sites.rows[outcome.site]
    start, end = span(texts.data, texts.ends, view.list_id)
    read_id(ids, texts.data, start, end, site.key, view.reader_key)
    outcome.placement = ids.placement
    outcome.list_variant = ids.variant
    if view.kind == Kind.SHOWN:
        is_listed = _take_items(state, row)
        hours = _SHOWN_HOURS
    else:
        outcome.position = 1 + find_entry(ids, state.articles.rows[outcome.article].key, 0) if ids.is_signed else 0
        is_listed = outcome.position > 0
        hours = _CLICK_HOURS
    if is_owner and not ids.trusts_all:
        # By its own partition's clock, since in a backlog another may be hours ahead.
        clock_ms = state.sites.clocks_ms[outcome.site, view.partition % MAX_PARTITIONS]
        age_hours = max(view.ts, clock_ms) // HOUR_MS - ids.hour
        outcome.forged = not (ids.is_signed and age_hours <= hours and (is_listed or ids.flags & FOR_CONTROL))


@inline
def _list_key(state: State, view: Record) -> int:
    """Repeats of a list share their serial. An id that is only trusted may be any text, and anybody's."""
    return mix(view.list, state.dedup.reader) if state.list_ids.trusts_all else mix(state.list_ids.serial, 1)


@inline
def _settle_variant(state: State, outcome: Record) -> bool:
    """Return whether the list is one of ours, and not a control's block. What is not in its id is the reader's own."""
    ids = state.list_ids
    if not ids.is_read:
        outcome.list_variant = variant_of_stream(state.sites, outcome.site, outcome.variant)
    is_readers = outcome.list_variant == outcome.variant
    outcome.list_variant = outcome.variant if is_readers else -1
    outcome.control = ids.flags & FOR_CONTROL != 0 if ids.is_read else outcome.model == CONTROL
    return not outcome.control


@inner
def _tell_models(state: State, view: Record, outcome: Record) -> None:
    set_rules(state, outcome.site, view.ts)
    state.visit.block.key = _list_key(state, view)
    for model in range(len(state.hooks) if state.learning else 0):
        if state.hooks[model].feedback and state.sites.rows[outcome.site].models >> model & 1:
            call_model(state, model, state.hooks[model].feedback)


@inline
def teach_click(state: State, view: Record, outcome: Record) -> None:
    """Tell the models of a `discounted` click. It needs no reader."""
    state.visit.block.clicked = outcome.article
    _tell_models(state, view, outcome)


@inline
def teach_block(state: State, view: Record, outcome: Record) -> None:
    """Tell the models of the block that `check_list` read, if it is to teach them. It needs no reader."""
    block = state.visit.block
    teaches = False
    for place in range(PLACES):
        has_article = place < block.size and block.articles[place] > 0
        block.situations[place] = outcome.situations[place] * has_article
        teaches |= block.situations[place] > 0
    if teaches:
        block.placement = outcome.placement
        block.clicked = 0
        _tell_models(state, view, outcome)


@inline
def _is_first_click(state: State, view: Record, outcome: Record) -> bool:
    """Remember a click on the list in hand, if its id is checked."""
    if not state.list_ids.is_read or state.list_ids.trusts_all:
        return True
    # By the article's key: its number is this worker's own, and could equal a salt.
    clicked = mix(_list_key(state, view), state.articles.rows[outcome.article].key)
    return is_new_for_hours(state.dedup, clicked, view.ts, _CLICK_HOURS + 1)


@inline
def _is_first_shown(state: State, view: Record) -> bool:
    return is_new_for_hours(state.dedup, mix(_list_key(state, view), _SHOWN), view.ts, _SHOWN_HOURS + 1)


@inner
def count_credit(state: State, view: Record, outcome: Record) -> None:
    """Do with a block or a click that its owner credited all that needs no reader."""
    if outcome.verdict == Verdict.SHOWN:
        _is_first_shown(state, view)
        teach_block(state, view, outcome)
    else:
        _is_first_click(state, view, outcome)
        if outcome.discounted:
            teach_click(state, view, outcome)


@inner
def take_click(state: State, view: Record, outcome: Record, is_owner: bool) -> None:
    """Decide on a click that is its reader's first on that article."""
    key = _list_key(state, view)
    outcome.credited = not outcome.forged and _is_first_click(state, view, outcome)
    is_ours = _settle_variant(state, outcome)
    outcome.caused = outcome.credited and is_ours
    if outcome.credited and is_owner:
        outcome.was_shown = is_known(state.dedup, mix(key, _SHOWN))
        outcome.discounted = outcome.was_shown and is_ours
    if outcome.discounted:
        teach_click(state, view, outcome)


@inline
def note_click(state: State, slot: int, outcome: Record) -> None:
    """Keep a credited click for the goals that follow it in its session."""
    reader = state.readers.rows[slot]
    reader.clicked = outcome.article
    reader.clicked_placement = outcome.placement
    reader.clicked_position = outcome.position


@inline
def _may_teach(state: State, slot: int) -> bool:
    """Anyone can ask for lists and ignore them, so one reader teaches only so many blocks an hour."""
    reader = state.readers.rows[slot]
    hour = state.sites.clocks_ms[reader.site, state.dedup.partition] // HOUR_MS & 0xFF
    if reader.taught_hour != hour:
        reader.taught_hour = hour
        reader.taught = 0
    if reader.taught == _TAUGHT_AN_HOUR:
        return False
    reader.taught += 1
    return True


@inline
def _note_situations(state: State, view: Record, outcome: Record, slot: int) -> None:
    """A link that its reader has passed over as often as is counted teaches no more."""
    visit = state.visit
    block = visit.block
    set_rules(state, outcome.site, view.ts)
    sessions.load_trail(state.readers, slot, visit, not sessions.continues_session(state.readers, slot, view.ts))
    mark_reader(visit, True)
    for place in range(min(block.size, PLACES)):
        situation = situation_of(visit, block.articles[place])
        outcome.situations[place] = situation * (wear_in(situation) != MOST_PASSES)
    mark_reader(visit, False)


@inner
def take_shown(state: State, view: Record, outcome: Record, is_owner: bool) -> Verdict:
    if outcome.forged:
        return Verdict.UNCREDITED
    if not _is_first_shown(state, view):
        return Verdict.DUPLICATE
    if _settle_variant(state, outcome):
        take_block(state, view, outcome, is_owner)
    return Verdict.SHOWN


@inner
def take_block(state: State, view: Record, outcome: Record, is_owner: bool) -> None:
    """Teach the models a credited block of ours, and note that its reader has passed over its links."""
    readers = state.readers
    visit = state.visit
    block = visit.block
    dedup = state.dedup
    slot = sessions.find_reader(readers, dedup.reader) if dedup.reader else 0
    if dedup.reader and not slot:  # a front page shows blocks before its reader has viewed an article
        slot = sessions.add_reader(readers, dedup.reader, outcome.site, dedup.partition)
        readers.rows[slot].reader_key = view.reader_key
    load_passed(readers, slot, visit)
    if (not slot or _may_teach(state, slot)) and is_owner:
        _note_situations(state, view, outcome, slot)
    teach_block(state, view, outcome)
    if slot:
        for article in block.articles[: block.size]:
            if article:
                add_pass(visit, article)
        store_passed(readers, slot, visit)


@inner
def take_goal(state: State, view: Record, outcome: Record, texts: Joined) -> Verdict:
    """A goal takes the placement, position and article of the last credited click in its reader's session."""
    dedup = state.dedup
    if dedup.reader:
        start, end = span(texts.data, texts.ends, view.goal)
        name_key = hash_bytes(1, texts.data, start, end)
        if not is_new(dedup, mix(mix(mix(dedup.reader, name_key), view.ts), _GOAL), view.ts):
            return Verdict.DUPLICATE
        slot = sessions.find_reader(state.readers, dedup.reader)
        reader = state.readers.rows[slot]
        if sessions.continues_session(state.readers, slot, view.ts) and reader.clicked:
            outcome.article = reader.clicked
            outcome.placement = reader.clicked_placement
            outcome.position = reader.clicked_position
    outcome.list_variant = outcome.variant
    return Verdict.GOAL
