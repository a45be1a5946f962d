"""Page loads on one worker with the embedded log: `python -m benchmarks.page_loads`.

A page load is what the widget sends through a proxy: a view, a request for a list with the browser's history, and
the list's `shown` event. Loads start at a fixed rate. A request's latency runs from when it was due, so that a stall
counts against every request that it holds up. The worker is kept to one core.
"""

import argparse
import os
import select
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from typing import NamedTuple
from urllib.parse import quote, urlencode

import msgspec
import numpy as np

from nextread.config.sites import Site
from nextread.durations import HOUR_MS
from nextread.events.urls import article_id
from nextread.offline.simulation import Newsroom
from nextread.serving.lists import Recommendations
from tests.support.embedded import Embedded
from tests.support.news_site import article_page
from tests.support.waiting import wait_until

TARGET_LOADS_A_CORE = 3_000
TARGET_P99_MS = 50
MOST_LATE_GROWTH = 0.1  # of the folder in the run's last quarter, as a share of its growth until then
CONNECTIONS = 256
AGENT = (
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Mobile Safari/537.36"
)
_LIST = msgspec.json.Decoder(Recommendations)


class Load(NamedTuple):
    """What is known of a page load before its list comes."""

    reader: str
    url: str
    query: str
    headers: str
    is_first: bool  # of its reader's


class Stories(BaseHTTPRequestHandler):
    """The site, which the worker reads."""

    def do_GET(self):
        self.send_response(200 if "what-happened" in self.path else 404)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(article_page(f"The story at {self.path}").encode())

    def log_message(self, *_):
        pass


def address(origin, article):
    return f"{origin}/news/2026/what-happened-in-{article}"


def loads_of(events, origin):
    seen = defaultdict(list)
    clients = defaultdict(count().__next__)
    for event in events:
        reader = event["reader"]
        url = address(origin, event["article"])
        query = urlencode({"site": "daily", "reader": reader, "n": 5, "article": url, "seen": ",".join(seen[reader])})
        client = socket.inet_ntoa((0x0B000000 + clients[reader]).to_bytes(4))
        headers = f"Host: localhost\r\nX-Forwarded-For: {client}\r\nOrigin: {origin}\r\nUser-Agent: {AGENT}\r\n"
        headers += f"Accept: */*\r\nAccept-Encoding: gzip, br\r\nAccept-Language: en\r\nReferer: {origin}/\r\n"
        yield Load(reader, url, query, headers, not seen[reader])
        seen[reader] = [*seen[reader][-19:], url]


class Browsers:
    """Sends each request when it is due, on the first free connection."""

    def __init__(self, port, loads):
        self.latencies_s = []
        self.statuses = Counter()
        self._loads = cycle(loads)
        self._ids = count()
        self._passed = {}
        self._quoted = {}
        self._due = deque()  # each with its time, and with its load if it asks for a list
        self._busy = {}
        self._free = deque(socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS))
        self._poll = select.epoll()
        for connection in self._free:
            self._poll.register(connection, select.EPOLLIN)

    def run(self, rate, seconds, each_second=lambda: None):
        start = time.perf_counter()
        started = 0
        while (more := started < rate * seconds) or self._due or self._busy:
            while more and (due := start + started / rate) <= time.perf_counter() and started < rate * seconds:
                self._start(next(self._loads), due)
                started += 1
                if started % rate == 0:
                    each_second()
            while self._due and self._free:
                request, *about = self._due.popleft()
                connection = self._free.popleft()  # in turn, or the worker would close those that idle
                connection.sendall(request)
                self._busy[connection.fileno()] = (connection, bytearray(), *about)
            for number, _ in self._poll.poll(0.001):
                self._receive(number)

    def _start(self, load, due):
        if load.is_first:
            self._passed[load.reader] = []
        self._post(load, {"type": "view", "url": load.url, "referrer": "www.google.com"}, due)
        query = f"{load.query}&passed={'%2C'.join(self._passed[load.reader])}"
        self._due.append((f"GET /v1/recommendations?{query} HTTP/1.1\r\n{load.headers}\r\n".encode(), due, load))

    def _post(self, load, event, due):
        body = msgspec.json.encode([{**event, "site": "daily", "reader": load.reader, "id": f"{next(self._ids):013x}"}])
        head = f"POST /v1/events HTTP/1.1\r\n{load.headers}Content-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
        self._due.append((f"{head}\r\n".encode() + body, due, None))

    def _receive(self, number):
        connection, received, due, load = self._busy[number]
        received += (part := connection.recv(1 << 16))
        assert part, "The worker closed a connection."
        head, _, body = received.partition(b"\r\n\r\n")
        if not body or len(body) < int(head.partition(b"Content-Length: ")[2].partition(b"\r")[0]):
            return
        now = time.perf_counter()
        self.latencies_s.append(now - due)
        self.statuses[status := int(head[9:12])] += 1
        del self._busy[number]
        self._free.append(connection)
        if load and status == 200:
            self._show(load, _LIST.decode(body), now)

    def _show(self, load, listed, now):
        items = [item.article for item in listed.items]
        assert len(items) == 5, listed
        quoted = [self._quoted.get(item) or self._quoted.setdefault(item, quote(item, safe="")) for item in items]
        self._passed[load.reader] = [*self._passed[load.reader], *quoted][-40:]
        self._post(load, {"type": "shown", "list": listed.id, "items": items}, now)


