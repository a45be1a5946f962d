"""Plays a site and its readers against a running deployment: sends their events, and shows them their lists."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, Protocol

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError

from nextread.config.kafka import Kafka, Role
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.streams.log.kafka.clients import connection
from nextread.streams.log.kafka.topics import Rights, open_topics

_TICK_S = 0.05
_LONGEST_STEP_MS = 1_000


class Stretch(Protocol):
    articles: list[ArticleRecord]
    events: list[dict[str, Any]]


class Audience(Protocol):
    now_ms: int

    def advance(self, duration_ms: int) -> Stretch: ...
    def show_records(self, records: Iterable[bytes]) -> None: ...


async def play(kafka: Kafka, audience: Audience) -> None:
    """Run in real time until cancelled."""
    lists = [kafka.topic("recommendations")] if kafka.recommendations else []
    rights: Rights = {"impressions": ("WRITE",), "clicks": ("WRITE",), "articles": ("WRITE",)}
    open_topics(kafka, {**rights, "recommendations": ("READ",)} if lists else rights, create=True)
    try:
        async with (
            AIOKafkaProducer(**connection(kafka)) as producer,
            AIOKafkaConsumer(*lists, **connection(kafka)) as consumer,
        ):
            while True:
                behind_ms = time.time_ns() // 1_000_000 - audience.now_ms
                await _send(kafka, producer, audience.advance(max(0, min(behind_ms, _LONGEST_STEP_MS))))
                for records in (await consumer.getmany()).values():
                    audience.show_records(record.value for record in records)
                await asyncio.sleep(_TICK_S)
    except KafkaError as error:
        raise UserError(f"The broker at {kafka.broker} stopped taking the traffic: {error}") from None


async def _send(kafka: Kafka, producer: Any, stretch: Stretch) -> None:
    records: list[tuple[Role, str, object]] = []
    records += [("articles", f"{record.site}/{record.article}", record) for record in stretch.articles]
    records += [("clicks" if "list" in event else "impressions", event["reader"], event) for event in stretch.events]
    sent = [
        await producer.send(kafka.topic(role), msgspec.json.encode(value), key.encode()) for role, key, value in records
    ]
    await asyncio.gather(*sent)
