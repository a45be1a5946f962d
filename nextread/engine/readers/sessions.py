"""Readers and their sessions. A session ends at a gap of more than 30 minutes.

What is dropped for age is dropped by a test of the clocks alone, made both when a reader is met and by a sweep. So
when the sweep comes by changes no result.
"""

from typing import Annotated

import numpy as np

from nextread.durations import DAY_MS, MINUTE_MS
from nextread.engine.sites import Sites
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import (
    Arena,
    KeyIndex,
    Slots,
    add_key,
    find_key,
    give_slot,
    release,
    remove_key,
    resize,
    take_slot,
)
from nextread.kernels.structs import Ints, Ints3, Layout, Longs, Records, Struct
from nextread.store.block import PASS_BITS
from nextread.store.visit import CONTEXT_FIELDS, HISTORY, SESSION_ARTICLES, Visit

GAP_MS = 30 * MINUTE_MS
CLOSE_MS = 2 * GAP_MS  # the second half is grace for a view that is on its way
IDLE_MS = 7 * DAY_MS
IDLE_PASSED = 16  # articles kept, once the session is closed, of those that the reader was shown
LENGTH, TICKET, ITEMS = range(3)  # the layout of a last list

READER = np.dtype(
    [
        ("last_ms", "i8"),
        ("heard_ms", "i8"),  # the partition's clock then, which is later if the reader's own runs behind
        ("session_ms", "i8"),  # when the latest session began
        ("last_visit_ms", "i8"),  # when the one before it ended
        ("listed_ms", "i8"),  # when the last lists were made
        ("trail", "i8"),  # a block of articles, laid out as in `Visit`
        ("session", "i4"),
        ("depth", "i4"),  # views of the session so far
        ("lists", "i4"),  # the slot of the last lists; 0 once the session is closed
        ("previous", "i2"),
        ("start", "i2"),
        ("size", "i2"),
        ("late", "i2"),  # late views counted in this session
        ("site", "i2"),
        ("partition", "i2"),
        ("context", "u1", CONTEXT_FIELDS),  # of the latest view
        ("passed", "i8"),  # a block of the articles that they were shown, laid out as in `Visit`
        ("clicked", "i4"),  # the article of the session's last credited click
        ("clicked_placement", "i4"),
        ("clicked_position", "u1"),
        ("passed_size", "u1"),
        ("taught", "u1"),  # blocks that the models have learned from in `taught_hour`
        ("taught_hour", "u1"),
        ("reader_key", "u8"),  # which picks their partition, if a restore changes their number; 0 in format 1
    ]
)


class Readers(Struct):
    """Each known reader's trail of articles and, while their session is open, their last lists."""

    arena: Arena
    sites: Sites
    index: KeyIndex  # by a hash of the site and the reader's key
    rows: Annotated[Records, Layout(READER)]
    list_slots: Slots
    lists: Ints3  # [slot, model, ITEMS + top]
    sessions: int  # the last serial number given
    swept: int

    def __init__(self, arena: Arena, sites: Sites, *, capacity: int, top: int) -> None:
        self.arena = arena
        self.sites = sites
        self.index = KeyIndex(capacity)
        self.rows = reserve(capacity + 1, READER)
        self.list_slots = Slots(capacity)
        self.lists = reserve((capacity + 1, len(sites.model_names), ITEMS + top), np.int32)

    def idle_ms(self, slots: Longs) -> Longs:
        clocks_ms = self.sites.clocks_ms[self.rows["site"][slots], self.rows["partition"][slots]]
        return np.asarray(clocks_ms - np.maximum(self.rows["last_ms"][slots], self.rows["heard_ms"][slots]))


@inline
def idle_ms(readers: Readers, slot: int) -> int:
    reader = readers.rows[slot]
    return int(readers.sites.clocks_ms[reader.site, reader.partition] - max(reader.last_ms, reader.heard_ms))


@inline
def note_active(readers: Readers, slot: int, at_ms: int) -> None:
    """Gaps in a session go by the reader's own clock, and idleness by the site's."""
    reader = readers.rows[slot]
    reader.last_ms = at_ms
    reader.heard_ms = readers.sites.clocks_ms[reader.site, reader.partition]


