"""The `Log` on Kafka."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import ConsumerGroupState, KafkaException

from nextread.config.kafka import Kafka, Role
from nextread.streams.alarms import Alarms
from nextread.streams.log.interface import (
    WORKER_PREFIX,
    Assignment,
    GroupFailed,
    Member,
    OnGap,
    Reader,
    Rights,
    Start,
    Topic,
)
from nextread.streams.log.kafka import topics
from nextread.streams.log.kafka.admin import Admin
from nextread.streams.log.kafka.clients import Clients
from nextread.streams.log.kafka.reader import KafkaReader
from nextread.streams.log.kafka.writer import Batch, Writer, topic_settings

Result = TypeVar("Result")


class KafkaLog:
    """Its methods are described in `Log`."""

    def __init__(self, kafka: Kafka, alarms: Alarms) -> None:
        self._kafka = kafka
        self._clients = Clients(kafka, alarms)
        self._admin = Admin(self._clients)
        self._writers: dict[str, Writer] = {}
        self._idempotent = True

    @property
    def name(self) -> str:
        return self._kafka.broker

    @property
    def reachable(self) -> bool:
        return not self._clients.brokers.trouble

    @property
    def write_blocked(self) -> bool:
        return any(writer.blocked for writer in self._writers.values())

    @property
    def short_of_room(self) -> bool:
        return False

    def refusal(self, topic: str) -> str:
        if not self.reachable:
            return f"The broker at {self.name} is away."
        if topic in self._writers and self._writers[topic].blocked:
            return f"The broker at {self.name} refuses to write to {topic}."
        return ""

    def release(self, counted: Mapping[str, int]) -> None:
        """Retention is the broker's."""

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        self._admin.close()
        self._clients.close()

    async def open_topics(self, rights: Rights, *, create: bool = False) -> dict[Role, int]:
        return await self._administer(lambda client: topics.open_topics(client, self._kafka, rights, create=create))

    async def open_by_name(self, topic: str) -> int:
        return await self._administer(lambda client: topics.open_by_name(client, self._kafka, topic))

    async def open_for_worker(self) -> None:
        await self._administer(lambda client: topics.open_for_worker(client, self._kafka))

    async def _administer(self, job: Callable[[Any], Result]) -> Result:
        def run() -> Result:
            with topics.admin_client(self._kafka, self._clients.brokers) as client:
                self._idempotent = topics.offers_idempotence(client)
                return job(client)

        await self._clients.connect()
        return await asyncio.to_thread(run)

    async def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        return await self._admin.insist(lambda: self._admin.describe(topics), "read_refused", f"describe {topics[0]}")

    async def append(
        self,
        topic: str,
        values: Sequence[bytes],
        *,
        keys: Sequence[bytes] | None = None,
        partitions: Sequence[int] | None = None,
    ) -> None:
        await self._clients.connect()
        if topic not in self._writers:
            settings = topic_settings(self._kafka, topic, offers_idempotence=self._idempotent)
            self._writers[topic] = Writer(self._clients, topic, settings)
        await self._writers[topic].write(Batch(values, keys, partitions))

    def read(self, topics: Sequence[str], start: Start, on_gap: OnGap, *, topic_ids: bool = True) -> Reader:
        return KafkaReader(self._clients, self._admin, topics, start, on_gap, topic_ids=topic_ids)

    async def bounds(self, topic: str, partition: int = 0, *, uncommitted: bool = False) -> tuple[int, int]:
        ask = partial(self._admin.bounds, topic, partition, uncommitted=uncommitted)
        return await self._admin.insist(ask, "read_refused", f"read {topic}")

    async def ends(self, topic: str, partitions: Sequence[int]) -> list[int]:
        return await self._admin.insist(lambda: self._admin.ends(topic, partitions), "read_refused", f"read {topic}")

    async def trim(self, topic: str, offset: int) -> None:
        what = f"delete old records (the right DELETE) of {topic}"
        await self._admin.insist(lambda: self._admin.trim(topic, offset), "snapshot_failed", what)

    async def take_part(self, member: Member) -> None:
        from nextread.streams.log.kafka import agent  # Faust is slow to import, and only a worker needs it

        await self._clients.connect()
        await agent.take_part(self._kafka, self._clients.brokers, member)

    async def assignment(self) -> Assignment:
        try:
            group = await self._admin.describe_group(self._kafka.group)
        except KafkaException as error:
            raise GroupFailed(error.args[0].name()) from None
        shares = {
            member.client_id: {each.partition for each in member.assignment.topic_partitions}
            for member in group.members
            if member.client_id.startswith(WORKER_PREFIX)
        }
        state = "" if group.state == ConsumerGroupState.STABLE else group.state.name.lower().replace("_", " ")
        return Assignment(state, shares)
