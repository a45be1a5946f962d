"""The Faust app: its agent reads `views`, and its consumer group deals the partitions out among the workers.

Faust commits no offsets. Where it would seek to the group's, it seeks to where the worker has got.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import faust
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from nextread.streams.config.kafka import Kafka
from nextread.streams.kafka.clients import connection
from nextread.streams.kafka.context import Restart

LEAVE_S = 2.0
FAUST_LOG = logging.getLogger("faust")
# Partitions go round the members in the order of their names, so the oldest worker keeps partition 0, and so ingest.
_CLIENT_ID = f"nextread-{time.time_ns() // 1_000_000}"

for _name in ("aiokafka", "faust", "mode"):  # they log each retry; what matters becomes an alarm or a restart
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Member(Protocol):
    async def revoke(self) -> None: ...
    async def assign(self, partitions: list[int]) -> None: ...
    def offsets(self) -> Mapping[int, int]: ...
    def receive(self, partition: int, offset: int, value: bytes | None) -> None: ...


class _Thread(WorkerThread):  # type: ignore[misc]
    def start(self) -> None:
        self.daemon = True  # with the broker away it may never end
        super().start()

    def run(self) -> None:
        with suppress(Exception):  # the app crashes with it, and `take_part` tells
            super().run()


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    logger = FAUST_LOG

    def on_crash(self, *_: object) -> None:
        """Faust would print a traceback for a broker that is away."""


class _Consumer(driver.Consumer):  # type: ignore[misc]
    logger = FAUST_LOG

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon, Worker=_Thread)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.app.member.revoke()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.app.member.assign(sorted(each.partition for each in assigned))
        await super().on_partitions_assigned(assigned, generation_id)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        offsets = self.app.member.offsets()
        positions = {each: offsets[each.partition] for each in self.assignment() if each.partition in offsets}
        await self.seek_wait(positions)
        return positions


class _App(faust.App):  # type: ignore[misc]
    logger = FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka_producer = enable_web = enable_sensors = False

    async def on_first_start(self) -> None:
        """Faust would make a data folder here. A worker needs no disk."""


def _credentials(kafka: Kafka) -> Any:
    tls = connection(kafka).get("ssl_context")
    if sasl := kafka.sasl:
        return faust.SASLCredentials(
            username=sasl.username, password=sasl.password, mechanism=sasl.mechanism, ssl_context=tls
        )
    return faust.SSLCredentials(tls) if tls else None


async def take_part(kafka: Kafka, member: Member, fail: Callable[[BaseException], None]) -> None:
    """Be a member of the group until cancelled."""
    session_s = kafka.session_timeout / 1000
    app = _App(
        kafka.group,
        broker=[f"kafka://{server}" for server in kafka.servers],
        broker_credentials=_credentials(kafka),
        broker_client_id=_CLIENT_ID,
        broker_session_timeout=session_s,
        broker_heartbeat_interval=min(session_s / 3, 1.0),
        broker_request_timeout=max(90.0, session_s),
        broker_max_poll_interval=1e9,  # a standby with no partitions never polls
        consumer_auto_offset_reset="earliest",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        loop=asyncio.get_running_loop(),
    )
    app.member, app.transport.Consumer = member, _Consumer
    views = app.topic(kafka.topic("views"), key_serializer="raw", value_serializer="raw", allow_empty=True, acks=False)

    async def recommend(stream: Any) -> None:
        async for event in stream.events():
            try:
                member.receive(event.message.partition, event.message.offset, event.message.value)
            except Exception as error:  # Faust would skip the record and go on
                fail(error)

    app.agent(views)(recommend)
    try:
        await app.start()
        app.sensors.remove(app.monitor)  # nobody reads it, and it costs time for each record
        await app.wait_until_stopped()
        raise app.crash_reason or RuntimeError("it stopped")
    except Exception as error:
        raise Restart(f"Faust failed: {error!r}.") from error
    finally:
        with suppress(Exception):
            await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=LEAVE_S)
