"""The counts that `blend` reads. Short windows follow the news; long ones carry a small site or a slow catalogue."""

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.kernels.jit import inline
from nextread.kernels.structs import Struct
from nextread.store.cells import Cells
from nextread.store.counts import Counts
from nextread.store.windows import Lane, Relation

_YEAR_MS = 365 * DAY_MS  # but as much more or less as a lane needs for its `enough`: a busy site's news is soon stale
_VIEW_WINDOWS_MS = (DAY_MS, 6 * HOUR_MS, HOUR_MS, 15 * MINUTE_MS, 3 * MINUTE_MS)
POPULAR = (
    Lane(Relation.VIEWS, _YEAR_MS, enough=1_000_000),
    *(Lane(Relation.VIEWS, window_ms) for window_ms in _VIEW_WINDOWS_MS),
    Lane(Relation.FOLLOWS, _YEAR_MS, enough=700_000),
    *(Lane(Relation.FOLLOWS, window_ms) for window_ms in _VIEW_WINDOWS_MS),
)
PAIRS = (
    Lane(Relation.NEARBY, _YEAR_MS, enough=5_000_000),
    Lane(Relation.NEARBY, 2 * DAY_MS),
    Lane(Relation.INTRA, 4 * HOUR_MS),
    Lane(Relation.INTRA, _YEAR_MS, enough=700_000),
    Lane(Relation.NEARBY, 4 * HOUR_MS),
    Lane(Relation.NEARBY, 30 * MINUTE_MS),
    Lane(Relation.INTRA, 2 * DAY_MS),
    Lane(Relation.INTRA, 30 * MINUTE_MS),
)
LONG, DAYS, RECENT_INTRA, LONG_INTRA = range(4)  # the lanes that are ranked; of `POPULAR`, the first two
FOLLOWS_LANE = POPULAR.index(Lane(Relation.FOLLOWS, 6 * HOUR_MS))  # what a region's counts are compared with
_QUIET_VIEWS = 20_000  # a day
_THIN_TRANSITIONS = 60


class Tables(Struct):
    """The tables of counts that retrieval and the features read."""

    trending: Cells  # in a table of its own, whose row is small enough to sort often
    popular: Cells  # site -> article, in the lanes `POPULAR`
    pairs: Cells  # article -> article, in the lanes `PAIRS`
    context: Cells  # region or category -> next article
    paths: Cells  # article with its referrer or predecessor -> next article

    def __init__(self, counts: Counts) -> None:
        self.trending = counts.table(Lane(Relation.VIEWS, HOUR_MS), depth=127).cells
        self.popular = counts.table(*POPULAR, ranked=2, depth=127).cells
        self.pairs = counts.table(*PAIRS, ranked=4, depth=31).cells
        self.context = counts.table(Lane(Relation.CONTEXT, POPULAR[FOLLOWS_LANE].window_ms), depth=63).cells
        self.paths = counts.table(Lane(Relation.PATH, PAIRS[RECENT_INTRA].window_ms), ranked=0).cells


@inline
def is_quiet(tables: Tables, site: int) -> bool:
    """Whether the site has so few views that each is worth more work."""
    return bool(tables.popular.totals[site, DAYS] < _QUIET_VIEWS)


@inline
def is_thin(tables: Tables, article: int) -> bool:
    """Whether too few readers have lately gone on from the article for its counts to say much."""
    return bool(tables.pairs.totals[article, RECENT_INTRA] < _THIN_TRANSITIONS)
