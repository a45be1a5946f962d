"""Which articles are being viewed and listed, for a crawler that looks now and then."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.engine.state import State
from nextread.events.views import Views
from nextread.kernels.jit import reserve
from nextread.kernels.structs import Records

READERS_TOLD = 8  # of one article, at one look
_MAX_UNSEEN = 200_000  # views between two looks; only a backlog has more


class Used(NamedTuple):
    """An article that was viewed, with some of its readers, or listed."""

    site: str
    article: str
    readers: list[int]


class Demand:
    """Noting a batch takes no Python for each view, and a look takes some for each distinct article."""

    def __init__(self, state: State, names: list[str]) -> None:
        self._state = state
        self._names = names  # of the articles, by number
        self._articles: list[NDArray[np.int32]] = []
        self._readers: list[NDArray[np.uint64]] = []
        self._unseen = 0
        self._listed = reserve(len(state.articles.rows), np.bool_)

    def note(self, views: Views, outcomes: Records, items: NDArray[np.int32]) -> None:
        self._listed[items] = True
        if self._unseen < _MAX_UNSEEN:
            self._unseen += len(views)
            self._articles.append(outcomes["article"].copy())
            self._readers.append(views.rows["reader_key"].copy())

    def take_viewed(self) -> Iterator[Used]:
        """The articles that were viewed since the last call."""
        if not self._unseen:
            return iter(())
        articles = np.concatenate(self._articles)
        order = articles.argsort()
        readers = np.concatenate(self._readers)[order]
        self._articles.clear()
        self._readers.clear()
        self._unseen = 0
        numbers, starts, counts = np.unique(articles[order], return_index=True, return_counts=True)
        spans = zip(starts.tolist(), (starts + np.minimum(counts, READERS_TOLD)).tolist(), strict=True)
        return self._named(numbers, (readers[start:end].tolist() for start, end in spans))

    def take_listed(self) -> Iterator[Used]:
        """The articles that were listed since the last call."""
        numbers = np.flatnonzero(self._listed[: len(self._names)])
        self._listed[numbers] = False
        return self._named(numbers, ([] for _ in numbers))

    def _named(self, numbers: NDArray[np.integer], readers: Iterator[list[int]]) -> Iterator[Used]:
        sites = self._state.articles.rows["site"]
        for number, its_readers in zip(numbers.tolist(), readers, strict=True):
            if site := sites.item(number):  # it may have been forgotten since
                yield Used(self._state.sites.names[site], self._names[number], its_readers)
