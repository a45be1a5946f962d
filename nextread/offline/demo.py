"""The simulated newsroom through the real engine: a morning at once, or live."""

import asyncio
from typing import Any

from msgspec.structs import replace

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Variant
from nextread.durations import HOUR_MS, SECOND_MS
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.events.clocks import wall_clock_ms
from nextread.events.decode import Decoder
from nextread.offline.simulation import SHORTEST_READ_MS, START_MS, Newsroom, Traffic
from nextread.offline.tables import plain_console, print_result, table

MODELS = ("blend", "intra-inter", "transitions", "most-read")
HOURS = 12
UNSCORED_HOURS = 2
SCORED_FROM_MS = START_MS + UNSCORED_HOURS * HOUR_MS
_TICK_S = 0.25
_FAULTY_EVENTS = (b'{"article": "a1", "ts": "yesterday"}', b'{"reader": "r1", "ts": 1767247200000}')


def simulate_day(seed: int, site: str) -> Traffic:
    return Newsroom(seed, site=site).advance(HOURS * HOUR_MS)


def print_day(result: dict[str, Any], title: str, answer: dict[str, Any]) -> None:
    """`result` comes from `replay`, and `answer` from `recommend` for the article called `title`."""
    console = plain_console()
    console.print(f"{HOURS} hours of a simulated newsroom; the last {HOURS - UNSCORED_HOURS} are scored.")
    print_result(console, result)
    console.print(f'\nWhat {answer["model"]} lists under "{title}":\n')
    rows = [(item["title"] or item["article"], item.get("reason", "")) for item in answer["items"]]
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
        self._engine = engine
        self._activity = activity
        self._newsroom = newsroom

    def send_faulty_events(self) -> None:
        """Give the status page some rejects to show."""
        for _, reason, detail in Decoder(Settings()).decode(_FAULTY_EVENTS).rejected:
            self._activity.reject(reason, detail, "simulation")

    def step(self, until_ms: int) -> None:
        """Go on towards `until_ms`, but not so far that a reader moves on before their list is shown."""
        traffic = self._newsroom.advance(max(0, min(until_ms - self._newsroom.now_ms, SHORTEST_READ_MS)))
        self._engine.update_articles(traffic.articles)
        if traffic.events:
            processed = self._engine.process(traffic.views)
            self._activity.observe(processed)
            self._activity.observe_counted(processed)
            self._newsroom.show_records(processed.records()[1])

    def catch_up(self, until_ms: int) -> None:
        while self._newsroom.now_ms < until_ms:
            self.step(until_ms)

    async def run_forever(self) -> None:
        while True:
            until_ms = wall_clock_ms()
            self.step(until_ms)
            await asyncio.sleep(_TICK_S if self._newsroom.now_ms >= until_ms else 0)


def history_ms(views_a_second: float) -> int:
    """How long ago a live demo starts: early enough to fill the status page's plots, unless that takes too long."""
    return round(min(3 * HOUR_MS, 100_000 / views_a_second * SECOND_MS))
