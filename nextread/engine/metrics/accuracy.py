"""Accuracy from the ranks of cases: the one definition of hits, precision, MRR and NDCG.

A case is a view that is scored against its session's last list. Its rank is the place of its article in that list,
from 1, or 0 for a miss. A view that is no case has the rank `NO_CASE`. A case is organic unless its view is a click on
one of our own lists, which is a hit almost by definition.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextread.config.settings import MAX_TOP
from nextread.engine.outcomes import NO_CASE

CUTOFFS = (5, 20)
_UNIT = 1 << 24  # fractions are summed in 1 / _UNIT, so that stored sums do not depend on how cases were split
_RANKS = np.arange(MAX_TOP + 1)
_FIGURE = re.compile(r"((?:organic_)?(?:hits|precision|hr|mrr|ndcg))@(\d+)")


class Sums(NamedTuple):
    """What the figures of some cases follow from. The changelog stores these as integers, in this order."""

    cases: float
    hits_5: float
    hits_20: float
    reciprocal_ranks: float  # 1 / rank up to rank 20, times `_UNIT`
    gains: float  # 1 / log2(rank + 1) up to rank 20, times `_UNIT`
    shown_5: float  # articles in the lists' first five places
    # The part of the first three that is not organic. Format 1 lacks it.
    caused_cases: float = 0
    caused_hits_5: float = 0
    caused_hits_20: float = 0

    def organic(self) -> dict[str, float]:
        cases = int(self.cases - self.caused_cases)
        hits_5 = int(self.hits_5 - self.caused_hits_5)
        hits_20 = int(self.hits_20 - self.caused_hits_20)
        return {
            "organic_cases": cases,
            "organic_hits@5": hits_5,
            "organic_hits@20": hits_20,
            "organic_hr@5": _share(hits_5, cases),
            "organic_hr@20": _share(hits_20, cases),
        }

    def figures(self) -> dict[str, float]:
        return {
            "cases": int(self.cases),
            "precision@5": _share(self.hits_5, self.shown_5),
            "hr@5": _share(self.hits_5, self.cases),
            "hr@20": _share(self.hits_20, self.cases),
            "mrr@20": _share(self.reciprocal_ranks / _UNIT, self.cases),
            "ndcg@20": _share(self.gains / _UNIT, self.cases),
        }


def cutoffs(top: int) -> list[int]:
    """`CUTOFFS` for lists of `top` articles. No list reaches a cutoff past its end, so that one is `top`."""
    return [min(cutoff, top) for cutoff in CUTOFFS]


def named_for(top: int, figures: Any) -> Any:
    """Name each figure, at any depth, for what it measures: with lists of 10, `hr@20` is `hr@10`."""
    if top >= max(CUTOFFS):
        return figures
    if isinstance(figures, list):
        return [named_for(top, each) for each in figures]
    if isinstance(figures, dict):
        return {_name_for(top, name): named_for(top, each) for name, each in figures.items()}
    return figures


def _name_for(top: int, name: str) -> str:
    figure = _FIGURE.fullmatch(name)
    return f"{figure[1]}@{min(int(figure[2]), top)}" if figure else name


def _share(part: float, whole: float) -> float:
    return part / max(whole, 1)


def _are_hits(ranks: NDArray[np.integer], n: int) -> NDArray[np.bool_]:
    return (ranks > 0) & (ranks <= n)


def cases_and_hits(ranks: NDArray[np.integer]) -> list[NDArray[np.bool_]]:
    """Which rows are cases, then which are hits at each of `CUTOFFS`."""
    return [ranks != NO_CASE, *(_are_hits(ranks, cutoff) for cutoff in CUTOFFS)]


# [sum, rank] what a case adds to each of the first five `Sums`.
_TERMS = np.stack(
    [
        *cases_and_hits(_RANKS),
        _are_hits(_RANKS, 20) * _UNIT / _RANKS.clip(1),
        _are_hits(_RANKS, 20) * _UNIT / np.log2(_RANKS.clip(1) + 1),
    ]
)
_WHOLE_TERMS = _TERMS.round()


def sums_by_group(
    groups: NDArray[np.intp], ranks: NDArray[np.int8], shown: NDArray[np.uint8], caused: NDArray[np.bool_]
) -> list[list[int]]:
    """The integer `Sums` of each group of cases. Groups are numbered from 0, and every row is a case."""
    terms = (*_WHOLE_TERMS[:, ranks], np.minimum(shown, 5), *(each & caused for each in cases_and_hits(ranks)))
    sums: list[list[int]] = np.array([np.bincount(groups, term) for term in terms], np.int64).T.tolist()
    return sums


class Tally:
    """One model's cases, counted by rank and by length of list. Tallies add up exactly."""

    def __init__(self) -> None:
        self.ranks = np.zeros(MAX_TOP + 1, np.int64)
        """Cases by the place of the article that was read; 0 is a miss."""
        self.lengths = np.zeros(MAX_TOP + 1, np.int64)
        """Cases by the length of their list."""

    def add(self, ranks: NDArray[np.int8], shown: NDArray[np.uint8]) -> None:
        """Take in one model's column of `BatchResult.ranks` and of `BatchResult.shown`."""
        cases = ranks != NO_CASE
        self.ranks += np.bincount(ranks[cases], minlength=MAX_TOP + 1)
        self.lengths += np.bincount(shown[cases], minlength=MAX_TOP + 1)

    def __sub__(self, other: "Tally") -> "Tally":
        rest = Tally()
        rest.ranks = self.ranks - other.ranks
        rest.lengths = self.lengths - other.lengths
        return rest

    @property
    def cases(self) -> int:
        return int(self.ranks.sum())

    def hits(self, n: int) -> int:
        return int(self.ranks @ _are_hits(_RANKS, n))

    def hit_rate(self, n: int) -> float:
        return _share(self.hits(n), self.cases)

    def precision(self, n: int) -> float:
        """Hits among the first `n`, over the articles recommended there."""
        return _share(self.hits(n), self._shown(n))

    def figures(self) -> dict[str, float]:
        return Sums(*[*(_TERMS @ self.ranks).tolist(), self._shown(5)]).figures()

    def _shown(self, n: int) -> int:
        return int(self.lengths @ np.minimum(np.arange(len(self.lengths)), n))
