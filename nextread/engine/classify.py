"""What a row is: a view, a late one, or a repeat. Repeats are found first."""

from nextread.engine.outcomes import Verdict
from nextread.engine.readers.dedup import is_new, use_up
from nextread.engine.readers.sessions import GAP_MS, continues_session, place_in_session
from nextread.engine.state import State
from nextread.events.kinds import Kind
from nextread.kernels.jit import inner, mix
from nextread.kernels.structs import Record

# Salts for the keys in the dedup table. They are stored, as part of those keys.
_CREDIT = 1
_AWAITS_IMPRESSION = 2
_AWAITS_CLICK = 3


@inner
def _classify_anonymous(state: State, view: Record, outcome: Record) -> Verdict:
    """With no reader, only a list's id can tie a click to its impression."""
    dedup = state.dedup
    clicked = view.kind == Kind.CLICK
    if not view.list:
        outcome.credited = clicked
        return Verdict.VIEW
    click = mix(view.list, outcome.article)
    outcome.credited = is_new(dedup, mix(click, _CREDIT), view.ts)
    if use_up(dedup, mix(click, _AWAITS_CLICK if clicked else _AWAITS_IMPRESSION)):
        return Verdict.DUPLICATE
    is_new(dedup, mix(click, _AWAITS_IMPRESSION if clicked else _AWAITS_CLICK), view.ts)
    return Verdict.DUPLICATE if clicked and not outcome.credited else Verdict.VIEW


@inner
def classify(state: State, view: Record, outcome: Record, slot: int) -> tuple[Verdict, int]:
    """Return the verdict, and the article's place in the open session or -1. `slot` is 0 for an unknown reader."""
    if not view.reader_key:
        return _classify_anonymous(state, view, outcome), -1
    dedup = state.dedup
    reader = state.readers.rows[slot]
    at_ms = view.ts
    clicked = view.kind == Kind.CLICK
    goes_on = continues_session(state.readers, slot, at_ms)
    in_session = goes_on and at_ms >= reader.session_ms - GAP_MS
    place = place_in_session(state.readers, slot, outcome.article) if in_session else -1
    verdict = Verdict.LATE if slot and at_ms < reader.last_ms else Verdict.VIEW
    if place >= 0 and place == reader.size - 1:
        verdict = Verdict.RELOAD
    if clicked or view.list or dedup.index.slots.highest:
        pair = mix(dedup.reader, outcome.article)
        in_this_session = mix(pair, reader.session_ms if goes_on else at_ms)
        if clicked or view.list:
            first = is_new(dedup, mix(in_this_session, _CREDIT), at_ms)
            if view.list:
                first &= is_new(dedup, mix(pair, view.list), at_ms)
            outcome.credited = first
        if not clicked:
            verdict = Verdict.DUPLICATE if use_up(dedup, mix(in_this_session, _AWAITS_IMPRESSION)) else verdict
        elif place >= 0 or not outcome.credited:  # no list holds what the session does, so its impression came first
            verdict = Verdict.DUPLICATE
        else:
            is_new(dedup, mix(in_this_session, _AWAITS_IMPRESSION), at_ms)
    return verdict, place
