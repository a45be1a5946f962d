"""The one adapter to Faust: its agent reads `views`, and its consumer group assigns the partitions to the workers.

Faust commits no offsets. Where it would seek to the group's, it seeks to where the worker has got.
"""

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import faust
import faust.auth
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata
from aiokafka.errors import InvalidSessionTimeoutError, KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from nextread.config.kafka import Kafka
from nextread.errors import UserError
from nextread.streams.log.interface import WORKER_NAME, WORKER_PREFIX, GroupFailed, Member
from nextread.streams.log.kafka.brokers import Brokers

CONNECT_S = 4.0
LEAVE_S = 2.0
CHECK_S = 0.5
FAUST_LOG = logging.getLogger("faust")
_MEMBER_SUFFIX = re.compile(r"-[0-9a-f-]{36}$")  # which a broker adds to a client's id

for _name in ("faust", "mode"):  # they log each retry; what matters becomes an alarm or a restart
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class _Assignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """aiokafka's own assigns what its cached metadata lists, which is nothing if the broker was away at the start."""

    def __init__(self, topic: str, member: Member) -> None:
        self._topic = topic
        self._member = member
        self._rebalances = member.rebalances

    @property
    def must_rejoin(self) -> bool:
        return self._rebalances != self._member.rebalances

    def metadata(self, topics: Iterable[str]) -> Any:
        """A broker starts a rebalance only for a member that joins again with other metadata."""
        self._rebalances = self._member.rebalances
        return ConsumerProtocolMemberMetadata(self.version, list(topics), str(self._rebalances).encode())

    def assign(self, _: object, members: Mapping[str, object]) -> dict[str, Any]:
        ours = {_MEMBER_SUFFIX.sub("", each): each for each in sorted(members) if each.startswith(WORKER_PREFIX)}
        shares = {ours[name]: [(self._topic, share)] for name, share in self._member.share_out(list(ours)).items()}
        return {each: ConsumerProtocolMemberAssignment(self.version, shares.get(each, []), b"") for each in members}


