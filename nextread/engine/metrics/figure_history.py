"""Each site's figures by hour for a week and by day for 90 days. It is part of the commit state, so workers agree."""

from heapq import nlargest
from typing import Literal

import msgspec

from nextread.durations import DAY_MS, HOUR_MS
from nextread.engine.metrics.figures import Counts, Period, SiteHour

Unit = Literal["hour", "day"]

HOURS_A_DAY = 24
UNIT_MS: dict[Unit, int] = {"hour": HOUR_MS, "day": DAY_MS}
KEPT: dict[Unit, int] = {"hour": 7 * HOURS_A_DAY, "day": 90}
# A period is open until a day after its end. Then it keeps only its most shown articles, and takes no new ones.
OPEN: dict[Unit, int] = {"hour": HOURS_A_DAY + 1, "day": 2}
OPEN_ARTICLES = 5_000
CLOSED_ARTICLES = 200
MAX_ARTICLE_ROWS = 1_000_000  # over all sites and periods
MAX_SITES = 10_000


class SiteFigures(msgspec.Struct):
    """One site's periods, by their number since 1970."""

    latest_hour: int = 0
    hours: dict[int, Period] = {}
    days: dict[int, Period] = {}
    goal_names: list[str] = []
    unsent: dict[int, int] = {}  # an hour that the topic lacks -> the changelog offset of its last change

    def periods(self, unit: Unit) -> dict[int, Period]:
        return self.hours if unit == "hour" else self.days

    def age(self, unit: Unit, number: int) -> int:
        return self.latest_hour * HOUR_MS // UNIT_MS[unit] - number

    def article_rows(self) -> int:
        return sum(len(period.articles) for period in (*self.hours.values(), *self.days.values()))

    def expire(self) -> None:
        """An hour that is still to be sent stays whole for a week, and stays at all for as long as its day."""
        for unit in UNIT_MS:
            periods = self.periods(unit)
            for number, period in list(periods.items()):
                waits = unit == "hour" and number in self.unsent
                age = self.age(unit, number)
                if age >= (KEPT["day"] * HOURS_A_DAY if waits else KEPT[unit]):
                    del periods[number]
                elif age >= (KEPT if waits else OPEN)[unit] and len(period.articles) > CLOSED_ARTICLES:
                    period.articles = dict(nlargest(CLOSED_ARTICLES, period.articles.items(), lambda row: row[1].shown))
        self.unsent = {hour: offset for hour, offset in self.unsent.items() if hour in self.hours}
        used = {name for day in self.days.values() for _, _, name in day.goals}
        self.goal_names = [name for name in self.goal_names if name in used]


class FigureHistory(msgspec.Struct):
    """The figures of all sites that have any."""

    sites: dict[str, SiteFigures] = {}  # the longest silent first
    article_rows: int = 0

    def add(self, counted: list[SiteHour], offset: int) -> None:
        """Lateness goes by the commits before this one, since one commit of a backlog can span days."""
        for name, hour, added in counted:
            site = self.sites.setdefault(name, SiteFigures())
            added = added.with_goals_among(site.goal_names)
            self._add(site, "day", hour // HOURS_A_DAY, added)
            if self._add(site, "hour", hour, added):
                site.unsent[hour] = offset
        for name, hour, _ in sorted(counted, key=lambda each: -each.hour):
            if hour > self.sites[name].latest_hour:
                site = self.sites.pop(name)
                self.sites[name] = site
                site.latest_hour = hour
                self.article_rows -= site.article_rows()
                site.expire()
                self.article_rows += site.article_rows()
        while len(self.sites) > MAX_SITES:
            self.article_rows -= self.sites.pop(next(iter(self.sites))).article_rows()

    def _add(self, site: SiteFigures, unit: Unit, number: int, added: Period) -> bool:
        """Return False if the period is no longer kept."""
        age = site.age(unit, number)
        if age >= KEPT[unit]:
            return False
        period = site.periods(unit).setdefault(number, Period())
        before = len(period.articles)
        most = OPEN_ARTICLES if age < OPEN[unit] else CLOSED_ARTICLES
        period.add(added, min(most, before + MAX_ARTICLE_ROWS - self.article_rows))
        self.article_rows += len(period.articles) - before
        return True

    def unsent(self) -> list[SiteHour]:
        return [SiteHour(name, hour, site.hours[hour]) for name, site in self.sites.items() for hour in site.unsent]

    def mark_sent(self, position: int) -> None:
        """Every change from below `position` is on the topic."""
        for site in self.sites.values():
            site.unsent = {hour: offset for hour, offset in site.unsent.items() if offset >= position}

    def mark_all_unsent(self) -> None:
        for site in self.sites.values():
            site.unsent = dict.fromkeys(site.hours, 0)

    def latest_ms(self, site: str) -> int:
        return self.sites[site].latest_hour * HOUR_MS if site in self.sites else 0

    def latest(self, site: str, unit: Unit, until_ms: int, count: int) -> dict[int, Period]:
        """The `count` periods that end with that of `until_ms`, by their start. One with no figures is empty."""
        periods = self.sites.get(site, SiteFigures()).periods(unit)
        last = until_ms // UNIT_MS[unit]
        numbers = range(last - min(count, KEPT[unit]) + 1, last + 1)
        return {number * UNIT_MS[unit]: periods.get(number) or Period() for number in numbers}

    def of_article(self, site: str, article: str, until_ms: int) -> Counts:
        """What an article earned in the 24 hours up to `until_ms`."""
        total = Counts()
        for period in self.latest(site, "hour", until_ms, HOURS_A_DAY).values():
            total.add(period.articles.get(article) or Counts())
        return total
