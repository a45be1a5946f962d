"""Restarts: from snapshots, after retention, with other models, and on a changelog that cannot be used."""

import random
import signal

import pytest

from nextread.durations import HOUR_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.records import FORMAT, Chunk, Manifest, Origin, Weights, encode
from tests.support.reference import Reference, by_view
from tests.support.waiting import wait_until
from tests.support.workers import THROUGH_VIEWS

OFTEN = "kafka.snapshot_every = '1s'\n"
IMPATIENT = ("-c", "from nextread.streams.ingest import backpressure; backpressure.STALL_S = 3\n" + THROUGH_VIEWS[1])


def trimmed_past(deployment, offset):
    """Wait until a snapshot has replaced all of the changelog below `offset`."""
    wait_until(lambda: deployment.records("changelog")[0].offset >= offset, what="a snapshot")


def test_a_deployment_stopped_for_longer_than_every_retention_comes_back_with_its_state(embedded):
    newsroom, worker = Newsroom(1), embedded.start(config=OFTEN)
    first, second = newsroom.advance(HOUR_MS).events, newsroom.advance(HOUR_MS // 2).events
    embedded.send(first)
    embedded.settle()
    trimmed_past(embedded, embedded.count("changelog"))
    worker.stop()
    embedded.send([encode(Chunk(snapshot, 0, b"half a snapshot")) for snapshot in range(5)], "changelog")
    for role in ("impressions", "views", "recommendations"):
        embedded.expire(role)
    worker = embedded.start(models=("transitions", "most-read:window=5h"))
    embedded.send(second)
    reference = Reference(first + second)
    assert embedded.settle().engine.digest() == reference.digest
    assert (embedded.total(), embedded.total("hits@20")) == (reference.tally.cases, reference.tally.hits(20))
    assert by_view(embedded.read("recommendations")).items() <= reference.lists().items()
    assert "so they start empty: views over 5h" in worker.log
    assert "Alarm" not in worker.log


def test_blends_weights_outlive_a_stop_and_then_the_records_that_saved_them(embedded):
    embedded.models = ("blend",)
    worker = embedded.start()
    embedded.send(Newsroom(1).advance(HOUR_MS // 2).events)
    embedded.settle()
    worker.stop()
    saved = embedded.settle().engine.save_weights()
    assert len(saved) == 1
    end, worker = embedded.count("changelog"), embedded.start(config=OFTEN)
    trimmed_past(embedded, end)
    worker.kill()
    assert not any(isinstance(entry, Weights) for entry in embedded.changelog())
    assert embedded.settle().engine.save_weights() == saved


def test_the_changelog_stays_in_proportion_to_the_state(embedded):
    worker, newsroom = embedded.start(config="kafka.snapshot_min_bytes = 1000"), Newsroom(1, views_an_hour=10_000)
    embedded.send(newsroom.advance(3 * HOUR_MS).events)
    embedded.settle()

    def in_proportion():
        state = max((entry.size for entry in embedded.changelog() if isinstance(entry, Manifest)), default=0)
        return sum(len(record.value) for record in embedded.records("changelog")) <= 2.1 * state

    wait_until(in_proportion)
    assert embedded.records("changelog")[0].offset > 0
    assert worker.metric("nextread_incidents_total", kind="snapshot") <= 10


def test_what_a_snapshot_replaces_leaves_the_brokers_disk_even_with_no_traffic(deployment):
    """An erasure relies on this. A second stands in for the day between snapshots and the half day of a file."""
    name = deployment.prefix + "changelog"
    deployment.broker.create(name, 1, {"retention.ms": "-1", "segment.ms": "500"})
    deployment.start(config=OFTEN)
    deployment.send([random.Random(1).randbytes(500_000)], "changelog")

    def bytes_on_disk():
        with deployment.broker.admin() as admin:
            [folder] = admin.describe_log_dirs({name: [0]})[0]["log_dirs"]
        return folder["topics"][0]["partitions"][0]["partition_size"]

    assert bytes_on_disk() > 500_000
    wait_until(lambda: bytes_on_disk() < 100_000)


def test_views_that_expired_unread_are_read_again_and_lost_input_is_reported(deployment):
    deployment.config = "kafka.session_timeout = '2s'"
    newsroom, worker = Newsroom(1), deployment.start(program=THROUGH_VIEWS)
    first, second, lost, last = (newsroom.advance(HOUR_MS // 10).events for _ in range(4))
    deployment.send(first)
    deployment.settle()
    with deployment.refusing("recommendations"):
        deployment.send(second)
        worker.wait_for_log("Alarm write_refused")
        assert worker.metric("nextread_alarm", name="write_refused") == 1
        assert worker.items(site="daily")  # HTTP goes on
        worker.kill()
    deployment.expire("views")
    worker = deployment.start()
    assert deployment.settle().engine.digest() == Reference(first + second).digest
    assert "views/0 expired unread" in worker.log
    worker.stop()

    deployment.send(lost + last)
    deployment.expire("impressions", keep=len(last))
    worker = deployment.start()
    assert deployment.settle().engine.digest() == Reference(first + second + last).digest
    assert f"Alarm gap: {len(lost):,} records of {deployment.prefix}impressions/0" in worker.log
    assert worker.metric("nextread_alarm", name="gap") == 1


def test_a_running_worker_recovers_when_views_is_made_again(deployment):
    worker, newsroom = deployment.start(program=IMPATIENT), Newsroom(1)
    steps = [newsroom.advance(HOUR_MS // 60).events for _ in range(9)]
    for events in steps[:-1]:
        deployment.send(events)
        deployment.settle()
    worker.signal(signal.SIGSTOP)
    deployment.broker.delete(name := deployment.prefix + "views")
    wait_until(lambda: name not in deployment.broker.topics())
    deployment.create("views", 4)
    worker.signal(signal.SIGCONT)
    deployment.send(steps[-1])
    assert deployment.settle().engine.digest() == Reference([event for step in steps for event in step]).digest
    assert "was cut back or made again" in worker.log
    assert "keeps readers' ids for more than a day" in deployment.start().log


def test_a_deleted_input_topic_rings_until_it_is_back_and_is_not_made_by_the_worker(deployment):
    worker, name = deployment.start(), deployment.prefix + "impressions"
    deployment.send([{"article": "old"}] * 3)
    deployment.settle()
    deployment.broker.delete(name)
    worker.wait_for_log("Alarm read_refused:")
    deployment.send([{"article": "clicked"}], "clicks")
    deployment.records("recommendations", at_least=4)
    deployment.create("impressions")  # which would fail if it were there
    deployment.send([{"article": "new"}] * 5)
    assert deployment.settle().engine.most_read("default", 3) == [("new", 5), ("old", 3), ("clicked", 1)]
    worker.wait_for_log("Alarm read_refused is over")


@pytest.mark.parametrize(
    ("values", "expired", "message"),
    [
        ([encode(Origin(1, 1, 4, 0)), bytes([FORMAT + 1]) + encode(Origin(1, 1, 4, 0))[1:]], False, "Upgrade nextread"),
        ([b'{"someone": "else"}'], False, "not nextread's"),
        ([encode(Origin(1, 1, 4, 0))], True, "holds no whole snapshot"),
        ([encode(Origin(1, 1, 8, 0))], False, "began with 8"),
    ],
    ids=["newer", "foreign", "cut", "partitions"],
)
def test_a_changelog_that_would_be_misread_is_refused_and_left_alone(embedded, values, expired, message):
    embedded.send(values, "changelog")
    if expired:
        embedded.expire("changelog")
    worker = embedded.start(wait=False)
    assert worker.process.wait(400) == 2
    assert message in worker.log
    assert "Traceback" not in worker.log
    assert embedded.count("changelog") == len(values)
