"""Things that must count once: event ids, clicks, and a click with its impression.

Each is remembered while its reader's session is open, for at least an hour and at most a day. A list that was
shown or clicked is remembered for a set number of hours instead, and without its reader. In a partitioned
deployment such keys are shared, and each of the others is seen by its own partition alone.
"""

from collections.abc import Collection
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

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
    is_partitioned: int
    # The view in hand, to which anything remembered now belongs.
    site: int
    partition: int
    reader: int

    def __init__(self, readers: Readers, *, capacity: int) -> None:
        self.readers = readers
        self.index = KeyIndex(capacity)
        self.rows = reserve(capacity + 1, _SEEN)


def belong_to(rows: Records, partitions: Collection[int]) -> NDArray[np.bool_]:
    """Which of these entries are a part of the partitions' state."""
    return np.asarray(np.isin(rows["partition"], list(partitions)) & (rows["hours"] == 0))


@inline
def _clock_ms(dedup: Dedup, site: int, partition: int, hours: int) -> int:
    """A shared key goes by its site's clock, since that of an absent partition stands still."""
    sites = dedup.readers.sites
    return int(sites.rows[site].clock_ms if hours and dedup.is_partitioned else sites.clocks_ms[site, partition])


@inner
def _age(dedup: Dedup, slot: int) -> bool:
    """Forget an entry if it is time. Return whether it is still known."""
    seen = dedup.rows[slot]
    readers = dedup.readers
    age_ms = _clock_ms(dedup, seen.site, seen.partition, seen.hours) - seen.at_ms
    if 0 <= age_ms <= max(CLOSE_MS, seen.hours * HOUR_MS):
        return True
    reader = find_key(readers.index, seen.reader) if seen.reader and 0 <= age_ms <= DAY_MS else 0
    if reader and readers.rows[reader].session_ms <= seen.at_ms and idle_ms(readers, reader) <= CLOSE_MS:
        return True
    remove_key(dedup.index, slot)
    return False


@inline
def _is_seen_here(dedup: Dedup, slot: int, key: int) -> bool:
    seen = dedup.rows[slot]
    return bool(dedup.index.links[slot].key == key and (seen.hours > 0 or seen.partition == dedup.partition))


@inner
def _find(dedup: Dedup, key: int) -> int:
    slot = find_key(dedup.index, key)
    while dedup.is_partitioned and slot and not _is_seen_here(dedup, slot, key):
        slot = dedup.index.links[slot].next
    return slot if slot and _age(dedup, slot) else 0


@inner
def _remember(dedup: Dedup, key: int, at_ms: int, hours: int) -> None:
    if slots_left(dedup.index.slots):
        seen = dedup.rows[add_key(dedup.index, key)]
        seen.at_ms = max(at_ms, _clock_ms(dedup, dedup.site, dedup.partition, hours))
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