@inner
def _keep_last(arena: Arena, block: int, size: int, kept: int) -> int:
    """Return a smaller block with the last entries of this one."""
    for at in range(block, block + kept):
        arena.ints[at] = arena.ints[at + size - kept]
    return resize(arena, block, size, kept)


@inner
def _trim(readers: Readers, slot: int) -> None:
    """Keep only what an idle reader has room for."""
    reader = readers.rows[slot]
    dropped = reader.size - HISTORY
    if dropped > 0:
        reader.trail = _keep_last(readers.arena, reader.trail, reader.size, HISTORY)
        reader.previous = max(reader.previous - dropped, 0)
        reader.start = max(reader.start - dropped, 0)
        reader.size = HISTORY
    if reader.passed_size > IDLE_PASSED:
        reader.passed = _keep_last(readers.arena, reader.passed, reader.passed_size, IDLE_PASSED)
        reader.passed_size = IDLE_PASSED


@inner
def _close(readers: Readers, slot: int) -> None:
    if readers.rows[slot].lists:
        give_slot(readers.list_slots, readers.rows[slot].lists)
        readers.rows[slot].lists = 0
        _trim(readers, slot)


@inner
def erase(readers: Readers, slot: int) -> None:
    _close(readers, slot)
    reader = readers.rows[slot]
    release(readers.arena, reader.trail, reader.size)
    release(readers.arena, reader.passed, reader.passed_size)
    readers.rows[slot] = readers.rows[0]  # which stays blank
    remove_key(readers.index, slot)


@inner
def _age(readers: Readers, slot: int) -> bool:
    """Close the reader's session, or forget them, if it is time. Return whether they are still known."""
    idle = idle_ms(readers, slot)
    if idle > IDLE_MS:
        erase(readers, slot)
    elif idle > CLOSE_MS:
        _close(readers, slot)
    return idle <= IDLE_MS


@inline
def find_reader(readers: Readers, key: int) -> int:
    slot = find_key(readers.index, key)
    return slot if slot and _age(readers, slot) else 0


@inner
def sweep_readers(readers: Readers, steps: int) -> None:
    for _ in range(min(steps, readers.index.slots.highest)):
        readers.swept = readers.swept + 1 if readers.swept < readers.index.slots.highest else 1
        if readers.rows[readers.swept].site:
            _age(readers, readers.swept)


@inner
def add_reader(readers: Readers, key: int, site: int, partition: int) -> int:
    slot = add_key(readers.index, key)
    readers.rows[slot].site = site
    readers.rows[slot].partition = partition
    note_active(readers, slot, 0)
    return slot


@inner
def open_lists(readers: Readers, slot: int) -> int:
    """Return the slot of the reader's last lists, which are empty if the session was closed."""
    reader = readers.rows[slot]
    if not reader.lists:
        reader.lists = take_slot(readers.list_slots)
        for model in range(readers.lists.shape[1]):
            readers.lists[reader.lists, model, LENGTH] = 0
            readers.lists[reader.lists, model, TICKET] = 0
    return int(reader.lists)


@inline
def continues_session(readers: Readers, slot: int, at_ms: int) -> bool:
    """Whether a view at this time is no later than the reader's latest session allows. Slot 0 has no session."""
    return slot > 0 and at_ms - readers.rows[slot].last_ms <= GAP_MS


@inner
def begin_session(readers: Readers, slot: int, at_ms: int) -> None:
    reader = readers.rows[slot]
    readers.sessions = readers.sessions % 0x7FFFFFFF + 1
    reader.session = readers.sessions
    reader.session_ms = at_ms
    reader.depth = 0
    reader.late = 0
    reader.clicked = 0


@inline
def place_in_session(readers: Readers, slot: int, article: int) -> int:
    """Return the article's place in the trail if the latest session holds it, else -1."""
    reader = readers.rows[slot]
    for at in range(reader.size - 1, reader.start - 1, -1):
        if readers.arena.ints[reader.trail + at] == article:
            return at
    return -1


