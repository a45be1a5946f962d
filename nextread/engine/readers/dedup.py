"""Things that must count once: event ids, clicks, and a click with its impression.

Each is remembered while its reader's session is open, for at least an hour and at most a day.
"""

from typing import Annotated

import numpy as np

from nextread.durations import DAY_MS
from nextread.engine.readers.sessions import CLOSE_MS, Readers, idle_ms
from nextread.kernels.jit import inner, reserve
from nextread.kernels.pools import KeyIndex, add_key, find_key, remove_key, slots_left
from nextread.kernels.structs import Layout, Records, Struct

_SEEN = np.dtype([("at_ms", "i8"), ("reader", "i8"), ("site", "i2"), ("partition", "i2")])


class Dedup(Struct):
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
        self.readers, self.index, self.rows = readers, KeyIndex(capacity), reserve(capacity + 1, _SEEN)


@inner
def _age(repeats: Dedup, slot: int) -> bool:
    """Forget an entry if it is time. Return whether it is still known."""
    seen, readers = repeats.rows[slot], repeats.readers
    age_ms = readers.sites.clocks_ms[seen.site, seen.partition] - seen.at_ms
    if 0 <= age_ms <= CLOSE_MS:
        return True
    reader = find_key(readers.index, seen.reader) if seen.reader and 0 <= age_ms <= DAY_MS else 0
    if reader and readers.rows[reader].session_ms <= seen.at_ms and idle_ms(readers, reader) <= CLOSE_MS:
        return True
    remove_key(repeats.index, slot)
    return False


@inner
def _find(repeats: Dedup, key: int) -> int:
    slot = find_key(repeats.index, key)
    return slot if slot and _age(repeats, slot) else 0


@inner
def is_new(repeats: Dedup, key: int, at_ms: int) -> bool:
    """Remember `key`, and return whether it was unknown."""
    if _find(repeats, key):
        return False
    if slots_left(repeats.index.slots):
        seen = repeats.rows[add_key(repeats.index, key)]
        seen.at_ms = max(at_ms, repeats.readers.sites.clocks_ms[repeats.site, repeats.partition])
        seen.reader, seen.site, seen.partition = repeats.reader, repeats.site, repeats.partition
    else:
        repeats.overflowed += 1
    return True


@inner
def use_up(repeats: Dedup, key: int) -> bool:
    """Forget `key`, and return whether it was known."""
    slot = _find(repeats, key)
    if slot:
        remove_key(repeats.index, slot)
    return slot > 0


@inner
def sweep_repeats(repeats: Dedup, steps: int) -> None:
    for _ in range(min(steps, repeats.index.slots.highest)):
        repeats.swept = repeats.swept + 1 if repeats.swept < repeats.index.slots.highest else 1
        if repeats.index.links[repeats.swept].key:
            _age(repeats, repeats.swept)
