"""`make chaos`: crash workers and the broker under traffic, and compare the outcome with an undisturbed run."""

import argparse
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

import psutil

from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.engine.outcomes import LATE
from nextread.events.views import Views
from nextread.offline.simulation import Newsroom
from tests.support.broker import Broker
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

SESSION_S = 3
CONFIG = f"kafka.session_timeout = '{SESSION_S}s'\nkafka.snapshot_every = '4s'\n"
# Every worker runs this model, whose window holds the whole run. Some put others beside or before it.
COMMON = "intra-inter:window=20d"
MODELS = [(COMMON,), (COMMON, "most-read:window=2h"), ("transitions:window=10m", COMMON)]
WITHOUT_MARKS = (
    "-c",
    "from nextread.streams.ingest import rounds; rounds._without = lambda marks, *rest: rest\n"
    "from nextread.cli.app import main; main()",
)


class Traffic(threading.Thread):
    """A minute of each site's readers every tenth of a second. A reader keeps to one partition."""

    def __init__(self, deployment, seed):
        super().__init__(daemon=True)
        self.events, self.pause, self.ended = [], threading.Lock(), threading.Event()
        self._deployment, self._seed, self._sites = deployment, seed, []
        self.add_site(range(3))
        self.add_site(range(2), views_an_hour=600)

    def add_site(self, partitions, views_an_hour=6_000):
        number = len(self._sites)
        self._sites.append((Newsroom(self._seed + number, site=f"s{number}", views_an_hour=views_an_hour), partitions))

    def run(self):
        while not self.ended.wait(0.1):
            with self.pause:
                partitions = {newsroom.site: own for newsroom, own in self._sites}
                events = [event for newsroom, _ in self._sites for event in newsroom.advance(MINUTE_MS).events]
                # The engine itself takes a reader's repeat for a reload. Only the marks stop an anonymous one.
                anonymous = {event["ts"]: event | {"reader": ""} for event in events[::5]}
                events = sorted([*events, *anonymous.values()], key=lambda event: event["ts"])

                def place(event, partitions=partitions):
                    own = partitions[event["site"]]
                    return own[crc32(event["reader"].encode()) % len(own)]

                self._deployment.send(events, place=place)
                self.events += events


class Chaos:
    """Each public method is a fault. All end with two or three workers started."""

    def __init__(self, deployment, seed, marks):
        self._deployment, self._broker, self._random = deployment, deployment.broker, random.Random(seed)
        self._options = {} if marks else {"program": WITHOUT_MARKS}
        self._partitions, self.workers, self.traffic = 3, [], Traffic(deployment, seed)
        deployment.create("impressions", self._partitions)

    def join_or_leave(self):
        if len(self.workers) < 3:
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
        with self.traffic.pause:  # or the producer's own retries would send views twice
            self._broker.stop(kill=self._random.random() < 0.5)
            wait_until(lambda: any("Alarm broker_away" in worker.log for worker in self.workers))
            time.sleep(self._random.uniform(0, SESSION_S * 2))
            self._broker.start()

    def add_partitions(self):
        with self.traffic.pause, self._broker.admin() as admin:
            self._partitions += 2
            admin.create_partitions({self._deployment.prefix + "impressions": self._partitions})
            wait_until(lambda: len(self._deployment.ends("impressions")) == self._partitions)
            self.traffic.add_site(range(self._partitions - 2, self._partitions), views_an_hour=1_000)

    def remake_input(self):
        with self.traffic.pause:
            self._deployment.settle()  # what is deleted unread is lost for good
            self._broker.delete(name := self._deployment.prefix + "impressions")
            wait_until(lambda: name not in self._broker.topics())
            self._deployment.create("impressions", self._partitions)

    def _start(self):
        self.workers.append(self._deployment.start(models=self._random.choice(MODELS), wait=False, **self._options))

    def _end(self, worker, how):
        if how == signal.SIGTERM:
            worker.joined().stop()
        worker.kill()
        self.workers.remove(worker)
        if len(self.workers) < 2:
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


FAULTS = [name for name in vars(Chaos) if not name.startswith("_")]


def disturb(broker, prefix, folder, faults, *, seed, marks=True):
    """Run `faults` under traffic, and return how the outcome differs from an undisturbed run's."""
    with Deployment(broker, prefix, folder, config=CONFIG, models=(COMMON,)) as deployment:
        chaos, pauses = Chaos(deployment, seed, marks), random.Random(seed)
        chaos.join_or_leave()
        chaos.join_or_leave()
        chaos.workers[0].joined()
        chaos.traffic.start()
        for fault in faults:
            time.sleep(pauses.uniform(0.5, 2.5))
            print(f"{time.strftime('%T')} {fault}, after {len(chaos.traffic.events):,} events", flush=True)
            getattr(chaos, fault)()
        time.sleep(1)
        assert chaos.traffic.is_alive()
        chaos.traffic.ended.set()
        chaos.traffic.join()
        differences = compare(deployment, chaos.traffic.events)
        differences += [f"a worker ended:\n{each.log}" for each in chaos.workers if each.process.poll() is not None]
        differences += [f"a worker logged:\n{each.log}" for each in deployment.workers if "Traceback" in each.log]
        return differences + [f"a gap:\n{each.log}" for each in deployment.workers if "Alarm gap" in each.log]


def compare(deployment, events):
    digest = deployment.settle(timeout=300).engine.digest()
    views, engine = Views.of(events), Engine(Settings(models=(COMMON,)))
    views.key_readers(0)
    answers, ids = engine.process(views), defaultdict(set)
    names = list(zip(*map(views.column, ("site", "reader", "article")), views.rows["ts"].tolist(), strict=True))
    listed = {name for name, verdict in zip(names, answers.outcomes["verdict"], strict=True) if verdict <= LATE}
    cases = Counter(name[0] for name, rank in zip(names, answers.ranks[:, 0], strict=True) if rank >= 0)
    for record in (records := deployment.read("recommendations")):
        ids[record["site"], record["reader"] or "", record["after"], record["ts"]].add(record["id"])
    print(f"{len(listed):,} views, {cases.total():,} cases, {len(records) - len(ids):,} lists sent again")
    pairs = {name: (digest.get(name), value) for name, value in engine.digest().items()}
    pairs |= {f"cases of {site}": (deployment.total(site=site), count) for site, count in cases.items()}
    pairs["views with no list"] = len(listed - ids.keys()), 0
    pairs["lists for no view"] = len(ids.keys() - listed), 0
    pairs["views with several ids"] = sum(len(own) > 1 for own in ids.values()), 0
    return [f"{name}: {got}, but {wanted} undisturbed" for name, (got, wanted) in pairs.items() if got != wanted]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help=f"by default, all in a seeded order: {', '.join(FAULTS)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--passes", type=int, default=2, help="how often each fault comes")
    parser.add_argument("--no-marks", action="store_true", help="turn de-duplication off, to see the check fail")
    options = parser.parse_args()
    faults = FAULTS * options.passes
    random.Random(options.seed).shuffle(faults)
    with tempfile.TemporaryDirectory(prefix="nextread-chaos-") as folder, Broker(Path(folder)) as broker:
        differences = disturb(
            broker, "", folder, options.faults or faults, seed=options.seed, marks=not options.no_marks
        )
    print("\n".join(differences) or "Exact: counts, cases and lists are those of an undisturbed run.")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
