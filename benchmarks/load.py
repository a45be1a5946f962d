"""The producer of a benchmark's views. It shares no code with the worker, and never waits unless it is asked to."""

import asyncio

from confluent_kafka import Producer


class Load:
    def __init__(self, address, topic, partitions):
        self._producer = Producer({"bootstrap.servers": address, "linger.ms": 1, "enable.idempotence": True})
        self._topic = topic
        self._partitions = partitions

    def send(self, values, places):
        """Each value goes to the partition `place % partitions`."""
        for value, place in zip(values, places, strict=True):
            self._producer.produce(self._topic, value, partition=place % self._partitions)
        self._producer.poll(0)

    async def confirm(self):
        await asyncio.to_thread(self._producer.flush)
