"""What all confluent-kafka clients of a log share: their settings, the watch on the brokers, and its alarms."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import ThrottleEvent

from nextread.config.kafka import Kafka
from nextread.streams.alarms import Alarms
from nextread.streams.log.kafka.brokers import Brokers
from nextread.streams.log.kafka.sign_in import CLIENT_ID

Client = TypeVar("Client")

THROTTLE_ALARM_S = 30.0  # after the last answer that was held back


class Clients:
    """Makes clients. They are polled from the event loop, so that no callback has to fight it for the GIL."""

    def __init__(self, kafka: Kafka, alarms: Alarms) -> None:
        self.kafka = kafka
        self.alarms = alarms
        self.brokers = Brokers(kafka)
        self._watch: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._throttle = ""
        self._throttled_at = -THROTTLE_ALARM_S

    async def connect(self) -> None:
        """At first, raise a `UserError` unless a broker lets us in."""
        if self._watch is None:
            async with self._connecting:
                if self._watch is None:
                    await self.brokers.look()
                    self._watch = asyncio.create_task(self.brokers.watch())

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        self.brokers.close()

    def make(self, kind: Callable[[dict[str, Any]], Client], settings: dict[str, Any]) -> Client:
        shared = {
            "bootstrap.servers": ",".join(self.brokers.servers),
            "client.id": CLIENT_ID,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.keepalive.enable": True,
            "reconnect.backoff.max.ms": 1_000,
            "topic.metadata.propagation.max.ms": 3_000,
            "log_level": 0,
            "logger": logging.getLogger("librdkafka"),
            "throttle_cb": self._note_throttle,
        }
        return kind(shared | self.brokers.sign_in.librdkafka | settings)

    def report(self) -> None:
        """Ring or clear the alarms about the whole cluster. Callers do it as they wait, so a command can give up."""
        if self._watch and self._watch.done():
            self._watch.result()
        if self.brokers.trouble:
            self.alarms.ring("broker_away", self.brokers.trouble)
        else:
            self.alarms.clear("broker_away")
        if time.monotonic() < self._throttled_at + THROTTLE_ALARM_S:
            self.alarms.ring("throttled", self._throttle)
        else:
            self.alarms.clear("throttled")

    def _note_throttle(self, event: ThrottleEvent) -> None:
        if event.throttle_time:
            self._throttled_at = time.monotonic()
            self._throttle = (
                f"The broker {event.broker_id} held an answer back for {event.throttle_time:.1f} s, for a quota. "
                f"Raise the quota of this user, or of the client id {CLIENT_ID}."
            )


def dispose(close: Callable[[], object]) -> None:
    """Closing a client waits for its threads, which may be waiting for a broker."""
    asyncio.get_running_loop().run_in_executor(None, close)
