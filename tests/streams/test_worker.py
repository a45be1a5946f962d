"""The whole path, from `impressions` to `recommendations` and `metrics`, held against the engine alone."""

import json
import random
import time
import uuid
from contextlib import closing
from zlib import crc32

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer

from benchmarks.g1 import through_kafka
from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.ingest.backpressure import MAX_UNCOUNTED
from tests.support.reference import Reference, by_view
from tests.support.waiting import wait_until

PAST = 1_500_000_000_000


def by_reader(partitions):
    return lambda event: crc32(event["reader"].encode()) % partitions


def test_one_worker_gives_the_lists_of_a_replay_on_every_site_and_across_a_restart(deployment):
    check_against_a_replay(deployment)


def test_the_embedded_worker_does_too(embedded):
    check_against_a_replay(embedded)


def check_against_a_replay(deployment):
    deployment.models = ("intra-inter", "most-read")
    sites = [Newsroom(1, site="daily"), Newsroom(1, site="weekly", views_an_hour=300)]  # they share ids
    events = sorted((event for site in sites for event in site.advance(2 * HOUR_MS).events), key=lambda it: it["ts"])
    for half in (events[: len(events) // 2], events[len(events) // 2 :]):
        worker = deployment.start()
        deployment.send(half)
        state = deployment.settle()
        worker.stop()
    reference, records = Reference(events, deployment.models), deployment.records("recommendations")
    lists = deployment.read("recommendations")
    assert by_view(lists) == reference.lists()
    assert len(lists) == len({record["id"] for record in lists}) == len(reference.lists())
    assert min(lists, key=lambda record: record["ts"])["items"] == []
    assert [record.key.decode() for record in records] == [record["reader"] for record in lists]
    assert min(record.timestamp for record in records) > (time.time() - 3_600) * 1000
    assert state.engine.digest() == reference.digest
    assert (deployment.total(), deployment.total("hits@20")) == (reference.tally.cases, reference.tally.hits(20))
    assert deployment.total(model="most-read") == reference.tally.cases


def busy_site():
    return Newsroom(2, start_ms=PAST, views_an_hour=10_000).advance(4 * HOUR_MS).events


def slow_site():
    """Hours pass between visits."""
    draw, events, ts = random.Random(1), [], PAST
    for visit in range(3_000):
        ts += draw.randrange(9 * HOUR_MS)
        for article in draw.sample(range(40), 3):
            ts += draw.randrange(1, 20 * MINUTE_MS)
            events.append({"reader": f"r{visit}", "article": f"a{article}", "ts": ts})
    return events


@pytest.mark.parametrize(("partitions", "site"), [(64, busy_site), (4, slow_site)])
def test_a_backlog_with_no_keys_is_merged_by_time(deployment, partitions, site):
    events = site()
    places, weights = random.Random(1), [partitions, *[1] * (partitions - 1)]  # one partition has half
    deployment.create("impressions", partitions)
    deployment.send(events, place=lambda _: places.choices(range(partitions), weights)[0])
    worker, reference = deployment.start(), Reference(events)
    assert deployment.settle().engine.digest() == reference.digest
    assert deployment.total() == reference.tally.cases
    assert deployment.total("hits@20") == pytest.approx(reference.tally.hits(20), abs=5)  # tied times may swap
    assert worker.metric("nextread_corrected_total") == worker.metric("nextread_late_views_total") == 0


def test_150_000_real_views_get_one_list_each_and_the_hit_rate_of_a_replay(deployment, data):
    kafka, replay = through_kafka(deployment, data / "g1", 150_000)
    assert kafka["lists"] == replay["lists"] > 149_000
    assert kafka["cases"] == pytest.approx(replay["cases"], rel=0.001)
    assert kafka["hr@20"] == pytest.approx(replay["hr@20"], abs=0.004)


def test_two_workers_share_the_work_and_both_hold_the_whole_model_and_jitter_loses_no_view(deployment):
    workers = [deployment.start(wait=False), deployment.start(wait=False)]  # at once, on a broker with no topics
    for worker in workers:
        worker.joined()
    wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [2, 2])
    newsroom = Newsroom(3, views_an_hour=20_000)
    events = newsroom.advance(HOUR_MS).events
    deployment.send(events, place=by_reader(4))
    state, reference = deployment.settle(), Reference(events)
    assert state.engine.digest() == reference.digest
    assert deployment.total() == pytest.approx(reference.tally.cases, rel=0.001)
    wait_until(lambda: sum(worker.metric("nextread_views_total") for worker in workers) == len(reference.lists()))
    assert min(worker.metric("nextread_views_total") for worker in workers) > 0.4 * len(reference.lists())
    asked = {"site": "daily", "reader": events[-1]["reader"]}
    wait_until(lambda: workers[0].items(**asked) == workers[1].items(**asked) != [])

    jitter, later = random.Random(1), newsroom.advance(20 * MINUTE_MS).events
    deployment.send(sorted(later, key=lambda event: event["ts"] + jitter.randrange(2 * MINUTE_MS)), partitions=4)
    deployment.settle()
    assert by_view(deployment.read("recommendations")).keys() >= Reference(events + later).lists().keys()
    assert sum(worker.metric("nextread_late_views_total") for worker in workers) > 0


def test_a_worker_with_no_partition_stands_by_and_takes_over(deployment):
    deployment.config += "kafka.partitions = 1"
    first, standby = deployment.start(), deployment.start(wait=False).wait_for_log("Standing by")
    events = Newsroom(1).advance(HOUR_MS // 2).events
    deployment.send(events[:1_000])
    deployment.settle()
    first.stop()
    deployment.send(events[1_000:])
    deployment.settle()
    lists = deployment.read("recommendations")
    assert (by_view(lists), len(lists)) == (Reference(events).lists(), len(by_view(lists)))
    assert standby.log.count("Restored") == 1


def test_one_topic_carries_every_kind_of_event_and_lists_can_stay_off_kafka(deployment):
    deployment.create("events", 2)
    name = deployment.prefix + "events"
    topics = f"[kafka.topics]\nimpressions = '{name}'\nclicks = '{name}'\n"
    worker = deployment.start(config=f"kafka.recommendations = false\n{topics}")
    view = {"reader": "ann", "ts": int(time.time() * 1000)}
    deployment.send([{"article": "derby", "ts": view["ts"]}, view | {"article": "storm"}], "events")
    wait_until(lambda: worker.metric("nextread_views_total") == 2)
    listed = {"list": worker.get("/v1/recommendations", reader="ann")["id"]}
    shown = view | listed | {"type": "shown", "items": ["derby"]}
    forged = shown | {"reader": "bob"}
    deployment.send([shown, forged, view | listed | {"article": "derby"}, view | {"article": "derby"}], "events")
    wait_until(lambda: worker.metric("nextread_ignored_total") == 2)
    assert worker.metric("nextread_ignored_total", reason="uncredited") == 1
    assert (worker.metric("nextread_views_total"), worker.metric("nextread_clicks_total")) == (3, 1)
    assert worker.items(article="storm") == ["derby"]
    assert not {deployment.prefix + role for role in ("recommendations", "clicks")} & set(deployment.broker.topics())


def test_batches_of_every_compression_are_read_and_aborted_transactions_are_never_seen(deployment):
    topic, codecs = deployment.prefix + "impressions", ["gzip", "lz4", "snappy", "zstd"]
    deployment.start()
    for codec in codecs:
        packer = Producer({"bootstrap.servers": deployment.broker.address, "compression.type": codec, "linger.ms": 50})
        for _ in range(50):
            packer.produce(topic, json.dumps({"article": codec}))
        packer.flush()
    producer = KafkaProducer(bootstrap_servers=deployment.broker.address, transactional_id=uuid.uuid4().hex)
    with closing(producer):
        producer.init_transactions()
        for article in ("aborted", "committed", "aborted", "aborted", "committed too", "aborted"):
            producer.begin_transaction()
            producer.send(topic, json.dumps({"article": article}).encode(), partition=0)
            producer.flush()
            deployment.send([{"article": "plain"}])
            producer.abort_transaction() if article == "aborted" else producer.commit_transaction()
    deployment.send([{"article": "last"}])
    deployment.settle()
    expected = [*codecs * 50, "committed", "committed too", *["plain"] * 6, "last"]
    assert sorted(record["after"] for record in deployment.read("recommendations")) == sorted(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "nonsense"], "nonsense"),
        (["--format", "nonsense"], "nonsense"),
        (["--warm", "missing.jsonl"], "missing.jsonl"),
        (["--broker", "localhost:9092"], "give one of them"),
        (["views.jsonl"], "put --warm before it"),
    ],
)
def test_a_wrong_call_is_refused_before_any_topic_is_made(nextread, tmp_path, arguments, message):
    assert message in nextread("run", "--data", tmp_path / "data", *arguments, code=2).stderr
    assert not (tmp_path / "data").exists()


def test_a_second_worker_on_a_folder_is_refused_and_every_line_of_a_log_in_json_is_json(embedded):
    first = embedded.start("--log-format", "json")
    second = embedded.start("--log-format", "json", wait=False)
    assert second.process.wait(400) == 2
    first.stop()
    lines = [json.loads(line) for worker in (first, second) for line in worker.log.splitlines()]
    assert all(line.keys() == {"time", "level", "logger", "message"} for line in lines)
    assert lines[-1]["level"] == "CRITICAL"
    assert "a folder has only one" in lines[-1]["message"]
    assert "broker" not in first.log


def test_ingest_does_not_wait_for_the_commit_timer_where_few_records_are_views(embedded):
    no_timer = "from nextread.streams import processor; processor.COMMIT_ALONE_EVERY_S = 1e9\n"
    worker = embedded.start(program=("-c", no_timer + "from nextread.cli.app import main; main()"))
    embedded.send([{"url": "https://daily.example/"}] * 2 * MAX_UNCOUNTED + [{"article": "storm"}])
    assert [made["after"] for made in embedded.read("recommendations", at_least=1)] == ["storm"]
    assert "sends all that again" not in worker.log
