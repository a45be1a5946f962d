"""What tests do to a running broker, by a client that shares no code with the worker's."""

import json
import socket
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.support.waiting import wait_until


def _encode(value):
    if value is None or isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else json.dumps(value).encode()


class Cluster:
    def __init__(self, address):
        self.address = address

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def answers(self):
        host, port = self.address.split(",")[0].rsplit(":", 1)
        try:
            socket.create_connection((host, port), timeout=5).close()
            KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=10_000).close()
        except (OSError, KafkaError):
            return False
        return True

    def topics(self, prefix=""):
        with self.admin() as admin:
            return sorted(topic for topic in admin.list_topics() if topic.startswith(prefix))

    def create(self, topic, partitions=1, configs=None):
        with self.admin() as admin:
            admin.create_topics({topic: {"num_partitions": partitions, "configs": configs or {}}})
            admin.wait_for_topics([topic], 90_000)

    def delete(self, *topics):
        if topics:
            with self.admin() as admin:
                admin.delete_topics(topics, raise_errors=False)

    def produce(self, topic, values, *, key=None, partition=None, **producer_options):
        """Send bytes, text, None (a tombstone) or anything else as JSON, and wait until the broker has it all."""
        with closing(KafkaProducer(bootstrap_servers=self.address, **producer_options)) as producer:
            sent = [producer.send(topic, _encode(value), _encode(key), partition=partition) for value in values]
            producer.flush()
            for record in sent:
                record.get()

    def read(self, topic, *, at_least=0, timeout=90):
        """All records of `topic`, partition by partition, once it has had `at_least` of them."""
        with closing(KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest")) as consumer:
            numbers = wait_until(lambda: consumer.partitions_for_topic(topic), timeout=timeout, what=f"topic {topic}")
            partitions = [TopicPartition(topic, number) for number in numbers]
            wait_until(
                lambda: sum(consumer.end_offsets(partitions).values()) >= at_least,
                timeout=timeout,
                what=f"{at_least} records on {topic}",
            )
            consumer.assign(partitions)
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += (record for batch in consumer.poll(200, 10_000).values() for record in batch)
            return sorted(records, key=lambda record: (record.partition, record.offset))
