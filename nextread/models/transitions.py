"""Where readers went next: intra(i, j) = times j came right after i in a session / times anything did."""

from collections.abc import Callable

from nextread.durations import HOUR_MS, Duration
from nextread.models.model import Hooks, Model, Options, look_up, went_on
from nextread.store.cells import Cells
from nextread.store.counts import Counts
from nextread.store.lists import offer, out_of_reach, prefetch_article
from nextread.store.top_k import top_k
from nextread.store.visit import Visit
from nextread.store.windows import Lane, Relation


class TransitionsOptions(Options, frozen=True):
    """`window` is how long a transition counts."""

    window: Duration = Duration(HOUR_MS)


def _rank(model: "Transitions", visit: Visit) -> None:
    successors = top_k(model.intra, visit.article, 0)
    total = model.intra.totals[visit.article, 0]
    for entry in successors[: 2 * visit.top]:
        prefetch_article(visit, model.popular, entry.article)
    for entry in successors:
        share = entry.count / total
        if out_of_reach(visit, share):
            break
        offer(visit, model.popular, entry.article, share)


class Transitions(Model):
    """Scores an article by its share of the transitions from the page being read."""

    name = "transitions"
    options = TransitionsOptions
    hooks = Hooks(_rank)
    intra: Cells

    def __init__(self, counts: Counts, options: TransitionsOptions) -> None:
        super().__init__(counts, options)
        self.intra = counts.table(Lane(Relation.INTRA, options.window)).cells

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        return went_on(look_up(self.intra, visit.article, article, 0), title(visit.article), self.window_ms)
