"""Each feature through each interface, on a tiny input and a large one: `python -m benchmarks.interfaces`.

A row gives the time by the clock, and the CPU of all processes that take part but the broker. Run it at two sizes to
see whether a cost grows faster than its input.
"""

import argparse
import gc
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, cycle
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec
import pyarrow as pa

import nextread
from benchmarks.traffic import G1, encode, load_views
from nextread.config.settings import Settings
from nextread.streams.worker import load_kernels
from tests.support.broker import Broker
from tests.support.embedded import Embedded
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

SITE = "g1"
A_REQUEST = 10_000  # the most records that one may hold
RULES = 300
LISTS = "/v1/recommendations"
TOKEN = "t" * 32
EDITOR_TOKEN = "e" * 32
ONE_EVENT = "import nextread; nextread.Recommender().process({'article': 'a', 'ts': '2026-01-01'})"


class Input:
    """Views that end now, and a catalogue of a tenth as many articles, the viewed ones first."""

    def __init__(self, count, folder):
        views = load_views(G1, count)
        now_ms = int(time.time() * 1000)
        ts = views["ts"].to_numpy()
        self.table = views.drop_columns(["site", "ts"]).append_column("ts", pa.array(ts + now_ms - ts[-1]))
        self.table = self.table.append_column("site", pa.repeat(SITE, count))
        self.events = self.table.to_pylist()
        self.readers = list(dict.fromkeys(event["reader"] for event in reversed(self.events)))
        ids = list(dict.fromkeys(event["article"] for event in reversed(self.events)))
        ids += [f"old{number}" for number in range(count // 10 - len(ids))]
        chance = random.Random(1)
        words = ["".join(chance.choices("abcdefghijklmnop", k=7)) for _ in range(20_000)]
        draw = partial(chance.choices, words, cum_weights=list(accumulate(1 / rank for rank in range(1, 20_001))))
        self.articles = [
            {"site": SITE, "article": name, "url": f"https://g1.example/{name}", "title": " ".join(draw(k=8))}
            | {"category": f"c{at % 20}", "tags": [f"t{at % 997}"], "published": now_ms - at * 60_000}
            for at, name in enumerate(ids)
        ]
        self.rules = [{"site": SITE, "action": "boost", "tag": f"t{number}", "for": "2h"} for number in range(RULES)]
        self.file = folder / "views.jsonl"
        self.file.write_bytes(b"\n".join(encode(self.table)))
        self.tiny_file = folder / "one.jsonl"
        self.tiny_file.write_bytes(msgspec.json.encode(self.events[-1]))


class Clock:
    """Times work, and prints a row for it."""

    worker = None

    def _cpu_s(self):
        times = os.times()
        worker_s = self.worker.cpu_s() if self.worker and self.worker.process.returncode is None else 0
        return time.process_time() + times.children_user + times.children_system + worker_s

    def __call__(self, name, work, *, items=1, calls=1):
        cpu_s = self._cpu_s()
        began = time.perf_counter()
        for _ in range(calls):
            result = work()
        wall_ms = (time.perf_counter() - began) / calls * 1000
        cpu_ms = (self._cpu_s() - cpu_s) / calls * 1000
        each = f"{cpu_ms * 1000 / items:9.1f} µs each of {items:,}" if items > 1 else ""
        print(f"  {name:<38}{wall_ms:11,.2f} ms{cpu_ms:11,.2f} ms of CPU{each}", flush=True)
        return result


def run(*arguments, environment=None):
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr


def ask(worker, path, body=None, **query):
    """A GET, or with a body a POST. A write takes the editors' token, and a list the other."""
    token = EDITOR_TOKEN if body and path != LISTS else TOKEN
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with urlopen(
        Request(f"{worker.url}{path}?{urlencode(query)}", body and msgspec.json.encode(body), headers)
    ) as answer:
        answer.read()


def in_python(clock, given, folder):
    count = len(given.events)
    first = given.events[0]
    load = nextread.Recommender.load
    tiny = nextread.Recommender()
    tiny.update_articles(given.articles[:1])
    tiny.process(first)
    tiny.recommend(article=first["article"])
    nextread.replay(given.table[:1_000])  # which imports the rest
    clock("a new process, one event", lambda: run("-c", ONE_EVENT))
    clock("Recommender()", nextread.Recommender, calls=10)
    clock("save, one view", lambda: tiny.save(folder / "saved"))
    clock("load, one view", lambda: load(folder / "saved"), calls=3)
    clock("replay, 100 views", lambda: nextread.replay(given.events[:100]), calls=10)
    events = iter(given.events)
    clock("process, one dict", lambda: tiny.process(next(events)), calls=2_000)
    rows = (given.table.slice(at, 1) for at in range(2_000, count))
    clock("process, one Arrow row", lambda: tiny.process(next(rows)), calls=500)
    clock("update_articles, one", lambda: tiny.update_articles(given.articles[:1]), calls=500)

    clock("replay, a file", lambda: nextread.replay(given.file), items=count)
    clock("replay, a table", lambda: nextread.replay(given.table), items=count)
    clock("process, dicts", lambda: len(nextread.Recommender().process(given.events)), items=count)
    clock("process, a table", lambda: len(nextread.Recommender().process(given.table)), items=count)
    large = nextread.Recommender()
    clock("update_articles", lambda: large.update_articles(given.articles), items=len(given.articles))
    clock("process, with a catalogue", lambda: len(large.process(given.table)), items=count)
    pages = cycle({key: event[key] for key in ("reader", "article")} for event in given.events[-2_000:])
    large.recommend(**next(pages), tags=["t4"])  # the first filter that finds too few indexes the catalogue
    gc.collect()  # of the lists above, so that it falls in none of the short rows
    clock("recommend", lambda: large.recommend(**next(pages)), calls=2_000)
    clock("recommend, with reasons", lambda: large.recommend(**next(pages), explain=True), calls=2_000)
    clock("recommend, a rare tag", lambda: large.recommend(**next(pages), tags=["t5"]), calls=200)
    clock("save", lambda: large.save(folder / "saved"), items=count)
    clock("load", lambda: load(folder / "saved"), items=count)
    clock("add_rules", lambda: large.add_rules(given.rules), items=RULES)
    clock("recommend, first after them", lambda: large.recommend(**next(pages)))


def commands(clock, deployment, size, empty, given):
    def command(*arguments, on=deployment):
        return partial(run, "-m", "nextread", *arguments, environment=on.environment)

    backup = deployment.folder / "backup"
    clock(f"rules, {size}", command("rules"))
    clock(f"rules pin, {size}", command("rules", "pin", given.articles[0]["article"], "--site", SITE, "--for", "1h"))
    clock(f"withdraw, {size}", command("withdraw", given.articles[-1]["article"], "--site", SITE))
    clock(f"forget, {size}", command("forget", given.readers[-1]))
    clock(f"tail, {size}", command("tail", "recommendations"))
    clock(f"check, {size}", command("check"))
    clock(f"backup, {size}", command("backup", backup))
    clock(f"restore, {size}", command("restore", backup, on=empty))


def requests(clock, worker, size, given):
    pages = cycle({key: event[key] for key in ("reader", "article")} for event in given.events[-500:])
    clock(f"GET a list, {size}", lambda: ask(worker, LISTS, **next(pages)), calls=500)
    for path in "/v1/status", "/v1/desk", "/v1/figures", "/v1/rules", "/metrics":
        clock(f"GET {path}, {size}", partial(ask, worker, path), calls=10)
    article = given.articles[0]
    for which, calls in ("the first", 1), ("a", 10):
        clock(f"GET {which} search, {size}", partial(ask, worker, "/v1/stories", q=article["title"][:7]), calls=calls)
    clock(f"GET /v1/story, {size}", lambda: ask(worker, "/v1/story", article=article["article"]), calls=10)
    for which, calls in ("the first", 1), ("one", 20):
        clock(
            f"POST {which} event, {size}", lambda: ask(worker, "/v1/events", next(pages) | {"site": SITE}), calls=calls
        )
    clock(f"POST one article, {size}", lambda: ask(worker, "/v1/articles", article), calls=20)
    clock(f"POST one rule, {size}", lambda: ask(worker, "/v1/rules", given.rules[0]), calls=10)


def on_a_log(clock, given, deploy):
    deployment = deploy("main")
    deployment.environment |= {"NEXTREAD_HTTP_COLLECT": "true", "NEXTREAD_HTTP_TOKEN": TOKEN}
    deployment.environment["NEXTREAD_HTTP_EDITOR_TOKEN"] = EDITOR_TOKEN
    count = len(given.events)

    def start():
        clock.worker = deployment.start().wait_until_ready()
        return clock.worker

    def feed(file):
        run("-m", "nextread", "feed", file, "--force", environment=deployment.environment)

    def post(path, records):
        for at in range(0, len(records), A_REQUEST):
            ask(worker, path, records[at : at + A_REQUEST])

    worker = clock("run, until ready, empty", start)
    clock("feed, one view", lambda: feed(given.tiny_file))
    post("/v1/articles", given.articles[:1])
    requests(clock, worker, "tiny", given)
    commands(clock, deployment, "tiny", deploy("tiny"), given)
    clock("POST /v1/articles", lambda: post("/v1/articles", given.articles), items=len(given.articles))
    clock("stop", worker.stop)
    clock("feed", lambda: feed(given.file), items=count)
    wanted = deployment.count("recommendations") + 0.99 * count
    backlog = partial(wait_until, lambda: deployment.count("recommendations") > wanted, timeout=600)
    worker = clock("run, a backlog", lambda: (start(), backlog())[0], items=count)
    deployment.settle()
    clock("POST /v1/rules", lambda: [ask(worker, "/v1/rules", rule) for rule in given.rules], items=RULES)
    requests(clock, worker, "large", given)
    many = [{"reader": reader} for reader in given.readers[:A_REQUEST]]
    clock("POST /v1/recommendations", lambda: post(LISTS, many), items=len(many))
    commands(clock, deployment, "large", deploy("large"), given)
    live = [{key: event[key] for key in ("site", "reader", "article")} for event in given.events[-count // 10 :]]
    clock("POST /v1/events", lambda: post("/v1/events", live), items=len(live))
    clock("stop", worker.stop)
    clock("run, until ready, large", start).stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["python", "data", "kafka"], help="python, data or kafka")
    parser.add_argument("--views", type=int, default=1_000_000, help="of the large input")
    options = parser.parse_args()
    load_kernels(Settings())
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        given = Input(options.views, root)

        def deploy(broker, name):
            folder = Path(tempfile.mkdtemp(dir=root))
            models = ("blend",)
            made = Deployment(broker, f"{name}-", folder, models=models) if broker else Embedded(folder, models=models)
            return stack.enter_context(made)

        for part in options.parts:
            print(f"{part}: {options.views:,} views and {len(given.articles):,} articles", flush=True)
            if part == "python":
                in_python(Clock(), given, root)
            else:
                broker = stack.enter_context(Broker(root)) if part == "kafka" else None
                on_a_log(Clock(), given, partial(deploy, broker))


if __name__ == "__main__":
    main()
