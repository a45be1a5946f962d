"""Every model's CPU a view on traffic of odd shapes, and the time to start: `python -m benchmarks.corners`.

For each corner a new engine counts a day of views. It then makes lists for more, of which the second half is timed,
and replays one large batch with scores. The slowest batch shows a stall that the average hides.
"""

import argparse
import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from nextread.config.settings import Settings
from nextread.durations import DAY_MS, HOUR_MS
from nextread.engine.engine import Engine
from nextread.events.texts import Texts
from nextread.events.views import VIEW, Views
from nextread.models.registry import model_classes
from nextread.offline.replay import Replay, Scoring

START_MS = 1_700_000_000_000
BATCH, STRETCH = 1_000, 20_000  # views that are handed over, and that are made, at a time
TIMED_BATCHES, MOST_SECONDS = 40, 1.5
CATEGORIES = [f"section-{number}" for number in range(20)]
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it scatters numbers, and keeps them distinct


@dataclass(frozen=True)
class Shape:
    """Steady traffic with new readers and articles every day. The defaults are about the size of G1."""

    views_a_day: int = 200_000
    articles_a_day: int = 500  # of each site; the n-th newest of a week's gets a share of about 1/n
    sites: int = 1
    session: tuple[int, int] | None = None  # the fewest and most views; by default geometric, 3 on average
    returning: float = 0.6  # of the sessions
    robot: float = 0  # the share of views by one reader
    hit: float = 0  # the share of views of one article
    archive: int = 0  # old articles, which take half of the views in turn
    prefix: str = ""

    def batches(self):
        """Endless, in time order."""
        random, waiting, sessions, views = np.random.default_rng(0), np.zeros((2, 0), np.int64), 0, 0
        mean = sum(self.session) / 2 if self.session else 3
        count, apart_ms = int(STRETCH / mean), DAY_MS * mean / self.views_a_day
        while True:
            numbers, sessions = np.arange(sessions, sessions + count), sessions + count
            lengths = (
                random.integers(*self.session, count, endpoint=True)
                if self.session
                else random.geometric(1 / mean, count)
            )
            back = random.integers(0, int(3 * DAY_MS / apart_ms), count) * (random.random(count) < self.returning)
            elapsed_ms = random.exponential(40_000, lengths.sum()).cumsum()
            times_ms = elapsed_ms + np.repeat(numbers * apart_ms - elapsed_ms[lengths.cumsum() - lengths], lengths)
            waiting = np.hstack([waiting, [times_ms.astype(np.int64), np.repeat(numbers - back + (1 << 40), lengths)]])
            waiting = waiting[:, waiting[0].argsort(kind="stable")]
            due = waiting[0].searchsorted(sessions * apart_ms) // BATCH * BATCH
            for first in range(0, due, BATCH):
                yield self._views(random, *waiting[:, first : first + BATCH], np.arange(views, views + BATCH))
                views += BATCH
            waiting = waiting[:, due:]

    def _views(self, random, times_ms, readers, positions):
        week = 7 * self.articles_a_day
        articles = times_ms * self.articles_a_day // DAY_MS + week - (week ** random.random(BATCH)).astype(np.int64)
        articles[random.random(BATCH) < self.hit] = 0
        if self.archive:
            articles[::2] = -1 - positions[::2] // 2 % self.archive
        readers = np.where(random.random(BATCH) < self.robot, 1, readers)
        keys = readers.astype(np.uint64) * _ODD
        ids, codes = np.unique(articles, return_inverse=True)
        rows = np.zeros(BATCH, VIEW)
        rows["ts"], rows["position"], rows["reader_key"] = START_MS + times_ms, positions, keys
        rows["event"] = (positions + 1).astype(np.uint64) * _ODD
        rows["context"] = 1 + (keys[:, None] >> np.array([32, 40, 48, 56], np.uint64)).astype(np.int64) % [3, 5, 27, 7]
        rows["category"] = 1 + articles % len(CATEGORIES)
        rows["site"] = 1 + len(CATEGORIES) + readers % self.sites
        rows["article"] = 1 + len(CATEGORIES) + self.sites + codes
        sites = [f"site-{number}" for number in range(self.sites)]
        names = (f"{self.prefix}{number}" for number in ids.tolist())
        return Views(rows, Texts.of(["", *CATEGORIES, *sites, *names]))


