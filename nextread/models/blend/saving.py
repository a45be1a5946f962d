"""A site's weights as one record: the net, and the tastes of its most recently viewed articles."""

import io

import numpy as np

from nextread.kernels.structs import Floats2, Longs
from nextread.models.blend.embeddings import CONTEXT_VALUES, Tastes
from nextread.models.blend.net import GRADIENT
from nextread.store.cells import TARGET, Cells

_ARTICLES, _VALUES = 1000, 256  # the most that are saved; with the net they stay under 400 kB


def _articles_of(popular: Cells, site: int) -> Longs:
    """Return the site's articles that have been viewed in the longest window."""
    start, places, _ = popular.rows[site].item()
    cells = popular.arena.ints[start + 1 : start + 2 * places : 2]
    return np.asarray(popular.counts[cells[cells > 0], TARGET], np.int64)


def _values_of(tastes: Tastes, site: int) -> Longs:
    return len(tastes.articles.rows) + site * CONTEXT_VALUES + np.arange(CONTEXT_VALUES)


def clear_tastes(tastes: Tastes, rows: Longs) -> None:
    rows = rows[tastes.evidence[rows].any(axis=1)]  # writing zeros elsewhere would only take up memory
    tastes.sources[rows] = tastes.targets[rows] = tastes.averages[rows] = tastes.evidence[rows] = 0


def pack(sets: Floats2, cases: int, tastes: Tastes, popular: Cells, site: int) -> bytes:
    articles, values = _articles_of(popular, site), _values_of(tastes, site)
    articles = articles[np.argsort(-tastes.articles.rows["last_ms"][articles])[:_ARTICLES]]
    codes = np.argsort(-tastes.evidence[values, 0])[: min(np.count_nonzero(tastes.evidence[values, 0]), _VALUES)]
    rows = np.concatenate((articles, values[codes]))
    np.savez(
        file := io.BytesIO(),
        sets=sets[:GRADIENT],
        cases=cases,
        keys=tastes.articles.rows["key"][articles],
        codes=codes,
        sources=tastes.sources[rows],
        evidence=tastes.evidence[rows],
        averages=tastes.averages[articles],
    )
    return file.getvalue()


def unpack(packed: bytes | None, sets: Floats2, tastes: Tastes, popular: Cells, site: int) -> int:
    """Take in saved weights, or start afresh, and return the cases that they were learned from."""
    sets[:] = 0
    clear_tastes(tastes, _values_of(tastes, site))
    if packed is None:
        return 0
    saved, articles = dict(np.load(io.BytesIO(packed))), _articles_of(popular, site)
    if saved["sets"].shape != sets[:GRADIENT].shape:  # of a net with other inputs
        return 0
    sets[:GRADIENT] = saved["sets"]
    _, ours, theirs = np.intersect1d(tastes.articles.rows["key"][articles], saved["keys"], return_indices=True)
    tastes.targets[articles[ours]] = tastes.averages[articles[ours]] = saved["averages"][theirs]
    rows = np.concatenate((articles[ours], _values_of(tastes, site)[saved["codes"]]))
    theirs = np.concatenate((theirs, len(saved["keys"]) + np.arange(len(saved["codes"]))))
    tastes.sources[rows], tastes.evidence[rows] = saved["sources"][theirs], saved["evidence"][theirs]
    return int(saved["cases"])
