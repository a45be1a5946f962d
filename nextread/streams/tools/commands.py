"""`forget` and `withdraw`: sent on a topic, and confirmed by the ingesting worker's report in the changelog."""

import time
from contextlib import closing
from typing import Annotated

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from nextread.config.kafka import Role
from nextread.config.settings import Settings
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.records import MAX_ID_LENGTH, MAX_SITE_LENGTH
from nextread.streams.log.kafka.clients import connection
from nextread.streams.log.kafka.topics import open_topics
from nextread.streams.records import Changes, Report, decode


class Forget(msgspec.Struct):
    """A record of `commands`. With no site, the reader is erased on all."""

    forget: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
    site: Annotated[str, msgspec.Meta(max_length=MAX_SITE_LENGTH)] = ""


def forget(settings: Settings, readers: list[str], site: str = "", timeout_s: float = 30) -> bool:
    """Erase readers. False means that the request is on the broker, but no worker has confirmed it in time."""
    return _send(settings, "commands", None, [Forget(reader, site) for reader in readers], timeout_s)


def withdraw(settings: Settings, site: str, article: str, timeout_s: float = 30) -> bool:
    """Take an article out of every list. False means what it does for `forget`."""
    record = ArticleRecord(site, article, recommendable=False)
    return _send(settings, "articles", f"{site}/{article}".encode(), [record], timeout_s)


def _send(settings: Settings, role: Role, key: bytes | None, commands: list[msgspec.Struct], timeout_s: float) -> bool:
    kafka = settings.kafka
    topic, changelog = kafka.topic(role), TopicPartition(kafka.topic("changelog"), 0)
    open_topics(kafka, {role: ("WRITE",), "changelog": ("READ",)})
    try:
        with closing(KafkaConsumer(**connection(kafka))) as consumer:
            consumer.assign([changelog])
            consumer.seek(changelog, consumer.end_offsets([changelog])[changelog])
            with closing(KafkaProducer(**connection(kafka), acks="all")) as producer:
                sent = [producer.send(topic, msgspec.json.encode(command), key) for command in commands]
                waiting = {f"{topic}/{record.partition}": record.offset for record in (each.get(60) for each in sent)}
            deadline, accepted = time.monotonic() + timeout_s, role != "articles"
            while waiting and time.monotonic() < deadline:
                for record in consumer.poll(200).get(changelog, ()):
                    entry = decode(record.value)
                    if isinstance(entry, Changes):
                        accepted |= any(at == waiting.get(_partition(entry.source)) for at, _, _ in entry.changes)
                    elif isinstance(entry, Report):
                        done = {_partition(source): mark for source, mark in entry.done.items()}
                        waiting = {name: offset for name, offset in waiting.items() if done.get(name, 0) <= offset}
    except KafkaError as error:
        raise UserError(f"The broker at {kafka.broker} failed a request: {error}. Try again.") from None
    if not waiting and not accepted:
        raise UserError(
            "The workers refused this takedown, so the article may still be listed. `nextread tail rejected` gives the "
            "reason. If it is `too_many_withdrawals`, raise `limits.withdrawals`, restart the workers, and try again."
        )
    return not waiting


def _partition(source: str) -> str:
    return source.rpartition("/")[0]
