"""How often an article was read together with the session's: in one session, or by one reader (item-based CF)."""

from collections.abc import Callable
from typing import Literal

from nextread.durations import HOUR_MS, Duration
from nextread.models.model import Hooks, Model, Options, look_up, read_both
from nextread.store.cells import Cells
from nextread.store.counts import Counts
from nextread.store.lists import Sums, add_score, offer_sums
from nextread.store.top_k import top_k
from nextread.store.visit import HISTORY, Visit
from nextread.store.windows import Lane, Relation


class CovisitOptions(Options, frozen=True):
    """`scope` says what "together" means: in one session, or by one reader."""

    window: Duration = Duration(3 * HOUR_MS)
    scope: Literal["session", "reader"] = "session"


def _rank(model: "Covisit", visit: Visit) -> None:
    for source in visit.trail[max(visit.start, visit.size - HISTORY) : visit.size]:
        for entry in top_k(model.pairs, source, 0):
            add_score(model.sums, entry.article, entry.count)
    offer_sums(visit, model.popular, model.sums)


class Covisit(Model):
    """Scores an article by its co-visits with each article of the session, summed."""

    name = "covisit"
    options = CovisitOptions
    hooks = Hooks(_rank)
    pairs: Cells
    sums: Sums

    def __init__(self, counts: Counts, options: CovisitOptions) -> None:
        super().__init__(counts, options)
        relation = Relation.COVISIT if options.scope == "session" else Relation.COREAD
        self.pairs = counts.table(Lane(relation, options.window)).cells
        self.sums = Sums(len(counts.articles.rows))

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        sources = visit.trail[visit.start : visit.size][-HISTORY:].tolist()
        count, source = max((look_up(self.pairs, source, article, 0), source) for source in sources)
        return read_both(count, title(source), self.window_ms)