CORNERS = {
    "baseline": Shape(),
    "ten-times": Shape(views_a_day=2_000_000, articles_a_day=5_000),
    "200-sites": Shape(sites=200, articles_a_day=20),
    "million-articles": Shape(views_a_day=2_000_000, archive=1_000_000),
    "one-reader": Shape(robot=0.5),
    "long-sessions": Shape(session=(100, 1_000)),
    "one-article": Shape(hit=0.5),
    "new-ids": Shape(archive=1 << 40),
    "url-ids": Shape(prefix="https://www.the-daily-example.com/news/world/2024/05/01/"),
}


def show_target(what, value, limit):
    """Print it as met or missed, and return whether it is met."""
    print(f"{what}: {value:,.2f}, at most {limit:g}: {'met' if value <= limit else 'MISSED'}", flush=True)
    return value <= limit


def cpu_s(work, views):
    started = time.process_time()
    work(views)
    return time.process_time() - started


def time_lists(engine, batches):
    """The CPU seconds of each of the next batches. A slow corner gets fewer."""
    costs = []
    while len(costs) < TIMED_BATCHES and sum(costs) < MOST_SECONDS:
        costs.append(cpu_s(engine.process, next(batches)))
    return costs


def measure(shape, model):
    """Return µs a view in the engine and in a replay, the ms of the slowest batch of all, and the articles held."""
    gc.collect()
    engine, batches = Engine(Settings(models=(model,))), shape.batches()
    counted = [cpu_s(engine.learn, views) for views in islice(batches, shape.views_a_day // BATCH)]
    first, timed = time_lists(engine, batches), time_lists(engine, batches)
    views = Views.join(list(islice(batches, min(len(timed), STRETCH // BATCH))))  # a replay's batches are larger
    replay_us = 1e6 * cpu_s(Replay(engine, Scoring()).add, views) / len(views)
    return 1e6 * np.mean(timed) / BATCH, replay_us, 1e3 * max(counted + first + timed), engine.sizes()["articles"]


def compare(corners, models):
    line, costs = "{:<13}{:<18}{:>10}{:>12}{:>13}{:>19}{:>11}".format, {}
    print(line("model", "corner", "µs a view", "x baseline", "in a replay", "slowest batch, ms", "articles"))
    for model in models:
        Engine(Settings(models=(model,))).warm_up()
        gc.freeze()  # as a worker does
        for corner in dict.fromkeys(["baseline", *corners]):
            cost, replay_us, slowest_ms, articles = measure(CORNERS[corner], model)
            ratio = cost / costs.setdefault((model, "baseline"), cost)
            costs[model, corner] = cost
            figures = f"{cost:.1f}", f"{ratio:.2f}", f"{replay_us:.1f}", f"{slowest_ms:.0f}", f"{articles:,}"
            print(line(model, corner, *figures), flush=True)
    return [
        show_target(f"{model}: CPU a view at ten times the size, x", cost / costs[model, "baseline"], 1.3)
        for (model, corner), cost in costs.items()
        if corner == "ten-times"
    ]


def command_s(*arguments):
    """The median CPU seconds of a command, after a run that fills the caches."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    totals = []
    for _ in range(4):
        command = [sys.executable, "-m", "nextread", *arguments]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        totals.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return median(np.diff(totals))


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "tiny.csv")
        lines = (f"reader-{view // 3},story-{view % 7},{START_MS + view * HOUR_MS // 100}\n" for view in range(100))
        log.write_text("reader,article,ts\n" + "".join(lines))
        return [
            show_target("nextread --help, CPU seconds", command_s("--help"), 0.3),
            show_target("a replay of 100 views, CPU seconds", command_s("replay", log), 2),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CORNERS, "start-up"]
    parser.add_argument("--corners", nargs="+", choices=names, default=names, help="all by default")
    parser.add_argument("--models", nargs="+", default=sorted(model_classes()), help="all by default")
    arguments = parser.parse_args()
    corners = [name for name in arguments.corners if name in CORNERS]
    gc.set_threshold(50_000)  # as the program does
    met = compare(corners, arguments.models) if corners else []
    met += start_up() if "start-up" in arguments.corners else []
    print(f"Load: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
