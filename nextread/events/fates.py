"""Why events are no views. The first reason that an event meets is its only one."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nextread.events.columns import Mask
from nextread.events.records import Rejection

IGNORED_REASONS = (
    "not_view",
    "duplicate",
    "reload",
    "bot",
    "front_page",
    "not_article",
    "uncredited",
    "warmed",
    "restored",
)
REJECTED_REASONS = (
    *("empty", "too_large", "bad_encoding", "bad_json", "bad_row", "bad_frame", "bad_key"),
    *(
        "bad_field",
        "too_long",
        "no_article",
        "bad_url",
        "bad_time",
        "too_many_sites",
        "too_many_withdrawals",
        "bad_command",
    ),
    *("bad_rule", "too_many_rules"),
)


class Fates:
    """Tracks which events of a batch have been ignored or rejected, and why."""

    def __init__(self, size: int, rejected: list[Rejection]) -> None:
        self.sources = np.arange(size)  # for each row, the index of its record
        self.open = np.ones(size, np.bool_)  # the rows that no reason has met yet
        self.ignored: Counter[str] = Counter()
        self.rejected = rejected
        if rejected:
            self.open[[rejection.index for rejection in rejected]] = False

    def ignore(self, mask: Mask, reason: str) -> None:
        if count := int(np.count_nonzero(mask & self.open)):
            self.ignored[reason] += count
            self.open &= ~mask

    def reject(self, mask: Mask, reason: str, detail: Callable[[int], str]) -> None:
        rows = (mask & self.open).nonzero()[0].tolist()
        if rows:
            self.rejected += [Rejection(int(self.sources[row]), reason, detail(row)) for row in rows]
            self.open &= ~mask

    def narrow(self) -> NDArray[np.intp] | None:
        """Drop the rows that have a fate, and return those that stay; None if all do."""
        if np.count_nonzero(self.open) == len(self.open):
            return None
        rows = self.open.nonzero()[0]
        self.sources = self.sources[rows]
        self.open = self.open[rows]
        return rows
