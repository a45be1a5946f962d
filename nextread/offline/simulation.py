"""A simulated newsroom: stories break and fade, and readers follow topics and come back."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import accumulate, count
from random import Random
from typing import Any

import msgspec

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from nextread.events.articles import ArticleRecord
from nextread.offline.headlines import PLACES, PLOTS

START_MS = 1_767_247_200_000  # 2026-01-01T06:00Z
SHORTEST_READ_MS = 20 * SECOND_MS  # advance by no more than this, and each list is shown before its reader moves on
WIDGET_SIZE = 5
_TOPICS = tuple(PLOTS)
_STORIES_AN_HOUR = 8
_ARTICLE_LIFE_MS = DAY_MS
_CHANCE_TO_STAY = 0.6
_CHANCE_TO_CLICK = 0.25  # when the widget holds the article that the reader wants
_CHANCE_TO_SCROLL = 0.8  # as far as the widget
_GOALS = {"newsletter": 0.01, "subscribe": 0.003}  # the chance of each, for every article of a visit


@dataclass(slots=True, eq=False)
class _Article:
    record: ArticleRecord
    topic: str
    published_ms: int
    appeal: float
    half_life_ms: float
    story: list["_Article"]


@dataclass(slots=True)
class _Visit:
    reader: str
    topics: list[str]
    context: dict[str, str]
    read: list[_Article] = field(default_factory=list)
    list_id: str = ""
    widget: Sequence[str] = ()
    reports: bool = False  # a page of this visit has had a list


@dataclass(slots=True)
class Traffic:
    """What happened in a stretch of time. Events are in the native format and in time order.

    A click has a `list` and no `type`. Only readers who are shown lists click, and report blocks and goals.
    """

    articles: list[ArticleRecord]
    events: list[dict[str, Any]]


class Newsroom:
    """One site. The same seed gives the same traffic, however the time is cut into calls of `advance`."""

    def __init__(
        self, seed: int = 0, *, site: str = "daily", start_ms: int = START_MS, views_an_hour: float = 5_000
    ) -> None:
        self.site = site
        self.now_ms = start_ms
        self._seed = seed
        self._random = Random(seed)
        self._visits_a_ms = views_an_hour * (1 - _CHANCE_TO_STAY) / HOUR_MS
        self._readers = max(50, round(views_an_hour * 2))
        self._order = count()
        self._open: dict[str, _Visit] = {}
        self._due: list[tuple[int, int, _Visit]] = []
        self._next_visit_ms = float(start_ms)
        self._next_story_ms = float(start_ms - _ARTICLE_LIFE_MS // 2)
        self._next_edition_ms = start_ms
        self._drafts: list[_Article] = []
        self._live: list[_Article] = []
        self._pages: dict[str, tuple[list[_Article], list[float]]] = {}

    def advance(self, duration_ms: int) -> Traffic:
        traffic = Traffic([], [])
        self.now_ms += duration_ms
        while True:
            view_ms = self._due[0][0] if self._due else math.inf
            at_ms = min(self._next_edition_ms, self._next_visit_ms, view_ms)
            if at_ms >= self.now_ms:
                break
            if at_ms == self._next_edition_ms:
                traffic.articles += self._publish(int(at_ms))
            elif at_ms == view_ms:
                traffic.events += self._read_on(heappop(self._due)[2], int(at_ms))
            else:
                self._arrive(int(at_ms))
        return traffic

    def show(self, reader: str, list_id: str, items: Sequence[str]) -> None:
        """Put a list on the page that `reader` has open. Given no items, the page shows the latest articles."""
        if visit := self._open.get(reader):
            visit.list_id = list_id
            visit.reports = True
            visit.widget = items[:WIDGET_SIZE] or [article.record.article for article in self._live[-WIDGET_SIZE:]]

    def show_records(self, records: Iterable[bytes]) -> None:
        """`show` the lists of `recommendations` records."""
        for record in map(msgspec.json.decode, records):
            if record["site"] == self.site:
                self.show(record["reader"], record["id"], record["items"])

    def _publish(self, at_ms: int) -> list[ArticleRecord]:
        """Once a minute: publish what is ready, and lay out the front page and each topic's page by interest."""
        self._next_edition_ms += MINUTE_MS
        while self._next_story_ms <= at_ms:
            self._drafts += self._break_story(int(self._next_story_ms))
            self._next_story_ms += 1 + self._random.expovariate(_STORIES_AN_HOUR / HOUR_MS)
        ready = [article for article in self._drafts if article.published_ms <= at_ms]
        self._drafts = [article for article in self._drafts if article.published_ms > at_ms]
        self._live = [article for article in self._live if article.published_ms > at_ms - _ARTICLE_LIFE_MS] + ready
        pages: dict[str, list[_Article]] = {"front": self._live}
        for article in self._live:
            pages.setdefault(article.topic, []).append(article)
        self._pages = {
            name: (page, list(accumulate(a.appeal * 0.5 ** ((at_ms - a.published_ms) / a.half_life_ms) for a in page)))
            for name, page in pages.items()
        }
        return [article.record for article in ready]

    def _break_story(self, at_ms: int) -> list[_Article]:
        random = self._random
        topic = random.choice(_TOPICS)
        place = random.choice(PLACES)
        appeal = random.lognormvariate(0, 1)
        half_life_ms = random.uniform(2, 8) * HOUR_MS
        story: list[_Article] = []
        for part, headline in enumerate(random.choice(PLOTS[topic])):
            name = f"{at_ms:x}-{part}"
            record = ArticleRecord(
                self.site,
                name,
                title=headline.format(place),
                url=f"https://daily.example/{topic}/{name}",
                category=topic,
                tags=(place, random.choice(("free", "premium"))),
                published=at_ms,
            )
            story.append(_Article(record, topic, at_ms, appeal / (1 + part), half_life_ms, story))
            at_ms += round(random.uniform(5, 60) * MINUTE_MS)
        return story

    def _arrive(self, at_ms: int) -> None:
        random = self._random
        time_of_day = 1 - 0.5 * math.cos(2 * math.pi * (at_ms / DAY_MS - 1 / 8))  # quietest at 03:00
        self._next_visit_ms += random.expovariate(self._visits_a_ms * time_of_day)
        number = int(self._readers * random.random() ** 2)  # a few regulars, many who seldom come
        reader = f"reader-{number}"
        if reader in self._open:
            return
        habits = Random(self._seed << 32 | number)
        context = {
            "device": habits.choice(("mobile", "mobile", "desktop", "tablet")),
            "region": habits.choice(("north", "south", "east", "west")),
            "referrer": random.choice(("direct", "direct", "search", "social")),
        }
        self._open[reader] = _Visit(reader, habits.sample(_TOPICS, 2), context)
        heappush(self._due, (at_ms, next(self._order), self._open[reader]))

    def _read_on(self, visit: _Visit, at_ms: int) -> list[dict[str, Any]]:
        """The reader opens an article or leaves. A widget that holds what they want can keep them."""
        random = self._random
        article = self._wanted(visit, at_ms)
        who = {"site": self.site, "reader": visit.reader, "ts": at_ms}
        sees = visit.widget and random.random() < _CHANCE_TO_SCROLL
        block = {"type": "shown", **who, "list": visit.list_id, "items": list(visit.widget)}
        reports = [block | {"article": visit.read[-1].record.article}] if sees else []
        clicks = sees and article and article.record.article in visit.widget and random.random() < _CHANCE_TO_CLICK
        if not article or (visit.read and not clicks and random.random() > _CHANCE_TO_STAY):
            del self._open[visit.reader]
            for name, chance in _GOALS.items() if visit.reports else ():
                if random.random() < chance * len(visit.read):
                    reports.append({"type": "goal", **who, "name": name})
            return reports
        view = {"site": self.site, "reader": visit.reader, "article": article.record.article, "ts": at_ms}
        view |= visit.context
        events = [{**view, "list": visit.list_id}, view] if clicks else [view]
        visit.read.append(article)
        visit.widget = ()
        visit.context["referrer"] = "internal"
        reading_ms = SHORTEST_READ_MS + round(random.expovariate(1 / MINUTE_MS))
        heappush(self._due, (at_ms + reading_ms, next(self._order), visit))
        return reports + events

    def _wanted(self, visit: _Visit, at_ms: int) -> _Article | None:
        """More of the same story, else something from a topic that they follow, from this one, or from the front."""
        random = self._random
        pages = [*visit.topics, "front"]
        if visit.read:
            current = visit.read[-1]
            pages.append(current.topic)
            unread = [a for a in current.story if a.published_ms + MINUTE_MS <= at_ms and a not in visit.read]
            if unread and random.random() < 0.3:
                return unread[0]
        for _ in range(5):
            page, interest = self._pages.get(random.choice(pages)) or self._pages["front"]
            if (article := random.choices(page, cum_weights=interest)[0]) not in visit.read:
                return article
        return None
