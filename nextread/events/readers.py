"""Who is a reader, and who is anonymous."""

import numpy as np

from nextread.events.columns import either
from nextread.events.draft import Draft
from nextread.events.kinds import Kind
from nextread.events.views import CONSENTED


def identify_readers(draft: Draft) -> None:
    """Blank the ids that stand for nobody and those of readers who refused; turn notices into rows of their own."""
    readers = draft.column("reader")
    placeholders = draft.format.placeholders
    notices = draft.notices
    if not placeholders.isdisjoint(readers.texts):
        real = None
        for path in draft.format.paths["reader"]:  # a placeholder falls back as a missing id does
            column = draft.table.column(path)
            real = either(real, column and column.without(placeholders))
        readers = readers.unless(~draft.fits("identified"), real)
    refused = draft.fits("refused")
    allowed = draft.fits("allowed")
    if np.count_nonzero(refused):
        allowed &= ~refused
        readers = readers.unless(refused & ~notices, None)
    if np.count_nonzero(allowed):
        draft.rows["flags"][allowed] = CONSENTED
    if np.count_nonzero(notices):
        draft.fates.ignore(notices & ~((refused | allowed) & readers.where(bool)), "not_view")
        draft.rows["kind"][notices] = np.where(refused, Kind.REFUSE, Kind.ALLOW)[notices]
    draft.fields["reader"] = readers