def folder_mb(folder):
    size = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size / 1e6


def start(deployment, origin, history):
    """Return a worker that has learned an hour of a simulated newsroom, and the next hour's page loads."""
    newsroom = Newsroom(site="daily", start_ms=int(time.time() * 1000) - HOUR_MS, views_an_hour=history)
    past, coming = newsroom.advance(HOUR_MS), newsroom.advance(HOUR_MS)
    worker = deployment.start()
    records = [
        {"site": "daily", "url": (url := address(origin, each.article)), "title": each.title, "image": f"{url}.jpg"}
        | {"category": each.category, "article": article_id(url, Site())}
        for each in past.articles + coming.articles
    ]
    deployment.send(records, "articles")
    views = [event for event in past.events if "type" not in event]
    deployment.send([{**view, "article": None, "url": address(origin, view["article"])} for view in views])
    wait_until(lambda: worker.metric("nextread_last_view_timestamp_seconds") >= views[-1]["ts"] / 1000 - 1, timeout=600)
    return worker, list(loads_of((event for event in coming.events if "type" not in event), origin))


def pin(pid):
    """Keep each of the worker's threads to one core, and this process off it."""
    *others, last = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {last})
    os.sched_setaffinity(0, others or {last})


def measure(deployment, origin, options):
    """Print the figures, and return whether each target is met."""
    worker, loads = start(deployment, origin, options.history)
    if not options.any_core:
        pin(worker.process.pid)
    browsers = Browsers(worker.port, loads)
    browsers.run(options.rate // 2, 2)  # the first requests load code
    browsers.latencies_s.clear()
    browsers.statuses.clear()
    print(f"Worker {worker.process.pid} runs {deployment.models[0]}.", flush=True)

    sizes = []
    stored = deployment.count("clicks")
    counted = worker.metric("nextread_views_total")
    cpu_s = worker.cpu_s()
    began = time.perf_counter()
    browsers.run(options.rate, options.seconds, lambda: sizes.append(folder_mb(deployment.data)))
    rate = options.rate * options.seconds / (time.perf_counter() - began)
    wait_until(lambda: not worker.metric("nextread_lag_records"))  # counting the events is part of the work
    load_s = (worker.cpu_s() - cpu_s) / (options.rate * options.seconds)
    stored = deployment.count("clicks") - stored
    counted = worker.metric("nextread_views_total") - counted

    p50, p90, p99, slowest = 1000 * np.percentile(browsers.latencies_s, [50, 90, 99, 100])
    peaks = [part.max() for part in np.array_split(sizes, 4)]
    print(f"{rate:,.0f} page loads/s, each {load_s * 1e6:.0f} µs of CPU: {1 / load_s:,.0f} a core")
    print(f"Answers by status: {dict(browsers.statuses)}; {stored:,} events stored, {counted:,.0f} views counted")
    print(f"p50 {p50:.1f} ms, p90 {p90:.1f} ms, p99 {p99:.1f} ms, slowest {slowest:.1f} ms")
    print("The folder's peak in each quarter of the run:", ", ".join(f"{peak:.0f} MB" for peak in peaks))
    is_whole = set(browsers.statuses) == {200} and stored == 2 * options.rate * options.seconds
    return {
        f"{TARGET_LOADS_A_CORE:,} page loads/s a core": is_whole and 1 / load_s >= TARGET_LOADS_A_CORE,
        f"p99 under {TARGET_P99_MS} ms at {options.rate:,}/s": is_whole and p99 < TARGET_P99_MS,
        "The folder levels off": peaks[3] - peaks[2] <= MOST_LATE_GROWTH * (peaks[2] - sizes[0]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="blend")
    parser.add_argument("--rate", type=int, default=TARGET_LOADS_A_CORE, help="page loads a second")
    parser.add_argument("--seconds", type=int, default=150, help="a short run ends before the folder is full")
    parser.add_argument("--history", type=int, default=100_000, help="about how many views the worker learns first")
    parser.add_argument("--any-core", action="store_true", help="let the system move the worker, on a busy machine")
    options = parser.parse_args()
    with ExitStack() as stack:
        site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Stories))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        config = f"sites.daily.hosts = ['{origin}']"
        deployment = stack.enter_context(Embedded(folder, config=config, models=[options.model]))
        deployment.environment["NEXTREAD_HTTP_COLLECT"] = "true"
        targets = measure(deployment, origin, options)
    for target, met in targets.items():
        print(f"{target}:", "met" if met else "MISSED")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
