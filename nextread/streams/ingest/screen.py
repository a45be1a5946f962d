"""Keeps the ids of readers who refused tracking out of `rejected`."""

import numpy as np

from nextread.events.kinds import Kind
from nextread.events.views import Views
from nextread.streams.changelog.replica import Replica
from nextread.streams.ingest.inputs import PatientDecoder
from nextread.streams.rejects import Fault

_REFUSALS_KEPT = 200_000  # several times the events that can be between ingest and the engine
_WITHHELD = "the details are withheld, since the reader refused tracking"


class Screen:
    """Withholds a faulty event's original if its reader refused on any site, or if it is too broken to tell."""

    def __init__(self, replica: Replica, decoder: PatientDecoder) -> None:
        self._replica = replica
        self._decoder = decoder
        self._lately_refused: dict[str, None] = {}  # oldest first; the engine may not have heard of these yet

    def note_refusals(self, views: Views) -> None:
        if np.count_nonzero(refusals := views.rows["kind"] == Kind.REFUSE.value):
            self._lately_refused |= dict.fromkeys(views.take(refusals).column("reader"))
            if len(self._lately_refused) > 2 * _REFUSALS_KEPT:
                self._lately_refused = dict.fromkeys(list(self._lately_refused)[-_REFUSALS_KEPT:])

    async def screened(self, faults: list[Fault]) -> list[Fault]:
        senders = await self._decoder.senders([fault.value for fault in faults])
        screened = []
        for fault, sender in zip(faults, senders, strict=True):
            if sender is None:
                screened.append(fault._replace(withheld=bool(fault.value)))
            elif sender.refuses or any(map(self._has_refused, sender.ids)):
                screened.append(fault._replace(withheld=True, detail=_WITHHELD))  # a detail may quote the id
            else:
                screened.append(fault)
        return screened

    def _has_refused(self, reader: str) -> bool:
        return reader in self._lately_refused or self._replica.engine.has_refused(reader)
