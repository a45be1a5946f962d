"""Three real Kafka brokers and a controller on loopback, and the faults that only such a cluster can have.

They always run on the local Java, since containers could not reach each other at 127.0.0.1.
"""

import asyncio
import os
import signal
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka import ElectionType, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.broker import Broker
from tests.support.cluster import Cluster
from tests.support.waiting import wait_until

NODES = (1, 2, 3)
CONTROLLER = 9
PROBE = "probe"  # a topic with one partition on each broker
QUIET = {"log_level": 0}
REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class Partition(NamedTuple):
    leader: int
    replicas: list[int]
    in_sync: list[int]


class Node(Broker):
    """A broker or a controller of a larger cluster."""

    LISTENERS = {}

    def launch(self):
        self.folder.mkdir(exist_ok=True)
        self.log.write_text("")
        self._start_java()

    def signal(self, number):
        os.killpg(self._process.pid, number)


class ThreeBrokers(Cluster):
    """Topics have three replicas, of which two must be in sync. `brokers` has the brokers by id, from 1 to 3.

    `killed`, `frozen` and `fenced` are contexts. Each ends once the cluster is whole again, with its first leaders.
    With `proxied=["OPEN"]`, `brokers[1].proxies["OPEN"].delay_s` delays that broker's answers to clients alone.
    """

    def __init__(self, folder, *, settings=None, proxied=()):
        settings = REPLICATED | (settings or {})
        # A broker learns the controller's advertised address. So each has a listener of its own, behind its own proxy.
        links = {f"LINK{node}": "PLAINTEXT" for node in NODES}
        self._controller = Node(Path(folder) / "controller", listeners=links, proxied=links, settings=settings)
        self._controller.settings |= {
            "process.roles": "controller",
            "node.id": CONTROLLER,
            "controller.listener.names": ",".join(links),
            "controller.quorum.voters": f"{CONTROLLER}@{self._controller.addresses['LINK1']}",
            "inter.broker.listener.name": None,
        }
        self.brokers = {node: self._broker(Path(folder), node, settings, proxied) for node in NODES}
        super().__init__(",".join(broker.address for broker in self.brokers.values()))

    def __enter__(self):
        with ExitStack() as stack:
            for node in (self._controller, *self.brokers.values()):
                stack.push(node)
                node.launch()
            for broker in self.brokers.values():
                broker.wait_until_up()
            wait_until(lambda: all(len(self._metadata(node).brokers) == len(NODES) for node in NODES))
            admin = AdminClient({"bootstrap.servers": self.address, **QUIET})
            admin.create_topics([NewTopic(PROBE, len(NODES))])[PROBE].result()
            self.wait_until_whole()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._running.close()

    def partitions(self, node):
        """Every partition as this broker sees it, by topic and number."""
        return {
            (topic, number): Partition(leader, replicas, in_sync)
            for _, topic, _, partitions in self._metadata(node).topics
            for _, number, leader, replicas, in_sync, _ in partitions
        }

    def leader(self, topic, partition=0):
        return self.partitions(NODES[0])[topic, partition].leader

    @contextmanager
    def killed(self, node):
        self.brokers[node].stop(kill=True)
        yield
        self.brokers[node].start()
        self.wait_until_whole()

    @contextmanager
    def frozen(self, node):
        """The broker's connections stay open, but it answers nothing."""
        self.brokers[node].signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.brokers[node].signal(signal.SIGCONT)
        self.wait_until_whole()

    @contextmanager
    def fenced(self, node):
        """The broker is cut from the controller. Clients still reach it, and it tells them that it still leads."""
        link = self._controller.proxies[f"LINK{node}"]
        link.pause()
        try:
            yield
        finally:
            link.resume()
        self.wait_until_whole()

    def wait_for_failover(self, node):
        """Wait until a new client sees other leaders than `node`, and can write. Return the seconds that it took."""
        started = time.monotonic()
        survivor = next(other for other in NODES if other != node)

        def has_new_leaders():
            partitions = self.partitions(survivor).values()
            return all(each.leader not in (node, -1) and node not in each.in_sync for each in partitions)

        wait_until(has_new_leaders)
        wait_until(lambda: _can_write(self.brokers[survivor].address))
        return time.monotonic() - started

    def wait_until_whole(self):
        """Wait until all replicas are in sync, and give each partition back to its first leader."""

        def everywhere(holds):
            return all(holds(each) for node in NODES for each in self.partitions(node).values())

        def has_first_leaders():
            admin = AdminClient({"bootstrap.servers": self.address, **QUIET})
            admin.elect_leaders(ElectionType.PREFERRED).result()
            return everywhere(lambda each: each.leader == each.replicas[0])

        wait_until(lambda: everywhere(lambda each: len(each.in_sync) == len(each.replicas)), timeout=180)
        wait_until(has_first_leaders)

    def _metadata(self, node):
        return asyncio.run(_ask_for_metadata(self.brokers[node].address))

    def _broker(self, folder, node, settings, proxied):
        link = f"LINK{node}"
        own = {
            "process.roles": "broker",
            "node.id": node,
            "controller.listener.names": link,
            "controller.quorum.voters": f"{CONTROLLER}@{self._controller.addresses[link]}",
            "inter.broker.listener.name": "PEERS",
            "listener.security.protocol.map": f"OPEN:PLAINTEXT,PEERS:PLAINTEXT,{link}:PLAINTEXT",
        }
        listeners = {"OPEN": "PLAINTEXT", "PEERS": "PLAINTEXT"}
        return Node(folder / f"broker-{node}", listeners=listeners, proxied=proxied, settings=settings | own)


async def _ask_for_metadata(address):
    """On a connection of its own, since a whole client may ask any broker."""
    host, port = address.split(":")
    connection = await create_conn(host, int(port))
    try:
        return await connection.send(MetadataRequest(None))
    finally:
        connection.close()


def _can_write(address):
    errors = []
    producer = Producer({"bootstrap.servers": address, "acks": "all", "message.timeout.ms": 1_000, **QUIET})
    for partition in range(len(NODES)):
        producer.produce(PROBE, b"", partition=partition, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    return not any(errors)
