"""A day of the simulated newsroom, and what `nextread demo` prints of it."""

from typing import Any

from nextread.durations import HOUR_MS
from nextread.offline.simulation import START_MS, Newsroom, Traffic
from nextread.offline.tables import plain_console, print_result, table

MODELS = ("blend", "intra-inter", "transitions", "most-read")
HOURS = 12
UNSCORED_HOURS = 2
SCORED_FROM_MS = START_MS + UNSCORED_HOURS * HOUR_MS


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
