"""Who may be remembered: erasures, refusals and permissions, kept under the reader's hash."""

from typing import Annotated

import numpy as np

from nextread.engine.readers.sessions import Readers, erase
from nextread.events.views import ALLOW, FORGET
from nextread.kernels.jit import inline, inner, mix, reserve
from nextread.kernels.pools import KeyIndex, add_key, find_key
from nextread.kernels.structs import Layout, Records, Struct

UNDECIDED, REFUSED, ALLOWED = range(3)
_WISH = np.dtype([("erased_ms", "i8"), ("decided_ms", "i8"), ("decision", "i1")])


class Consent(Struct):
    readers: Readers
    index: KeyIndex  # keyed like the readers; site 0 stands for every site
    rows: Annotated[Records, Layout(_WISH)]

    def __init__(self, readers: Readers, *, capacity: int) -> None:
        self.readers, self.index, self.rows = readers, KeyIndex(capacity), reserve(capacity + 1, _WISH)


@inner
def take_notice(consent: Consent, kind: int, site: int, reader_key: int, at_ms: int) -> None:
    sites = consent.readers.sites.rows
    key = mix(reader_key, sites[site].key)
    slot = find_key(consent.index, key)
    if not slot:
        if kind == ALLOW and site and not sites[site].needs_consent:
            return  # it changes nothing, so nothing is kept
        slot = add_key(consent.index, key)
        consent.rows[slot].erased_ms = consent.rows[slot].decided_ms = consent.rows[slot].decision = 0
    wish = consent.rows[slot]
    if kind != FORGET and at_ms >= wish.decided_ms:
        wish.decided_ms, wish.decision = at_ms, ALLOWED if kind == ALLOW else REFUSED
    if kind != ALLOW:
        wish.erased_ms = max(wish.erased_ms, at_ms)
        for each in range(max(site, 1), site + 1 if site else len(sites)):
            reader = find_key(consent.readers.index, mix(reader_key, sites[each].key))
            if reader:
                erase(consent.readers, reader)


@inline
def may_remember(consent: Consent, site: int, reader_key: int, at_ms: int, consented: bool) -> bool:
    sites = consent.readers.sites.rows
    if consent.index.slots.highest:
        for scope in (site, 0):
            wish = consent.rows[find_key(consent.index, mix(reader_key, sites[scope].key))]
            if wish.decision == REFUSED or (wish.erased_ms and at_ms <= wish.erased_ms):
                return False
            consented |= wish.decision == ALLOWED
    return consented or not sites[site].needs_consent