@inner
def load_trail(readers: Readers, slot: int, visit: Visit, new_session: bool) -> None:
    """Copy what the reader has read into the visit, for a view or a request. Slot 0 is an unknown reader.

    With `new_session`, their latest session becomes the previous one, and only `HISTORY` articles are kept.
    """
    reader = readers.rows[slot]
    ints = readers.arena.ints
    dropped = max(reader.size - HISTORY, 0) if new_session else 0
    visit.size = reader.size - dropped
    for at in range(visit.size):
        visit.trail[at] = ints[reader.trail + dropped + at]
    if new_session:
        visit.previous = max(reader.start - dropped, 0)
        visit.start = visit.size
        visit.last_visit_ms = reader.last_ms
    else:
        visit.previous = reader.previous
        visit.start = reader.start
        visit.last_visit_ms = reader.last_visit_ms


@inner
def add_to_visit(visit: Visit, article: int) -> None:
    """Put an article at the end of the visit's session, which holds each once and `SESSION_ARTICLES` at most."""
    trail = visit.trail
    leaving = visit.start if visit.size - visit.start == SESSION_ARTICLES else visit.size
    for at in range(visit.start, visit.size):
        if trail[at] == article:
            leaving = at
    if leaving == visit.size:
        visit.size += 1
    for at in range(leaving, visit.size - 1):
        trail[at] = trail[at + 1]
    trail[visit.size - 1] = article


@inner
def store_trail(readers: Readers, slot: int, visit: Visit) -> None:
    """Keep the visit's trail as the reader's. A request never does this."""
    reader = readers.rows[slot]
    ints = readers.arena.ints
    reader.trail = resize(readers.arena, reader.trail, reader.size, visit.size)
    for at in range(visit.size):
        ints[reader.trail + at] = visit.trail[at]
    reader.previous = visit.previous
    reader.start = visit.start
    reader.size = visit.size
    reader.last_visit_ms = visit.last_visit_ms


@kernel
def erase_readers(readers: Readers, slots: Longs) -> None:
    for slot in slots:
        erase(readers, slot)


@kernel
def forget_in_trails(readers: Readers, doomed: Ints) -> None:
    """Replace the marked articles with 0, in all that is kept of each reader."""
    ints = readers.arena.ints
    for slot in range(1, readers.index.slots.highest + 1):
        reader = readers.rows[slot]
        for at in range(reader.trail, reader.trail + reader.size):
            ints[at] *= not doomed[ints[at]]
        for at in range(reader.passed, reader.passed + reader.passed_size):
            ints[at] *= not doomed[ints[at] >> PASS_BITS]
        reader.clicked *= not doomed[reader.clicked]
        for model in range(readers.lists.shape[1] if reader.lists else 0):
            last = readers.lists[reader.lists, model]
            for at in range(ITEMS, ITEMS + last[LENGTH]):
                last[at] *= not doomed[last[at]]


@inner
def _restore_block(arena: Arena, saved: Ints, start: int, size: int) -> int:
    block = resize(arena, 0, 0, size) if size else 0
    for at in range(size):
        arena.ints[block + at] = saved[start + at]
    return block


@kernel
def restore_readers(readers: Readers, keys: Longs, saved: Records, trails: Ints, passed: Ints, slots: Longs) -> None:
    """Take in saved readers, whose `trails` and `passed` follow one another, and note the slots that they get."""
    trails_taken = 0
    passed_taken = 0
    for at in range(len(keys)):
        slot = add_key(readers.index, keys[at])
        slots[at] = slot
        readers.rows[slot] = saved[at]
        reader = readers.rows[slot]
        reader.trail = _restore_block(readers.arena, trails, trails_taken, reader.size)
        reader.passed = _restore_block(readers.arena, passed, passed_taken, reader.passed_size)
        reader.lists = 0
        trails_taken += reader.size
        passed_taken += reader.passed_size
        if saved[at].lists:
            open_lists(readers, slot)
