"""Simulated readers, whose views reach Kafka exactly once whatever happens to the brokers."""

import threading
import time
from contextlib import closing
from zlib import crc32

import msgspec
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from nextread.durations import MINUTE_MS
from nextread.offline.simulation import Newsroom

# It retries for ever without duplicates, and gives up on a silent broker soon, so that it adds little to a stall.
PRODUCER = {
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    "request.timeout.ms": 1_500,
    "socket.timeout.ms": 2_000,
    "topic.metadata.refresh.interval.ms": 500,
    "reconnect.backoff.max.ms": 500,
    "allow.auto.create.topics": False,
    "log_level": 0,
}

FRESH_MS = 30 * MINUTE_MS  # a list that comes later is for a visit that is over


def with_anonymous(events):
    """The engine itself takes a reader's repeat for a reload. Only source offsets stop an anonymous one."""
    anonymous = {event["ts"]: event | {"reader": ""} for event in events[::5] if "list" not in event}
    return sorted([*events, *anonymous.values()], key=lambda event: event["ts"])


class Traffic(threading.Thread):
    """A minute of each site's readers every tenth of a second. A reader keeps to one partition.

    Readers are shown the lists on `recommendations`, so their blocks and clicks carry the workers' own ids.

    `offered_s` has the wall-clock time at which each of `events` was given to the producer, and `waited_s` how long
    the brokers then took to acknowledge it.
    """

    def __init__(self, deployment, seed):
        super().__init__(daemon=True)
        self.events = []
        self.offered_s = []
        self.waited_s = []
        self.pause = threading.Lock()
        self.ended = threading.Event()
        self._deployment = deployment
        self._seed = seed
        self._sites = []
        self.reconnect()
        self.add_site(range(3))
        self.add_site(range(2), views_an_hour=600)

    def add_site(self, partitions, views_an_hour=6_000):
        number = len(self._sites)
        self._sites.append((Newsroom(self._seed + number, site=f"s{number}", views_an_hour=views_an_hour), partitions))

    def reconnect(self):
        """Take a new producer, which knows the topic as it is now. Hold `pause` meanwhile."""
        self._producer = Producer({"bootstrap.servers": self._deployment.broker.address, **PRODUCER})

    def run(self):
        topic = self._deployment.prefix + "recommendations"
        settings = {"bootstrap.servers": self._deployment.broker.address, "group.id": "unused", "log_level": 0}
        with closing(Consumer(settings | {"enable.auto.commit": False, "fetch.wait.max.ms": 20})) as lists:
            partitions = lists.list_topics(topic, 60).topics[topic].partitions
            lists.assign([TopicPartition(topic, partition, OFFSET_END) for partition in partitions])
            while not self.ended.wait(0.1):
                with self.pause:
                    self._show(
                        [msgspec.json.decode(each.value()) for each in lists.consume(10_000, 0) if not each.error()]
                    )
                    events = [event for newsroom, _ in self._sites for event in newsroom.advance(MINUTE_MS).events]
                    self._send(with_anonymous(events))

    def _show(self, records):
        for newsroom, _ in self._sites:
            for record in records:
                if record["site"] == newsroom.site and record["items"] and record["ts"] > newsroom.now_ms - FRESH_MS:
                    newsroom.show(record["reader"], record["id"], record["items"])

    def _send(self, events):
        topic = self._deployment.prefix + "impressions"
        partitions = {newsroom.site: own for newsroom, own in self._sites}
        errors = []
        offered_s = time.time()
        for event in events:
            own = partitions[event["site"]]
            partition = own[crc32(event["reader"].encode()) % len(own)]
            value = msgspec.json.encode(event)
            self._producer.produce(topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error))
        assert not self._producer.flush(300), "The brokers took no views for five minutes."
        assert not any(errors), next(filter(None, errors))
        self.events += events
        self.offered_s += [offered_s] * len(events)
        self.waited_s += [time.time() - offered_s] * len(events)
