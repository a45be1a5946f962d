"""What the engine returns for a batch."""

import numpy as np

from nextread.engine.outcomes import NO_CASE, OUTCOME, Verdict
from nextread.engine.readers.trails import Trails
from nextread.engine.records import OWN_MODEL, write_records
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.state import State
from nextread.engine.step import Results
from nextread.events.texts import Texts
from nextread.events.views import VIEW, Views
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Bytes, Longs, Records


class BatchResult:
    """A row for each of `views`. `outcomes` is described in `outcomes.py`, the arrays in `Results`."""

    trails: Trails | None = None  # in a partitioned deployment

    def __init__(self, state: State, views: Views, names: list[str], limits: dict[str, int]) -> None:
        self._limits = limits
        self._state = state
        self.views = views
        self.names = names
        self.model_names = state.sites.model_names
        rows = len(views)
        models = len(self.model_names)
        self.outcomes = np.zeros(rows, OUTCOME)
        self.results = Results(
            ranks=np.full((rows, models), NO_CASE, np.int8),
            shown=np.zeros((rows, models), np.uint8),
            items=np.zeros((models, rows, state.top), np.int32),
            scores=np.zeros((models, rows, state.top), np.float32),
            lengths=np.zeros((rows, models), np.uint8),
            interests=np.zeros((models, rows, state.top), np.uint8),
        )
        self.ranks, self.shown, self.items, self.scores, self.lengths, _ = self.results

    def __len__(self) -> int:
        return len(self.views)

    def name_goals_articles(self) -> None:
        """Put into each goal's row the article whose click led to it."""
        rows = (self.outcomes["verdict"] == Verdict.GOAL.value).nonzero()[0]
        if len(rows) and len(rows := rows[self.outcomes["article"][rows] > 0]):
            names = [self.names[number] for number in self.outcomes["article"][rows].tolist()]
            views = Views(self.views.rows.copy(), Texts.join([self.views.texts, Texts.of(["", *names])]))
            views.rows["article"][rows] = len(self.views.texts) + np.arange(len(rows))
            self.views = views

    def written(self) -> Bytes:
        """Return the `recommendations` record of each row that gets a list, end to end."""
        rows, (data, ends) = write_records(self._state, self.views, self.outcomes, self.results, OWN_MODEL)
        return data[: ends[len(rows)]]

    def keyed_records(self, model: int = OWN_MODEL) -> tuple[Longs, list[bytes], list[bytes]]:
        """Return the rows that get a list, their readers, and their records, by each one's own model or `model`."""
        rows, joined = write_records(self._state, self.views, self.outcomes, self.results, model)
        pieces = joined.split()
        return rows, pieces[len(rows) :], pieces[: len(rows)]

    def records(self, model: int | None = None) -> tuple[Longs, list[bytes]]:
        """The same, without the readers."""
        rows, _, records = self.keyed_records(OWN_MODEL if model is None else model)
        return rows, records

    def replicated(self) -> ReplicatedBatch:
        """Return what another worker needs to reach the same state."""
        rows = np.empty(len(self), VIEW)
        outcomes = np.empty(len(self), OUTCOME)
        kept = np.empty(len(self), np.bool_)
        dropped = _strip(self.views.rows, self.outcomes, rows, outcomes, kept)
        views = Views(rows, self.views.texts)
        batch = ReplicatedBatch(
            views,
            outcomes,
            self.ranks,
            self.shown,
            self.lengths,
            self.items,
            self.names,
            self.model_names,
            self._limits,
            self.trails,
        )
        return batch.take(kept) if dropped else batch


@kernel
def _strip(views: Records, outcomes: Records, new_views: Records, new_outcomes: Records, kept: Records) -> int:
    """Copy rows without what is private, local or known already. Mark those that changed anything; count the rest."""
    dropped = 0
    for row in range(len(views)):
        new_views[row] = views[row]
        new_outcomes[row] = outcomes[row]
        view = new_views[row]
        outcome = new_outcomes[row]
        view.reader = 0
        view.position = 0
        outcome.article = 0
        outcome.site = 0
        outcome.age_ms = 0
        if not outcome.described:
            view.category = 0
            view.url *= outcome.verdict == Verdict.SHOWN  # a block's page
            view.title = 0
        skipped = outcome.verdict == Verdict.TOO_MANY_SITES or outcome.verdict == Verdict.UNKNOWN_KIND
        kept[row] = not skipped and (outcome.described or not outcome.resent)
        dropped += not kept[row]
    return dropped
