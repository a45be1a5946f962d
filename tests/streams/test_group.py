"""Whatever goes wrong in the consumer group, every partition soon has a worker who reads it, and an alarm says so."""

import asyncio
import gc
import socket
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, errors
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from msgspec.structs import replace

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.errors import UserError
from nextread.events.decode import Decoder
from nextread.streams import watchdog
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.holders import Holders
from nextread.streams.changelog.restore import restore
from nextread.streams.context import Context, Restart
from nextread.streams.ingest import backpressure
from nextread.streams.log.interface import WORKER_NAME, Assignment, GroupFailed
from nextread.streams.log.kafka import agent
from nextread.streams.log.kafka.brokers import Brokers
from nextread.streams.log.kafka.log import KafkaLog
from nextread.streams.membership import GroupMembership
from nextread.streams.records import Origin
from nextread.streams.worker import load_kernels
from tests.support.logs import prepare_topics
from tests.support.waiting import until

VIEWS = [{"reader": f"r{number}", "article": "storm"} for number in range(20)]
IN_TURN = SimpleNamespace(rebalances=0, share_out=lambda workers: Holders().assign(workers, 3))


class Run:
    """A worker in this process, on `VIEWS`. The `patch` holds until it has joined the group anew."""

    def __init__(self, deployment, patch, session_ms=2_000):
        settings = deployment.settings
        self.settings = replace(settings, kafka=replace(settings.kafka, session_timeout=session_ms))
        self.activity, self.patch, self.restarts = Activity(self.settings), patch, []
        prepare_topics(settings.kafka)
        load_kernels(settings)
        deployment.send(VIEWS)

    async def until_all_is_counted(self):
        context = Context(self.settings, self.activity)
        replica = await restore(context)
        work = asyncio.create_task(self._work(context, replica))
        try:
            await until(lambda: work.done() or (self.counted() == len(VIEWS) and not self.activity.alarms))
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work
            context.log.close()

    async def _work(self, context, replica):
        while True:
            try:
                await GroupMembership(context, replica, Decoder(self.settings)).run()
            except Restart:
                self.restarts.append(self.activity.alarms.get("group_stalled"))
                self.patch.undo()

    def counted(self):
        self.activity.own.settle()
        return self.activity.own.verdicts.sum()


@pytest.fixture
def run(deployment, monkeypatch):
    monkeypatch.setattr(watchdog, "LOOK_S", 0.2)
    monkeypatch.setattr(GroupMembership, "hand_over", lambda *_: ())  # so that it needs its agent, as non-leaders do
    with pytest.MonkeyPatch.context() as patch:
        yield Run(deployment, patch)


def test_partitions_are_dealt_out_by_a_leader_whose_metadata_was_lost_to_a_broker_restart(run):
    update, dealt = AIOKafkaClient._metadata_update, []
    deal = GroupCoordinator._perform_assignment

    async def fail_until_dealt(*arguments):
        return bool(dealt) and await update(*arguments)

    async def note(coordinator, response):
        dealt.append(await deal(coordinator, response))
        return dealt[-1]

    run.patch.setattr(AIOKafkaClient, "_metadata_update", fail_until_dealt)
    run.patch.setattr(GroupCoordinator, "_perform_assignment", note)
    asyncio.run(run.until_all_is_counted())
    assert run.restarts == []


async def deal_one(coordinator, response):
    [views] = coordinator._subscription.topics
    return {response.member_id: ConsumerProtocolMemberAssignment(0, [(views, [1])], b"")}


async def refuse(*_):
    raise errors.GroupLoadInProgressError


async def no_coordinator(_):
    raise GroupFailed("COORDINATOR_NOT_AVAILABLE")


async def hang(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("where", "name", "fault", "alarm"),
    [
        (GroupCoordinator, "_perform_assignment", deal_one, "gave no worker the partitions 0, 2, 3 of views"),
        (GroupCoordinator, "_do_rejoin_group", refuse, "cannot take part in the group: GroupLoadInProgressError"),
        (GroupCoordinator, "_coordination_routine", hang, "does not settle"),
        (Fetcher, "_fetch_requests_routine", hang, "does not read its partitions 0, 1, 2, 3"),
    ],
    ids=["left out", "refused", "never joins", "never fetches"],
)
def test_a_worker_that_would_stand_idle_rings_and_joins_again(run, where, name, fault, alarm):
    run.patch.setattr(where, name, fault)
    if fault is hang:
        run.patch.setattr(watchdog.Watchdog, "_patience_s", 2.0 if where is Fetcher else 0.5)
        run.patch.setattr(agent, "LEAVE_S", 0.2)
    asyncio.run(run.until_all_is_counted())
    assert [alarm in restart for restart in run.restarts] == [True]


