"""Picks the views whose link, title and category the catalogue hears. The others never reach Python.

Every view is heard until its article's polls are settled. From then on views are heard only while many differ from the
result. Whether a view is heard depends on those before it, not on what it says, so the polls stay a fair sample.
The view's owner decides and marks it, and the other workers hear the same views.
"""

from nextread.durations import MINUTE_MS
from nextread.engine.state import State
from nextread.events.texts import hash_bytes, span
from nextread.events.views import HEARD, POLLED
from nextread.kernels.jit import inline, inner
from nextread.kernels.structs import Bytes, Longs, Record, Records
from nextread.store.articles import TO_ANONYMOUS, UNSETTLED

# The parts of a view's digest.
URL_BITS = 0xFFFF
CATEGORY_BITS = 0xFFFF << 16
TITLE_BITS = 0x7FFFFFFF << 32

HEARING_STATE = ("agreed", "dissent", "heard_minute", "heard")  # the columns of an article that snapshots keep

_BARE = 16  # in an article's `described`: a view gave neither a link nor a title
_DISSENT = 3  # by how many the views that differ must outnumber those that agree
_MOST_DISSENT = 8
_HEARD_A_MINUTE = 40  # of one article, once it is settled
_UNSETTLED_A_MINUTE = 250
_SLASH = ord("/")


@inner
def _hash(data: Bytes, ends: Longs, code: int, slashes: int) -> int:
    """Hash a text from after its first `slashes`."""
    start, end = span(data, ends, code)
    while slashes and start < end:
        slashes -= data[start] == _SLASH
        start += 1
    return hash_bytes(1, data, start, end)


@inner
def digest_views(views: Records, data: Bytes, ends: Longs, digests: Longs) -> None:
    """Hash what each view says. A link's host is left out, since its spellings are no disagreement."""
    for row in range(len(views)):
        view = views[row]
        digest = 0
        if view.url:
            digest |= _hash(data, ends, view.url, 3) & URL_BITS
        if view.category:
            digest |= _hash(data, ends, view.category, 0) & CATEGORY_BITS
        if view.title:
            digest |= _hash(data, ends, view.title, 0) & TITLE_BITS
        digests[row] = digest


@inner
def _is_sampled(state: State, view: Record, outcome: Record, row: int) -> bool:
    about = state.articles.rows[outcome.article]
    if not (view.reader_key or about.listens & TO_ANONYMOUS):
        return False
    unsettled = about.listens & UNSETTLED > 0
    wanted = unsettled or about.dissent >= _DISSENT
    given = (view.url > 0) * URL_BITS | (view.category > 0) * CATEGORY_BITS | (view.title > 0) * TITLE_BITS
    differs = (state.articles.digests[row] ^ about.agreed) & given
    about.dissent = min(about.dissent + 1, _MOST_DISSENT) if differs else max(about.dissent - 1, 0)
    if not wanted:
        return False
    minute = max(view.ts, state.sites.rows[outcome.site].clock_ms) // MINUTE_MS & 0xFF
    if minute != about.heard_minute:
        about.heard_minute = minute
        about.heard = 0
    if about.heard >= (_UNSETTLED_A_MINUTE if unsettled else _HEARD_A_MINUTE):
        return False
    about.heard += 1
    return True


@inline
def must_hear(state: State, view: Record, outcome: Record, row: int, is_owner: bool) -> bool:
    """Whether the catalogue must hear this view before it is counted. It says so only once."""
    if outcome.described:
        return False
    about = state.articles.rows[outcome.article]
    fields = 1 | (view.category > 0) << 1 | (view.url > 0) << 2 | (view.title > 0) << 3
    says_something = fields > 1
    if is_owner or view.flags & HEARD:  # other views reach a replica without their texts
        fields |= _BARE * (not (view.url or view.title))
    heard = fields & ~about.described != 0
    if is_owner:
        heard = heard or (says_something and _is_sampled(state, view, outcome, row))
        view.flags = view.flags & ~HEARD | POLLED | HEARD * heard
    if not (heard or view.flags & HEARD):
        return False
    about.described |= fields
    outcome.described = True
    return True
