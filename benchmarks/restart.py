"""With G1 as its state: a worker far behind, a restart, lists during snapshots, and two hand-overs."""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks.g1 import G1, catch_up, first_events, g1_log
from benchmarks.load import Load
from tests.support.broker import Broker
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

END_MS = 1_507_518_000_000  # 2017-10-09T03:00Z; G1's later strays would expire everything
RATE = 2_000


class Timed(msgspec.Struct):
    ts: int


class Readers:
    """New readers who go on where G1 ends. A view's time tells when it was sent."""

    def __init__(self, deployment, articles):
        self._kafka, self._articles = deployment.settings.kafka, articles
        self._shift_ms, self._sent = time.time_ns() // 1_000_000 - END_MS, 0

    def delays_ms(self, seconds, halfway=lambda: None):
        """Send views for `seconds`, and return how long each waited for its first list."""
        return asyncio.run(self._delays_ms(seconds, halfway))

    async def _delays_ms(self, seconds, halfway):
        outputs = [TopicPartition(self._kafka.topic("recommendations"), number) for number in range(4)]
        async with AIOKafkaConsumer(bootstrap_servers=self._kafka.broker) as consumer:
            consumer.assign(outputs)
            for partition, end in (await consumer.end_offsets(outputs)).items():
                consumer.seek(partition, end)
            first, delays = self._sent, {}
            load = Load(self._kafka.broker, self._kafka.topic("impressions"), 4)
            await self._send(load, 2)
            halfway()
            await self._send(load, seconds - 2)
            await load.confirm()
            async with asyncio.timeout(120):
                while len(delays) < self._sent - first:
                    for records in (await consumer.getmany(timeout_ms=1_000)).values():
                        for record in records:
                            listed = msgspec.json.decode(record.value)
                            delays.setdefault(
                                listed["id"].rpartition(".")[0], record.timestamp - self._shift_ms - listed["ts"]
                            )
        return np.array(list(delays.values()))

    async def _send(self, load, seconds):
        started, first = time.monotonic(), self._sent
        while (elapsed := time.monotonic() - started) < seconds:
            numbers, ts = range(self._sent, first + int(elapsed * RATE)), time.time_ns() // 1_000_000 - self._shift_ms
            views = ({"reader": f"new-{at // 3}", "article": self._articles[at % 499], "ts": ts} for at in numbers)
            load.send(list(map(msgspec.json.encode, views)), [at // 3 for at in numbers])
            self._sent += len(numbers)
            await asyncio.sleep(0.005)


def measure(deployment, folder):
    """Yield what is measured, its value, and its limit if it has one."""
    values = [
        value for value in first_events(g1_log(folder), 10**7) if msgspec.json.decode(value, type=Timed).ts < END_MS
    ]
    articles = list({str(msgspec.json.decode(value)["article"]) for value in values[-20_000:]})
    worker, _ = catch_up(deployment, values)
    behind_mb = worker.memory_mb()
    worker.kill()
    yield "MB in the changelog", sum(len(record.value) for record in deployment.records("changelog")) / 1e6, None

    started = time.monotonic()
    worker = deployment.start(wait=False).wait_for_log("Restored")
    yield "s until a fresh worker is ready", time.monotonic() - started, 15
    yield "s of CPU for that", worker.cpu_s(), None
    yield f"MB more, at its peak, for a worker {len(values):,} views behind", behind_mb - worker.memory_mb("VmRSS"), 300

    readers = Readers(deployment, articles)
    worker.joined()
    readers.delays_ms(4)
    calm = readers.delays_ms(12)
    yield f"ms, the longest wait for a list at {RATE:,} views/s", calm.max(), None
    worker.stop()
    worker = deployment.start(config="kafka.snapshot_every = '4s'")
    worker.wait_for_log("Wrote a snapshot")
    readers.delays_ms(4)  # as above, a new worker's first lists are not timed
    before = worker.log.count("Wrote a snapshot")
    disturbed, count = readers.delays_ms(12), worker.log.count("Wrote a snapshot") - before
    yield f"ms that {count} snapshots add to it", disturbed.max() - calm.max() if count else np.inf, 100

    for how, seconds, limit in ((signal.SIGTERM, 6, 5), (signal.SIGKILL, 16, 15)):
        other = deployment.start()
        wait_until(lambda other=other: other.metric("nextread_partitions") == 2)
        delays = readers.delays_ms(seconds, lambda worker=worker, how=how: worker.signal(how))
        yield f"s, the longest wait after {how.name} of the ingesting worker", delays.max() / 1000, limit
        worker = other


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="blend")
    parser.add_argument("--data", type=Path, default=G1, help="the folder of G1's clicks")
    options, missed = parser.parse_args(), False
    with (
        tempfile.TemporaryDirectory(prefix="nextread-restart-") as folder,
        Broker(folder, jvm=["-Xmx1g"]) as broker,  # the tests' small heap and serial collector would add their pauses
        Deployment(broker, "", folder, models=(options.model,)) as deployment,
    ):
        for what, value, limit in measure(deployment, options.data):
            verdict = "" if limit is None else f" (at most {limit}: {'met' if value <= limit else 'MISSED'})"
            missed |= limit is not None and value > limit
            print(f"{value:8.1f} {what}{verdict}", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
