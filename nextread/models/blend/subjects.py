"""The features that compare a candidate's text with those of the page, the session and the reader's history."""

import numpy as np

from nextread.kernels.jit import inline, inner
from nextread.kernels.simd import WIDTH, load, prefetch, rough_log2, splat, store
from nextread.kernels.structs import Floats, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates
from nextread.models.blend.feature_table import CANDIDATE_COLUMNS, LOG_SCALE, ROW
from nextread.models.blend.tables import DAYS, LONG, Tables, is_quiet, is_thin
from nextread.store.articles import FRESH_MS
from nextread.store.cells import direct_cell
from nextread.store.similarity import QUERIES, Similarity, add_to_query, clear_queries, cosines
from nextread.store.visit import Visit, earlier_end

_TRAIL = 3  # the latest articles of the session and the history that are compared
_QUIET_TRAIL = 10
_PAGE, _SESSION, _HISTORY = range(QUERIES)
_OF_PAGE = CANDIDATE_COLUMNS.index("subject of page")
_OF_SESSION = CANDIDATE_COLUMNS.index("subject of session")
_OF_HISTORY = CANDIDATE_COLUMNS.index("subject of history")
_OF_UNREAD_PAGE = CANDIDATE_COLUMNS.index("subject of unread page")
_UNREAD_ON_SUBJECT = CANDIDATE_COLUMNS.index("unread on subject of page")


class Subjects(Struct):
    """Scratch for the features of the texts."""

    similarity: Similarity
    values: Floats  # [candidate, query]

    def __init__(self, similarity: Similarity) -> None:
        self.similarity = similarity
        self.values = np.zeros(QUERIES * MOST_CANDIDATES + WIDTH, np.float32)


@inline
def _unread(tables: Tables, article: int) -> float:
    """1 for an article with no view, and soon near 0: its counts then say more than its text."""
    counts = tables.popular.counts[direct_cell(tables.popular, article)]
    views = float(max(counts[LONG], counts[DAYS]))
    return 1 / (1 + views * views)


@inline
def _ask(similarity: Similarity, visit: Visit, first: int) -> None:
    """Make the queries, of the trail from `first` on."""
    end = earlier_end(visit)
    start = min(max(visit.start, first), end)
    add_to_query(similarity, _PAGE, visit.article, 1.0)
    for article in visit.trail[start:end]:
        add_to_query(similarity, _SESSION, article, 1 / np.sqrt(end - start))
    for article in visit.trail[first:start]:
        add_to_query(similarity, _HISTORY, article, 1 / np.sqrt(start - first))


@inner
def write_subjects(subjects: Subjects, rows: Floats, candidates: Candidates, tables: Tables, visit: Visit) -> None:
    """A cosine of 0.1 gives a feature of 0.4, one of 0.3 gives 0.9, and one of 1 gives 1.7.

    Under a much-read page the counts say enough of what the pre-ranker chose, so only the others are compared.
    """
    similarity = subjects.similarity
    values = subjects.values
    skipped = 0 if is_thin(tables, visit.article) else candidates.pre_ranked
    articles = candidates.articles[skipped : candidates.count]
    for article in articles:
        prefetch(similarity.index.terms, article, 128)
        prefetch(similarity.index.documents, article, 1)
    first = max(earlier_end(visit) - (_QUIET_TRAIL if is_quiet(tables, visit.site) else _TRAIL), 0)
    _ask(similarity, visit, first)
    for at, article in enumerate(articles):
        values[QUERIES * at], values[QUERIES * at + 1], values[QUERIES * at + 2] = cosines(similarity, article)
    clear_queries(similarity, visit.trail[first : visit.size])
    store(values, QUERIES * len(articles), splat(0))
    for at in range(0, QUERIES * len(articles), WIDTH):
        tenths = load(values, at) * 10
        store(values, at, rough_log2(tenths * (tenths + 1) + 1) * LOG_SCALE)
    page_unread = _unread(tables, visit.article)
    for at, article in enumerate(articles):
        row = rows[(skipped + at) * ROW :]
        page = values[QUERIES * at + _PAGE]
        row[_OF_PAGE] = page
        row[_OF_SESSION] = values[QUERIES * at + _SESSION]
        row[_OF_HISTORY] = values[QUERIES * at + _HISTORY]
        row[_OF_UNREAD_PAGE] = page * page_unread
        if visit.articles.rows[np.uint32(article)].published_ms > visit.editorial_ms - FRESH_MS:
            row[_UNREAD_ON_SUBJECT] = page * _unread(tables, article)
