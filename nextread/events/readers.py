"""Who is a reader, and who is anonymous."""

from typing import NamedTuple

import numpy as np

from nextread.events.columns import either
from nextread.events.draft import Draft
from nextread.events.format import Format
from nextread.events.kinds import Kind
from nextread.events.table import Table
from nextread.events.views import CONSENTED


class Sender(NamedTuple):
    """What an event says of its reader, whatever else is wrong with it."""

    ids: set[str]
    refuses: bool


def find_senders(format: Format, table: Table) -> list[Sender]:
    table.inner_paths = format.inner_paths
    columns = [column.values() for path in format.paths["reader"] if (column := table.column(path))]
    refused = format.matchers["refused"](table).tolist()
    return [Sender({column[row] for column in columns} - {""}, refuses) for row, refuses in enumerate(refused)]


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
