"""Labelled examples go from worker to worker, so that each one's embeddings learn from all readers.

A worker that learns from its own share alone is slow to place a new story. Adding up the workers' changes to a busy
story's embedding would overshoot, and averaging them would leave a rare one's as slow as before. An example teaches
the same anywhere. The net's inputs are some thirty times as large, so they stay behind.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.kernels.jit import inline, kernel
from nextread.kernels.structs import Floats, Record, Records
from nextread.models.blend.candidates import MOST_CANDIDATES
from nextread.models.blend.embeddings import CONTEXT_VALUES, MOST_SOURCES, Embeddings, adjust, embed_reader, match
from nextread.models.blend.net import softmax
from nextread.models.blend.pending import EXAMPLE
from nextread.models.model import SharedExamples

_CODE = np.dtype("<u2")  # a value of the context, or CONTEXT_VALUES plus a place among the articles
_NUMBER = np.dtype("<f2")
_MOST_EXAMPLES = (2**16 - CONTEXT_VALUES) // (MOST_CANDIDATES + MOST_SOURCES)


class _Packed(msgspec.Struct):
    """The first three hold a byte for each example, and the others its entries, one example after the other."""

    chosen: bytes
    counts: bytes
    source_counts: bytes
    candidates: bytes
    logits: bytes
    sources: bytes
    weights: bytes


@inline
def teach_embeddings(embeddings: Embeddings, example: Record, errors: Floats) -> None:
    """Learn from a labelled example. The match is taken afresh: steps from the stale one would overshoot."""
    sources = example.sources[: example.source_count]
    candidates = example.candidates[: example.count]
    reader = embed_reader(embeddings, sources, example.weights)
    match(embeddings.targets, reader, candidates, errors)
    for at in range(example.count):
        errors[at] += example.logits[at]
    softmax(errors, example.count)
    errors[example.chosen] -= 1
    adjust(embeddings, sources, example.weights, candidates, errors, reader)


def pack(examples: Records, embeddings: Embeddings) -> SharedExamples | None:
    if not len(examples):
        return None
    examples = examples[-_MOST_EXAMPLES:]
    has_candidate = _first(examples["count"], MOST_CANDIDATES)
    has_source = _first(examples["source_count"], MOST_SOURCES)
    rows = np.concatenate((examples["candidates"][has_candidate], examples["sources"][has_source]))
    first_context_row = len(embeddings.articles.rows)
    is_article = rows < first_context_row
    articles, places = np.unique(rows[is_article], return_inverse=True)
    codes = ((rows - first_context_row) % CONTEXT_VALUES).astype(_CODE)
    codes[is_article] = CONTEXT_VALUES + places
    candidates, sources = np.split(codes, [examples["count"].sum()])
    packed = _Packed(
        chosen=examples["chosen"].astype(np.uint8).tobytes(),
        counts=examples["count"].astype(np.uint8).tobytes(),
        source_counts=examples["source_count"].astype(np.uint8).tobytes(),
        candidates=candidates.tobytes(),
        logits=examples["logits"][has_candidate].astype(_NUMBER).tobytes(),
        sources=sources.tobytes(),
        weights=examples["weights"][has_source].astype(_NUMBER).tobytes(),
    )
    return SharedExamples(articles, msgspec.msgpack.encode(packed))


def learn(shared: SharedExamples, embeddings: Embeddings, errors: Floats) -> None:
    packed = msgspec.msgpack.decode(shared.packed, type=_Packed)
    examples = np.zeros(len(packed.chosen), EXAMPLE)
    examples["chosen"] = np.frombuffer(packed.chosen, np.uint8)
    examples["count"] = np.frombuffer(packed.counts, np.uint8)
    examples["source_count"] = np.frombuffer(packed.source_counts, np.uint8)
    if examples["count"].max() > MOST_CANDIDATES or examples["source_count"].max() > MOST_SOURCES:
        return  # of a version with longer ones
    has_candidate = _first(examples["count"], MOST_CANDIDATES)
    has_source = _first(examples["source_count"], MOST_SOURCES)
    rows = np.concatenate((len(embeddings.articles.rows) + np.arange(CONTEXT_VALUES), shared.articles))
    examples["candidates"][has_candidate] = rows[np.frombuffer(packed.candidates, _CODE)]
    examples["logits"][has_candidate] = np.frombuffer(packed.logits, _NUMBER)
    examples["sources"][has_source] = rows[np.frombuffer(packed.sources, _CODE)]
    examples["weights"][has_source] = np.frombuffer(packed.weights, _NUMBER)
    _learn_all(embeddings, examples, errors)


def _first(counts: NDArray[np.int32], width: int) -> NDArray[np.bool_]:
    """Mark the first so many places of each row."""
    return np.arange(width) < counts[:, None]


@inline
def _drop_unknown(example: Record) -> None:
    kept = 0
    for at in range(example.count):
        if at == example.chosen:
            example.chosen = kept
        example.candidates[kept] = example.candidates[at]
        example.logits[kept] = example.logits[at]
        kept += example.candidates[at] > 0
    example.count = kept
    kept = 0
    for at in range(example.source_count):
        example.sources[kept] = example.sources[at]
        example.weights[kept] = example.weights[at]
        kept += example.sources[at] > 0
    example.source_count = kept


@kernel
def _learn_all(embeddings: Embeddings, examples: Records, errors: Floats) -> None:
    """The rows of the context are given as those of site 0."""
    articles = embeddings.articles.rows
    for place in range(len(examples)):
        example = examples[place]
        site = articles[example.candidates[example.chosen]].site
        if site > 0:
            _drop_unknown(example)
            for at in range(example.source_count):
                source = example.sources[at]
                example.sources[at] = source + site * CONTEXT_VALUES * (source >= len(articles))
            teach_embeddings(embeddings, example, errors)
