import asyncio
from concurrent.futures import Future
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from nextread.config.kafka import Kafka
from nextread.streams.alarms import FatalAlarms
from nextread.streams.log.kafka.admin import STALE
from nextread.streams.log.kafka.log import KafkaLog


@pytest.mark.parametrize("code", STALE)
def test_a_client_that_would_fail_for_ever_is_replaced(broker, prefix, monkeypatch, code):
    broker.create(topic := prefix + "topic", 1)
    list_offsets, clients = AdminClient.list_offsets, []

    def fail_on_the_first_client(client, wanted, **options):
        clients.append(client)
        if client is not clients[0]:
            return list_offsets(client, wanted, **options)
        (failed := Future()).set_exception(KafkaException(KafkaError(code)))
        return dict.fromkeys(wanted, failed)

    async def bounds():
        with closing(KafkaLog(Kafka(broker=broker.address), FatalAlarms())) as log:
            return await log.bounds(topic)

    monkeypatch.setattr(AdminClient, "list_offsets", fail_on_the_first_client)
    assert asyncio.run(bounds()) == (0, 0)
