"""The links that each reader was shown lately, and how often. A link that is clicked becomes a part of the trail."""

from nextread.engine.readers.sessions import IDLE_PASSED, Readers
from nextread.kernels.jit import inline, inner
from nextread.kernels.pools import resize
from nextread.store.block import MOST_PASSES, PASS_BITS
from nextread.store.visit import PASSED, Visit


@inline
def load_passed(readers: Readers, slot: int, visit: Visit) -> None:
    """Copy what the reader has passed over into the visit. Slot 0 is an unknown reader."""
    reader = readers.rows[slot]
    visit.passed_size = reader.passed_size
    for at in range(reader.passed_size):
        visit.passed[at] = readers.arena.ints[reader.passed + at]


@inner
def add_pass(visit: Visit, article: int) -> None:
    """Count one more pass, and make the article the latest. The oldest makes room."""
    passed = visit.passed
    leaving = 0 if visit.passed_size == PASSED else visit.passed_size
    passes = 0
    for at in range(visit.passed_size):
        if passed[at] >> PASS_BITS == article:
            leaving = at
            passes = passed[at] & MOST_PASSES
    if leaving == visit.passed_size:
        visit.passed_size += 1
    for at in range(leaving, visit.passed_size - 1):
        passed[at] = passed[at + 1]
    passed[visit.passed_size - 1] = article << PASS_BITS | min(passes + 1, MOST_PASSES)


@inner
def store_passed(readers: Readers, slot: int, visit: Visit) -> None:
    """Keep the visit's passes as the reader's; only the latest few if they have no open session."""
    reader = readers.rows[slot]
    size = visit.passed_size if reader.lists else min(visit.passed_size, IDLE_PASSED)
    if size:
        reader.passed = resize(readers.arena, reader.passed, reader.passed_size, size)
        reader.passed_size = size
        for at in range(size):
            readers.arena.ints[reader.passed + at] = visit.passed[visit.passed_size - size + at]
