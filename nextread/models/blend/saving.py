"""A site's weights as one record: the net, and the embeddings of its most recently viewed articles."""

import io
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from nextread.kernels.structs import Floats2, Longs
from nextread.models.blend.embeddings import CONTEXT_VALUES, Embeddings
from nextread.models.blend.weights import (
    GRADIENT,
    LAYOUT,
    SQUARES,
    UNNAMED,
    WeightLayout,
    carry_over,
    start_new_features,
)
from nextread.store.cells import Cells, places_of

# The most embeddings that are saved. With the net they stay under 400 kB.
_ARTICLES = 1000
_VALUES = 256


def _articles_of(popular: Cells, site: int) -> Longs:
    """Return the site's articles that have been viewed in the longest window."""
    articles = places_of.py_func(popular, site)["article"]  # type: ignore[attr-defined]
    return np.asarray(articles[articles > 0], np.int64)


def _values_of(embeddings: Embeddings, site: int) -> Longs:
    return len(embeddings.articles.rows) + site * CONTEXT_VALUES + np.arange(CONTEXT_VALUES)


def clear_embeddings(embeddings: Embeddings, rows: Longs) -> None:
    rows = rows[embeddings.evidence[rows].any(axis=1)]  # writing zeros elsewhere would only take up memory
    for table in (embeddings.sources, embeddings.targets, embeddings.averages, embeddings.evidence):
        table[rows] = 0


def pack(sets: Floats2, cases: int, embeddings: Embeddings, popular: Cells, site: int) -> bytes:
    articles = _articles_of(popular, site)
    values = _values_of(embeddings, site)
    articles = articles[np.argsort(-embeddings.articles.rows["last_ms"][articles])[:_ARTICLES]]
    codes = np.argsort(-embeddings.evidence[values, 0])[
        : min(np.count_nonzero(embeddings.evidence[values, 0]), _VALUES)
    ]
    rows = np.concatenate((articles, values[codes]))
    np.savez(
        file := io.BytesIO(),
        sets=sets[:GRADIENT],
        layout=np.frombuffer(msgspec.json.encode(LAYOUT), np.uint8),
        cases=cases,
        keys=embeddings.articles.rows["key"][articles],
        codes=codes,
        sources=embeddings.sources[rows],
        evidence=embeddings.evidence[rows],
        averages=embeddings.averages[articles],
    )
    return file.getvalue()


def _layout_of(saved: Mapping[str, Any]) -> WeightLayout:
    return msgspec.json.decode(saved["layout"].tobytes(), type=WeightLayout) if "layout" in saved else UNNAMED


def has_other_pre_ranker(packed: bytes) -> bool:
    """Whether the weights are from a version whose pre-ranker read other inputs."""
    return _layout_of(np.load(io.BytesIO(packed))).pre_ranker != LAYOUT.pre_ranker


def unpack(packed: bytes | None, sets: Floats2, embeddings: Embeddings, popular: Cells, site: int) -> int:
    """Take in saved weights, or start afresh, and return the cases that they were learned from."""
    sets[:] = 0
    clear_embeddings(embeddings, _values_of(embeddings, site))
    if packed is None:
        return 0
    saved = dict(np.load(io.BytesIO(packed)))
    articles = _articles_of(popular, site)
    layout = _layout_of(saved)
    if saved["sets"].shape[-1] != layout.starts().end:  # unnamed, and of a net with other inputs
        return 0
    sets[:GRADIENT] = carry_over(saved["sets"], layout, LAYOUT)
    start_new_features(sets[:SQUARES], layout, has_learned=True)
    _, ours, theirs = np.intersect1d(embeddings.articles.rows["key"][articles], saved["keys"], return_indices=True)
    embeddings.targets[articles[ours]] = saved["averages"][theirs]
    embeddings.averages[articles[ours]] = saved["averages"][theirs]
    rows = np.concatenate((articles[ours], _values_of(embeddings, site)[saved["codes"]]))
    theirs = np.concatenate((theirs, len(saved["keys"]) + np.arange(len(saved["codes"]))))
    embeddings.sources[rows] = saved["sources"][theirs]
    embeddings.evidence[rows] = saved["evidence"][theirs]
    return int(saved["cases"])
