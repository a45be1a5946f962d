"""Batches and refusals that only Kafka has."""

import asyncio
import random
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer
from kafka.admin import ConfigResource
from msgspec.structs import replace

from nextread.streams.log.kafka import fetcher
from nextread.streams.log.kafka.fetcher import MAX_BUFFER_BYTES, MAX_UNPACKED_BYTES
from tests.support.waiting import until


def configure(broker, topic, settings):
    with broker.admin() as admin:
        admin.alter_configs([ConfigResource("TOPIC", topic, settings)])


@pytest.mark.parametrize(("count", "followed"), [(150, True), (129, False)])
def test_a_batch_that_unpacks_past_the_limit_is_skipped_with_an_alarm_and_loses_no_other(
    session, broker, count, followed
):
    topic = session.create()
    after = [b"c", b"d"] * followed
    broker.produce(topic, [b"a", b"b"])
    huge = {"compression_type": "zstd", "batch_size": 2 * MAX_BUFFER_BYTES, "linger_ms": 60_000}
    broker.produce(topic, [bytes(MAX_BUFFER_BYTES // 128)] * count, **huge)
    broker.produce(topic, after)
    reading = session.read(topic)
    reading.until(lambda: reading.caught_up)
    assert reading.values == [b"a", b"b", *after]
    assert f"{count} records of {topic}/0 (from offset 2) are skipped" in session.alarms["gap"]


def test_a_batch_below_the_limit_is_read_though_it_does_not_state_its_size(session, broker):
    topic = session.create()
    sizes = [int(share * MAX_UNPACKED_BYTES) for share in (0.5, 0.7, 0.999)]
    settings = {"compression.type": "zstd", "message.max.bytes": MAX_UNPACKED_BYTES}
    with closing(Producer({"bootstrap.servers": broker.address, **settings})) as producer:
        for size in sizes:
            producer.produce(topic, random.Random(size).randbytes(size // 1_000).ljust(size))
            producer.flush()
    reading = session.read(topic)
    reading.until(lambda: reading.caught_up)
    assert list(map(len, reading.values)) == sizes


def test_an_open_transaction_does_not_make_its_partition_seem_behind(session, broker):
    topic = session.create()
    broker.produce(topic, [b"plain"])
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=uuid.uuid4().hex)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"held").get()
        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        assert reading.values == [b"plain"]
        assert [session.run(session.log.bounds(topic, uncommitted=each))[1] for each in (False, True)] == [1, 2]
        producer.commit_transaction()
    reading.until(lambda: reading.partitions[0].position == 3)  # past the transaction's marker
    assert reading.values == [b"plain", b"held"]


def test_a_write_that_was_refused_for_longer_than_a_timestamp_may_be_old_succeeds_in_the_end(session, broker):
    topic = session.create(configs={"max.message.bytes": "1", "message.timestamp.before.max.ms": "1000"})

    async def write():
        writing = asyncio.create_task(session.log.append(topic, [b"a", b"b"], partitions=[0, 0]))
        await until(lambda: "write_refused" in session.alarms)
        assert "MSG_SIZE_TOO_LARGE" in session.alarms["write_refused"]
        assert session.log.write_blocked
        await asyncio.sleep(1.2)
        configure(broker, topic, {"max.message.bytes": "1000"})
        await writing

    session.run(write())
    assert [record.value for record in broker.read(topic)] == [b"a", b"b"]
    assert not session.alarms
    assert not session.log.write_blocked


def test_ordered_records_of_which_one_was_refused_end_up_in_order(session, broker):
    topic = session.create(configs={"max.message.bytes": "300000"})
    large = uuid.uuid4().bytes + b"".join(uuid.uuid4().bytes for _ in range(30_000))

    async def write():
        writing = asyncio.create_task(session.log.append(topic, [large, b"small"], partitions=[0, 0]))
        await until(lambda: "write_refused" in session.alarms)
        configure(broker, topic, {"max.message.bytes": "1000000"})
        await writing

    session.run(write())
    assert [record.value for record in broker.read(topic)][-2:] == [large, b"small"]


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_the_setting_decides_whether_a_batch_is_compressed(open_session, broker, kafka, compression):
    with open_session(broker, replace(kafka, compression=compression)) as session:
        topic = session.create()
        session.run(session.log.append(topic, [bytes(100_000)]))
    with broker.admin() as admin:
        [folder] = admin.describe_log_dirs({topic: [0]})[0]["log_dirs"]
    assert (folder["topics"][0]["partitions"][0]["partition_size"] > 100_000) == (compression == "none")
    assert [record.value for record in broker.read(topic)] == [bytes(100_000)]


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff"


def test_a_header_whose_name_is_not_utf8_costs_no_record_however_many_came_before(open_session, broker, kafka):
    names = ["good"] * 100 + [NotUtf8("bad"), "good"]
    with open_session(broker, replace(kafka, schema_registry="http://127.0.0.1:1")) as session:
        topic = session.create()
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            for name in names:
                producer.send(topic, b"value", headers=[(name, b"1")])
            producer.flush()
        reading = session.read(topic)
        reading.until(lambda: len(reading.records) == len(names))
    good = {"good": b"1"}
    assert [dict(record.headers) for record in reading.records] == [good] * 100 + [{}, good]


def test_probing_quiet_partitions_repeats_nothing_loses_nothing_and_rings_no_alarm(session, monkeypatch):
    monkeypatch.setattr(fetcher, "PROBE_EVERY_S", 0.02)
    topic = session.create(2)
    reading = session.read(topic)
    values = [b"%d" % number for number in range(12)]
    for number, value in enumerate(values):
        session.run(session.log.append(topic, [value], partitions=[0]))
        pause = time.monotonic() + 0.03 * number
        reading.until(lambda: time.monotonic() > pause)  # noqa: B023
    monkeypatch.setattr(fetcher, "PROBE_EVERY_S", 0.3)
    pause = time.monotonic() + 3
    reading.until(lambda: time.monotonic() > pause and len(reading.values) >= len(values))
    assert reading.values == values
    assert not session.alarms
