"""What asking another worker adds to a list over HTTP: `python -m benchmarks.forwarding`.

Two real workers hold half of the readers each, while views stream in. One is asked in turn for a reader whom it holds
and for one whom it does not, so that both kinds meet the same noise.
"""

import argparse
import http.client
import multiprocessing
import re
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle
from urllib.parse import urlencode

import msgspec
import numpy as np

from benchmarks.http_lists import VIEWS_A_SECOND, stream_views
from nextread.durations import HOUR_MS
from nextread.offline.simulation import Newsroom
from tests.support.broker import Broker
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

TARGET_ADDED_P99_MS = 5
REQUESTS_A_SECOND = 200
FORWARDED = "nextread_forwarded_lists_total"


def paths_by_holder(deployment, worker, events):
    """Return the paths for the readers whom `worker` holds, and those for the others."""
    replica = deployment.restored()
    [held] = [each.partitions for each in replica.committed.holders.announced.values() if each.address == worker.url]
    paths = {True: [], False: []}
    for event in events:
        query = urlencode({key: event[key] for key in ("site", "reader", "article")})
        paths[replica.engine.partitions.of(event["reader"]) in held].append(f"/v1/recommendations?{query}")
    return paths[True], paths[False]


def latencies_ms(port, kinds, seconds):
    """[request, kind]"""
    taken = np.zeros((seconds * REQUESTS_A_SECOND // len(kinds), len(kinds)))
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for row, paths in zip(taken, zip(*map(cycle, kinds), strict=True), strict=False):
            for kind, path in enumerate(paths):
                time.sleep(1 / REQUESTS_A_SECOND)
                started = time.perf_counter()
                connection.request("GET", path)
                response = connection.getresponse()
                assert response.read()
                assert response.status == 200
                row[kind] = 1000 * (time.perf_counter() - started)
    return taken


def measure(deployment, seconds):
    """Print the figures, and return the milliseconds added at p99 while views stream in."""
    newsroom = Newsroom(start_ms=int(time.time() * 1000) - HOUR_MS, views_an_hour=20_000)
    past, coming = newsroom.advance(HOUR_MS), newsroom.advance(HOUR_MS)
    workers = [deployment.start(wait=False) for _ in range(2)]
    for worker in workers:
        worker.joined()
    wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [2, 2])
    deployment.send(map(msgspec.json.encode, past.articles), "articles")
    deployment.send(past.events)
    deployment.settle()
    wait_until(lambda: all(re.search(r"Has the readers of partitions \[\d, \d\]", each.log) for each in workers))
    kinds = paths_by_holder(deployment, workers[0], [event for event in past.events[-2_000:] if event.get("reader")])

    def report(title):
        cpu_s = sum(worker.cpu_s() for worker in workers)
        taken = latencies_ms(workers[0].port, kinds, seconds)
        cpu_ms = 1000 * (sum(worker.cpu_s() for worker in workers) - cpu_s) / taken.size
        print(f"{title}, with {cpu_ms:.2f} ms of the workers' CPU a request:")
        own, forwarded = np.percentile(taken, [50, 90, 99], axis=0).T
        for name, (p50, p90, p99) in ("own reader", own), ("forwarded", forwarded), ("added", forwarded - own):
            print(f"  {name:12} p50 {p50:.1f} ms, p90 {p90:.1f} ms, p99 {p99:.1f} ms", flush=True)
        return forwarded[-1] - own[-1]

    report("With no views")
    values = [msgspec.json.encode({key: event[key] for key in event.keys() - {"ts", "id"}}) for event in coming.events]
    arguments = deployment.broker.address, f"{deployment.prefix}impressions", values
    sender = multiprocessing.get_context("spawn").Process(target=stream_views, args=arguments, daemon=True)
    counted = workers[0].metric("nextread_views_total")
    sender.start()
    wait_until(lambda: workers[0].metric("nextread_views_total") > counted + VIEWS_A_SECOND)
    added_ms = report(f"At {VIEWS_A_SECOND:,} views/s")
    sender.terminate()
    print(*(f"{workers[0].metric(FORWARDED, result=result):,.0f} {result}." for result in ("answered", "unanswered")))
    return added_ms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="about how long each of the two runs is")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        Deployment(broker, "", folder, config="kafka.reader_copies = 1", models=["blend"]) as deployment,
    ):
        met = measure(deployment, options.seconds) < TARGET_ADDED_P99_MS
    print(f"Target of under {TARGET_ADDED_P99_MS} ms added at p99:", "met" if met else "MISSED")
    sys.exit(not met)


if __name__ == "__main__":
    main()
