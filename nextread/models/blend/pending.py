"""Pending examples: lists as they stood when they were made, which wait for the reader's next view as their label."""

from typing import Annotated

import numpy as np

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inline, inner, mix, reserve
from nextread.kernels.simd import WIDTH, load, prefetch, store
from nextread.kernels.structs import Ints, Ints2, Layout, Longs, Records, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES
from nextread.models.blend.embeddings import MOST_SOURCES
from nextread.models.blend.feature_table import ROW, VISIT_ROW
from nextread.models.blend.features import Features
from nextread.store.visit import CONTEXT_FIELDS, Visit

_EXAMPLES = 16_384
_COPIES = 4096
_REHEARSED = 2048  # of a site's latest cases
_LABELLED = 1024
_WAIT_MS = 10 * MINUTE_MS  # on a busy site, only as many lists are kept as can wait this long

EXAMPLE = np.dtype(
    [
        ("made_ms", "i8"),
        ("copy", "i8"),  # the serial number of its features; 0 if only the embeddings learn from it
        ("ticket", "i4"),
        ("site", "i4"),
        ("count", "i4"),
        ("chosen", "i4"),  # the candidate that was read next, once it is known
        ("source_count", "i4"),
        ("context", "i4", CONTEXT_FIELDS),
        ("sources", "i4", MOST_SOURCES),
        ("weights", "f4", MOST_SOURCES),
        ("candidates", "i4", MOST_CANDIDATES),
        ("logits", "f4", MOST_CANDIDATES),  # without the match
    ]
)
_EXAMPLE_BYTES = EXAMPLE.itemsize
_PACE = np.dtype([("now_ms", "i8"), ("skipping", "f8"), ("owed", "f8")])


class PendingExamples(Struct):
    """Two rings of fixed size: the examples, and copies of the features of those that the net will learn from."""

    ring: Annotated[Records, Layout(EXAMPLE)]  # [ticket % _EXAMPLES], then one for a list that teaches nothing
    copies: Annotated[Records, Layout(np.uint16, 2)]  # [serial % _COPIES] the net's inputs, as bfloat16
    paces: Annotated[Records, Layout(_PACE)]  # [site] lists skipped for each one kept
    cases: Ints2  # [site, serial % _REHEARSED] the tickets of examples that have their label
    case_counts: Longs  # [site]
    labelled: Ints  # [serial % _LABELLED] the tickets of the latest examples to get their label, on any site
    labelled_count: int  # since they were last taken
    last_ticket: int
    last_copy: int

    def __init__(self, sites: int) -> None:
        self.ring = reserve(_EXAMPLES + 1, EXAMPLE, inherited=False)
        self.paces = reserve(sites + 1, _PACE)
        self.cases = reserve((sites + 1, _REHEARSED), np.int32)
        self.case_counts = reserve(sites + 1, np.int64)
        self.labelled = np.zeros(_LABELLED, np.int32)
        self.copies = reserve((_COPIES, VISIT_ROW + MOST_CANDIDATES * ROW), np.uint16, inherited=False)


@inner
def begin_example(pending: PendingExamples, visit: Visit) -> int:
    """Return the place of the example to fill for this list, and give the visit its ticket if the example is kept."""
    pace = pending.paces[visit.site]
    if not visit.teaches:
        return _EXAMPLES
    if pace.owed >= 1:
        pace.owed -= 1
        return _EXAMPLES
    pending.last_ticket = pending.last_ticket % 0x7FFFFFFF + 1
    visit.ticket = pending.last_ticket
    example = pending.ring[visit.ticket % _EXAMPLES]
    pace.now_ms = visit.now_ms
    too_soon = example.site > 0 and pending.paces[example.site].now_ms - example.made_ms < _WAIT_MS
    pace.skipping = min(max((1 + pace.skipping) * (1.00005 if too_soon else 0.9999) - 1, 0), 1000)
    pace.owed += pace.skipping
    example.ticket = visit.ticket
    example.site = visit.site
    example.made_ms = visit.now_ms
    example.copy = 0
    prefetch(pending.ring, (visit.ticket + 1) % _EXAMPLES, _EXAMPLE_BYTES)
    return visit.ticket % _EXAMPLES


@inner
def find_example(pending: PendingExamples, ticket: int) -> int:
    """Return the place of the ticket's example, or -1 if it was overwritten."""
    prefetch(pending.ring, ticket % _EXAMPLES, _EXAMPLE_BYTES)
    return ticket % _EXAMPLES if pending.ring[ticket % _EXAMPLES].ticket == ticket else -1


@inner
def note_case(pending: PendingExamples, site: int, ticket: int) -> None:
    pending.cases[site, pending.case_counts[site] % _REHEARSED] = ticket
    pending.case_counts[site] += 1


@inner
def note_labelled(pending: PendingExamples, ticket: int) -> None:
    pending.labelled[pending.labelled_count % _LABELLED] = ticket
    pending.labelled_count += 1


def take_labelled(pending: PendingExamples, most: int) -> Records:
    """Return the latest of the examples that have got their label since the last call, oldest first."""
    end = pending.labelled_count
    pending.labelled_count = 0
    tickets = pending.labelled[np.arange(end - min(end, most, _LABELLED), end) % _LABELLED]
    places = tickets % _EXAMPLES
    examples: Records = pending.ring.take(places[pending.ring["ticket"][places] == tickets])
    return examples


@inner
def draw_case(pending: PendingExamples, site: int, seed: int) -> int:
    """Return the place of one of the site's noted cases, at random, or -1 if it was overwritten."""
    return find_example(pending, pending.cases[site, mix(seed, 0) % min(pending.case_counts[site], _REHEARSED)])


@inner
def keep_features(pending: PendingExamples, place: int, features: Features) -> None:
    pending.last_copy += 1
    pending.ring[place].copy = pending.last_copy
    copy = pending.copies[pending.last_copy % _COPIES]
    for at in range(0, VISIT_ROW, WIDTH):
        store(copy, at, load(features.visit_row, at))
    for at in range(0, pending.ring[place].count * ROW, WIDTH):
        store(copy, VISIT_ROW + at, load(features.rows, at))
    prefetch(pending.copies, (pending.last_copy + 1) % _COPIES, 2 * pending.ring[place].count * ROW)


@inline
def prefetch_features(pending: PendingExamples, place: int) -> None:
    example = pending.ring[place]
    if example.copy:
        prefetch(pending.copies, example.copy % _COPIES, 2 * (VISIT_ROW + example.count * ROW))


@inner
def recall_features(pending: PendingExamples, place: int, features: Features) -> bool:
    """Put the example's features back, if they were kept and still are."""
    serial = pending.ring[place].copy
    if not serial or pending.last_copy - serial >= _COPIES:
        return False
    for at in range(0, VISIT_ROW, WIDTH):
        store(features.visit_row, at, load(pending.copies[serial % _COPIES], at))
    for at in range(0, pending.ring[place].count * ROW, WIDTH):
        store(features.rows, at, load(pending.copies[serial % _COPIES], VISIT_ROW + at))
    return True
