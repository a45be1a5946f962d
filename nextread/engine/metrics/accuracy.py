"""Accuracy from the ranks of cases. Everything is an integer count, so tallies add up exactly."""

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import MAX_TOP

_PLACES = np.arange(1, 21)


class Tally:
    def __init__(self) -> None:
        self.ranks = np.zeros(MAX_TOP + 1, np.int64)
        """Cases by the place of the article that was read; 0 is a miss."""
        self.lengths = np.zeros(MAX_TOP + 1, np.int64)
        """Cases by the length of their list."""

    def add(self, ranks: NDArray[np.int8], shown: NDArray[np.uint8]) -> None:
        """Take in one model's column of `BatchResult.ranks` and of `BatchResult.shown`."""
        cases = ranks >= 0
        self.ranks += np.bincount(ranks[cases], minlength=MAX_TOP + 1)
        self.lengths += np.bincount(shown[cases], minlength=MAX_TOP + 1)

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally()
        total.ranks, total.lengths = self.ranks + other.ranks, self.lengths + other.lengths
        return total

    @property
    def cases(self) -> int:
        return int(self.ranks.sum())

    def hits(self, n: int) -> int:
        return int(self.ranks[1 : n + 1].sum())

    def hit_rate(self, n: int) -> float:
        return self.hits(n) / max(self.cases, 1)

    def precision(self, n: int) -> float:
        """Hits among the first `n`, over the articles recommended there."""
        return self.hits(n) / max(int(self.lengths @ np.minimum(np.arange(MAX_TOP + 1), n)), 1)

    def figures(self) -> dict[str, float]:
        shares = self.ranks[_PLACES] / max(self.cases, 1)
        return {
            "cases": self.cases,
            "precision@5": self.precision(5),
            "hr@5": self.hit_rate(5),
            "hr@20": self.hit_rate(20),
            "mrr@20": float((shares / _PLACES).sum()),
            "ndcg@20": float((shares / np.log2(_PLACES + 1)).sum()),
        }
