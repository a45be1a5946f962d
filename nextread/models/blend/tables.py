"""The counts that `blend` reads. Short windows follow the news; long ones carry a small site or a slow catalogue."""

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.models.cells import Cells
from nextread.models.counts import Counts
from nextread.models.structs import Struct
from nextread.models.windows import Lane, Relation


def _lanes(relation: Relation, enough: int, *windows_ms: int) -> tuple[Lane, ...]:
    """The first lane spans up to a year, but no more than it needs: a busy site's news is soon stale."""
    return Lane(relation, 365 * DAY_MS, enough), *(Lane(relation, window_ms) for window_ms in windows_ms)


_VIEW_WINDOWS_MS = (DAY_MS, 6 * HOUR_MS, HOUR_MS, 15 * MINUTE_MS, 3 * MINUTE_MS)
_PAIR_WINDOWS_MS = (2 * DAY_MS, 4 * HOUR_MS, 30 * MINUTE_MS)
LONG, DAYS = 0, 1  # the lanes that are ranked
POPULAR = _lanes(Relation.VIEWS, 1_000_000, *_VIEW_WINDOWS_MS) + _lanes(Relation.FOLLOWS, 700_000, *_VIEW_WINDOWS_MS)
PAIRS = _lanes(Relation.NEARBY, 5_000_000, *_PAIR_WINDOWS_MS) + _lanes(Relation.INTRA, 700_000, *_PAIR_WINDOWS_MS)
# What the context and path counts are compared with.
FOLLOWS_LANE = POPULAR.index(Lane(Relation.FOLLOWS, 6 * HOUR_MS))
INTRA_LANE = PAIRS.index(Lane(Relation.INTRA, 4 * HOUR_MS))


class Tables(Struct):
    # Short windows are ranked in tables of their own, whose rows are small enough to sort often.
    trending: Cells
    successors: Cells
    lasting: Cells
    popular: Cells
    pairs: Cells
    context: Cells
    paths: Cells

    def __init__(self, counts: Counts) -> None:
        self.trending = counts.table(Lane(Relation.VIEWS, HOUR_MS), depth=127).cells
        self.successors = counts.table(PAIRS[INTRA_LANE], depth=31).cells
        self.lasting = counts.table(PAIRS[len(PAIRS) // 2], depth=31).cells
        self.popular = counts.table(*POPULAR, ranked=2, depth=127).cells
        self.pairs = counts.table(*PAIRS, ranked=2, depth=31).cells
        self.context = counts.table(Lane(Relation.CONTEXT, POPULAR[FOLLOWS_LANE].window_ms), depth=31).cells
        self.paths = counts.table(Lane(Relation.PATH, PAIRS[INTRA_LANE].window_ms), ranked=0).cells
