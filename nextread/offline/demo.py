"""The simulated newsroom through the real engine: a morning at once, or live."""

import asyncio
import time

from msgspec.structs import replace

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Variant
from nextread.durations import HOUR_MS, SECOND_MS
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.engine.requests import Request
from nextread.events.decode import Decoder
from nextread.offline.replay import Replay, Result, Scoring
from nextread.offline.simulation import SHORTEST_READ_MS, START_MS, Newsroom
from nextread.offline.tables import plain_console, print_result, table

MODELS = ("blend", "intra-inter", "transitions", "most-read")
HOURS, UNSCORED_HOURS = 12, 2
_TICK_S = 0.25
_FAULTY_EVENTS = (b'{"article": "a1", "ts": "yesterday"}', b'{"reader": "r1", "ts": 1767247200000}')


def run_day(engine: Engine, newsroom: Newsroom) -> Result:
    replay = Replay(engine, Scoring(from_ms=START_MS + UNSCORED_HOURS * HOUR_MS))
    for _ in range(HOURS * 4):
        traffic = newsroom.advance(HOUR_MS // 4)
        engine.update_articles(traffic.articles)
        replay.add(traffic.views)
    return replay.result({}, {})


def print_day(engine: Engine, site: str, result: Result) -> None:
    console = plain_console()
    console.print(f"{HOURS} hours of a simulated newsroom; the last {HOURS - UNSCORED_HOURS} are scored.")
    print_result(console, result)

    def title(article: str) -> str:
        return engine.catalogue.entry(site, article).title or article

    for article, _ in engine.most_read(site, 1):
        listing = engine.recommend(Request(site=site, article=article, n=5, explain=True))
        console.print(f'\nWhat {listing.model} lists under "{title(article)}":\n')
        rows = [(title(item.article), item.reason or "") for item in listing.items]
        console.print(table(("Article", "Why"), rows, text_columns=2))
    console.print("\nNext: `nextread demo --serve` shows it live, and `nextread replay FILE` scores your own log.")


def with_experiment(settings: Settings, site: str) -> Settings:
    """Unless the site has an experiment already, try the first model against plain transitions."""
    rules = settings.of_site(site)
    trial = Experiment("demo", {"baseline": Variant(model="transitions"), "challenger": Variant()})
    return replace(settings, sites={**settings.sites, site: replace(rules, experiment=rules.experiment or trial)})


class LiveDemo:
    """Readers see the engine's lists, and click on them."""

    def __init__(self, engine: Engine, activity: Activity, newsroom: Newsroom) -> None:
        self._engine, self._activity, self._newsroom = engine, activity, newsroom

    def send_faulty_events(self) -> None:
        """Give the status page some rejects to show."""
        for _, reason, detail in Decoder(Settings()).decode(_FAULTY_EVENTS).rejected:
            self._activity.reject(reason, detail, "simulation")

    def step(self, until_ms: int) -> None:
        """Go on towards `until_ms`, but not so far that a reader moves on before their list is shown."""
        traffic = self._newsroom.advance(max(0, min(until_ms - self._newsroom.now_ms, SHORTEST_READ_MS)))
        self._engine.update_articles(traffic.articles)
        if traffic.events:
            answers = self._engine.process(traffic.views)
            self._activity.observe(answers)
            self._activity.observe_counted(answers)
            self._newsroom.show_records(answers.records()[1])

    def catch_up(self, until_ms: int) -> None:
        while self._newsroom.now_ms < until_ms:
            self.step(until_ms)

    async def run_forever(self) -> None:
        while True:
            self.step(until_ms := now_ms())
            await asyncio.sleep(_TICK_S if self._newsroom.now_ms >= until_ms else 0)


def history_ms(views_a_second: float) -> int:
    """How long ago a live demo starts: early enough to fill the status page's plots, unless that takes too long."""
    return round(min(3 * HOUR_MS, 100_000 / views_a_second * SECOND_MS))


def now_ms() -> int:
    return time.time_ns() // 1_000_000
