import asyncio
import time
from contextlib import closing

import pytest
from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from nextread.engine.metrics.activity import Activity
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import Gaps
from nextread.streams.log import batches, reader
from nextread.streams.log.reader import Partition, Reader


def at(offset, batch):
    return offset.to_bytes(8) + batch[8:]


def test_records_are_taken_from_the_position_on_and_a_batch_cut_short_waits_for_the_next_fetch():
    [three] = batches.keyed([b""] * 3, [b"a", b"b", b"c"], 1, "lz4")
    partition = Partition("impressions", 0, "source", 11, report=None)
    partition.receive(at(10, three[0]) + at(20, three[0]) + at(23, three[0])[:-1], [])
    assert [(record.offset, record.value) for record in partition.take(3)] == [(11, b"b"), (12, b"c"), (20, b"a")]
    assert (partition.position, partition.fetched) == (21, 23)
    assert len(partition.take(3)) == 2
    assert partition.position == 23


def test_a_batch_that_cannot_be_unpacked_is_reported_and_loses_no_other():
    fields = b"\0\0\0\x01\x02x\x02\x02\xff\x00"  # no key, the value x, and a header whose name is no UTF-8
    faulty, reports = batches._seal(memoryview(bytes([2 * len(fields)]) + fields), 1, "none"), []
    partition = Partition("impressions", 0, "source", 0, reports.append)
    partition.receive(at(0, batches.single(b"a")) + at(1, faulty) + at(2, batches.single(b"b")), [])
    assert [record.value for record in partition.take(9)] == [b"a", b"b"]
    assert ["impressions/0 below offset 2" in report for report in reports] == [True]


@pytest.mark.parametrize("magic", [0, 1])
def test_batches_in_the_formats_before_kafka_0_11_are_read(magic):
    builder = LegacyRecordBatchBuilder(magic, 0, 1_000)
    for offset, value in enumerate([b"a", b"b", b"c"]):
        builder.append(offset, 5, None, value)
    partition = Partition("impressions", 0, "source", 1, report=None)
    partition.receive(bytes(builder.build()), [(7, 100)])
    assert [record.value for record in partition.take(9)] == [b"b", b"c"]


class Reading:
    """Reads `impressions` from `start` on, in the event loop of `runner`."""

    def __init__(self, deployment, runner, start):
        self.context = Context(deployment.settings, activity := Activity(deployment.settings))
        self.alarms, self.incidents, self.values, self._runner = activity.alarms, activity.incidents, [], runner
        topics, gaps = [deployment.prefix + "impressions"], Gaps(self.context, known=True)
        self.reader = Reader(self.context.cluster, topics, lambda _: start, gaps.skip)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            self._runner.run(self.reader.poll(0.1))
            self.values += [record.value for partition in self.reader.partitions for record in partition.take(9)]

    def close(self):
        self.reader.close()
        self.context.cluster.close()


@pytest.fixture
def runner(deployment, monkeypatch):
    monkeypatch.setattr(reader, "DESCRIBE_EVERY_S", 0.3)
    monkeypatch.setattr(reader, "PATIENCE_S", 0.5)
    deployment.create("impressions")
    deployment.send([b"0", b"1"])
    with asyncio.Runner() as runner:
        yield runner


def test_a_partition_that_was_cut_back_rings_once_holds_nothing_back_and_is_read_on_from_the_mark(deployment, runner):
    with closing(Reading(deployment, runner, start=4)) as reading:
        reading.until(lambda: "gap" in reading.alarms)
        assert "back from offset 4 to 2" in reading.alarms["gap"]
        [partition] = reading.reader.partitions
        assert not partition.behind
        deployment.send([b"2"])
        reading.until(lambda: partition.end == 3)
        deployment.send([b"3", b"4"])
        reading.until(lambda: reading.values)
        assert (reading.values, reading.incidents["gap"], list(reading.alarms)) == ([b"4"], 1, ["gap"])


def test_fetches_that_keep_failing_ring_until_they_succeed_and_skip_nothing(deployment, runner, monkeypatch):
    with closing(Reading(deployment, runner, start=0)) as reading:
        with monkeypatch.context() as patch:
            patch.setattr(FetchRequest, "build", fail)
            reading.until(lambda: reading.alarms)
        assert "KafkaConnectionError from broker 1" in reading.alarms["read_refused"]
        reading.until(lambda: not reading.alarms)
        assert reading.values == [b"0", b"1"]


def test_the_time_that_the_whole_cluster_was_away_is_not_held_against_fetches(deployment, runner, monkeypatch, caplog):
    with closing(Reading(deployment, runner, start=0)) as reading:
        describe = reading.context.cluster.describe

        async def outage(topics):
            if reading.reader.partitions:
                await asyncio.sleep(0.6)
                patch.undo()
            return await describe(topics)

        with monkeypatch.context() as patch:
            patch.setattr(FetchRequest, "build", fail)
            patch.setattr(reading.context.cluster, "describe", outage)
            reading.until(lambda: reading.values)
        assert "Alarm" not in caplog.text


def fail(*_):
    raise errors.KafkaConnectionError
