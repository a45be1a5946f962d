"""How widely a model's lists spread over the articles."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.offline.scores import Coverage

_BLOCK = 5_000  # views in a row, among which "the top ten" are found
_PLACES = 5


class Variety:
    """How widely one model's lists spread over the articles."""

    def __init__(self) -> None:
        self._coverage = Coverage(1)
        self._waiting = np.zeros((0, 2 + _PLACES), np.int32)  # site, article viewed, the head of its list
        self._places = np.zeros(2, np.int64)  # those of the top ten, and all

    def add(self, sites: NDArray[Any], viewed: NDArray[Any], lists: NDArray[Any], names: Sequence[Hashable]) -> None:
        """Take views in order, each with its list. Sites and articles count from 1, and 0 is an empty place."""
        self._coverage.add(sites, viewed, lists[None], names)
        heads = np.pad(lists[:, :_PLACES], ((0, 0), (0, max(_PLACES - lists.shape[1], 0))))
        self._waiting = np.concatenate([self._waiting, np.column_stack([sites, viewed, heads])])
        while len(self._waiting) >= _BLOCK:
            self._places += _top_ten_places(self._waiting[:_BLOCK])
            self._waiting = self._waiting[_BLOCK:]

    def figures(self) -> dict[str, float]:
        """`top_ten` is the share of the first five places that went to the site's ten most viewed of the moment."""
        top_ten, places = (self._places + _top_ten_places(self._waiting)).tolist()
        return {"coverage": self._coverage.of(0), "top_ten": top_ten / max(places, 1)}


def _top_ten_places(block: NDArray[np.int32]) -> tuple[int, int]:
    articles, first_rows, views = np.unique(block[:, 1], return_index=True, return_counts=True)
    order = np.lexsort((first_rows, -views, block[first_rows, 0]))
    sites = block[first_rows[order], 0]
    top_ten = articles[order][np.arange(len(order)) - np.searchsorted(sites, sites) < 10]
    return int(np.isin(block[:, 2:], top_ten).sum()), int(np.count_nonzero(block[:, 2:]))
