"""What a row is: a view, a late one, or a repeat. Repeats are judged first."""

from nextread.engine.outcomes import DUPLICATE, LATE, RELOAD, VIEW
from nextread.engine.readers.dedup import is_new, use_up
from nextread.engine.readers.sessions import GAP_MS, place_in_session
from nextread.engine.state import State
from nextread.events.views import CLICK
from nextread.kernels.jit import inner, mix
from nextread.kernels.structs import Record

_CREDIT, _AWAITS_IMPRESSION, _AWAITS_CLICK = 1, 2, 3


@inner
def _judge_anonymous(state: State, view: Record, outcome: Record) -> int:
    """With no reader, only a list's id can tie a click to its impression."""
    repeats, clicked = state.repeats, view.kind == CLICK
    if not view.list:
        outcome.credited = clicked
        return VIEW
    click = mix(view.list, outcome.article)
    outcome.credited = is_new(repeats, mix(click, _CREDIT), view.ts)
    if use_up(repeats, mix(click, _AWAITS_CLICK if clicked else _AWAITS_IMPRESSION)):
        return DUPLICATE
    is_new(repeats, mix(click, _AWAITS_IMPRESSION if clicked else _AWAITS_CLICK), view.ts)
    return DUPLICATE if clicked and not outcome.credited else VIEW


@inner
def judge(state: State, view: Record, outcome: Record, slot: int) -> tuple[int, int]:
    """Return the verdict, and the article's place in the open session or -1. `slot` is 0 for an unknown reader."""
    if not view.reader_key:
        return _judge_anonymous(state, view, outcome), -1
    repeats, reader, at_ms, clicked = state.repeats, state.readers.rows[slot], view.ts, view.kind == CLICK
    goes_on = slot > 0 and at_ms - reader.last_ms <= GAP_MS
    in_session = goes_on and at_ms >= reader.session_ms - GAP_MS
    place = place_in_session(state.readers, slot, outcome.article) if in_session else -1
    verdict = LATE if slot and at_ms < reader.last_ms else VIEW
    if place >= 0 and place == reader.size - 1:
        verdict = RELOAD
    if clicked or view.list or repeats.index.slots.highest:
        pair = mix(repeats.reader, outcome.article)
        in_this_session = mix(pair, reader.session_ms if goes_on else at_ms)
        if clicked or view.list:
            first = is_new(repeats, mix(in_this_session, _CREDIT), at_ms)
            if view.list:
                first &= is_new(repeats, mix(pair, view.list), at_ms)
            outcome.credited = first
        if not clicked:
            verdict = DUPLICATE if use_up(repeats, mix(in_this_session, _AWAITS_IMPRESSION)) else verdict
        elif place >= 0 or not outcome.credited:  # no list holds what the session does, so its impression came first
            verdict = DUPLICATE
        else:
            is_new(repeats, mix(in_this_session, _AWAITS_IMPRESSION), at_ms)
    return verdict, place
