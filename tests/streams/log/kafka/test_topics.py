import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from msgspec.structs import replace

from nextread.config.kafka import ROLES, Topics
from nextread.errors import UserError
from nextread.streams.log.kafka import topics
from tests.support.logs import on_log, prepare_topics

FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}


def configs(broker, topic):
    with broker.admin() as admin:
        described = admin.describe_configs([ConfigResource("TOPIC", topic)])["topic"][topic]
    return {key: config["value"] for key, config in described.items()}


def test_workers_that_start_together_create_each_topic_with_its_settings(broker, kafka):
    with ThreadPoolExecutor() as threads:
        list(threads.map(prepare_topics, [replace(kafka, partitions=3)] * 2))

    first = on_log(kafka, lambda log: log.open_topics(dict.fromkeys(ROLES, ())))
    assert broker.topics(kafka.prefix) == sorted(kafka.prefix + role for role in ROLES)
    assert (first["views"], first["changelog"], first["articles"]) == (3, 1, 1)
    assert configs(broker, kafka.topic("changelog")).items() >= FOREVER.items()
    for role in ("views", "commands", "recommendations", "rejected"):  # these hold readers' ids
        assert (
            configs(broker, kafka.topic(role)).items() >= {"retention.ms": "86400000", "segment.ms": "3600000"}.items()
        )


def test_one_existing_topic_may_carry_all_events_and_lists_can_be_off(broker, kafka):
    events = kafka.prefix + "events"
    broker.create(events, 7)

    prepare_topics(replace(kafka, recommendations=False, topics=Topics(impressions=events, clicks=events)))

    assert on_log(kafka, lambda log: log.open_by_name(events)) == 7
    assert not {kafka.topic("impressions"), kafka.topic("clicks"), kafka.topic("recommendations")} & set(
        broker.topics()
    )


def test_a_misspelled_input_topic_is_not_created_nor_is_anything_else(broker, kafka):
    broker.create(kafka.prefix + "enriched")

    with pytest.raises(UserError, match=f"kafka.topics.impressions.*Did you mean `{kafka.prefix}enriched`"):
        prepare_topics(replace(kafka, topics=Topics(impressions=kafka.prefix + "enrichd")))

    assert broker.topics(kafka.prefix) == [kafka.prefix + "enriched"]


def test_opening_a_topic_does_not_create_it(broker, kafka):
    with pytest.raises(UserError, match="no worker has run there"):
        on_log(kafka, lambda log: log.open_topics({"commands": ("WRITE",)}))

    assert broker.topics(kafka.prefix) == []


@pytest.mark.parametrize(
    ("partitions", "settings", "message"),
    [
        (1, {}, "retention.ms=604800000"),  # the broker's default
        (1, FOREVER | {"retention.bytes": "1000000"}, "retention.bytes=1000000"),
        (1, FOREVER | {"cleanup.policy": "compact"}, "cleanup.policy=compact"),
        (1, FOREVER | {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact,delete"),
        (2, FOREVER, "has 2 partitions"),
    ],
)
def test_a_changelog_that_would_lose_state_is_refused(broker, kafka, partitions, settings, message):
    broker.create(kafka.topic("changelog"), partitions, settings)

    with pytest.raises(UserError, match=message):
        prepare_topics(kafka)


def test_brokers_that_have_not_yet_heard_of_the_new_topics_are_waited_for(kafka, monkeypatch):
    """On a real cluster each question may go to another broker. Here some answers come from one that lags."""
    turns = itertools.cycle([True, False, False])
    describe_topics, describe_configs = KafkaAdminClient.describe_topics, KafkaAdminClient.describe_configs

    def lagging_topics(client, names):
        unknown = [{"name": name, "error_code": 3, "partitions": []} for name in names]
        return unknown if len(names) > 1 and next(topic_turns) else describe_topics(client, names)

    topic_turns = iter([True, True, True, False])
    monkeypatch.setattr(KafkaAdminClient, "describe_topics", lagging_topics)
    monkeypatch.setattr(
        KafkaAdminClient, "describe_configs", lambda *a, **k: {} if next(turns) else describe_configs(*a, **k)
    )

    prepare_topics(kafka)

    assert next(topic_turns, "all used") == "all used"


def test_a_broker_that_refuses_our_segment_length_gets_the_topics_without_it(broker, kafka, monkeypatch, caplog):
    monkeypatch.setitem(topics._A_DAY, "segment.ms", "0")  # below any broker's minimum

    prepare_topics(kafka)

    assert configs(broker, kafka.topic("views")) == {"cleanup.policy": "delete", "retention.ms": "86400000"}
    assert "refused our `segment.ms`" in caplog.text
