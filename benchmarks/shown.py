"""What `shown` events cost beside views, with `blend`: `python -m benchmarks.shown`.

Both go from JSON to their records and commit, on one engine with a key. Every list is shown as a block of five.
"""

import argparse
import gc
import random
import sys
import time
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.corners import show_target
from benchmarks.traffic import G1, encode, load_views
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.events.decode import Decoder

KEY = 1
BLOCK = 5
CLICK_THROUGH = 0.03


class Pipeline:
    """A worker's work without its log, and the CPU that each kind of event took."""

    def __init__(self):
        self.engine = Engine(Settings(), key=KEY)
        self.engine.warm_up()
        self._decoder = Decoder(Settings())
        self._position = 0
        self.seconds = Counter()
        self.events = Counter()

    def take(self, kind, values):
        began = time.process_time()
        views = self._decoder.decode(values).views
        views.key_readers(KEY)
        views.rows["position"] = np.arange(self._position, self._position + len(views))
        result = self.engine.process(views)
        records = result.records()[1]
        result.replicated().pack()
        self.seconds[kind] += time.process_time() - began
        self.events[kind] += len(values)
        self._position += len(views)
        return [msgspec.json.decode(record) for record in records]

    def cost_us(self, kind):
        return 1e6 * self.seconds[kind] / self.events[kind]


def reports(lists, dice):
    """The `shown` events and the clicks, as JSON."""
    blocks = []
    clicks = []
    for made in lists:
        event = {"site": made["site"], "reader": made["reader"], "ts": made["ts"], "list": made["id"]}
        blocks.append({**event, "type": "shown", "article": made["after"], "items": made["items"][:BLOCK]})
        if made["items"] and dice.random() < CLICK_THROUGH:
            clicks.append({**event, "article": dice.choice(made["items"][:BLOCK])})
    return [list(map(msgspec.json.encode, events)) for events in (blocks, clicks)]


def measure(values, batch):
    """Return the µs of a view on a site that reports nothing, of one on a site that does, and of a `shown` event."""
    silent, reporting, dice = Pipeline(), Pipeline(), random.Random(0)
    gc.freeze()
    for start in range(0, len(values), batch):
        if start <= len(values) // 2:  # the first half only warms up
            for pipeline in (silent, reporting):
                pipeline.seconds.clear()
                pipeline.events.clear()
        silent.take("view", values[start : start + batch])
        blocks, clicks = reports(reporting.take("view", values[start : start + batch]), dice)
        reporting.take("shown", blocks)
        reporting.take("click", clicks)
    return silent.cost_us("view"), reporting.cost_us("view"), reporting.cost_us("shown")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--g1", type=Path, default=G1, help="its folder; without it, the traffic is simulated")
    parser.add_argument("--views", type=int, default=200_000)
    parser.add_argument("--batch", type=int, default=1_000, help="events at a time (%(default)s)")
    arguments = parser.parse_args()
    gc.set_threshold(50_000)  # as the program does
    silent_us, view_us, shown_us = measure(encode(load_views(arguments.g1, arguments.views)), arguments.batch)
    print(f"CPU µs: a view {silent_us:.1f}; where blocks are reported, a view {view_us:.1f} and a block {shown_us:.1f}")
    sys.exit(not show_target("a `shown` event's CPU, as a share of the cheaper view's", shown_us / silent_us, 0.5))


if __name__ == "__main__":
    main()
