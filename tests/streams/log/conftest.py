import asyncio
import time
from collections import defaultdict
from contextlib import closing

import pytest

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import Gaps
from nextread.streams.log.kafka import reader


class Reading:
    """Takes all that a reader gets."""

    def __init__(self, session, topic, start):
        self.reader = session.log.read([topic], start, Gaps(session.context, known=True).skip)
        self.partitions = self.reader.partitions
        self.records = []
        self.by_source = defaultdict(list)
        self._session = session

    @property
    def values(self):
        return [record.value for record in self.records]

    @property
    def caught_up(self):
        return self.partitions and not any(partition.behind for partition in self.partitions)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self._session.alarms
            self._session.run(self.reader.poll(0.1))
            for partition in self.partitions:
                for record in partition.take_each(10_000):
                    self.records.append(record)
                    self.by_source[partition.source].append(record.value)


class Session:
    """A worker's log and alarms, in an event loop that runs only when it is asked to."""

    def __init__(self, broker, kafka):
        self.runner = asyncio.Runner()
        self.activity = Activity(Settings())
        self.alarms = self.activity.alarms
        self.context = Context(Settings(kafka=kafka), self.activity)
        self.log = self.context.log
        self._broker = broker
        self._readings = []

    def run(self, job):
        return self.runner.run(asyncio.wait_for(job, 90))

    def create(self, partitions=1, configs=None):
        topic = self.context.kafka.topic("impressions")
        if self._broker:
            self._broker.create(topic, partitions, configs)
        else:
            self.run(self.log.open_for_worker())
        return topic

    def read(self, topic, start=lambda _: 0):
        self._readings.append(Reading(self, topic, start))
        return self._readings[-1]

    def close(self):
        async def close_all():
            for reading in self._readings:
                reading.reader.close()
            self.log.close()

        with self.runner:
            self.run(close_all())


@pytest.fixture
def open_session(monkeypatch):
    monkeypatch.setattr(reader, "DESCRIBE_EVERY_S", 0.3)
    monkeypatch.setattr(reader, "PATIENCE_S", 0.5)
    return lambda broker, kafka: closing(Session(broker, kafka))


@pytest.fixture
def session(open_session, broker, kafka):
    with open_session(broker, kafka) as opened:
        yield opened


@pytest.fixture
def folder_session(open_session, tmp_path):
    with open_session(None, Kafka(data=str(tmp_path / "data"))) as opened:
        yield opened
