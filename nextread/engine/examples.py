"""The models' labelled examples as they pass between workers: with their articles by name, and of a bounded size."""

from collections.abc import Iterator

import cramjam
import msgspec
import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.state import State
from nextread.models.model import SharedExamples

MOST_EXAMPLES = 300  # of one model at a time, over all sites
MAX_CHUNK_BYTES = 400_000


class _Named(msgspec.Struct):
    model: str
    articles: list[tuple[str, list[str]]]  # runs of one site's, in the order in which `packed` counts them
    packed: bytes


def new_examples(state: State, index: ArticleIndex) -> Iterator[bytes]:
    """Yield a chunk for each model that has learned something. One that long ids have made too large is left out."""
    for model in state.models:
        if examples := model.new_examples(MOST_EXAMPLES):
            sites = state.articles.rows["site"][examples.articles]
            starts = [0, *(np.diff(sites).nonzero()[0] + 1).tolist()]
            ids = list(map(index.names.__getitem__, examples.articles.tolist()))
            ends = [*starts[1:], len(ids)]
            runs = [(state.sites.names[sites[start]], ids[start:end]) for start, end in zip(starts, ends, strict=True)]
            chunk = bytes(cramjam.lz4.compress_block(msgspec.msgpack.encode(_Named(model.name, runs, examples.packed))))
            if len(chunk) <= MAX_CHUNK_BYTES:
                yield chunk


def learn_examples(state: State, index: ArticleIndex, chunk: bytes) -> None:
    named = msgspec.msgpack.decode(memoryview(cramjam.lz4.decompress_block(chunk)), type=_Named)
    for model in state.models:
        if model.name == named.model:
            numbers = []
            for site, ids in named.articles:
                numbers += index.numbers_of(state.sites.numbers.get(site, 0), ids)
            model.learn_examples(SharedExamples(np.array(numbers, np.int32), named.packed))
