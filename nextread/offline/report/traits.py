"""What sets views apart: their place in a session, their reader, and their article's age, category and site."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.engine.batch_result import BatchResult
from nextread.engine.catalogue import Catalogue
from nextread.engine.metrics.accuracy import Tally
from nextread.engine.outcomes import are_listed
from nextread.offline.report.periods import Scores, grouped

TRAIT = np.dtype(
    [("article", "i4"), ("category", "i4"), ("site", "i2"), ("depth", "u1"), ("age", "u1"), ("returning", "?")]
)
_DEPTHS = {1: "2nd view", 2: "3rd", 3: "4th", 4: "5th", 5: "6th to 10th", 10: "later"}
_AGES_MS = {
    0: "under 1 h",
    HOUR_MS: "1 to 3 h",
    3 * HOUR_MS: "3 to 6 h",
    6 * HOUR_MS: "6 to 12 h",
    12 * HOUR_MS: "12 to 24 h",
    DAY_MS: "1 to 3 days",
    3 * DAY_MS: "3 to 14 days",
    14 * DAY_MS: "older",
}
_LIFE_STEPS_MS = MINUTE_MS * 2 ** (np.arange(180) / 8)  # up to ten years, each step 9% above the last
_LARGEST_GROUPS = 10
_NO_CATEGORY = "(no category)"


class Traits:
    """Describes batches, with numbers that hold for the whole log, and counts views by category and age."""

    def __init__(self) -> None:
        self._articles: dict[tuple[str, str], int] = defaultdict(count(1).__next__)
        self._categories: dict[str, int] = defaultdict(count().__next__)
        self._sites: dict[str, int] = defaultdict(count().__next__)
        self._ages: dict[int, NDArray[np.int64]] = defaultdict(lambda: np.zeros(len(_LIFE_STEPS_MS), np.int64))

    def observe(self, result: BatchResult, catalogue: Catalogue) -> NDArray[np.void]:
        outcomes = result.outcomes
        traits = np.zeros(len(result), TRAIT)
        numbers, first_rows, places = np.unique(outcomes["article"], return_index=True, return_inverse=True)
        sites = result.views.take(first_rows).column("site")
        codes = []
        for site, number in zip(sites, numbers.tolist(), strict=True):
            name = result.names[number]
            category = catalogue.entry(site, name).category or _NO_CATEGORY
            codes.append((self._articles[site, name], self._categories[category], self._sites[site]))
        traits["article"], traits["category"], traits["site"] = np.array(codes, np.int32).reshape(-1, 3)[places].T
        traits["depth"] = np.searchsorted(list(_DEPTHS)[1:], outcomes["depth"], "right")
        traits["age"] = np.searchsorted(list(_AGES_MS)[1:], outcomes["age_ms"], "right")
        traits["returning"] = outcomes["returning"]

        viewed = are_listed(outcomes["verdict"])
        steps = np.searchsorted(_LIFE_STEPS_MS[:-1], outcomes["age_ms"][viewed])
        for code, rows in grouped(traits["category"][viewed]).items():
            self._ages[code] += np.bincount(steps[rows], minlength=len(_LIFE_STEPS_MS))
        return traits

    def breakdowns(self, cases: NDArray[np.void], models: Mapping[str, Scores]) -> dict[str, list[dict[str, Any]]]:
        """Each model's hit rate in each group of cases. A trait that all cases share is left out."""
        breakdowns = {}
        for title, field, labels in (
            ("position", "depth", list(_DEPTHS.values())),
            ("reader", "returning", ["new", "returning"]),
            ("age", "age", list(_AGES_MS.values())),
            ("category", "category", list(self._categories)),
            ("site", "site", list(self._sites)),
        ):
            groups = [(labels[code], rows) for code, rows in grouped(cases[field].astype(np.int32)).items()]
            if field in ("category", "site"):
                groups.sort(key=lambda group: -len(group[1]))
            if len(groups) > _LARGEST_GROUPS + 1:
                rest = groups[_LARGEST_GROUPS:]
                groups[_LARGEST_GROUPS:] = [(f"({len(rest)} others)", np.concatenate([rows for _, rows in rest]))]
            if len(groups) > 1:
                breakdowns[title] = [
                    {
                        "group": label,
                        "cases": len(rows),
                        "hr@5": {name: _hit_rate(scores.tally(rows)) for name, scores in models.items()},
                    }
                    for label, rows in groups
                ]
        return breakdowns

    def lives(self) -> list[dict[str, Any]]:
        """For the most viewed categories, the ages by which articles had had half and nine tenths of their views."""
        lives = []
        labels = list(self._categories)
        for category, views in sorted(self._ages.items(), key=lambda item: -item[1].sum())[: 2 * _LARGEST_GROUPS]:
            half, most = _LIFE_STEPS_MS[np.searchsorted(views.cumsum(), np.array([0.5, 0.9]) * views.sum())]
            lives.append(
                {"category": labels[category], "views": int(views.sum()), "half_ms": int(half), "most_ms": int(most)}
            )
        return lives


def _hit_rate(tally: Tally) -> float | None:
    return tally.hit_rate(5) if tally.cases else None
