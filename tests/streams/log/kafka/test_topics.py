from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.admin import ConfigResource
from msgspec.structs import replace

from nextread.config.kafka import ROLES, Topics
from nextread.errors import UserError
from nextread.streams.log.kafka.topics import open_topics, prepare_topics

FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}


def configs(broker, topic):
    with broker.admin() as admin:
        described = admin.describe_configs([ConfigResource("TOPIC", topic)])["topic"][topic]
    return {key: config["value"] for key, config in described.items()}


def test_workers_that_start_together_create_each_topic_with_its_settings(broker, kafka):
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(prepare_topics, [replace(kafka, partitions=3)] * 2)

    assert first == second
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

    partitions = prepare_topics(replace(kafka, recommendations=False, topics=Topics(impressions=events, clicks=events)))

    assert partitions["impressions"] == partitions["clicks"] == 7
    assert not {kafka.topic("impressions"), kafka.topic("recommendations")} & set(broker.topics())


def test_a_misspelled_input_topic_is_not_created_nor_is_anything_else(broker, kafka):
    broker.create(kafka.prefix + "enriched")

    with pytest.raises(UserError, match=f"kafka.topics.impressions.*Did you mean `{kafka.prefix}enriched`"):
        prepare_topics(replace(kafka, topics=Topics(impressions=kafka.prefix + "enrichd")))

    assert broker.topics(kafka.prefix) == [kafka.prefix + "enriched"]


def test_opening_a_topic_does_not_create_it(broker, kafka):
    with pytest.raises(UserError, match="no worker has run there"):
        open_topics(kafka, {"commands": ("WRITE",)})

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
