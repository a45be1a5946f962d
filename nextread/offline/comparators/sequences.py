"""One site's views in time order, each linked to the view before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]


def predecessors(groups: NDArray[np.integer]) -> Indexes:
    """For each row, the last earlier row of its group, or -1."""
    order = np.argsort(groups, kind="stable")
    follows = groups[order[1:]] == groups[order[:-1]]
    links = np.full(len(groups), -1)
    links[order[1:][follows]] = order[:-1][follows]
    return links


def _in_order_of_appearance(values: NDArray[np.integer]) -> Indexes:
    """Number from 1, so that no number depends on a later row."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse] + 1


@dataclass(frozen=True)
class Sequences:
    """One site's views in time order, as the arrays that comparators train on."""

    ts: Indexes
    article: Indexes  # from 1; 0 pads a sequence
    reader: Indexes
    in_session: Indexes  # the row before in the same session, or -1
    of_reader: Indexes  # the reader's row before, or -1

    @classmethod
    def of(
        cls, ts: Indexes, article: NDArray[np.integer], reader: NDArray[np.integer], session: NDArray[np.integer]
    ) -> Self:
        articles = _in_order_of_appearance(article)
        readers = _in_order_of_appearance(reader)
        return cls(ts, articles, readers, predecessors(session), predecessors(reader))

    def trail(self, rows: Indexes, links: Indexes, length: int) -> Indexes:
        """[rows, length] the articles up to each row's own, oldest first, padded on the left. Row -1 has none."""
        trail = np.zeros((len(rows), length), np.int64)
        for place in reversed(range(length)):
            trail[:, place] = self.article[rows] * (rows >= 0)
            rows = np.where(rows >= 0, links[rows], -1)
        return trail
