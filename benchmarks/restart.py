"""With G1 as its state: a worker far behind, a restart, lists during snapshots, and two hand-overs.

With `--partitioned`, hand-overs among four workers that each hold half of the readers.
"""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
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
PARTITIONED_RATE = 200  # four workers and the broker share the cores
PARTITIONED_VIEWS = 200_000


class Timed(msgspec.Struct):
    ts: int


class Readers:
    """New readers who go on where G1 ends. A view's time tells when it was sent."""

    def __init__(self, deployment, articles, rate=RATE):
        self._rate = rate
        self._kafka, self._articles = deployment.settings.kafka, articles
        self._shift_ms, self._sent = time.time_ns() // 1_000_000 - END_MS, 0

    def delays_ms(self, seconds, halfway=lambda: None):
        """Send views for `seconds` and while `halfway` runs, and return how long each waited for its first list."""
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
            with ThreadPoolExecutor(1) as pool:
                event = pool.submit(halfway)
                while not event.done():
                    await self._send(load, 0.2)
                event.result()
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
            numbers = range(self._sent, first + int(elapsed * self._rate))
            ts = time.time_ns() // 1_000_000 - self._shift_ms
            views = ({"reader": f"new-{at // 3}", "article": self._articles[at % 499], "ts": ts} for at in numbers)
            load.send(list(map(msgspec.json.encode, views)), [at // 3 for at in numbers])
            self._sent += len(numbers)
            await asyncio.sleep(0.005)


def g1_state(folder, count):
    """The first views of G1, and the articles that were read last."""
    values = [each for each in first_events(g1_log(folder), count) if msgspec.json.decode(each, type=Timed).ts < END_MS]
    return values, list({str(msgspec.json.decode(value)["article"]) for value in values[-20_000:]})


def measure(deployment, folder):
    """Yield what is measured, its value, and its limit if it has one."""
    values, articles = g1_state(folder, 10**7)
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


def measure_partitioned(deployment, folder):
    """Like `measure`."""
    values, articles = g1_state(folder, PARTITIONED_VIEWS)
    deployment.config = "kafka.reader_copies = 2"
    workers = [catch_up(deployment, values)[0]]
    readers = Readers(deployment, articles, PARTITIONED_RATE)

    def held():
        return [worker.metric("nextread_state_entries", kind="readers") for worker in workers]

    def add(count):
        workers.extend(deployment.start(wait=False) for _ in range(count))
        for worker in workers:
            worker.wait_until_ready()

    def roll():
        add(1)
        workers.pop(0).stop()

    def settle():
        wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [1] * 4)

    yield "s, the longest wait for a list with one worker", readers.delays_ms(6).max() / 1000, None
    yield "s while three more join", readers.delays_ms(4, lambda: (add(3), settle())).max() / 1000, 5
    yield "% of the readers on the fullest of four", 100 * max(held()) / (sum(held()) / 2), 60
    yield "s while the ingesting worker is replaced", readers.delays_ms(4, lambda: (roll(), settle())).max() / 1000, 5
    ingesting = next(worker for worker in workers if worker.metric("nextread_ingesting"))
    yield "s after SIGKILL of the ingesting worker", readers.delays_ms(16, ingesting.kill).max() / 1000, 15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="blend")
    parser.add_argument("--data", type=Path, default=G1, help="the folder of G1's clicks")
    parser.add_argument("--partitioned", action="store_true", help="with `kafka.reader_copies = 2`")
    options, missed = parser.parse_args(), False
    with (
        tempfile.TemporaryDirectory(prefix="nextread-restart-") as folder,
        Broker(folder, jvm=["-Xmx1g"]) as broker,  # the tests' small heap and serial collector would add their pauses
        Deployment(broker, "", folder, models=(options.model,)) as deployment,
    ):
        for what, value, limit in (measure_partitioned if options.partitioned else measure)(deployment, options.data):
            verdict = "" if limit is None else f" (at most {limit}: {'met' if value <= limit else 'MISSED'})"
            missed |= limit is not None and value > limit
            print(f"{value:8.1f} {what}{verdict}", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
