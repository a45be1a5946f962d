"""What the engine found of each row of a batch."""

from enum import IntEnum, unique

import numpy as np
from numpy.typing import NDArray

from nextread.store.block import PLACES


@unique
class Verdict(IntEnum):
    """What a row turned out to be. The numbers are stored, so they never change."""

    VIEW = 0
    LATE = 1  # a view older than its reader's latest: it gets a list, but joins no session
    RELOAD = 2  # ignored
    DUPLICATE = 3  # ignored
    TOO_MANY_SITES = 4  # rejected
    NOTICE = 5  # an erasure, a refusal or a consent
    UNKNOWN_KIND = 6  # a kind of event that this version does not know; it changes nothing
    SHOWN = 7  # a credited block
    GOAL = 8
    UNCREDITED = 9  # ignored: a `shown` event that is `forged`


IS_LISTED = np.isin(np.arange(128), (Verdict.VIEW, Verdict.LATE))
"""By verdict: whether the row counts as a view and gets a list."""


def are_listed(verdicts: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which of these rows count as views and get a list."""
    return IS_LISTED.take(verdicts)


NO_CASE = -1

OUTCOME = np.dtype(
    [
        ("session_ms", "<i8"),  # when its session began; 0 if it belongs to none
        ("listed_ms", "<i8"),  # when the list that it was scored against was made
        ("age_ms", "<i8"),  # of the article, since its publication or else its first view
        ("article", "<i4"),  # this engine's number for it
        ("depth", "<i4"),  # views of the session before this one
        ("experiment", "<u4"),  # the key of its site's experiment; 0 for none
        ("site", "<i2"),  # this engine's number for it
        ("verdict", "i1"),  # a `Verdict`
        ("variant", "i1"),  # its place in the site's experiment; -1 for none
        ("model", "i1"),  # whose list goes out; -1 for a control
        ("credited", "?"),  # a click on a list, counted once
        ("returning", "?"),  # the reader had an earlier session
        ("known", "?"),  # the reader was seen before
        ("resent", "?"),  # its event id was seen before
        ("described", "?"),  # what it says of its article may be news to a catalogue
        ("behind", "?"),  # its time is far behind its site's clock
        # Of clicks, blocks and goals. A goal has the `article`, `placement` and `position` of the click before it.
        ("placement", "<i4"),  # the list's `placement_code`
        ("position", "u1"),  # of the article clicked, from 1; 0 for unknown
        ("list_variant", "i1"),  # `variant` if the list was made under it, else -1
        ("forged", "?"),  # its reader was not given this list, or too long ago
        ("caused", "?"),  # a credited click on a list of ours, not on a control's block
        ("discounted", "?"),  # and that list was reported as shown, so the counts leave the view out
        ("was_shown", "?"),  # a credited click on a block that was reported as shown, a control's too
        ("control", "?"),  # a block or a click of a control's
        ("situations", "u1", PLACES),  # of a block's links, as in `Block`; only the reader's worker knows them
    ]
)
