"""Lists over HTTP from one real worker: `python -m benchmarks.http_lists`. Needs wrk.

Capacity is requests for each second of the worker's CPU, under wrk. Latency is taken at a fixed rate while views
stream in, and runs from when each request was due, so that a stall counts against every request that it holds up.
"""

import argparse
import asyncio
import multiprocessing
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer

from nextread.durations import HOUR_MS
from nextread.offline.simulation import Newsroom
from tests.support.broker import Broker, Cluster
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

TARGET_REQUESTS_A_CORE, TARGET_P99_MS = 5_000, 10
REQUESTS_A_SECOND, VIEWS_A_SECOND, CONNECTIONS = 1_000, 2_000, 64
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(arguments) for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end end
function request() turn = turn % #requests + 1; return requests[turn] end
"""


def kinds_of_request(events):
    """Paths for the readers and articles of `events`, by kind. The first kind is held to the targets."""
    articles = [event["article"] for event in events]

    def paths(extra):
        queries = ({key: event.get(key, "") for key in ("site", "reader", "article", "device")} for event in events)
        return [f"/v1/recommendations?{urlencode(query | extra(at))}" for at, query in enumerate(queries)]

    return {
        "20 items": paths(lambda at: {}),
        "5 items": paths(lambda at: {"n": 5}),
        "20 items after 10 seen": paths(lambda at: {"reader": "", "seen": ",".join(articles[at : at + 10])}),
        "20 items with reasons": paths(lambda at: {"explain": "true"}),
    }


def capacity(worker, paths, seconds, folder):
    """Return requests a second, and the worker's CPU seconds a request."""
    (folder / "paths.txt").write_text("\n".join(paths))
    (folder / "paths.lua").write_text(WRK_SCRIPT)
    command = [
        "wrk",
        "-t1",
        "-c32",
        f"-d{seconds}s",
        "-s",
        folder / "paths.lua",
        worker.url,
        "--",
        folder / "paths.txt",
    ]
    before_s = worker.cpu_s()
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu_s = worker.cpu_s() - before_s
    assert not re.search("Non-2xx|Socket errors", report), report
    requests = int(re.search(r"(\d+) requests in", report)[1])
    return requests / seconds, cpu_s / requests


def latencies_ms(port, paths, seconds):
    """Send each request when it is due, on the first free connection."""
    requests = [f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for path in paths]
    free = deque(socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS))
    busy, taken, sent, start = {}, [], 0, time.perf_counter()
    while (more := sent < seconds * REQUESTS_A_SECOND) or busy:
        due = start + sent / REQUESTS_A_SECOND
        wait = due - time.perf_counter() if more and free else 1
        if wait <= 0:
            (connection := free.popleft()).sendall(requests[sent % len(requests)])
            busy[connection], sent = (due, bytearray()), sent + 1
        for connection in select.select(list(busy), [], [], max(wait, 0))[0]:
            since, received = busy[connection]
            received += (part := connection.recv(1 << 16))
            assert part, "The worker closed a connection."
            head, _, body = received.partition(b"\r\n\r\n")
            if body and len(body) == int(re.search(rb"Content-Length: (\d+)", head)[1]):
                assert head.startswith(b"HTTP/1.1 200"), received
                taken.append(time.perf_counter() - since)
                del busy[connection]
                free.append(connection)
    for connection in free:
        connection.close()
    return 1000 * np.array(taken)


def stream_views(address, topic, values):
    """Send `values` in a loop at `VIEWS_A_SECOND`, a batch every 10 ms, until ended."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=address) as producer:
            endless, start, sent = cycle(values), time.monotonic(), 0
            while True:
                await asyncio.sleep(0.01)
                for value in islice(endless, int((time.monotonic() - start) * VIEWS_A_SECOND) - sent):
                    await producer.send(topic, value)
                    sent += 1

    asyncio.run(send())


def measure(deployment, seconds, history):
    """Print the figures, and return whether they meet the targets."""
    newsroom = Newsroom(start_ms=int(time.time() * 1000) - HOUR_MS, views_an_hour=history)
    past, coming = newsroom.advance(HOUR_MS), newsroom.advance(HOUR_MS)
    worker = deployment.start()
    deployment.send(map(msgspec.json.encode, past.articles), "articles")
    deployment.send(past.events)
    last_ms = past.events[-1]["ts"]
    wait_until(lambda: worker.metric("nextread_last_view_timestamp_seconds") >= last_ms / 1000 - 1, timeout=600)
    kinds = kinds_of_request(past.events[-5_000:])

    print(f"{deployment.models[0]}, after {len(past.events):,} views\n")
    a_core = []
    for kind, paths in kinds.items():
        rate, cpu_s = capacity(worker, paths, max(1, seconds // 4), deployment.folder)
        a_core.append(1 / cpu_s)
        print(
            f"{kind:24} {cpu_s * 1e6:5.0f} µs of CPU  {1 / cpu_s:7,.0f} requests/s a core  ({rate:,.0f}/s by the clock)"
        )

    values = [msgspec.json.encode({key: event[key] for key in event.keys() - {"ts", "id"}}) for event in coming.events]
    arguments = deployment.broker.address, f"{deployment.prefix}impressions", values
    sender = multiprocessing.get_context("spawn").Process(target=stream_views, args=arguments, daemon=True)
    counted = worker.metric("nextread_views_total")
    sender.start()
    wait_until(lambda: worker.metric("nextread_views_total") > counted + 2 * VIEWS_A_SECOND)
    counted, before_s = worker.metric("nextread_views_total"), worker.cpu_s()
    taken = latencies_ms(worker.port, kinds["20 items"], seconds)
    views, load = worker.metric("nextread_views_total") - counted, (worker.cpu_s() - before_s) / seconds
    sender.terminate()
    p50, p90, p99 = np.percentile(taken, [50, 90, 99])
    print(f"\nAt {REQUESTS_A_SECOND:,} requests/s and {views / seconds:,.0f} views/s, on {load:.0%} of a core:")
    print(f"p50 {p50:.1f} ms, p90 {p90:.1f} ms, p99 {p99:.1f} ms, slowest {taken.max():.1f} ms")
    return a_core[0] >= TARGET_REQUESTS_A_CORE and p99 < TARGET_P99_MS and views >= 0.95 * VIEWS_A_SECOND * seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="blend")
    parser.add_argument("--seconds", type=int, default=30, help="of capacity runs, and again of the latency run")
    parser.add_argument("--history", type=int, default=100_000, help="about how many views the worker learns first")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("This needs wrk on the PATH: apt-get install wrk")
    with ExitStack() as stack:
        folder, prefix = Path(stack.enter_context(tempfile.TemporaryDirectory())), f"http{os.getpid()}-"
        address = os.environ.get("TEST_KAFKA_BROKER")
        broker = Cluster(address) if address else stack.enter_context(Broker(folder))
        stack.callback(lambda: broker.delete(*broker.topics(prefix)))
        deployment = stack.enter_context(Deployment(broker, prefix, folder, models=[options.model]))
        met = measure(deployment, options.seconds, options.history)
    print(
        f"\nTargets of {TARGET_REQUESTS_A_CORE:,} requests/s a core and p99 under {TARGET_P99_MS} ms:",
        "met" if met else "MISSED",
    )
    sys.exit(not met)


if __name__ == "__main__":
    main()
