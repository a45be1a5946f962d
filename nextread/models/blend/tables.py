"""The counts that `blend` reads. Short windows follow the news; long ones carry a small site or a slow catalogue."""

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.models.cells import Cells
from nextread.models.counts import Counts
from nextread.models.structs import Struct
from nextread.models.windows import Lane, Relation

_MONTH_MS = 30 * DAY_MS
_VIEW_WINDOWS_MS = (DAY_MS, _MONTH_MS, HOUR_MS, 3 * MINUTE_MS, 15 * MINUTE_MS, 6 * HOUR_MS)
_PAIR_WINDOWS_MS = (2 * DAY_MS, _MONTH_MS, 30 * MINUTE_MS, 4 * HOUR_MS)

# The first two lanes of each are ranked.
POPULAR = tuple(Lane(relation, ms) for relation in (Relation.VIEWS, Relation.FOLLOWS) for ms in _VIEW_WINDOWS_MS)
PAIRS = tuple(Lane(relation, ms) for relation in (Relation.NEARBY, Relation.INTRA) for ms in _PAIR_WINDOWS_MS)
# What the context and path counts are compared with.
FOLLOWS_LANE = POPULAR.index(Lane(Relation.FOLLOWS, 6 * HOUR_MS))
INTRA_LANE = PAIRS.index(Lane(Relation.INTRA, 4 * HOUR_MS))


class Tables(Struct):
    # Short windows are ranked in tables of their own, whose rows are small enough to sort often.
    trending: Cells
    successors: Cells
    popular: Cells
    pairs: Cells
    context: Cells
    paths: Cells

    def __init__(self, counts: Counts) -> None:
        self.trending = counts.table(Lane(Relation.VIEWS, HOUR_MS)).cells
        self.successors = counts.table(PAIRS[INTRA_LANE]).cells
        self.popular = counts.table(*POPULAR, ranked=2).cells
        self.pairs = counts.table(*PAIRS, ranked=2).cells
        self.context = counts.table(Lane(Relation.CONTEXT, POPULAR[FOLLOWS_LANE].window_ms)).cells
        self.paths = counts.table(Lane(Relation.PATH, PAIRS[INTRA_LANE].window_ms), ranked=0).cells
