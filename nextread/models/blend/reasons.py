"""Why an article is listed: the group of features without which its score would fall the most."""

from collections.abc import Callable

import numpy as np

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.kernels.jit import kernel
from nextread.kernels.simd import WIDTH
from nextread.kernels.structs import Floats, Ints
from nextread.models.blend import features as columns
from nextread.models.blend.features import ROW, Features
from nextread.models.blend.net import Net, forward
from nextread.models.blend.tables import DAYS, LONG, PAIRS, POPULAR, Tables
from nextread.models.model import lately, look_up, read_both, readers, went_on
from nextread.store.cells import Cells
from nextread.store.top_k import leading_pairs
from nextread.store.visit import Visit
from nextread.store.windows import Lane, Relation

_CURRENT, _EARLIER, _POPULAR = "current", "earlier", "popular"
_GROUPS = {
    _CURRENT: [*range(columns.CURRENT, columns.EARLIER), columns.REFERRER_LIFT, columns.PATH_LIFT],
    _EARLIER: [*range(columns.EARLIER, columns.FACTS)],
    "popular in this region": [columns.REGION_LIFT],
    "in the same category": [columns.SAME_CATEGORY],
    "in a category that this reader reads": [columns.CATEGORY_IN_HISTORY, columns.CATEGORY_IN_SESSION],
    "new since this reader's last visit": [columns.NEW_SINCE_VISIT],
    "read on an earlier visit": [columns.READ_BEFORE],
    "chosen by readers like this one": [columns.TASTE],
}
# The whole row, the row without each group, and the three that `forward` may read beyond them.
_MASKS = np.array([[column in group for column in range(ROW)] for group in ([], *_GROUPS.values(), [], [], [])])
_DECISIVE = 0.4  # a group must make the article half as likely again; otherwise its popularity put it there
_MOST_READ = 20


def strongest_group(net: Net, weights: Floats, features: Features, tags: Ints, place: int) -> str:
    row = features.rows[place * ROW : place * ROW + ROW]
    without = np.where(_MASKS & (row > 0), np.float32(0), row)  # only evidence for it can be a reason
    parts = features.priors.reshape(-1, 3, WIDTH)[place].sum(axis=1)
    whole = parts.sum() + columns.LEAST_PRIOR
    without[1:3, columns.PRIOR] += np.log2(1 - parts[1:] / whole) / 4  # the first two groups are in the mixture too
    _forward(net, weights, without.reshape(-1), features.setting, tags, 1 + len(_GROUPS))
    falls = net.scores[0] - net.scores[1 : 1 + len(_GROUPS)]
    return list(_GROUPS)[falls.argmax()] if falls.max() > _DECISIVE else _POPULAR


def put_in_words(group: str, tables: Tables, visit: Visit, article: int, title: Callable[[int], str]) -> str:
    if group in (_CURRENT, _EARLIER):
        trail = visit.trail[: visit.size - (visit.article > 0)][-columns.MOST_EARLIER :].tolist()
        source = (
            visit.article
            if group == _CURRENT
            else max(trail, key=lambda each: max(look_up(tables.pairs, each, article, lane) for lane in (LONG, DAYS)))
        )
        for relation, words in ((Relation.INTRA, went_on), (Relation.NEARBY, read_both)):
            if found := _telling_count(tables.pairs, PAIRS, relation, source, article):
                return words(found[0], title(source), found[1])
    elif group != _POPULAR:
        return group
    if not (found := _telling_count(tables.popular, POPULAR, Relation.VIEWS, visit.site, article)):
        published_ms = visit.articles.rows["published_ms"][article]
        age_ms = visit.editorial_ms - published_ms
        age = f"{age_ms // HOUR_MS} hours" if age_ms >= 2 * HOUR_MS else f"{age_ms // MINUTE_MS} minutes"
        return f"new: published {age} ago" if published_ms else "read on an earlier visit"
    most_read = article in leading_pairs(tables.trending, visit.site, 0)[:_MOST_READ, 0]
    return "most read now" if most_read else f"{readers(found[0])} read this {lately(found[1])}"


def _telling_count(
    cells: Cells, lanes: tuple[Lane, ...], relation: Relation, row: int, article: int
) -> tuple[int, int] | None:
    """Return the count and the length of the shortest window that holds ten, or else as much as any does."""
    windows = sorted((lane.window_ms, at) for at, lane in enumerate(lanes) if lane.relation == relation)
    counts = [(look_up(cells, row, article, at), window_ms) for window_ms, at in windows]
    enough = min(max(count for count, _ in counts), 10)
    return next(found for found in counts if found[0] >= enough) if enough else None


@kernel
def _forward(net: Net, weights: Floats, rows: Floats, setting: Floats, tags: Ints, count: int) -> None:
    forward(net, weights, rows, setting, tags, count)