def test_a_stranger_in_the_group_is_dealt_nothing_and_rings_if_it_deals_to_itself(run):
    async def beside_a_stranger():
        kafka = run.settings.kafka
        options = {"bootstrap_servers": kafka.broker, "group_id": kafka.group, "heartbeat_interval_ms": 100}
        stranger = AIOKafkaConsumer(kafka.topic("views"), client_id="console", **options)
        await stranger.start()  # first, so that it leads the group, and deals itself partition 0
        work = asyncio.create_task(run.until_all_is_counted())
        await until(lambda: run.restarts)
        await stranger.stop()
        await work

    asyncio.run(beside_a_stranger())
    assert "gave no worker the partitions 0, 2 of views" in run.restarts[0]
    dealt = agent._Assignor("views", IN_TURN).assign(None, dict.fromkeys(["nextread-2", "console", "nextread-1"]))
    partitions = {member: [each.partition for each in own.partitions()] for member, own in dealt.items()}
    assert partitions == {"console": [], "nextread-1": [0, 2], "nextread-2": [1]}
    assert agent._Assignor.name == RoundRobinPartitionAssignor.name  # or an upgraded worker could not join older ones


def test_a_coordinator_that_is_away_rings_but_stops_no_work(run):
    async def watch():
        work = asyncio.create_task(run.until_all_is_counted())
        await until(lambda: run.counted() == len(VIEWS))
        assert "has no coordinator that answers" in run.activity.alarms["group_stalled"]
        run.patch.undo()
        await work

    run.patch.setattr(KafkaLog, "assignment", no_coordinator)
    run.patch.setattr(watchdog.Watchdog, "_patience_s", 0)
    asyncio.run(watch())
    assert run.restarts == []


@pytest.mark.parametrize(
    ("rebalancing", "taking_over", "behind", "rejoins"),
    [(7, 7, 0, False), (0, 30, 1, False), (8, 0, 0, True), (8, 0, 1, True), (0, 8, 0, True)],
)
def test_a_slow_hand_over_is_no_stall(monkeypatch, rebalancing, taking_over, behind, rejoins):
    """In looks, of which each stage may take seven."""
    stalls = [watchdog.Stall("")] * rebalancing + [watchdog.Stall("", taking_over=True)] * taking_over

    async def look():
        return stalls.pop(0)

    monkeypatch.setattr(watchdog, "LOOK_S", 0.001)
    monkeypatch.setattr(watchdog.Watchdog, "_patience_s", 0.0075)
    replica = SimpleNamespace(committed=CommitState(Origin(1, 1, 4, 0), 1), lag=behind)
    watch = watchdog.Watchdog(Context(Settings(), Activity(Settings())), replica, dict)
    watch._look = look
    with pytest.raises(Restart if rejoins else IndexError):
        asyncio.run(watch.run())


@pytest.mark.parametrize(("filling", "stall"), [({1}, None), (set(), "does not read its partitions 1 ")])
def test_records_that_wait_for_a_fill_are_no_stall(filling, stall):
    async def assignment():
        return Assignment("", {WORKER_NAME: {0, 1}})

    async def ends(_topic, partitions):
        return [5 + partition for partition in partitions]

    context = SimpleNamespace(kafka=Kafka(), log=SimpleNamespace(assignment=assignment, ends=ends))
    engine = SimpleNamespace(partitions=SimpleNamespace(absent=filling))
    replica = SimpleNamespace(committed=CommitState(Origin(1, 1, 2, 0), 1), engine=engine)
    watch = watchdog.Watchdog(context, replica, lambda: {0: 5, 1: 5})
    assert asyncio.run(watch._look()) is None
    found = asyncio.run(watch._look())
    assert stall in found.sentence if stall else found is None


def test_a_session_timeout_that_the_broker_refuses_ends_the_worker(deployment, monkeypatch):
    with pytest.raises(UserError, match=r"refuses this `kafka\.session_timeout`"):
        asyncio.run(Run(deployment, monkeypatch, session_ms=3_600_000).until_all_is_counted())


def test_a_client_that_finds_no_broker_before_its_start_is_awaited_logs_no_traceback(monkeypatch, caplog):
    def run_to_its_end(thread):
        threading.Thread.start(thread)
        thread.join(0.5)

    monkeypatch.setattr(agent.WorkerThread, "start", run_to_its_end)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        kafka = Kafka(broker=f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(GroupFailed, match="Unable to bootstrap"):
            asyncio.run(agent.take_part(kafka, Brokers(kafka), IN_TURN))
    gc.collect()
    assert "Traceback" not in caplog.text


def test_fausts_own_environment_variables_change_nothing(run):
    run.patch.setenv("BROKER_SESSION_TIMEOUT", "3600")
    asyncio.run(run.until_all_is_counted())
    assert run.restarts == []


def test_what_ingest_sent_but_was_never_counted_is_sent_again(run, caplog):
    write, lost = KafkaLog.append, []

    async def lose_the_first_round(log, topic, *rest, **options):
        if topic == run.settings.kafka.topic("views") and not lost:
            return lost.append(rest)
        await write(log, topic, *rest, **options)

    run.patch.setattr(KafkaLog, "append", lose_the_first_round)
    run.patch.setattr(backpressure, "STALL_S", 1.0)
    asyncio.run(run.until_all_is_counted())
    assert "so it sends all that again" in caplog.text
    assert run.restarts == []
