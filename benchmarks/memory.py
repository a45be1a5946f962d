"""The engine's resident memory, with the default model: `python -m benchmarks.memory`."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import numpy as np
import psutil

from benchmarks.corners import BATCH, START_MS, Shape, show_target
from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.events.kinds import Kind
from nextread.events.views import Views

IDLE_READERS = 10_000_000
FULL_READERS = 1_800_000  # enough that huge pages of 2 MB hardly blur the figure
LISTS_EVERY = 15  # batches; lists take most of the time, and what they leave behind is the same each day
LAST_DAYS = 14  # more than a slice of the longest window, which lets go of its counts a slice at a time


def resident_mb():
    return psutil.Process().memory_info().rss / 1e6


def new_engine():
    engine = Engine(Settings())
    engine.warm_up()
    return engine


def steady(arguments):
    """Growth is set against what the traffic took, so that the program's own size cannot hide it."""
    engine, batches = new_engine(), Shape(views_a_day=arguments.views_a_day, articles_a_day=200).batches()
    daily_mb = [resident_mb()]
    print(f"{'day':>4}{'resident MB':>13}{'readers':>11}{'articles':>11}{'cells':>11}\n{0:>4}{daily_mb[0]:>13,.0f}")
    for day in range(1, arguments.days + 1):
        for number, views in enumerate(islice(batches, arguments.views_a_day // BATCH)):
            (engine.learn if number % LISTS_EVERY else engine.process)(views)
        daily_mb.append(resident_mb())
        if day % 5 == 0:
            sizes = "".join(f"{engine.sizes()[name]:>11,}" for name in ("readers", "articles", "cells"))
            print(f"{day:>4}{daily_mb[-1]:>13,.0f}{sizes}", flush=True)
    before_mb, last_mb = max(daily_mb[:-LAST_DAYS]), max(daily_mb[-LAST_DAYS:])
    growth = 100 * (last_mb - before_mb) / (last_mb - daily_mb[0])
    return show_target(f"growth in the last {LAST_DAYS} days, % of all that the traffic took", growth, 2)


def idle(_arguments):
    """Readers come once each, within the week for which they are remembered."""
    engine = new_engine()
    for views in Shape(views_a_day=3_000_000, session=(1, 2), returning=0).batches():
        engine.learn(views)
        sizes = engine.sizes()
        if sizes["readers"] - sizes["sessions"] >= IDLE_READERS:
            break
    what = f"GB with {sizes['readers'] - sizes['sessions']:,} idle readers and {sizes['sessions']:,} others"
    return show_target(what, resident_mb() / 1e3, 3)


def full(_arguments):
    """Each reader has read, and been shown, more than is kept. Their size does not depend on the model."""
    visit = [{"article": f"read-{number}"} for number in range(26)]
    visit += [
        {"kind": Kind.SHOWN, "list": f"list-{block}", "items": [f"read-{5 * block + place}" for place in range(5)]}
        for block in range(4)
    ]
    views = Views.of([{**event, "ts": START_MS + at} for at, event in enumerate(visit) for _ in range(BATCH)])
    engine = Engine(Settings(models=("most-read",)))
    marks = []
    for first in range(0, FULL_READERS, BATCH):
        views.rows["reader_key"] = np.tile(np.arange(first, first + BATCH) + 1, len(visit))
        views.rows["ts"] += 5 * MINUTE_MS
        engine.learn(views)
        marks.append((engine.sizes()["readers"], 1e6 * resident_mb()))
    slope = np.polyfit(*np.transpose(marks[len(marks) // 6 :]), 1)[0]  # by then, open sessions have stopped growing
    return show_target("bytes for each further idle reader with a full history", slope, 320)


def main():
    checks = {"steady": steady, "idle": idle, "full": full}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks)
    parser.add_argument("--days", type=int, default=60, help="of steady traffic (%(default)s)")
    parser.add_argument(
        "--views-a-day", type=int, default=100_000, help="enough to fill every window early (%(default)s)"
    )
    arguments = parser.parse_args()
    if arguments.days <= LAST_DAYS:
        parser.error(f"--days must be more than {LAST_DAYS}")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # each in a process of its own
        met = [pool.submit(checks[name], arguments).result() for name in checks if arguments.only in (None, name)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
