"""Things that must count once: event ids, clicks, and a click with its impression.

Each is remembered while its reader's session is open, for at least an hour and at most a day. A list that was
shown or clicked is remembered for a set number of hours instead, and without its reader.
"""

from typing import Annotated

import numpy as np

from nextread.durations import DAY_MS, HOUR_MS
from nextread.engine.readers.sessions import CLOSE_MS, Readers, idle_ms
from nextread.kernels.jit import inline, inner, mix, reserve
from nextread.kernels.pools import KeyIndex, add_key, find_key, remove_key, slots_left
from nextread.kernels.structs import Layout, Records, Struct

_SEEN = np.dtype([("at_ms", "i8"), ("reader", "i8"), ("site", "i2"), ("partition", "i2"), ("hours", "i2")])


class Dedup(Struct):
    """The keys seen lately, each with the reader and the clock by which it expires."""

    readers: Readers
    index: KeyIndex
    rows: Annotated[Records, Layout(_SEEN)]
    swept: int
    overflowed: int
    # The view in hand, to which anything remembered now belongs.
    site: int
    partition: int
    reader: int

    def __init__(self, readers: Readers, *, capacity: int) -> None:
        self.readers = readers
        self.index = KeyIndex(capacity)
        self.rows = reserve(capacity + 1, _SEEN)


@inner
def _age(dedup: Dedup, slot: int) -> bool:
    """Forget an entry if it is time. Return whether it is still known."""
    seen = dedup.rows[slot]
    readers = dedup.readers
    age_ms = readers.sites.clocks_ms[seen.site, seen.partition] - seen.at_ms
    if 0 <= age_ms <= max(CLOSE_MS, seen.hours * HOUR_MS):
        return True
    reader = find_key(readers.index, seen.reader) if seen.reader and 0 <= age_ms <= DAY_MS else 0
    if reader and readers.rows[reader].session_ms <= seen.at_ms and idle_ms(readers, reader) <= CLOSE_MS:
        return True
    remove_key(dedup.index, slot)
    return False


@inner
def _find(dedup: Dedup, key: int) -> int:
    slot = find_key(dedup.index, key)
    return slot if slot and _age(dedup, slot) else 0


@inner
def _remember(dedup: Dedup, key: int, at_ms: int, hours: int) -> None:
    if slots_left(dedup.index.slots):
        seen = dedup.rows[add_key(dedup.index, key)]
        seen.at_ms = max(at_ms, dedup.readers.sites.clocks_ms[dedup.site, dedup.partition])
        seen.reader = 0 if hours else dedup.reader
        seen.hours = hours
        seen.site = dedup.site
        seen.partition = dedup.partition
    else:
        dedup.overflowed += 1


@inner
def is_new_for_hours(dedup: Dedup, key: int, at_ms: int, hours: int) -> bool:
    """Remember `key` for so many hours, and return whether it was unknown."""
    if _find(dedup, key):
        return False
    _remember(dedup, key, at_ms, hours)
    return True


@inline
def is_new(dedup: Dedup, key: int, at_ms: int) -> bool:
    """Remember `key` with its reader's session, and return whether it was unknown."""
    return is_new_for_hours(dedup, key, at_ms, 0)


@inline
def is_known(dedup: Dedup, key: int) -> bool:
    return _find(dedup, key) > 0


@inline
def is_new_event(dedup: Dedup, key: int, at_ms: int) -> bool:
    """Like `is_new`, for an event id. Trackers' ids collide, so another reader's view is no repeat.

    An anonymous view is one, since it may be that of a reader who was erased meanwhile.
    """
    slot = _find(dedup, key)
    if not slot:
        _remember(dedup, key, at_ms, 0)
        return True
    is_another = dedup.reader != 0 and dedup.reader != dedup.rows[slot].reader
    return is_another and is_new(dedup, mix(key, dedup.reader), at_ms)


@inner
def use_up(dedup: Dedup, key: int) -> bool:
    """Forget `key`, and return whether it was known."""
    slot = _find(dedup, key)
    if slot:
        remove_key(dedup.index, slot)
    return slot > 0


@inner
def sweep_dedup(dedup: Dedup, steps: int) -> None:
    for _ in range(min(steps, dedup.index.slots.highest)):
        dedup.swept = dedup.swept + 1 if dedup.swept < dedup.index.slots.highest else 1
        if dedup.index.links[dedup.swept].key:
            _age(dedup, dedup.swept)
