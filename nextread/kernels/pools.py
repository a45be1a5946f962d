"""Three ways for kernels to hand out and take back memory: blocks, numbered slots, and slots found by key."""

from typing import Annotated

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import move_items, prefetch
from nextread.kernels.structs import Ints, Layout, Longs, Records, Struct

_ARENA_INTS = 1 << 34  # 64 GB of addresses; the limits keep real use far lower
LINE = 16  # integers in a line of the processor's cache; no block straddles more lines than it must


class Arena(Struct):
    """Blocks of 32-bit integers whose sizes are powers of two, from 4 up. Offset 0 is no block."""

    ints: Ints
    longs: Longs  # the same memory
    free: Longs  # [log2 size] the first free block, which holds the offset of the next
    end: int

    def __init__(self) -> None:
        self.ints = reserve(_ARENA_INTS, np.int32)
        self.longs = self.ints.view(np.int64)
        self.free = np.zeros(40, np.int64)
        self.end = LINE


@inline
def _size_class(size: int) -> int:
    power = 2
    while 1 << power < size:
        power += 1
    return power


@inner
def allocate(arena: Arena, size: int) -> int:
    """Return the offset of a block of at least `size` integers. It is not cleared."""
    power = _size_class(size)
    offset: int = arena.free[power]
    if offset:
        arena.free[power] = arena.longs[offset >> 1]
        return offset
    offset = arena.end
    end = arena.end + max(1 << power, LINE)
    if end > len(arena.ints):
        raise MemoryError("the engine's state has outgrown its address space; lower the limits")
    arena.end = end
    for spare in range(offset + (1 << power), end, 1 << power):  # small blocks come by the line
        arena.longs[spare >> 1] = arena.free[power]
        arena.free[power] = spare
    return offset


@inner
def release(arena: Arena, offset: int, size: int) -> None:
    if offset:
        power = _size_class(size)
        arena.longs[offset >> 1] = arena.free[power]
        arena.free[power] = offset


@inner
def resize(arena: Arena, offset: int, size: int, new_size: int) -> int:
    """Return the offset of a block for `new_size` integers that starts like the one allocated for `size`."""
    if offset and _size_class(size) == _size_class(new_size):
        return offset
    moved = allocate(arena, new_size)
    move_items(arena.ints, moved, offset, min(size, new_size))
    release(arena, offset, size)
    return moved


def blocks(arena: Arena, offsets: Longs, sizes: Records) -> Ints:
    """Return the contents of these blocks, one after another."""
    sizes = sizes.astype(np.int64)
    return np.asarray(arena.ints[np.repeat(offsets - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())])


class Slots(Struct):
    """Numbers from 1 to `capacity`, reused once given back. 0 is no slot."""

    free: Ints
    freed: int
    highest: int

    def __init__(self, capacity: int) -> None:
        self.free = reserve(capacity, np.int32)

    def __len__(self) -> int:
        return self.highest - self.freed


@inline
def slots_left(slots: Slots) -> int:
    return len(slots.free) - slots.highest + slots.freed


@inline
def take_slot(slots: Slots) -> int:
    """The caller makes sure that one is left."""
    if slots.freed:
        slots.freed -= 1
        return int(slots.free[slots.freed])
    slots.highest += 1
    return slots.highest


@inline
def next_slot(slots: Slots) -> int:
    """The one that `take_slot` would give."""
    return int(slots.free[slots.freed - 1]) if slots.freed else slots.highest + 1


@inline
def give_slot(slots: Slots, slot: int) -> None:
    slots.free[slots.freed] = slot
    slots.freed += 1


_LINK = np.dtype([("key", "i8"), ("next", "i4")])


class KeyIndex(Struct):
    """A slot for each positive, well-mixed key. It grows one bucket at a time (linear hashing), so it never pauses."""

    slots: Slots
    links: Annotated[Records, Layout(_LINK)]  # [slot] key 0 where free
    buckets: Ints  # the first slot of each chain
    mask: int
    split: int  # buckets below this one use one more bit of the key

    def __init__(self, capacity: int) -> None:
        self.slots = Slots(capacity)
        self.links = reserve(capacity + 1, _LINK)
        self.buckets = reserve(2 * capacity + 2, np.int32)

    def used(self) -> Longs:
        return np.flatnonzero(self.links["key"][: self.slots.highest + 1])


@inline
def _bucket(index: KeyIndex, key: int) -> int:
    bucket = key & index.mask
    return key & (2 * index.mask + 1) if bucket < index.split else bucket


@inline
def _chain(index: KeyIndex, slot: int) -> None:
    bucket = _bucket(index, index.links[slot].key)
    index.links[slot].next = index.buckets[bucket]
    index.buckets[bucket] = slot


@inner
def find_key(index: KeyIndex, key: int) -> int:
    slot: int = index.buckets[_bucket(index, key)]
    while slot and index.links[slot].key != key:
        slot = index.links[slot].next
    return slot


@inline
def prefetch_key(index: KeyIndex, key: int) -> None:
    prefetch(index.buckets, _bucket(index, key), 1)


@inline
def likely_slot(index: KeyIndex, key: int) -> int:
    """Return the first slot of the key's chain, and begin to fetch its link."""
    slot: int = index.buckets[_bucket(index, key)]
    prefetch(index.links, slot, 1)
    return slot


@inner
def add_key(index: KeyIndex, key: int) -> int:
    """Return the slot of a key that was absent. The caller makes sure that one is left."""
    slot = take_slot(index.slots)
    index.links[slot].key = key
    _chain(index, slot)
    while 2 * slot > index.mask + index.split + 1:
        moving = index.buckets[index.split]
        index.buckets[index.split] = 0
        index.split += 1
        if index.split > index.mask:
            index.mask = 2 * index.mask + 1
            index.split = 0
        while moving:
            following = index.links[moving].next
            _chain(index, moving)
            moving = following
    return slot


@inner
def remove_key(index: KeyIndex, slot: int) -> None:
    link = index.links[slot]
    bucket = _bucket(index, link.key)
    before = index.buckets[bucket]
    if before == slot:
        index.buckets[bucket] = link.next
    else:
        while index.links[before].next != slot:
            before = index.links[before].next
        index.links[before].next = link.next
    link.key = 0
    give_slot(index.slots, slot)
