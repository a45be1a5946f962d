"""Real worker processes on a real broker, and quick ways to feed them and to read what they write."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import kafka
import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.streams.changelog.replica import Outrun
from nextread.streams.changelog.restore import restore
from nextread.streams.context import Context
from nextread.streams.log.interface import NO_TOPIC_ID
from nextread.streams.log.partition import source_name
from nextread.streams.records import decode
from nextread.streams.tasks import running
from tests.support.broker import free_port
from tests.support.waiting import wait_until

START_TIMEOUT_S = 400  # the first worker compiles the kernels
# A worker that gets its rounds as all but the leader do, so that a test of `views` needs no second one.
THROUGH_VIEWS = (
    "-c",
    "from nextread.streams.processor import PartitionProcessor; PartitionProcessor.hand_over = lambda *_: ()\n"
    "from nextread.cli.app import main; main()",
)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("NEXTREAD_")}


class Worker:
    """One `nextread run`. `program` replaces `-m nextread`."""

    def __init__(self, arguments, environment, log, program=("-m", "nextread")):
        self.port, self._log = free_port(), log
        self.url = f"http://127.0.0.1:{self.port}"
        self._data = environment.get("NEXTREAD_KAFKA_DATA")
        command = [sys.executable, *program, "run", "--port", str(self.port), *map(str, arguments)]
        with open(log, "w") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, *, times=1, timeout=START_TIMEOUT_S):
        def logged():
            ended = self.process.poll() is not None
            if self.log.count(text) >= times:
                return True
            assert not ended, f"The worker ended with code {self.process.returncode}:\n{self.log}"

        wait_until(logged, timeout=timeout, what=f"{text!r} in {self._log}")
        return self

    def joined(self):
        """Wait until it is restored and has its share of the partitions."""
        return self.wait_for_log("Holding ")

    def in_group(self):
        """Like `joined`, but it may stand by."""
        self.wait_for_log("Restored")
        wait_until(lambda: "Holding " in self.log or "Standing by" in self.log, timeout=START_TIMEOUT_S)
        return self

    def wait_until_ready(self):
        def is_ready():
            with suppress(OSError):
                return self.get("/readyz")

        wait_until(is_ready, timeout=START_TIMEOUT_S, what=f"/readyz of {self._log}")
        return self

    def get(self, path, **query):
        """The answer to a GET, as JSON where it is that."""
        return self._ask(f"{path}?{urllib.parse.urlencode(query)}", "token")

    def post(self, path, value):
        return self._ask(path, "editor-token", json.dumps(value).encode())

    def _ask(self, target, token_file, body=None):
        headers = {"Content-Type": "application/json"} if body else {}
        if self._data and (file := Path(self._data, token_file)).exists():
            headers["Authorization"] = f"Bearer {file.read_text().strip()}"
        with urllib.request.urlopen(urllib.request.Request(self.url + target, body, headers), timeout=60) as response:
            return json.load(response) if "json" in response.headers["Content-Type"] else response.read().decode()

    def items(self, **query):
        return [item["article"] for item in self.get("/v1/recommendations", **query)["items"]]

    def metric(self, name, /, **labels):
        """The sum of the Prometheus samples that have this name and these labels."""
        lines = [line for line in self.get("/metrics").splitlines() if line.startswith((f"{name} ", f"{name}{{"))]
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if all(label in line for label in wanted))

    def cpu_s(self):
        """The CPU time of the process and of its children that have ended. Linux only."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self, field="VmHWM"):
        """The most memory that it has held. Linux only."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(90) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """Topics are named by role here, such as "impressions". As a context, it kills its workers at the end.

    `config` is TOML for all its workers, and `models` are theirs unless `start` is given others.
    """

    def __init__(self, broker, prefix, folder, *, config="", models=("transitions",)):
        self.broker, self.prefix, self.folder = broker, prefix, Path(folder)
        self.config, self.models, self.workers = config, models, []
        self.environment = clean_environment()
        self.environment |= {"NEXTREAD_KAFKA_BROKER": broker.address, "NEXTREAD_KAFKA_PREFIX": prefix}

    @property
    def settings(self):
        """Its broker, prefix and models, without `config`."""
        return Settings(models=tuple(self.models), kafka=Kafka(broker=self.broker.address, prefix=self.prefix))

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for worker in self.workers:
            worker.kill()
            if kind:
                print(f"--- worker on port {worker.port}\n{worker.log[-4_000:]}")

    def start(self, *arguments, models=None, config=None, wait=True, **options):
        """Start `nextread run` with more `arguments`, and wait until it has joined."""
        name = self.folder / f"{self.prefix}worker-{len(self.workers)}"
        name.with_suffix(".toml").write_text(self.config if config is None else config)
        chosen = [word for model in (self.models if models is None else models) for word in ("--model", model)]
        arguments = ["--config", name.with_suffix(".toml"), *chosen, *arguments]
        self.workers.append(worker := Worker(arguments, self.environment, name.with_suffix(".log"), **options))
        return worker.joined() if wait else worker

    @contextmanager
    def refusing(self, role):
        """The broker refuses every write to the topic meanwhile."""
        with self.broker.admin() as admin:
            admin.alter_configs([ConfigResource("TOPIC", self.prefix + role, {"max.message.bytes": "1"})])
            yield
            admin.reset_configs([ConfigResource("TOPIC", self.prefix + role, ["max.message.bytes"])])

    def expire(self, role, keep=0):
        """Delete all but the last `keep` records of each partition, as retention would."""
        ends = {(self.prefix + role, partition): max(end - keep, 0) for partition, end in self.ends(role).items()}
        with self.broker.admin() as admin:
            admin.delete_records({kafka.TopicPartition(*partition): end for partition, end in ends.items()})

    def create(self, role, partitions=1):
        self.broker.create(self.prefix + role, partitions)

    def send(self, events, role="impressions", *, partitions=1, place=None, at_ms=None):
        """Produce dicts as JSON, and bytes or None as they are, with no keys: in turn to the first `partitions`, or
        to `place(event)`. The records are stamped `at_ms(event)`, or with the wall clock.
        """
        by_partition = defaultdict(list)
        for index, event in enumerate(events):
            value = msgspec.json.encode(event) if isinstance(event, dict) else event
            by_partition[place(event) if place else index % partitions].append((value, at_ms and at_ms(event)))
        asyncio.run(_send(self.broker.address, self.prefix + role, by_partition))

    def count(self, role):
        """How many records the topic has had."""
        return sum(self.ends(role).values())

    def ends(self, role):
        return asyncio.run(_read(self.broker.address, self.prefix + role, None))

    def records(self, role, *, at_least=0, timeout=120):
        """All of a topic, partition by partition, once it has had `at_least` records."""
        wait_until(lambda: self.count(role) >= at_least, timeout=timeout, what=f"{at_least} records on {role}")
        asyncio.run(_read(self.broker.address, self.prefix + role, records := []))
        return sorted(records, key=lambda record: (record.partition, record.offset))

    def read(self, role, **options):
        return [msgspec.json.decode(record.value) for record in self.records(role, **options)]

    def changelog(self):
        return [decode(record.value) for record in self.records("changelog")]

    def minutes(self):
        """The record that stands for each key of `metrics`."""
        records = sorted(self.read("metrics"), key=lambda minute: minute["cases"])
        return list({(each["site"], each["model"], each["variant"], each["from"]): each for each in records}.values())

    def total(self, field="cases", **key):
        """A sum over `metrics`, of the first model unless `key` names another."""
        key = {"model": self.models[0]} | key
        return sum(minute[field] for minute in self.minutes() if key.items() <= minute.items())

    def settle(self, timeout=120):
        """Wait until all input is counted and `metrics` is complete. Return a replica of the state."""
        wanted = {role: self.ends(role) for role in ("impressions", "clicks", "articles")}
        settings = self.settings
        return asyncio.run(asyncio.wait_for(_settle(Context(settings, Activity(settings)), wanted), timeout))

    def restored(self):
        """A replica of the state as the changelog has it now."""

        async def read(context):
            with closing(context.log):
                return await restore(context)

        return asyncio.run(read(Context(self.settings, Activity(self.settings))))


async def _settle(context, wanted):
    def is_settled(committed):
        return not committed.minutes.unsent and all(
            (committed.catalogue_offsets.get(source, 0) if role == "articles" else committed.counted_below(source))
            >= end
            for (role, source), end in offsets.items()
        )

    with closing(context.log):
        replica = await restore(context)
        offsets = {}
        for role, ends in wanted.items():
            name = context.kafka.topic(role)
            topic_id = (
                (await context.log.describe([name]))[name].id if replica.committed.origin.topic_ids else NO_TOPIC_ID
            )
            offsets |= {(role, source_name(name, partition, topic_id)): end for partition, end in ends.items()}
        while True:
            try:
                async with running(replica.follow()):
                    await replica.until(lambda replica=replica: is_settled(replica.committed))
                return replica
            except Outrun as outrun:
                replica = await restore(context, outrun.warm)


async def _send(address, topic, by_partition):
    async with AIOKafkaProducer(
        bootstrap_servers=address, acks="all", max_batch_size=64_000, max_request_size=2_000_000
    ) as producer:

        async def fill(partition, values):
            batch = producer.create_batch()
            for value, at_ms in values:
                while batch.append(key=None, value=value, timestamp=at_ms) is None:
                    await (await producer.send_batch(batch, topic, partition=partition))
                    batch = producer.create_batch()
            await (await producer.send_batch(batch, topic, partition=partition))

        await asyncio.gather(*(fill(partition, values) for partition, values in by_partition.items()))


async def _read(address, topic, records):
    """Return the end of each partition, and read the topic into `records` unless that is None."""
    async with AIOKafkaConsumer(
        bootstrap_servers=address, auto_offset_reset="earliest", fetch_max_wait_ms=50
    ) as consumer:
        numbers = (await consumer._client.fetch_all_metadata()).partitions_for_topic(topic)  # this creates no topic
        partitions = [TopicPartition(topic, number) for number in sorted(numbers or ())]
        if not partitions:
            return {}
        consumer.assign(partitions)
        ends = await consumer.end_offsets(partitions)
        while records is not None and any([await consumer.position(each) < end for each, end in ends.items()]):
            for batch in (await consumer.getmany(timeout_ms=200)).values():
                records += batch
        return {partition.partition: end for partition, end in ends.items()}
