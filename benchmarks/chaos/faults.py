"""What is done to the workers and the brokers."""

import random
import re
import signal
import time
from contextlib import contextmanager, suppress
from itertools import cycle

import psutil

from benchmarks.chaos.outcome import COMMON, GRACE_S, Outage
from benchmarks.chaos.traffic import Traffic
from tests.support.waiting import wait_until
from tests.support.workers import THROUGH_VIEWS

SESSION_S = 3
CONFIG = f"kafka.session_timeout = '{SESSION_S}s'\nkafka.snapshot_every = '4s'\n"
# Some workers put other models beside the common one, or before it.
MODELS = [(COMMON,), (COMMON, "most-read:window=2h"), ("transitions:window=10m", COMMON)]
# All rounds go through `views`. One that a killed leader had handed to itself dies with it, and so is never repeated.
WITHOUT_DEDUP = (
    "-c",
    "from nextread.streams.ingest import rounds; rounds._without = lambda source_offsets, *rest: rest\n"
    + THROUGH_VIEWS[1],
)


class Chaos:
    """Each public method is a fault. All end with `most` workers started, or one fewer."""

    config = CONFIG
    most = 3

    def __init__(self, deployment, seed, dedup):
        self._deployment, self._broker, self._random = deployment, deployment.broker, random.Random(seed)
        self._options = {} if dedup else {"program": WITHOUT_DEDUP}
        self._partitions, self.workers, self.traffic = 3, [], Traffic(deployment, seed)
        self.outages = []
        deployment.create("impressions", self._partitions)

    def join_or_leave(self):
        if len(self.workers) < self.most:
            self._start()
        else:
            self._end(self._random.choice(self.workers), signal.SIGTERM)

    def kill(self):
        self._end(self._random.choice(self.workers), signal.SIGKILL)

    def kill_ingester(self):
        self._end(self._ingester(), signal.SIGKILL)

    def stop_ingester(self):
        self._end(self._ingester(), signal.SIGTERM)

    def pause(self):
        worker = self._random.choice([self._ingester(), *self.workers])
        worker.signal(signal.SIGSTOP)
        time.sleep(SESSION_S + self._random.uniform(2, 4))
        worker.signal(signal.SIGCONT)

    def refuse_writes(self):
        with self._refusing(self._random.choice(["views", "changelog", "recommendations", "metrics"])):
            time.sleep(self._random.uniform(0, 2))

    def kill_while_refused(self):
        """The ingester dies with rounds sent and lists made, but nothing counted."""
        ingester = self._ingester()
        with self._refusing("changelog"):
            ingester.kill()
        self._end(ingester, signal.SIGKILL)

    def crash_in_snapshot(self):
        ingester, deadline = self._ingester(), time.monotonic() + 15
        process = psutil.Process(ingester.process.pid)
        while not process.children() and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(self._random.uniform(0, 0.03))
        self._end(ingester, signal.SIGKILL)

    def restart_broker(self):
        for worker in self.workers:
            worker.wait_for_log("Restored")  # one that starts with no broker says so and ends
        with self.traffic.pause:
            self._broker.stop(kill=self._random.random() < 0.5)
            wait_until(lambda: any("Alarm broker_away" in worker.log for worker in self.workers))
            time.sleep(self._random.uniform(0, SESSION_S * 2))
            self._broker.start()

    def add_partitions(self):
        with self.traffic.pause, self._broker.admin() as admin:
            self._partitions += 2
            admin.create_partitions({self._deployment.prefix + "impressions": self._partitions})
            wait_until(lambda: len(self._deployment.ends("impressions")) == self._partitions)
            self.traffic.reconnect()
            self.traffic.add_site(range(self._partitions - 2, self._partitions), views_an_hour=1_000)

    def remake_input(self):
        with self.traffic.pause:
            self._deployment.settle()  # what is deleted unread is lost for good
            self._broker.delete(name := self._deployment.prefix + "impressions")
            wait_until(lambda: name not in self._broker.topics())
            self._deployment.create("impressions", self._partitions)
            self.traffic.reconnect()

    def _start(self):
        self.workers.append(self._deployment.start(models=self._random.choice(MODELS), wait=False, **self._options))

    def _end(self, worker, how):
        if how == signal.SIGTERM:
            worker.in_group().stop()
        worker.kill()
        self.workers.remove(worker)
        if len(self.workers) < self.most - 1:
            self._start()

    def _ingester(self):
        def find():
            for worker in self.workers:
                assert worker.process.poll() is None, worker.log
                with suppress(OSError):
                    if worker.metric("nextread_ingesting"):
                        return worker

        return wait_until(find, timeout=400)

    @contextmanager
    def _refusing(self, role):
        def alarms():
            return sum(worker.log.count("Alarm write_refused:") for worker in self.workers)

        before = alarms()
        with self._deployment.refusing(role):
            wait_until(lambda: alarms() > before, what="the alarm write_refused")
            yield


class PartitionedChaos(Chaos):
    """Up to four workers, of which two hold each reader."""

    config = CONFIG + "kafka.reader_copies = 2\n"
    most = 4

    def kill_both_holders(self):
        partition = str(self._random.randrange(4))

        def holders():
            found = [worker for worker in self.workers if partition in self._held_by(worker)]
            return len(found) == 2 and found

        doomed = wait_until(holders, timeout=400)
        for worker in doomed:
            worker.kill()
        for worker in doomed:
            self._end(worker, signal.SIGKILL)

    def replace_all(self):
        """A rolling update, which waits for each new worker to be ready."""
        for old in list(self.workers):
            self._start()
            self.workers[-1].wait_until_ready()
            self._end(old, signal.SIGTERM)

    def _held_by(self, worker):
        return ["", *re.findall(r"Has the readers of partitions \[(.*)\]", worker.log)][-1].split(", ")


class ClusterChaos(Chaos):
    """The faults that need three brokers. Each is noted in `outages`."""

    def __init__(self, deployment, seed, dedup):
        super().__init__(deployment, seed, dedup)
        # The brokers' own stamp tells when a list was written.
        self._broker.create(deployment.prefix + "recommendations", 3, {"message.timestamp.type": "LogAppendTime"})
        # In turn: the first broker in the workers' config, which a client may always ask, and the changelog's leader.
        self._to_freeze = cycle([lambda: 1, self._leader])
        self._to_fence = cycle([lambda: 1, self._leader])

    def kill_leader(self):
        self._outage(self._broker.killed, self._leader())

    def freeze_broker(self):
        self._outage(self._broker.frozen, next(self._to_freeze)())

    def fence_broker(self):
        self._outage(self._broker.fenced, next(self._to_fence)())

    def _leader(self):
        return self._broker.leader(self._deployment.prefix + "changelog")

    def _outage(self, fault, node):
        """Put a broker out for so long that a worker which waits for its return misses the bound."""
        self._catch_up()
        time.sleep(1)
        started_s = time.time()
        with fault(node):
            failover_s = self._broker.wait_for_failover(node)
            time.sleep(GRACE_S + 3)
        time.sleep(1)
        self._catch_up()
        self.outages.append(Outage(f"broker {node} {fault.__name__}", started_s, time.time(), failover_s))

    def _catch_up(self):
        """Keeps the delays of other faults out of an outage's."""
        for worker in self.workers:
            worker.joined()
        with self.traffic.pause:
            self._deployment.settle(timeout=300)


FAULTS = [name for name, each in vars(Chaos).items() if callable(each) and not name.startswith("_")]
PARTITIONED_FAULTS = ["kill_both_holders", "replace_all"]
CLUSTER_FAULTS = [name for name in vars(ClusterChaos) if not name.startswith("_")]
