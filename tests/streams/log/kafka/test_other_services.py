"""Brokers that lack something, are slow, or have quotas."""

import asyncio
import random
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from nextread.durations import HOUR_MS, MINUTE_MS
from nextread.errors import UserError
from nextread.offline.simulation import Newsroom
from nextread.streams.log.kafka import fetcher
from nextread.streams.log.partition import Partition
from tests.support import broker as brokers
from tests.support.jars import jars
from tests.support.logs import prepare_topics
from tests.support.other_service import BEFORE_TOPIC_IDS, DELETE_RECORDS, DESCRIBE_GROUPS, FETCH, PRODUCE, OtherService
from tests.support.reference import Reference
from tests.support.workers import THROUGH_VIEWS, Deployment

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(brokers, "Proxy", OtherService)
        settings = {"quota.window.num": 2}
        made = brokers.Broker(tmp_path_factory.mktemp("other"), proxied=["OPEN"], settings=settings)
    with made:
        yield made


@pytest.fixture
def service(other):
    yield other.proxies["OPEN"]
    other.proxies["OPEN"].reset()


@pytest.fixture
def deployment(other, tmp_path):
    with Deployment(other, f"t{uuid.uuid4().hex[:8]}-", tmp_path) as started:
        yield started


@pytest.mark.parametrize(
    ("kind", "message"), [(DELETE_RECORDS, "trim_changelog = false"), (DESCRIBE_GROUPS, "cannot run")]
)
def test_a_broker_that_lacks_something_essential_is_refused_before_anything_is_created(
    deployment, service, kind, message
):
    service.newest = {kind: None}
    with pytest.raises(UserError, match=message):
        prepare_topics(deployment.settings.kafka)
    assert not deployment.broker.topics(deployment.prefix)


def test_a_broker_with_no_topic_ids_and_no_trimming_works_and_nothing_counts_again_once_it_has_them(
    deployment, service
):
    service.newest = BEFORE_TOPIC_IDS | {DELETE_RECORDS: None}
    newsroom = Newsroom(1, views_an_hour=1_000)
    first, second = (newsroom.advance(HOUR_MS // 2).events for _ in range(2))
    worker = deployment.start(config="kafka.trim_changelog = false\nkafka.snapshot_every = '1s'")
    deployment.send(first)
    assert deployment.settle().engine.digest() == Reference(first).digest
    worker.wait_for_log("Wrote a snapshot", times=3).stop()
    assert "Alarm" not in worker.log
    assert deployment.records("changelog")[0].offset == 0

    service.reset()
    deployment.start()
    deployment.send(second)
    replica = deployment.settle()
    assert not replica.committed.origin.topic_ids
    assert replica.engine.digest() == Reference(first + second).digest
    assert deployment.count("recommendations") == len(Reference(first + second).lists())


def test_slow_acknowledgements_delay_lists_by_a_few_writes_however_many_rounds_wait(deployment, service):
    writes = []

    def delay_of(kind, request):
        if kind == PRODUCE and b'"items"' in request:
            writes.append(request)
            return 1.0
        return 0.05 * (kind == PRODUCE)

    deployment.start(config="kafka.compression = 'none'\nkafka.partitions = 1", program=THROUGH_VIEWS)
    service.delay_of = delay_of
    newsroom = Newsroom(1, views_an_hour=1_000)
    started = time.monotonic()
    events = []
    while time.monotonic() < started + 5:
        deployment.send(some := newsroom.advance(MINUTE_MS).events)
        events += some
    sent_s = time.monotonic() - started
    assert deployment.settle().engine.digest() == Reference(events).digest
    assert len(writes) < 2 * sent_s + 5 < deployment.count("views")


def test_a_leader_that_answers_all_but_fetches_rings_until_it_answers_them(
    open_session, deployment, service, monkeypatch
):
    monkeypatch.setattr(fetcher, "PROBE_EVERY_S", 0.2)
    with open_session(deployment.broker, deployment.settings.kafka) as session:
        topic = session.create()
        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        service.delay_of = lambda kind, _: 4 * (kind == FETCH)
        reading.until(lambda: session.alarms)
        assert f"{topic}/0 cannot be read: its leader does not answer" in session.alarms["read_refused"]
        service.reset()
        session.run(session.log.append(topic, [b"a"]))
        reading.until(lambda: reading.values and not session.alarms)
        assert reading.values == [b"a"]


def test_the_search_for_the_end_of_a_batch_gives_up_when_a_broker_is_lost(open_session, deployment, service):
    service.delay_of = lambda kind, _: 3 * (kind == FETCH)
    with open_session(deployment.broker, deployment.settings.kafka) as session:
        topic = session.create()
        session.run(session.log.append(topic, [b"a", b"b"]))
        clients = session.log._clients

        async def search():
            searching = asyncio.create_task(fetcher.end_of_batch(clients, Partition(topic, 0, ""), 0))
            await asyncio.sleep(0)
            clients.brokers.losses += 1
            await searching

        with pytest.raises(KafkaException, match="BROKER_NOT_AVAILABLE"):
            session.run(search())


def test_a_quota_rings_and_repeats_nothing(open_session, deployment):
    broker = deployment.broker
    quota = ["--alter", "--client", "nextread", "--add-config", "producer_byte_rate=100000"]
    libraries = jars(Path(brokers.__file__).with_name("kafka.pom.xml"))
    tool = ["java", *brokers.FRUGAL_JVM, "-cp", f"{libraries}/*", "kafka.admin.ConfigCommand"]
    subprocess.run([*tool, "--bootstrap-server", broker.address, *quota], check=True, capture_output=True)
    values = [random.Random(number).randbytes(1_000) for number in range(600)]
    with open_session(broker, deployment.settings.kafka) as session:
        topic = session.create()
        for start in (0, 200, 400):
            session.run(session.log.append(topic, values[start : start + 200], partitions=[0] * 200))
        assert "quota" in session.alarms["throttled"]
    assert [record.value for record in broker.read(topic)] == values
