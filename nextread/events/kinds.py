"""The kinds of event that a row of `Views` can be."""

from enum import IntEnum, unique

import numpy as np
from numpy.typing import NDArray


@unique
class Kind(IntEnum):
    """The numbers are stored, so they never change. A new kind needs a branch in `engine.step.run`."""

    IMPRESSION = 0  # a page view
    CLICK = 1  # a page view that came from one of our lists
    # The notices change what is kept of a reader, on every site if the row names none.
    FORGET = 2
    REFUSE = 3
    ALLOW = 4
    # The reports are no views, but are kept under the same consent.
    SHOWN = 5  # a block came into view
    GOAL = 6


def _table(*kinds: Kind) -> NDArray[np.bool_]:
    """Whether each value that the `kind` column can hold is one of `kinds`. Kernels can read such a table."""
    return np.isin(np.arange(256), kinds)


IS_VIEW = _table(Kind.IMPRESSION, Kind.CLICK)
IS_NOTICE = _table(Kind.FORGET, Kind.REFUSE, Kind.ALLOW)
IS_REPORT = _table(Kind.SHOWN, Kind.GOAL)


def are_views(kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which of these rows are page views."""
    return IS_VIEW.take(kinds)
