"""Writes to one topic. Each topic has a producer of its own, so that a topic that refuses holds up no other."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from nextread.config.kafka import Kafka
from nextread.streams.log.kafka.clients import Clients, dispose

TRIES_BEFORE_ALARM = 3
OVERDUE_S = 15.0
_SHORTEST_LOOK_S, _LONGEST_LOOK_S = 0.004, 0.05
_SETTINGS = {
    "acks": "all",
    "partitioner": "murmur2_random",  # as Kafka's own producer
    "linger.ms": 1,
    "batch.size": 400_000,
    "queue.buffering.max.messages": 0,  # no limit: the callers have theirs
    "queue.buffering.max.kbytes": 2**31 - 1,
    "retries": 3,  # and then we do, with the error known and with a new timestamp
    "socket.timeout.ms": 120_000,  # a quota can delay an answer for long, and a repeat would only add to the debt
    "max.in.flight": 5,
    "delivery.report.only.error": True,
}


class Batch(NamedTuple):
    """Records to write, as `Log.append` takes them."""

    values: Sequence[bytes]
    keys: Sequence[bytes] | None
    partitions: Sequence[int] | None

    def left_after(self, failed: list[Message]) -> "Batch":
        """What to send again. Where order matters, that is all of each partition that had a failure."""
        if self.partitions is None:
            return Batch([each.value() or b"" for each in failed], [each.key() or b"" for each in failed], None)
        spoilt = {each.partition() for each in failed}
        rows = [row for row, partition in enumerate(self.partitions) if partition in spoilt]
        keys = self.keys and [self.keys[row] for row in rows]
        return Batch([self.values[row] for row in rows], keys, [self.partitions[row] for row in rows]) if rows else self


def topic_settings(kafka: Kafka, topic: str, *, offers_idempotence: bool) -> dict[str, Any]:
    """What a topic's producer needs beyond the rest."""
    compression = {"compression.type": "none" if topic == kafka.topic("changelog") else kafka.compression}
    if topic == kafka.topic("recommendations"):
        # An idempotent producer sends a partition's batches one by one, and its thread spins until each is confirmed.
        # Lists are many, and may come twice in any case.
        return compression
    if offers_idempotence:
        return compression | {"enable.idempotence": True}
    return compression | {"max.in.flight": 1}  # or a retry could overtake


class Writer:
    """One batch is in flight at a time."""

    def __init__(self, clients: Clients, topic: str, settings: dict[str, Any]) -> None:
        self._clients = clients
        self._topic = topic
        self._settings = _SETTINGS | settings
        self._producer: Producer | None = None
        self._made_at_losses = 0
        self._first_look_s = _SHORTEST_LOOK_S  # about as long as the last write took
        self._failed: list[Message] = []
        self._turn = asyncio.Lock()
        self._blocked: set[object] = set()

    @property
    def blocked(self) -> bool:
        return bool(self._blocked)

    def close(self) -> None:
        if self._producer is not None:
            producer = self._producer
            self._producer = None
            dispose(lambda: _abandon(producer))

    async def write(self, batch: Batch) -> None:
        owner = object()
        tries = 0
        try:
            while True:
                async with self._turn:
                    error, batch = await self._attempt(batch, owner)
                if not error:
                    return
                tries += 1
                if tries >= TRIES_BEFORE_ALARM:
                    self._ring(f"The broker refuses to write to {self._topic}: {error}.", owner)
                await asyncio.sleep(min(0.05 * 2 ** min(tries, 5), 1.0))
        finally:
            self._blocked.discard(owner)
            self._clients.alarms.clear("write_refused", owner)

    async def _attempt(self, batch: Batch, owner: object) -> tuple[str, Batch]:
        """Return an error, if any, and what is left to write."""
        delivered = False
        try:
            producer = self._current_producer()
            self._produce(producer, batch)
            if not await self._wait_for(producer, owner):
                return "a broker has left the cluster", batch
            if self._failed:
                return _spell(self._failed[0].error()), batch.left_after(self._failed)
            delivered = True
            return "", batch
        except KafkaException as error:
            return _spell(error.args[0]), batch
        finally:
            if not delivered:  # a new producer knows nothing of old leaders, sequences or records
                self.close()

    def _current_producer(self) -> Producer:
        if self._made_at_losses != self._clients.brokers.losses:
            self.close()
        if self._producer is None:
            failed: list[Message] = []
            on_delivery = {"on_delivery": lambda _error, message: failed.append(message)}
            self._producer = self._clients.make(Producer, self._settings | on_delivery)
            self._made_at_losses = self._clients.brokers.losses
            self._failed = failed
        return self._producer

    def _produce(self, producer: Producer, batch: Batch) -> None:
        keys: Iterable[bytes | None] = batch.keys or repeat(None)
        if batch.keys and not all(batch.keys):
            keys = [key or None for key in batch.keys]
        partitions = repeat(-1) if batch.partitions is None else batch.partitions
        deque(map(producer.produce, repeat(self._topic), batch.values, keys, partitions), maxlen=0)  # no Python loop

    async def _wait_for(self, producer: Producer, owner: object) -> bool:
        """Until each record has been taken or refused; False if a broker was lost first."""
        started = time.monotonic()
        waited_s = 0.0
        look_s = self._first_look_s
        while len(producer):
            if self._made_at_losses != self._clients.brokers.losses:
                return False
            if waited_s > OVERDUE_S:
                self._ring(f"The broker has not confirmed a write to {self._topic} in {OVERDUE_S:.0f} s.", owner)
            await asyncio.sleep(look_s)
            while producer.poll(0):
                pass
            self._clients.report()
            waited_s = time.monotonic() - started
            look_s = min(max(waited_s / 4, _SHORTEST_LOOK_S), _LONGEST_LOOK_S)
        self._first_look_s = min(max(0.8 * waited_s, _SHORTEST_LOOK_S), 3 * _SHORTEST_LOOK_S)
        return True

    def _ring(self, sentence: str, owner: object) -> None:
        self._blocked.add(owner)
        if not self._clients.brokers.trouble:  # which has an alarm of its own
            self._clients.alarms.ring("write_refused", sentence, owner)


def _abandon(producer: Producer) -> None:
    producer.purge()
    producer.close()


def _spell(error: KafkaError | None) -> str:
    return error.name() if error else "no reason given"
