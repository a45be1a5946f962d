"""Who may be remembered: erasures, refusals and permissions, kept under the reader's hash."""

from typing import Annotated, Any

import numpy as np

from nextread.engine.readers.sessions import Readers, erase
from nextread.engine.sites import key_on_site, variant_of
from nextread.events.clocks import MAX_AHEAD_OF_RECORD_MS
from nextread.events.kinds import Kind
from nextread.events.views import AHEAD, CONSENTED
from nextread.kernels.jit import inline, inner, kernel, reserve
from nextread.kernels.pools import KeyIndex, add_key, find_key
from nextread.kernels.structs import Layout, Records, Struct

UNDECIDED, REFUSED, ALLOWED = range(3)
_CHOICE = np.dtype([("erased_ms", "i8"), ("decided_ms", "i8"), ("decision", "i1")])


class Consent(Struct):
    """Each reader's latest erasure, and their latest refusal or consent."""

    readers: Readers
    index: KeyIndex  # keyed like the readers; site 0 stands for every site
    rows: Annotated[Records, Layout(_CHOICE)]

    def __init__(self, readers: Readers, *, capacity: int) -> None:
        self.readers = readers
        self.index = KeyIndex(capacity)
        self.rows = reserve(capacity + 1, _CHOICE)


@inner
def take_notice(consent: Consent, kind: int, site: int, reader_key: int, at_ms: int) -> None:
    """Carry out an erasure, a refusal or a consent. Site 0 stands for every site."""
    note_notice(consent, kind, site, reader_key, at_ms)
    erase_on_notice(consent.readers, kind, site, reader_key)


@inner
def note_notice(consent: Consent, kind: int, site: int, reader_key: int, at_ms: int) -> None:
    """The half of `take_notice` that every worker does, whether it holds the reader or not."""
    if kind == Kind.ALLOW:
        _decide(consent, site, reader_key, at_ms, ALLOWED)  # an older refusal may be on its way
        return
    if kind == Kind.REFUSE:
        _decide(consent, site, reader_key, at_ms, REFUSED)
    choice = consent.rows[_slot_for(consent, site, reader_key)]
    choice.erased_ms = max(choice.erased_ms, at_ms)


@inner
def _slot_for(consent: Consent, site: int, reader_key: int) -> int:
    key = key_on_site(consent.readers.sites, site, reader_key)
    slot = find_key(consent.index, key)
    if not slot:
        slot = add_key(consent.index, key)
        consent.rows[slot] = consent.rows[0]  # which stays blank
    return slot


@inner
def _decide(consent: Consent, site: int, reader_key: int, at_ms: int, decision: int) -> None:
    choice = consent.rows[_slot_for(consent, site, reader_key)]
    if at_ms > choice.decided_ms or (at_ms == choice.decided_ms and decision == REFUSED):
        choice.decided_ms = at_ms
        choice.decision = decision


@inner
def erase_on_notice(readers: Readers, kind: int, site: int, reader_key: int) -> None:
    if kind == Kind.ALLOW:
        return
    for each in range(max(site, 1), site + 1 if site else len(readers.sites.rows)):
        slot = find_key(readers.index, key_on_site(readers.sites, each, reader_key))
        if slot:
            erase(readers, slot)


@kernel
def has_refused(consent: Consent, reader_key: Any) -> bool:
    """Whether a refusal of the reader's stands on any site."""
    sites = consent.readers.sites
    for site in range(len(sites.rows)):
        is_scope = site == 0 or sites.rows[site].key != 0
        if is_scope and consent.rows[find_key(consent.index, key_on_site(sites, site, reader_key))].decision == REFUSED:
            return True
    return False


@inline
def _may_remember(consent: Consent, site: int, reader_key: int, at_ms: int, flags: int) -> bool:
    sites = consent.readers.sites
    consented = flags & CONSENTED > 0
    if consent.index.slots.highest:
        earliest_ms = at_ms - MAX_AHEAD_OF_RECORD_MS if flags & AHEAD else at_ms  # when it may really have happened
        for scope in (site, 0):
            choice = consent.rows[find_key(consent.index, key_on_site(sites, scope, reader_key))]
            if choice.decision == REFUSED:
                return False
            if choice.erased_ms and (earliest_ms <= choice.erased_ms or at_ms < choice.decided_ms):
                return False
            consented |= choice.decision == ALLOWED and at_ms >= choice.decided_ms
    return consented or not sites.rows[site].needs_consent


@inline
def identify(consent: Consent, site: int, reader_key: int, at_ms: int, flags: int) -> tuple[int, int, int]:
    """Return the reader's key on the site, their variant and its model, for a view or a request.

    A reader who may not be remembered is anonymous: their key is 0, and they are in no experiment.
    """
    sites = consent.readers.sites
    if reader_key and not _may_remember(consent, site, reader_key, at_ms, flags):
        reader_key = 0
    variant, model = variant_of(sites, site, reader_key)
    return key_on_site(sites, site, reader_key) if reader_key else 0, variant, model
