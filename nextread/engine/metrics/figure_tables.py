"""A period's figures as tables for people, and as flat records for the topic and for spreadsheets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from typing import Self

import msgspec

from nextread.engine.metrics.figures import WHOLE_BLOCK, Counts, Period, counts_of

ARTICLES_LISTED = 20
# A rate of fewer clicks than this is off by over 40% one time in twenty, so it is marked as thin.
STEADY_CLICKS = 20
FEWEST_SHOWN = 100  # below this, people are shown no rate at all


class Row(msgspec.Struct):
    """The figures of one placement, variant, position or article. `thin` marks a rate that rests on too little."""

    name: str
    shown: int
    clicks: int
    clicks_on_shown: int
    click_through: float | None
    thin: bool
    goals: int

    @classmethod
    def of(cls, name: str, counts: Counts) -> Self:
        thin = counts.clicks_on_shown < STEADY_CLICKS or counts.shown < FEWEST_SHOWN
        rate = counts.click_through if counts.shown >= FEWEST_SHOWN else None
        return cls(name, counts.shown, counts.clicks, counts.clicks_on_shown, rate, thin, counts.goals)


class Tables(msgspec.Struct):
    """One site's figures, summed four ways. `articles` are the most clicked; `goals` are by name."""

    total: Row
    placements: list[Row]
    variants: list[Row]
    positions: list[Row]
    articles: list[Row]
    goals: dict[str, int]


def tables_of(period: Period) -> Tables:
    blocks = list(period.blocks())
    positions = [(place[2], counts) for place, counts in period.places.items() if place[2] != WHOLE_BLOCK]
    total = period.total()
    if total.clicks and not any(counts.clicks for _, counts in positions):  # the ids of a file may not tell them
        positions = []
    articles = nsmallest(ARTICLES_LISTED, period.articles.items(), lambda row: (-row[1].clicks, -row[1].shown, row[0]))
    goals = Counter[str]()
    for (_, _, name), count in sorted(period.goals.items()):
        goals[name] += count
    return Tables(
        total=Row.of("all", total),
        placements=_summed((placement, counts) for placement, _, counts in blocks),
        variants=_summed((variant, counts) for _, variant, counts in blocks),
        positions=_summed(positions),
        articles=[Row.of(*row) for row in articles],
        goals=dict(goals.most_common()),
    )


def _summed(rows: Iterable[tuple[str | int, Counts]]) -> list[Row]:
    sums: dict[str | int, Counts] = {}
    for name, counts in rows:
        counts_of(sums, name).add(counts)
    return [Row.of(str(name), sums[name]) for name in sorted(sums)]


def flat_records(period: Period) -> Iterator[tuple[dict[str, str | int], dict[str, int]]]:
    """What each record is of, and its counts. The records of one `kind` add up; those of different kinds overlap."""
    for (placement, variant, position), counts in period.places.items():
        key: dict[str, str | int] = {"kind": "block", "placement": placement, "variant": variant}
        if position != WHOLE_BLOCK:
            key |= {"kind": "position", "position": position}
        yield key, msgspec.structs.asdict(counts)
    for article, counts in period.articles.items():
        yield {"kind": "article", "article": article}, msgspec.structs.asdict(counts)
    for (placement, variant, name), count in period.goals.items():
        yield {"kind": "goal", "placement": placement, "variant": variant, "goal": name}, {"goals": count}
