"""What our lists earned: blocks seen, clicks and goals, by placement, variant, position and article.

Snapshots and commits store these structs by the names of their fields.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.durations import HOUR_MS
from nextread.engine.list_ids import placement_code
from nextread.engine.metrics.experiments import Processed, variant_name
from nextread.engine.outcomes import Verdict
from nextread.events.views import ITEM_MARK

Key = TypeVar("Key")

NO_PLACEMENT = "(none)"
OTHER = "(other)"
WHOLE_BLOCK = 0  # as a position
MAX_GOAL_NAMES = 20

Place = tuple[str, str, int]  # placement, variant and position


class Counts(msgspec.Struct, array_like=True, gc=False):
    """The figures of a block, a position or an article."""

    shown: int = 0  # how often it came into view
    clicks: int = 0
    clicks_on_shown: int = 0  # those whose block was reported as shown
    goals: int = 0

    def add(self, other: "Counts") -> None:
        self.shown += other.shown
        self.clicks += other.clicks
        self.clicks_on_shown += other.clicks_on_shown
        self.goals += other.goals

    @property
    def click_through(self) -> float | None:
        """A click on a block that was never reported is left out, since it would flatter the rate."""
        return self.clicks_on_shown / self.shown if self.shown else None


def counts_of(table: dict[Key, Counts], key: Key) -> Counts:
    return table.get(key) or table.setdefault(key, Counts())


class Period(msgspec.Struct):
    """One site's figures for a stretch of time."""

    places: dict[Place, Counts] = {}
    articles: dict[str, Counts] = {}
    goals: dict[tuple[str, str, str], int] = {}  # by placement, variant and name

    def add(self, other: "Period", most_articles: float = np.inf) -> None:
        """Once there are `most_articles`, further ones count only towards their places."""
        for place, counts in other.places.items():
            counts_of(self.places, place).add(counts)
        for article, counts in other.articles.items():
            if article in self.articles or len(self.articles) < most_articles:
                counts_of(self.articles, article).add(counts)
        for goal, count in other.goals.items():
            self.goals[goal] = self.goals.get(goal, 0) + count

    def blocks(self) -> Iterator[tuple[str, str, Counts]]:
        """The figures of whole blocks, with their placement and variant."""
        for (placement, variant, position), counts in self.places.items():
            if position == WHOLE_BLOCK:
                yield placement, variant, counts

    def total(self) -> Counts:
        total = Counts()
        for _, _, counts in self.blocks():
            total.add(counts)
        return total

    def with_goals_among(self, names: list[str]) -> "Period":
        """Anyone can name a goal. New names join `names` while it has room, and the rest count as `OTHER`."""
        goals = Counter[tuple[str, str, str]]()
        for (placement, variant, name), count in self.goals.items():
            if name not in names and len(names) < MAX_GOAL_NAMES:
                names.append(name)
            goals[placement, variant, name if name in names else OTHER] += count
        return Period(self.places, self.articles, goals)


class SiteHour(NamedTuple):
    """What a batch adds to one hour of one site."""

    site: str
    hour: int  # since 1970, in event time
    period: Period


def count_figures(batch: Processed, settings: Settings) -> list[SiteHour]:
    """A control's block counts only as a whole, since nothing vouches for its items."""
    verdicts = batch.outcomes["verdict"]
    kept = (batch.outcomes["credited"] | (verdicts == Verdict.SHOWN) | (verdicts == Verdict.GOAL)).nonzero()[0]
    if not len(kept):
        return []
    rows = batch.views.rows.take(kept)
    outcomes = batch.outcomes.take(kept)
    texts = batch.views.texts
    blocks = zip(
        texts.tolist(rows["site"]),
        (rows["ts"] // HOUR_MS).tolist(),
        outcomes["placement"].tolist(),
        outcomes["list_variant"].tolist(),
        strict=True,
    )
    is_shown = outcomes["verdict"] == Verdict.SHOWN
    is_goal = outcomes["verdict"] == Verdict.GOAL
    is_ours = np.where(is_goal, outcomes["position"] > 0, ~outcomes["control"])
    events = map(
        _Event,
        outcomes["verdict"].tolist(),
        texts.tolist(np.where(is_shown, rows["items"], rows["article"]) * is_ours),
        outcomes["position"].tolist(),
        outcomes["was_shown"].tolist(),
        texts.tolist(rows["goal"]),
    )
    by_block = defaultdict(list)
    for block, event in zip(blocks, events, strict=True):
        by_block[block].append(event)

    placements = {0: NO_PLACEMENT} | {placement_code(name): name for name in settings.placements}
    periods: defaultdict[tuple[str, int], Period] = defaultdict(Period)
    for (site, hour, code, variant), own in by_block.items():
        names = (placements.get(code, OTHER), variant_name(settings, site, variant))
        _count_shown(periods[site, hour], *names, [each.articles for each in own if each.verdict == _SHOWN])
        _count_earned(periods[site, hour], *names, [each for each in own if each.verdict != _SHOWN])
    return [SiteHour(site, hour, period) for (site, hour), period in periods.items()]


_SHOWN = Verdict.SHOWN.value
_GOAL = Verdict.GOAL.value


class _Event(msgspec.Struct, gc=False):
    verdict: int
    articles: str  # those shown, or the one that was clicked; empty for a control
    position: int
    was_shown: bool
    goal: str


def _count_shown(period: Period, placement: str, variant: str, blocks: list[str]) -> None:
    items = [block.split(ITEM_MARK) if block else [] for block in blocks]
    for length, count in Counter(map(len, items)).items():
        for position in range(WHOLE_BLOCK, length + 1):
            counts_of(period.places, (placement, variant, position)).shown += count
    for article, count in Counter(chain.from_iterable(items)).items():
        counts_of(period.articles, article).shown += count


def _count_earned(period: Period, placement: str, variant: str, events: list[_Event]) -> None:
    for event in events:
        if event.verdict == _GOAL:
            earned = Counts(goals=1)
            goal = (placement, variant, event.goal)
            period.goals[goal] = period.goals.get(goal, 0) + 1
        else:
            earned = Counts(clicks=1, clicks_on_shown=int(event.was_shown))
        counts_of(period.places, (placement, variant, WHOLE_BLOCK)).add(earned)
        if event.position:
            counts_of(period.places, (placement, variant, event.position)).add(earned)
        if event.articles:
            counts_of(period.articles, event.articles).add(earned)
