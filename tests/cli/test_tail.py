import json
import subprocess
import sys
import time
from contextlib import closing

from kafka import KafkaProducer


def test_the_latest_committed_records_of_all_partitions_come_in_time_order(nextread, broker, kafka):
    topic = kafka.topic("impressions")
    broker.create(topic, 3)
    now_ms = time.time_ns() // 1_000_000
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=kafka.prefix)) as producer:
        producer.init_transactions()
        for numbers, end in ((range(6), producer.commit_transaction), (range(6, 30), producer.abort_transaction)):
            producer.begin_transaction()
            for n in numbers:
                producer.send(topic, b"%d" % n, partition=n % 2, timestamp_ms=now_ms + n).get()
            end()
    broker.read(topic, at_least=34)  # with the markers

    assert nextread("tail", "impressions", "-n", 3, "--json").stdout.split() == ["3", "4", "5"]
    assert sorted(nextread("tail", topic, "--all", "--json").stdout.split()) == list("012345")


def test_any_record_is_one_harmless_line(nextread, embedded):
    listed = {"reader": "r1", "ts": 1_798_797_600_000, "items": list("abcdefg"), "scores": [0.123456]}
    values = [listed, {"title": "a\n\x1b[2Jb"}, b"\xff\x00", None, b"[" * 5_000, b""]
    embedded.send(values, "recommendations", key="daily/a1")

    lines = [line.split("  ", 2)[2] for line in nextread("tail", "recommendations").stdout.splitlines()]

    assert lines == [
        "reader=r1 ts=2027-01-01T10:00:00Z items=[a, b, c, d, e, +2 more] scores=[0.1235]",
        r"title='a\n\x1b[2Jb'",
        r"'\\xff\x00'",
        "tombstone of daily/a1",
        "[" * 200 + "...",
        "''",
    ]


def test_following_prints_new_records_as_they_come(embedded):
    topic = "metrics"
    embedded.send([{"cases": 1}], topic)
    with subprocess.Popen([sys.executable, "-m", "nextread", "tail", topic, "-f", "--json"], stdout=-1) as tail:
        try:
            assert json.loads(tail.stdout.readline()) == {"cases": 1}
            embedded.send([{"cases": 2}], topic)
            assert json.loads(tail.stdout.readline()) == {"cases": 2}
        finally:
            tail.kill()


def test_a_misspelled_topic_is_not_created(nextread, broker, kafka):
    broker.create(kafka.topic("metrics"))

    assert f"Did you mean `{kafka.prefix}metrics`" in nextread("tail", kafka.prefix + "metric", code=2).stderr
    assert broker.topics(kafka.prefix) == [kafka.topic("metrics")]


def test_a_misspelled_folder_is_not_created(nextread, tmp_path):
    assert "No worker has run in" in nextread("tail", "metrics", "--data", tmp_path / "dtaa", code=2).stderr
    assert not list(tmp_path.iterdir())
