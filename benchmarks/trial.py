"""One contender's turn: a cold backlog, a warm-up, a timed backlog, steady rates, and silence."""

import asyncio
import sys
import time
from dataclasses import dataclass, field

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks import snowplow
from benchmarks.load import Load
from benchmarks.traffic import hit_rate
from nextread.config.kafka import Kafka

PARTITIONS = 4
TRICKLE, STEADY, PEAK = RATES = 200, 2_000, 20_000
SETTLE_S = 4  # at each rate, before latency is measured
TICK_S = 0.002
STEP = 500
PAUSE_S = 2.0  # at a time, which is well within any timeout
WARM_ROUNDS = 5
PATIENCE_S = 180


@dataclass
class Sizes:
    backlog: int
    warm: int
    timed: int
    seconds: int
    idle: int
    partitions: int  # of the input

    @property
    def views(self):
        return self.backlog + self.warm + self.timed + sum(RATES) * (self.seconds and self.seconds + SETTLE_S)


@dataclass
class Result:
    hit_rate: float | None = None
    cpu_us: float | None = None
    views_s: float | None = None
    memory_mb: float | None = None
    idle_percent: float | None = None
    rates: dict[int, dict] = field(default_factory=dict)  # p50_ms, p99_ms, cpu_percent, snapshots, offered


class Answer(msgspec.Struct, gc=False, frozen=True):
    reader: str
    ts: int


class Trial:
    def __init__(self, address, contender, views, values):
        self._kafka, self._contender, self._views, self._values = Kafka(broker=address), contender, views, values
        self._outputs = [TopicPartition("recommendations", number) for number in range(PARTITIONS)]
        self._sent = 0

    async def run(self, sizes):
        contender, result = self._contender, Result()
        self._load = Load(self._kafka.broker, "impressions", sizes.partitions)
        async with self._consumer() as self._watcher:
            await self._flood(sizes.backlog)
            await asyncio.to_thread(contender.start, self._kafka.broker)
            await self._drain()
            if contender.is_native:
                result.hit_rate = hit_rate(self._views.slice(0, sizes.backlog), await self._read_all())

            for _ in range(WARM_ROUNDS):
                await self._time(int(sizes.warm * contender.share / WARM_ROUNDS), "warming")
                await self._quiet()
            result.cpu_us, result.views_s = await self._time(int(sizes.timed * contender.share), "timed")
            result.memory_mb = contender.memory_mb()
            if not contender.is_native:
                return result

            if sizes.idle:
                await self._quiet()
                cpu_s = contender.cpu_s()
                await asyncio.sleep(sizes.idle)
                result.idle_percent = (contender.cpu_s() - cpu_s) / sizes.idle * 100

            for rate in RATES:
                if sizes.seconds and rate < result.views_s:
                    if rate == PEAK:
                        await asyncio.to_thread(contender.before_peak, self._kafka.broker)
                    await self._hold(rate, SETTLE_S)
                    result.rates[rate] = await self._hold(rate, sizes.seconds)
        return result

    def _consumer(self):
        return AIOKafkaConsumer(
            bootstrap_servers=self._kafka.broker, auto_offset_reset="earliest", fetch_max_wait_ms=100
        )

    def _send(self, count):
        """With no keys, in turn to each partition."""
        places = range(self._sent, self._sent + count)
        if self._contender.is_native:
            self._load.send(self._values[self._sent : self._sent + count], places)
        else:
            for view, place in zip(self._views.slice(self._sent, count).to_pylist(), places, strict=True):
                records = snowplow.records_of(view)
                self._load.send(records, [place] * len(records))
        self._sent += count

    async def _flood(self, count):
        for start in range(0, count, STEP):
            self._send(min(STEP, count - start))
            await self._load.confirm()

    async def _time(self, count, label):
        """CPU µs a view, and views a second. The warm-up's figures are printed too, to show that they have settled."""
        cpu_s, end, seconds = self._contender.cpu_s(), self._sent + count, 0.0
        while self._sent < end:
            with self._contender.paused():  # or a contender that keeps up with the load would never see a backlog
                resume_at = time.monotonic() + PAUSE_S
                while self._sent < end and time.monotonic() < resume_at:
                    await self._flood(min(STEP, end - self._sent))
            started = time.monotonic()
            await self._drain()
            seconds += time.monotonic() - started
        await asyncio.sleep(0.5)  # what follows the last list, such as a commit, is part of the job
        while self._contender.has_children():  # and so is a snapshot that has begun
            await asyncio.sleep(0.05)
        cpu_us = (self._contender.cpu_s() - cpu_s) / max(count, 1) * 1e6
        print(f"  {label}: {cpu_us:.1f} µs a view", file=sys.stderr)
        return cpu_us, count / seconds

    async def _drain(self):
        """Wait until every view has its list."""
        done, moved = 0, time.monotonic()
        while (count := sum((await self._watcher.end_offsets(self._outputs)).values())) < self._sent:
            self._contender.check()
            if count > done:
                done, moved = count, time.monotonic()
            if time.monotonic() - moved > PATIENCE_S:
                raise SystemExit(f"Only {count:,} lists came for {self._sent:,} views.")
            await asyncio.sleep(0.025)
        if count > self._sent:
            raise SystemExit(f"{count:,} lists came for {self._sent:,} views, so some work was done twice.")

    async def _quiet(self):
        """Let a JIT finish compiling, so that the timing does not pay for it."""
        for _ in range(20):
            cpu_s = self._contender.cpu_s()
            await asyncio.sleep(1)
            if self._contender.cpu_s() - cpu_s < 0.06:
                return

    async def _read_all(self):
        values = []
        async with self._consumer() as consumer:
            consumer.assign(self._outputs)
            await self._receive(consumer, self._sent, values, [])
        return values

    async def _receive(self, consumer, count, values, times):
        while len(values) < count:
            for records in (await consumer.getmany(timeout_ms=1_000)).values():
                values += [record.value for record in records]
                times += [time.monotonic()] * len(records)

    async def _hold(self, rate, seconds):
        """Latency runs from handing a view to the producer until a consumer has its list."""
        first, count, contender = self._sent, rate * seconds, self._contender
        sent_at, values, received_at = np.empty(count), [], []
        async with self._consumer() as consumer:
            consumer.assign(self._outputs)
            for partition, end in (await consumer.end_offsets(self._outputs)).items():
                consumer.seek(partition, end)
            receiving = asyncio.create_task(self._receive(consumer, count, values, received_at))
            snapshots, cpu_s, started = contender.snapshots(), contender.cpu_s(), time.monotonic()
            while (done := self._sent - first) < count:
                await asyncio.sleep(TICK_S)
                due = min(count, int((time.monotonic() - started) * rate))
                sent_at[done:due] = time.monotonic()
                self._send(due - done)
            offered = count / (time.monotonic() - started)
            await self._load.confirm()
            await self._drain()
            await receiving
            percent = (contender.cpu_s() - cpu_s) / seconds * 100
        decode = msgspec.json.Decoder(Answer).decode
        row_of = {decode(value): row for row, value in enumerate(self._values[first : self._sent])}
        p50, p99 = np.percentile(np.array(received_at) - sent_at[[row_of[decode(each)] for each in values]], [50, 99])
        taken = None if snapshots is None else contender.snapshots() - snapshots
        return {
            "p50_ms": p50 * 1e3,
            "p99_ms": p99 * 1e3,
            "cpu_percent": percent,
            "snapshots": taken,
            "offered": offered,
        }
