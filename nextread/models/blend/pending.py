"""Lists that wait for their outcome, as they stood when they were made. Both rings are of fixed size."""

from typing import Annotated

import numpy as np

from nextread.durations import MINUTE_MS
from nextread.kernels.jit import inner, reserve
from nextread.kernels.simd import WIDTH, load, prefetch, store
from nextread.kernels.structs import Layout, Records, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES
from nextread.models.blend.embeddings import MOST_SOURCES
from nextread.models.blend.features import ROW, SETTING, Features
from nextread.store.visit import CONTEXT_FIELDS, Visit

_NOTES, _SHEETS = 16_384, 4096
_WAIT_MS = 10 * MINUTE_MS  # on a busy site, only as many lists are noted as can wait this long

_NOTE = np.dtype(
    [
        ("made_ms", "i8"),
        ("sheet", "i8"),  # the serial number of its features; 0 if only the tastes learn from it
        ("ticket", "i4"),
        ("site", "i4"),
        ("count", "i4"),
        ("source_count", "i4"),
        ("tags", "i4", CONTEXT_FIELDS),
        ("sources", "i4", MOST_SOURCES),
        ("weights", "f4", MOST_SOURCES),
        ("candidates", "i4", MOST_CANDIDATES),
        ("logits", "f4", MOST_CANDIDATES),  # without the tastes' match
    ]
)
_NOTE_BYTES = _NOTE.itemsize
_PACE = np.dtype([("now_ms", "i8"), ("skipping", "f8"), ("owed", "f8")])


class Notes(Struct):
    ring: Annotated[Records, Layout(_NOTE)]  # [ticket % _NOTES], then one for a list that teaches nothing
    sheets: Annotated[Records, Layout(np.uint16, 2)]  # [serial % _SHEETS] the setting and the rows, as bfloat16
    paces: Annotated[Records, Layout(_PACE)]  # [site] lists skipped for each one noted
    last_ticket: int
    last_sheet: int

    def __init__(self, sites: int) -> None:
        self.ring, self.paces = reserve(_NOTES + 1, _NOTE, inherited=False), reserve(sites + 1, _PACE)
        self.sheets = reserve((_SHEETS, SETTING + MOST_CANDIDATES * ROW), np.uint16, inherited=False)


@inner
def begin_note(notes: Notes, visit: Visit) -> int:
    """Return the place of the note to fill for this list, and give the visit its ticket if the note is kept."""
    pace = notes.paces[visit.site]
    if not visit.teaches:
        return _NOTES
    if pace.owed >= 1:
        pace.owed -= 1
        return _NOTES
    notes.last_ticket = visit.ticket = notes.last_ticket % 0x7FFFFFFF + 1
    note, pace.now_ms = notes.ring[visit.ticket % _NOTES], visit.now_ms
    too_soon = note.site > 0 and notes.paces[note.site].now_ms - note.made_ms < _WAIT_MS
    pace.skipping = min(max((1 + pace.skipping) * (1.00005 if too_soon else 0.9999) - 1, 0), 1000)
    pace.owed += pace.skipping
    note.ticket, note.site, note.made_ms, note.sheet = visit.ticket, visit.site, visit.now_ms, 0
    prefetch(notes.ring, (visit.ticket + 1) % _NOTES, _NOTE_BYTES)
    return visit.ticket % _NOTES


@inner
def find_note(notes: Notes, ticket: int) -> int:
    """Return the place of the ticket's note, or -1 if it was overwritten."""
    prefetch(notes.ring, ticket % _NOTES, _NOTE_BYTES)
    return ticket % _NOTES if notes.ring[ticket % _NOTES].ticket == ticket else -1


@inner
def keep_features(notes: Notes, place: int, features: Features) -> None:
    notes.last_sheet += 1
    notes.ring[place].sheet, sheet = notes.last_sheet, notes.sheets[notes.last_sheet % _SHEETS]
    for at in range(0, SETTING, WIDTH):
        store(sheet, at, load(features.setting, at))
    for at in range(0, notes.ring[place].count * ROW, WIDTH):
        store(sheet, SETTING + at, load(features.rows, at))
    prefetch(notes.sheets, (notes.last_sheet + 1) % _SHEETS, 2 * notes.ring[place].count * ROW)


@inner
def recall_features(notes: Notes, place: int, features: Features) -> bool:
    """Put the note's features back, if they were kept and still are."""
    serial = notes.ring[place].sheet
    if not serial or notes.last_sheet - serial >= _SHEETS:
        return False
    for at in range(0, SETTING, WIDTH):
        store(features.setting, at, load(notes.sheets[serial % _SHEETS], at))
    for at in range(0, notes.ring[place].count * ROW, WIDTH):
        store(features.rows, at, load(notes.sheets[serial % _SHEETS], SETTING + at))
    return True
