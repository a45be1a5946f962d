"""What editors' rules and newsletters cost: `python -m benchmarks.rules`.

Two engines, one with the rules, take the same simulated views in turns, so that the machine's noise falls on both.
The rest is measured on a real worker, while views stream in.
"""

import argparse
import json
import tempfile
import threading
import time
from random import Random

import msgspec
import numpy as np

from benchmarks.targets import show_targets
from nextread.config.settings import Settings
from nextread.durations import HOUR_MS
from nextread.engine.engine import Engine
from nextread.engine.rules.rule import read_rule
from nextread.events.articles import article_record
from nextread.events.views import Views
from nextread.offline.simulation import Newsroom
from tests.support.embedded import Embedded
from tests.support.simulated import as_row

RULES, READERS, TAGS, VIEWS_A_SECOND = 1_000, 10_000, 300, 500


def tagged(records, random):
    return [record | {"tags": [f"t{random.randrange(TAGS)}" for _ in range(4)]} for record in records]


def some_rules(records, random, site_pins):
    """Of each action a quarter. All pins but `site_pins`, and half of the rest, hold under a tag or an article."""

    def selector():
        return (
            {"tag": f"t{random.randrange(TAGS)}"}
            if random.random() < 0.3
            else {"article": random.choice(records)["article"]}
        )

    for number in range(RULES):
        action = ("pin", "boost", "bury", "block")[number % 4]
        rule = {"site": records[0]["site"], "action": action, **selector()}
        if number // 4 >= site_pins if action == "pin" else random.random() < 0.5:
            rule["under"] = selector()
        yield rule | {"pin": {"position": random.randint(1, 3)}, "boost": {"factor": random.uniform(1, 5)}}.get(
            action, {}
        )


def added_cpu(model, records, events, rules, size):
    """Return the CPU µs a view of an engine without the rules and with them, in batches of `size`."""
    settings = Settings(models=(model,))
    engines = Engine(settings), Engine(settings)
    for engine in engines:
        engine.update_articles(map(article_record, records))
    engines[1].update_rules(read_rule(rule, settings) for rule in rules)
    spent = np.zeros(2)
    first = len(events) // 5 // size * size  # the rest loads kernels and fills windows
    for turn, start in enumerate(range(0, len(events), size)):
        for which in (0, 1) if turn % 2 else (1, 0):
            views = Views.of([as_row(event) for event in events[start : start + size]])
            views.key_readers(0)
            started = time.process_time()
            engines[which].process(views).records()
            spent[which] += (time.process_time() - started) * (start >= first)
    return spent / (len(events) - first) * 1e6


def newsletter(worker, requests):
    """With the token that reads, since the editors' gets no history."""
    return worker._ask("/v1/recommendations", "token", json.dumps(requests).encode())["lists"]


def on_a_worker(records, events, rules):
    """Return the seconds that a rule and a newsletter take, and the ms that views wait without and with the latter."""
    with tempfile.TemporaryDirectory() as folder, Embedded(folder, models=("blend",)) as deployment:
        shift_ms = int(time.time() * 1000) - events[-1]["ts"]
        deployment.send([record | {"published": record["published"] + shift_ms} for record in records], "articles")
        deployment.send([{"rule": rule} for rule in rules], "articles")
        deployment.send([event | {"ts": event["ts"] + shift_ms} for event in events])
        worker = deployment.start()
        deployment.settle()
        readers = list(dict.fromkeys(event["reader"] for event in reversed(events) if event.get("reader")))
        requests = [{"reader": readers[number % len(readers)], "n": 10} for number in range(READERS)]
        newsletter(worker, requests[:1])
        stop = threading.Event()

        def stream():
            while not stop.wait(0.02):
                now_ms = int(time.time() * 1000)
                deployment.send(
                    [
                        {"site": each["site"], "article": each["article"], "ts": now_ms}
                        for each in records[-VIEWS_A_SECOND // 50 :]
                    ]
                )

        threading.Thread(target=stream).start()
        try:
            times = [time.time()]
            time.sleep(3)
            times.append(time.time())
            cpu_s = worker.cpu_s()
            assert len(newsletter(worker, requests)) == READERS
            times.append(time.time())
            print(f"The newsletter took {worker.cpu_s() - cpu_s:.2f} s of the worker's CPU.")
            worker.post("/v1/rules", {"action": "block", "tag": "t0"})
            times.append(time.time())
        finally:
            stop.set()
        deployment.settle()
        lists = deployment.records("recommendations")[-20_000:]
        sent_ms = np.array([json.loads(record.value)["ts"] for record in lists])
        waits_ms = np.array([record.timestamp for record in lists]) - sent_ms
    p99s = [
        np.percentile(waits_ms[(sent_ms >= 1000 * times[at]) & (sent_ms < 1000 * times[at + 1])], 99) for at in (0, 1)
    ]
    return times[3] - times[2], times[2] - times[1], *p99s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=8, help="of simulated traffic")
    parser.add_argument("--no-worker", action="store_true")
    options = parser.parse_args()
    random = Random(1)
    traffic = Newsroom(1, views_an_hour=5_000).advance(options.hours * HOUR_MS)
    records = tagged(msgspec.json.decode(msgspec.json.encode(traffic.articles)), random)
    events = [event for event in traffic.events if "type" not in event]
    archive = [
        {"site": records[0]["site"], "article": f"old{n}", "published": records[0]["published"] - 100 * HOUR_MS}
        for n in range(2_000)
    ]
    records = tagged(archive, random) + records
    targets = []
    for site_pins, size in (25, 2_000), (3, 2_000), (3, 20):  # 25 pins take every place of every list
        rules = list(some_rules(records, Random(2), site_pins))
        without, with_rules = added_cpu("blend", records, events, rules, size)
        case = f"{RULES:,} rules, {site_pins} pins on all pages, batches of {size:,}"
        print(f"{case}: {with_rules:.1f} µs a view, and {without:.1f} without them.", flush=True)
        targets.append((f"% more CPU with {case}", 100 * (with_rules / without - 1), 10))
    if not options.no_worker:
        rule_s, newsletter_s, before_ms, during_ms = on_a_worker(records, events[-40_000:], rules)
        print(f"The stream's p99 was {before_ms:.0f} ms before the newsletter.")
        targets.append(("seconds until a rule holds", rule_s, 2))
        targets.append((f"seconds for {READERS:,} readers' lists", newsletter_s, 3))
        targets.append(("the stream's p99 ms meanwhile", during_ms, 100))
    show_targets(targets)


if __name__ == "__main__":
    main()