def _collect(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging a traceback for an error that is told elsewhere, or no longer matters."""
    if not future.cancelled():
        future.exception()


class _Thread(WorkerThread):  # type: ignore[misc]
    def start(self) -> None:
        self.daemon = True  # with the broker away it may never end
        self.service._thread_running.add_done_callback(_collect)  # nobody awaits it if the thread fails at once
        super().start()

    def run(self) -> None:
        # The app crashes with an error, and `take_part` tells. Closing a client amid a retry raises the cancellation.
        with suppress(Exception, asyncio.CancelledError):
            super().run()


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    logger = FAUST_LOG

    def on_crash(self, *_: object) -> None:
        """Faust would print a traceback for a broker that is away."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._partition_assignment_strategy = [self.app.views_assignor]  # Faust's setting is for apps with tables
        connect = consumer._client._get_conn

        async def connect_or_give_up(*arguments: Any, **options: Any) -> Any:
            """All connecting waits behind one lock, which a frozen broker would hold for a whole request timeout."""
            with suppress(TimeoutError):
                async with asyncio.timeout(CONNECT_S):
                    return await connect(*arguments, **options)

        consumer._client._get_conn = connect_or_give_up
        return consumer

    @faust.Service.task  # type: ignore[untyped-decorator]
    async def _check_coordinator(self) -> None:
        """After an error aiokafka leaves the group alone until someone collects it, which Faust never does."""
        try:
            while True:
                await asyncio.sleep(CHECK_S)
                self._consumer._coordinator.check_errors()
                self._leave_lost_brokers()
                if self.app.views_assignor.must_rejoin:
                    self._consumer._coordinator.request_rejoin()
        except KafkaError as error:
            self.parent_loop.call_soon_threadsafe(self.app.fail, _explain(error))

    def _leave_lost_brokers(self) -> None:
        """A new client would be a new member, and the group would wait a session timeout for the old one."""
        client = self._consumer._client
        known = client.cluster._brokers
        lost = known.keys() - self.app.brokers.live.keys()
        if not lost or lost == known.keys():
            return
        client.cluster._brokers = {node: broker for node, broker in known.items() if node not in lost}
        for (node, _), connection in list(client._conns.items()):
            if node in lost:
                connection.close()
        if self._consumer._coordinator.coordinator_id in lost:
            self._consumer._coordinator.coordinator_dead()
        client.force_metadata_update()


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

    def close(self) -> None:
        """At a rebalance while stopping, Faust would close the client from the wrong thread, and stay in the group."""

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


def _credentials(settings: dict[str, Any]) -> Any:
    """aiokafka's settings, in the form in which Faust passes them on."""
    tls = settings.get("ssl_context")
    if provider := settings.get("sasl_oauth_token_provider"):
        return faust.auth.OAuthCredentials(oauth_cb=provider, ssl_context=tls)
    if mechanism := settings.get("sasl_mechanism"):
        username, password = settings["sasl_plain_username"], settings["sasl_plain_password"]
        return faust.SASLCredentials(username=username, password=password, mechanism=mechanism, ssl_context=tls)
    return faust.SSLCredentials(tls) if tls else None


def _explain(error: Exception) -> Exception:
    if isinstance(error, InvalidSessionTimeoutError):
        return UserError(
            "The broker refuses this `kafka.session_timeout`. Set it between the broker's "
            "`group.min.session.timeout.ms` and `group.max.session.timeout.ms`, which are 6s and 30m by default."
        )
    return GroupFailed(f"This worker cannot take part in the group: {error!r}.")


async def take_part(kafka: Kafka, brokers: Brokers, member: Member) -> None:
    """Be a member of the group that shares out `views`, until cancelled."""
    session_s = kafka.session_timeout / 1000
    app = _App(
        kafka.group,
        broker=[f"kafka://{server}" for server in brokers.servers],
        broker_credentials=_credentials(brokers.sign_in.aiokafka),
        broker_client_id=WORKER_NAME,
        broker_session_timeout=session_s,
        broker_heartbeat_interval=min(session_s / 3, 1.0),
        broker_rebalance_timeout=kafka.rebalance_s,
        broker_request_timeout=kafka.rebalance_s + 5,  # a request to join waits for the whole rebalance
        broker_max_poll_interval=1e9,  # a standby with no partitions never polls
        consumer_auto_offset_reset="earliest",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        env={},  # or variables such as BROKER_URL would override all this
        loop=asyncio.get_running_loop(),
    )
    failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    failure.add_done_callback(_collect)

    def fail(error: Exception) -> None:
        if not failure.done():
            failure.set_exception(error)

    app.member = member
    app.brokers = brokers
    app.fail = fail
    app.views_assignor = _Assignor(kafka.topic("views"), member)
    app.transport.Consumer = _Consumer
    views = app.topic(kafka.topic("views"), key_serializer="raw", value_serializer="raw", allow_empty=True, acks=False)

    async def recommend(stream: Any) -> None:
        async for event in stream.events():
            try:
                if not failure.done():
                    member.receive(event.message.partition, event.message.offset, event.message.value)
            except Exception as error:  # Faust would skip the record and go on
                fail(error)

    async def run() -> None:
        try:
            await app.start()
            app.sensors.remove(app.monitor)  # nobody reads it, and it costs time for each record
            await app.wait_until_stopped()
            raise app.crash_reason or RuntimeError("it stopped")
        except Exception as error:
            fail(_explain(error))

    app.agent(views)(recommend)
    running = asyncio.create_task(run())
    try:
        await failure
    finally:
        running.cancel()
        leaving = asyncio.create_task(app.stop())
        leaving.add_done_callback(_collect)
        await asyncio.wait([leaving], timeout=LEAVE_S)
