"""The run on the embedded log: its one worker is killed again and again while it appends and counts events."""

import asyncio
import random
import secrets
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import msgspec
import psutil

from benchmarks.chaos.outcome import COMMON, compare
from benchmarks.chaos.traffic import with_anonymous
from nextread.durations import MINUTE_MS
from nextread.engine.requests import Request
from nextread.offline.simulation import Newsroom
from nextread.streams.worker import Worker
from tests.support.embedded import Embedded

EMBEDDED_FAULTS = ["kill", "kill_in_snapshot", "kill_while_starting", "stop", "pause"]
# The check reads every event and list back, so none may expire.
CONFIG = "kafka.snapshot_every = '2s'\nkafka.data_topic_bytes = 10_000_000_000\n"


def simulated(seed, life, engine):
    """A minute of readers at a time. Each life of the worker has its own site, so no reader's views are reordered."""
    newsroom = Newsroom(seed + life, site=f"s{life}", views_an_hour=3_000)
    while True:
        events = newsroom.advance(MINUTE_MS).events
        yield with_anonymous(events)
        for view in (event for event in events if "type" not in event):
            page = {name: view[name] for name in ("site", "reader", "article")}
            listing = engine().recommend(Request(**page, serial=secrets.randbits(63)))
            if listing.items:
                newsroom.show(view["reader"], listing.id, [item.article for item in listing.items])


def run_with_traffic(seed, life, receipts):
    """Be `nextread run`, and append events as its HTTP server would. `receipts` gets each that is acknowledged."""
    from nextread.cli.app import main

    run = Worker.run

    async def send(worker):
        while not hasattr(worker, "engine"):
            await asyncio.sleep(0.01)
        with open(receipts, "ab", buffering=0) as file:
            for events in simulated(seed, life, lambda: worker.engine):
                values = list(map(msgspec.json.encode, events))
                await worker.append("impressions", values)
                file.write(b"".join(value + b"\n" for value in values))
                await asyncio.sleep(0.02)

    async def run_and_send(worker, *arguments):
        sending = asyncio.create_task(send(worker))
        try:
            await run(worker, *arguments)
        finally:
            sending.cancel()

    Worker.run = run_and_send
    sys.argv[0] = "nextread"
    main()


def inflict(fault, worker, draw):
    """End the worker."""
    if fault == "kill_while_starting":
        worker.wait_for_log("Restored")
    else:
        worker.joined()
        time.sleep(draw.uniform(0.3, 1.5))
    if fault == "kill_in_snapshot":
        process, deadline = psutil.Process(worker.process.pid), time.monotonic() + 15
        while not process.children() and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(draw.uniform(0, 0.03))
    elif fault == "pause":
        worker.signal(signal.SIGSTOP)
        time.sleep(draw.uniform(1, 3))
        worker.signal(signal.SIGCONT)
        time.sleep(0.5)
    elif fault == "stop":
        worker.stop()
    assert fault == "stop" or worker.process.poll() is None, worker.log
    worker.kill()


def disturb_embedded(folder, faults, *, seed):
    """Return how the outcome differs from an undisturbed run's, and the acknowledged events that are missing."""
    draw, receipts = random.Random(seed), Path(folder) / "acknowledged.jsonl"
    receipts.touch()
    with Embedded(folder, config=CONFIG, models=(COMMON,)) as deployment:
        for life, fault in enumerate(faults):
            print(f"{time.strftime('%T')} {fault}, after {deployment.count('impressions'):,} events", flush=True)
            call = f"from {__name__} import run_with_traffic; run_with_traffic({seed}, {life}, {str(receipts)!r})"
            inflict(fault, deployment.start(wait=False, program=("-c", call)), draw)
        deployment.start()
        stored = [record.value for record in deployment.records("impressions")]
        differences = compare(deployment, list(map(msgspec.json.decode, stored)))
        acknowledged = receipts.read_bytes().split(b"\n")[:-1]
        print(f"{len(acknowledged):,} events were acknowledged, and {len(stored):,} stored")
        if missing := Counter(acknowledged) - Counter(stored):
            differences.append(f"{missing.total():,} acknowledged events are missing")
        if not acknowledged:
            differences.append("no event was acknowledged")
        suspect = [each.log for each in deployment.workers if "Traceback" in each.log or "Alarm" in each.log]
        return differences + [f"a worker logged:\n{log}" for log in suspect]
